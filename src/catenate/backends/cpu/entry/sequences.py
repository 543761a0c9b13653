"""The compiled entry that pads or interleaves the sequences of ragged arrays."""

from catenate.backends.cpu.entry.arguments import Signature
from catenate.backends.cpu.entry.call import (
    Call,
    begin_call,
    describe_all,
    find_library,
    finish,
    library_of,
    run_job,
    slot_addresses,
)
from catenate.backends.cpu.entry.cpython import Py_DecRef, PyBytes_AsString, context_of, items_of, length_of
from catenate.backends.cpu.entry.library import allocate
from catenate.backends.cpu.executable import place_moves
from catenate.backends.cpu.job import Job, plain_job
from catenate.core.operands import MAX_RANK, element_count, insert_axis, operand_at
from catenate.core.records import WORD, Words, at, compiled, local, unit, words_at
from catenate.core.rules import C_ORDER, CONCAT, FINE, arrange, join_shape, plain_seam
from catenate.core.sequences import lower_sequences, size_sequence_moves


@compiled
def _longest(call: Call, cuts: Words, sequences: int) -> int:
    """The longest sequence, or -1 unless each input's cuts end where its rows do."""
    longest = 0
    for slot in range(call.pieces.count):
        first = slot * (sequences + 1)
        for index in range(first, first + sequences):
            longest = max(longest, cuts[index + 1] - cuts[index])
        if cuts[first + sequences] != operand_at(call.pieces, slot).axes[0].extent:
            return -1
    return longest


@compiled
def _rearrange(call: Call, arrays: int, cut_bytes: int, fill: int) -> int:
    pieces, whole, count = call.pieces, call.whole, length_of(arrays)
    plain_seam(call.seam, CONCAT, 0)
    if not find_library(call, items_of(arrays)[0]) or not describe_all(call, items_of(arrays), count, pieces, 0, False):
        return 0
    if pieces.tracked or not (pieces.dense and pieces.uniform) or operand_at(pieces, 0).rank == 0:
        return 0
    cuts, sequences = words_at(PyBytes_AsString(cut_bytes)), length_of(cut_bytes) // (WORD * count) - 1
    longest = _longest(call, cuts, sequences)
    if longest < 0 or join_shape(pieces, call.seam, whole) != FINE:
        return 0
    whole.dtype, whole.item = pieces.dtype, operand_at(pieces, 0).item
    row_bytes = element_count(whole) * whole.item // max(whole.axes[0].extent, 1)
    if length_of(fill):
        insert_axis(whole, 0)
        whole.axes[0].extent, whole.axes[1].extent = sequences, longest
    arrange(whole, pieces, C_ORDER, MAX_RANK)
    job = local(Job)
    plain_job(job, element_count(whole) * whole.item)
    job.converters = 0
    size_sequence_moves(job.moves, count, sequences, longest * row_bytes, length_of(fill))
    table = slot_addresses(call, job, count + 1, 0, PyBytes_AsString(fill))
    result = allocate(library_of(call).allocate, whole) if table else 0
    if result == 0:
        return 0
    addresses = words_at(table)
    addresses[count] = whole.data
    lower_sequences(job.moves, cuts, count, sequences, row_bytes, longest, length_of(fill))
    place_moves(job.moves, job.moves, addresses)
    if run_job(call, job, whole.data):
        return result
    Py_DecRef(result)
    return 0


@unit
def enter_sequences(function: int, values: Words, count: int, names: int) -> int:
    """Private callers pass a list of arrays, the bytes of their checked cuts, and those of the padding if any."""
    call = local(Call)
    begin_call(call)
    result = _rearrange(call, values[0], values[1], values[2])
    return finish(call, result, at(Signature, context_of(function)), values, count, names)

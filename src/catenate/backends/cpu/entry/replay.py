"""The compiled entry of a prepared program: it checks the arrays, allocates the result and runs the moves."""

from ctypes import addressof

from catenate.backends.cpu.entry.arguments import Signature
from catenate.backends.cpu.entry.call import (
    Call,
    begin_call,
    decline,
    describe_all,
    end_call,
    find_library,
    hold_pieces,
    library_of,
    run_job,
    scratch,
)
from catenate.backends.cpu.entry.cpython import Py_DecRef, context_of, items_of, length_of
from catenate.backends.cpu.entry.library import allocate
from catenate.backends.cpu.executable import place_moves
from catenate.backends.cpu.job import Job, plain_job
from catenate.backends.cpu.system import memcpy
from catenate.core.moves import Moves, move_bytes
from catenate.core.operands import Operand, Operands, operand_at, operand_bytes, same_shape
from catenate.core.records import WORD, Record, Words, at, compiled, local, record, unit, words_at
from catenate.core.rules import CONCAT, plain_seam


@record
class Recording(Record):
    """A program whose last slot is its result."""

    moves: Moves
    size: int
    converters: int
    constants: int
    result: Operand


@compiled
def _as_recorded(pieces: Operands, expected: Operands) -> bool:
    for index in range(pieces.count):
        piece = operand_at(pieces, index)
        model = operand_at(expected, index)
        if piece.dtype != model.dtype or not same_shape(piece, model):
            return False
        for k in range(piece.rank):
            if piece.axes[k].stride != model.axes[k].stride:
                return False
    return True


@compiled
def _replay(call: Call, signature: Signature, arrays: int) -> int:
    recording = at(Recording, signature.state)
    pieces, whole, count = call.pieces, call.whole, signature.expected.count
    plain_seam(call.seam, CONCAT, 0)
    if length_of(arrays) != count or not find_library(call, items_of(arrays)[0]):
        return 0
    if not describe_all(call, items_of(arrays), count, pieces, operand_at(signature.expected, 0).dtype, False):
        return 0
    if pieces.tracked or not _as_recorded(pieces, signature.expected):
        return 0
    job = local(Job)
    plain_job(job, recording.size)
    job.converters = recording.converters
    job.moves.count, job.moves.capacity = recording.moves.count, recording.moves.capacity
    job.moves.address = scratch(call, job.moves.count * move_bytes(job.moves.capacity))
    table = scratch(call, (count + 2) * WORD)
    if job.moves.address == 0 or table == 0:
        return 0
    hold_pieces(call)
    memcpy(addressof(whole), addressof(recording.result), operand_bytes(recording.result.rank))
    result = allocate(library_of(call).allocate, whole)
    if result == 0:
        return 0
    addresses = words_at(table)
    for index in range(count):
        addresses[index] = operand_at(pieces, index).data
    addresses[count], addresses[count + 1] = whole.data, recording.constants
    place_moves(job.moves, recording.moves, addresses)
    if run_job(call, job, whole.data):
        return result
    Py_DecRef(result)
    return 0


@unit
def enter_replay(function: int, values: Words, count: int, names: int) -> int:
    """Private callers pass one list of arrays."""
    signature = at(Signature, context_of(function))
    call = local(Call)
    begin_call(call)
    result = _replay(call, signature, values[0])
    end_call(call)
    return result if result else decline(signature, values, count, names)

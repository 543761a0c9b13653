"""The compiled entry of a prepared program: it checks the arrays, allocates the results and runs the moves."""

from ctypes import addressof

from catenate.backends.cpu.entry.arguments import Signature
from catenate.backends.cpu.entry.call import (
    Call,
    begin_call,
    describe_all,
    describe_one,
    find_library,
    finish,
    library_of,
    run_job,
    slot_addresses,
)
from catenate.backends.cpu.entry.cpython import (
    BUILTINS,
    Py_DecRef,
    PyList_New,
    context_of,
    items_of,
    length_of,
    new_reference,
)
from catenate.backends.cpu.entry.library import allocate, written
from catenate.backends.cpu.executable import place_moves
from catenate.backends.cpu.job import Job, plain_job
from catenate.backends.cpu.system import memcpy
from catenate.core.moves import Moves
from catenate.core.operands import Operand, Operands, may_overlap, operand_at, operand_bytes, same_shape
from catenate.core.records import WORD, Record, Words, at, compiled, local, record, unit, words_at
from catenate.core.rules import CONCAT, plain_seam


@record
class Recording(Record):
    """A program whose sources are `Signature.expected`. Sources and targets each have neighbouring slots."""

    moves: Moves
    size: int
    converters: int
    constants: int
    targets: Operands
    first_source: int
    first_target: int


@compiled
def _is_like(operand: Operand, model: Operand) -> bool:
    is_like = operand.dtype == model.dtype and same_shape(operand, model)
    for k in range(operand.rank if is_like else 0):
        is_like &= operand.axes[k].stride == model.axes[k].stride or model.axes[k].extent < 2
    return is_like


@compiled
def _describe_sources(call: Call, expected: Operands, arrays: int) -> bool:
    plain_seam(call.seam, CONCAT, 0)
    if length_of(arrays) != expected.count or not find_library(call, items_of(arrays)[0]):
        return False
    if not describe_all(call, items_of(arrays), expected.count, call.pieces, operand_at(expected, 0).dtype, False):
        return False
    for index in range(expected.count):
        if not _is_like(operand_at(call.pieces, index), operand_at(expected, index)):
            return False
    return not call.pieces.tracked


@compiled
def _target(call: Call, model: Operand, out: Words) -> int:
    """A new reference to `out`, or to a new array if that is None. `call.whole` then describes it."""
    library, whole = library_of(call), call.whole
    if out[0] == BUILTINS.none:
        memcpy(addressof(whole), addressof(model), operand_bytes(model.rank))
        return allocate(library.allocate, whole)
    if (
        not describe_one(call, out, whole, model.dtype, True)
        or not _is_like(whole, model)
        or may_overlap(call.pieces, whole)
    ):
        return 0
    if library.written:
        written(library.written, out[0])
    return new_reference(out[0])


@compiled
def _replay(call: Call, signature: Signature, values: Words) -> int:
    recording = at(Recording, signature.state)
    if not _describe_sources(call, signature.expected, values[0]):
        return 0
    slot_count = call.pieces.count + recording.targets.count
    job = local(Job)
    plain_job(job, recording.size)
    job.converters = recording.converters
    job.moves.count, job.moves.capacity = recording.moves.count, recording.moves.capacity
    table = slot_addresses(call, job, slot_count, recording.first_source, recording.constants)
    if table == 0:
        return 0
    addresses = words_at(table)
    results = PyList_New(recording.targets.count)
    done = results != 0
    for index in range(recording.targets.count):
        array = _target(call, operand_at(recording.targets, index), words_at(addressof(values) + WORD)) if done else 0
        done = array != 0
        if done:
            items_of(results)[index] = array
            addresses[recording.first_target + index] = call.whole.data
    if done:
        place_moves(job.moves, recording.moves, addresses)
        if run_job(call, job, call.whole.data):
            return results
    Py_DecRef(results)
    return 0


@unit
def enter_replay(function: int, values: Words, count: int, names: int) -> int:
    """Private callers pass a list of the sources, and then the only target or None."""
    signature = at(Signature, context_of(function))
    call = local(Call)
    begin_call(call)
    return finish(call, _replay(call, signature, values), signature, values, count, names)

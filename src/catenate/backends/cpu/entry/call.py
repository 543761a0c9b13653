"""The steps that a compiled join and a compiled split share, and the things that one call holds."""

from ctypes import addressof
from typing import Annotated

from catenate.backends.cpu.entry.arguments import Arguments, Signature, parse
from catenate.backends.cpu.entry.cpython import (
    BUILTINS,
    Py_DecRef,
    Py_IncRef,
    PyErr_Clear,
    PyErr_ExceptionMatches,
    PyErr_Occurred,
    PyEval_RestoreThread,
    PyEval_SaveThread,
    PyObject_Vectorcall,
    context_of,
    type_of,
)
from catenate.backends.cpu.entry.library import DECLINED, LIBRARIES, Library, describe, share_threads
from catenate.backends.cpu.execute import execute
from catenate.backends.cpu.job import ANY_KERNEL, LIMITS, Job, plain_job
from catenate.backends.cpu.kernels.copying import copy_bytes
from catenate.backends.cpu.pool import POOL, give_back, take
from catenate.backends.cpu.schedule import is_serial
from catenate.backends.cpu.system import prefetch
from catenate.core.lowering import lower, size_moves
from catenate.core.moves import move_bytes
from catenate.core.operands import (
    MAX_RANK,
    SKIPPED,
    Operand,
    Operands,
    element_count,
    operand_at,
    operand_bytes,
    same_shape,
    table_of,
)
from catenate.core.records import WORD, Bytes, Record, Words, at, compiled, inlined, local, record, words_at
from catenate.core.rules import Seam, lifted_rank
from catenate.jit.declare import indirect, shared

# Obstacles. The first is an argument that the entry cannot read, or a fault that Python must word.
UNREAD, TRACKED, UNSERVED, OVERLAP, MISSHAPEN_OUT = range(5)

_STACK_BYTES = 8192
_USUAL_RANK = 4
_FEW_INPUTS = 16
_FETCH_AHEAD = 8
# Other threads may run during a copy that is long beside the cost of holding on to its inputs.
_RELEASE_BYTES, _RELEASE_BYTES_PER_INPUT = 256 << 10, 2 << 10


@record
class Call(Record):
    stack: Annotated[Bytes, _STACK_BYTES]
    stack_used: int
    block_count: int
    blocks: Annotated[Words, 8]  # taken from the pool
    library: int
    holds_pieces: bool
    obstacle: int  # why the call was declined
    tracked: bool  # whether the array that was last described alone needs a gradient
    memory_order: int
    recipe: int  # a Python object, or 0
    converters: int
    pieces: Operands
    seam: Seam
    whole: Operand
    joined: Operand  # the extents that the pieces join to


@record
class Detours(Record):
    """Addresses of functions like `_detour`, or 0 until they are loaded."""

    join: int
    split: int


DETOURS = shared(Detours)


@indirect
def _attempt(address: int, call: Call, signature: Signature, arguments: Words) -> int: ...
@indirect
def _detour(address: int, function: int, call: Call, signature: Signature, arguments: Words) -> int: ...


@inlined
def begin_call(call: Call) -> None:
    call.stack_used = 0
    call.block_count = 0
    call.holds_pieces = False
    call.recipe = 0
    call.converters = 0
    call.library = 0
    call.obstacle = UNREAD


@inlined
def library_of(call: Call) -> Library:
    return at(Library, call.library)


@inlined
def find_library(call: Call, array: int) -> bool:
    kind = type_of(array)
    for number in range(0 if LIBRARIES.off else LIBRARIES.count):
        library = LIBRARIES.rows[number]
        if library.array_type == kind or library.other_type == kind:
            call.library = addressof(library)
            return True
    return False


@inlined
def scratch(call: Call, size: int) -> int:
    """Memory that lasts until the call ends, or 0."""
    if call.stack_used + size <= _STACK_BYTES:
        call.stack_used += size
        return addressof(call.stack) + call.stack_used - size
    address = take(size)
    if address:
        call.blocks[call.block_count] = address
        call.block_count += 1
    return address


@inlined
def make_table(call: Call, table: Operands, count: int, capacity: int) -> bool:
    table.count = count
    table.capacity = capacity
    table.address = scratch(call, count * operand_bytes(capacity))
    return table.address != 0


@inlined
def describe_one(call: Call, array: Words, operand: Operand, like_dtype: int, writable: bool) -> bool:
    table = local(Operands)
    table_of(table, operand)
    table.dtype = like_dtype
    rank = describe(library_of(call).describe, array, table, writable)
    call.tracked = table.tracked
    return 0 <= rank <= MAX_RANK


@inlined
def describe_all(call: Call, arrays: Words, count: int, table: Operands, like_dtype: int, writable: bool) -> bool:
    """Rows are as short as the ranks allow, which a long list learns from its first array."""
    rank = _USUAL_RANK
    if count > _FEW_INPUTS:
        table_of(table, local(Operand))
        table.dtype = 0
        rank = describe(library_of(call).describe, arrays, table, False)
    while 0 <= rank < MAX_RANK and make_table(call, table, count, max(1, lifted_rank(call.seam.form, rank))):
        table.dtype = like_dtype
        largest = describe(library_of(call).describe, arrays, table, writable)
        if largest <= rank:
            return largest != DECLINED
        rank = largest
    return False


@inlined
def as_planned(pieces: Operands, expected: Operands) -> bool:
    if expected.count and pieces.count != expected.count:
        return False
    for index in range(expected.count):
        piece = operand_at(pieces, index)
        plan = operand_at(expected, index)
        if piece.dtype != plan.dtype or not same_shape(piece, plan):
            return False
    return True


@compiled
def hold_pieces(call: Call) -> None:
    """Keep the pieces alive, before anything lets other Python code run."""
    if not call.holds_pieces:
        call.holds_pieces = True
        for index in range(call.pieces.count):
            Py_IncRef(operand_at(call.pieces, index).owner)


@compiled
def slot_addresses(call: Call, job: Job, slot_count: int, first_piece: int, constants: int) -> int:
    """Hold the pieces and make room for a program's moves. Return a table that lacks only the targets, or 0."""
    job.moves.address = scratch(call, job.moves.count * move_bytes(job.moves.capacity))
    table = scratch(call, (slot_count + 1) * WORD)
    if job.moves.address == 0 or table == 0:
        return 0
    hold_pieces(call)
    for index in range(call.pieces.count):
        words_at(table)[first_piece + index] = operand_at(call.pieces, index).data
    words_at(table)[slot_count] = constants
    return table


@inlined
def run_job(call: Call, job: Job, target: int) -> bool:
    job.untouched = POOL.untouched == target
    job.cold = POOL.cold == target
    POOL.untouched = POOL.cold = 0
    if job.size >= LIMITS.first_cache and library_of(call).share_threads:
        share_threads(library_of(call).share_threads, job)
    if job.size < _RELEASE_BYTES + _RELEASE_BYTES_PER_INPUT * call.pieces.count:
        return execute(job)
    hold_pieces(call)
    thread = PyEval_SaveThread()
    done = execute(job)
    PyEval_RestoreThread(thread)
    return done


@inlined
def _copy_in_turn(pieces: Operands, place: int, split: bool) -> None:
    """What `contiguous` would do, for blocks so small that listing them as moves costs as much as copying them."""
    count, pitch = pieces.count, operand_bytes(pieces.capacity)
    start = pieces.address
    for index in range(count):
        piece = at(Operand, start + index * pitch)
        prefetch(at(Operand, start + min(index + _FETCH_AHEAD, count - 1) * pitch).data)
        size = element_count(piece) * piece.item
        if not split or piece.data != SKIPPED:
            copy_bytes(piece.data if split else place, place if split else piece.data, size)
        place += size


@inlined
def move_pieces(call: Call, signature: Signature, split: bool) -> bool:
    pieces = call.pieces
    whole = call.whole
    job = local(Job)
    plain_job(job, element_count(whole) * whole.item)
    job.kernel = signature.kernel
    job.launch = signature.launch
    job.converters = call.converters
    size_moves(pieces, call.seam, whole, job.moves)
    is_plain = call.converters == 0 and job.kernel == ANY_KERNEL and job.size > 0
    if is_plain and job.moves.capacity == 0 and is_serial(job.size, pieces.count, False):
        _copy_in_turn(pieces, whole.data, split)
        return True
    job.moves.address = scratch(call, job.moves.count * move_bytes(job.moves.capacity))
    if job.moves.address == 0:
        return False
    lower(pieces, call.seam, whole, split, job.moves)
    return run_job(call, job, operand_at(pieces, pieces.count - 1).data if split else whole.data)


@inlined
def end_call(call: Call) -> None:
    if call.holds_pieces:
        for index in range(call.pieces.count):
            Py_DecRef(operand_at(call.pieces, index).owner)
    if call.recipe:
        Py_DecRef(call.recipe)
    for index in range(call.block_count):
        give_back(call.blocks[index])


@compiled
def _decline(signature: Signature, values: Words, count: int, names: int) -> int:
    """Make the call again in Python, which words any error. Only an interrupt is passed on as it is."""
    if PyErr_Occurred():
        if not PyErr_ExceptionMatches(BUILTINS.exception_type):
            return 0
        PyErr_Clear()
    return PyObject_Vectorcall(signature.fallback, addressof(values), count, names)


@inlined
def finish(call: Call, result: int, signature: Signature, values: Words, count: int, names: int) -> int:
    end_call(call)
    return result if result else _decline(signature, values, count, names)


@inlined
def enter(attempt_address: int, detour_address: int, function: int, values: Words, count: int, names: int) -> int:
    """One call of a public function."""
    signature = at(Signature, context_of(function))
    arguments = local(Arguments)
    call = local(Call)
    begin_call(call)
    result = 0
    if parse(signature, values, count, names, arguments):
        result = _attempt(attempt_address, call, signature, arguments)
        if result == 0 and detour_address:
            result = _detour(detour_address, function, call, signature, arguments)
    return finish(call, result, signature, values, count, names)

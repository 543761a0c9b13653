"""The compiled entry of every joining function, and of plans."""

from ctypes import addressof

from catenate.backends.cpu.entry.arguments import (
    ARRAYS,
    AXIS,
    BROADCAST,
    COPY,
    DTYPE,
    OUT,
    Signature,
    axis_of,
    has_options,
)
from catenate.backends.cpu.entry.call import (
    DETOURS,
    MISSHAPEN_OUT,
    OVERLAP,
    TRACKED,
    Call,
    as_planned,
    describe_all,
    describe_one,
    enter,
    find_library,
    hold_pieces,
    library_of,
    move_pieces,
)
from catenate.backends.cpu.entry.cpython import (
    BUILTINS,
    Py_DecRef,
    is_sequence,
    items_of,
    length_of,
    new_reference,
)
from catenate.backends.cpu.entry.library import allocate, written
from catenate.backends.cpu.entry.recipes import Recipe, fetch_recipe
from catenate.core.operands import may_overlap, operand_at, same_shape
from catenate.core.records import WORD, Words, at, inlined, unit, words_at
from catenate.core.rules import (
    C_ORDER,
    CONCAT,
    FINE,
    FLAT,
    added_axis,
    arrange,
    join_shape,
    lift,
    plain_seam,
)
from catenate.jit.declare import address_of


@inlined
def describe_inputs(call: Call, signature: Signature, arguments: Words) -> bool:
    arrays = arguments[ARRAYS]
    if not is_sequence(arrays) or length_of(arrays) == 0:
        return False
    if not find_library(call, items_of(arrays)[0]):
        return False
    if arguments[AXIS] == BUILTINS.none and signature.form == CONCAT:
        plain_seam(call.seam, FLAT, 0)
    else:
        plain_seam(call.seam, signature.form, axis_of(arguments))
    call.seam.broadcast = arguments[BROADCAST] == BUILTINS.true
    if not describe_all(call, items_of(arrays), length_of(arrays), call.pieces, 0, False):
        return False
    return as_planned(call.pieces, signature.expected) and lift(call.pieces, call.seam) == FINE


@unit
def try_join(call: Call, signature: Signature, arguments: Words) -> int:
    if arguments[COPY] or not describe_inputs(call, signature, arguments):
        return 0
    pieces = call.pieces
    whole = call.whole
    library = library_of(call)
    out = arguments[OUT]
    if out:
        if not describe_one(call, words_at(addressof(arguments) + WORD * OUT), whole, pieces.dtype, True):
            return 0
        if signature.expected.count and arguments[DTYPE] == whole.dtype:  # the planned dtype, which `out` has
            arguments[DTYPE] = 0
    else:
        whole.dtype = pieces.dtype
        whole.item = operand_at(pieces, 0).item
    memory_order = library.memory_order
    if has_options(arguments) or not pieces.uniform or whole.dtype != pieces.dtype:
        address = fetch_recipe(call, arguments, call.seam.form, whole.dtype if out else 0)
        if address == 0:
            return 0
        whole.dtype = at(Recipe, address).dtype
        whole.item = at(Recipe, address).item
        memory_order = at(Recipe, address).memory_order

    joined = call.joined if out or pieces.tracked else whole
    if join_shape(pieces, call.seam, joined) != FINE:
        return 0
    if pieces.tracked:
        call.obstacle = TRACKED
        return 0
    call.memory_order = C_ORDER if call.seam.form == FLAT else memory_order
    if library.runs_python:
        hold_pieces(call)
    if out:
        if not same_shape(whole, joined) or may_overlap(pieces, whole):
            call.obstacle = OVERLAP if same_shape(whole, joined) else MISSHAPEN_OUT
            return 0
        result = new_reference(out)
        if library.written:
            written(library.written, out)
    else:
        arrange(whole, pieces, call.memory_order, added_axis(call.seam))
        result = allocate(library.allocate, whole)
    if result and not move_pieces(call, signature, False):
        Py_DecRef(result)
        return 0
    return result


@unit
def enter_join(function: int, values: Words, count: int, names: int) -> int:
    return enter(address_of(try_join), DETOURS.join, function, values, count, names)

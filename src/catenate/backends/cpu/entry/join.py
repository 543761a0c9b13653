"""The compiled entry of every joining function, and of plans."""

from ctypes import addressof

from catenate.backends.cpu.entry.arguments import (
    ARRAYS,
    AXIS,
    BROADCAST,
    DTYPE,
    OUT,
    Arguments,
    Signature,
    axis_of,
    has_options,
    parse,
)
from catenate.backends.cpu.entry.call import (
    Call,
    begin_call,
    decline,
    describe_all,
    describe_one,
    end_call,
    find_library,
    hold_pieces,
    library_of,
    move_pieces,
)
from catenate.backends.cpu.entry.cpython import (
    BUILTINS,
    Py_DecRef,
    context_of,
    is_sequence,
    items_of,
    length_of,
    new_reference,
)
from catenate.backends.cpu.entry.hand_over import hand_over, join_as_arrays
from catenate.backends.cpu.entry.library import allocate, written
from catenate.backends.cpu.entry.recipes import Recipe, fetch_recipe
from catenate.core.operands import Operand, Operands, element_count, may_overlap, operand_at, same_shape
from catenate.core.records import WORD, Words, at, compiled, inlined, local, unit, words_at
from catenate.core.rules import (
    C_ORDER,
    CONCAT,
    FINE,
    FLAT,
    added_axis,
    arrange,
    join_shape,
    lift,
    outer_count,
    plain_seam,
    repays_python,
)


@compiled
def _as_planned(pieces: Operands, expected: Operands) -> bool:
    if pieces.count != expected.count:
        return False
    for index in range(pieces.count):
        piece = operand_at(pieces, index)
        plan = operand_at(expected, index)
        if piece.dtype != plan.dtype or not same_shape(piece, plan):
            return False
    return True


@inlined
def _describe_inputs(call: Call, signature: Signature, arguments: Words) -> bool:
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
    if signature.expected.count and not _as_planned(call.pieces, signature.expected):
        return False
    return lift(call.pieces, call.seam) == FINE


@inlined
def _join(call: Call, signature: Signature, arguments: Words) -> int:
    if not _describe_inputs(call, signature, arguments):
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

    joined = local(Operand) if out else whole
    if join_shape(pieces, call.seam, joined) != FINE:
        return 0
    if pieces.tracked:
        rows = outer_count(joined, call.seam.axis)
        call.needs_python = repays_python(element_count(joined) * whole.item, pieces.count, rows)
        return 0
    if library.runs_python:
        hold_pieces(call)
    if out:
        if not same_shape(whole, joined) or may_overlap(pieces, whole):
            return 0
        result = new_reference(out)
        if library.written:
            written(library.written, out)
    else:
        arrange(whole, pieces, C_ORDER if call.seam.form == FLAT else memory_order, added_axis(call.seam))
        result = allocate(library.allocate, whole)
    if result and not move_pieces(call, signature, False):
        Py_DecRef(result)
        return 0
    return result


@unit
def enter_join(function: int, values: Words, count: int, names: int) -> int:
    signature = at(Signature, context_of(function))
    arguments = local(Arguments)
    result = 0
    if parse(signature, values, count, names, arguments):
        call = local(Call)
        begin_call(call)
        result = _join(call, signature, arguments)
        end_call(call)
        if result == 0:
            result = hand_over(call, signature, arguments)
        if result == 0:
            result = join_as_arrays(function, signature, values, count, names)
    return result if result else decline(signature, values, count, names)

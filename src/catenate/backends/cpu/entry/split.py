"""The compiled entry of `split`, `unstack`, `concat_grad` and a plan's `backward`."""

from catenate.backends.cpu.entry.arguments import (
    ARRAYS,
    DTYPE,
    INPUTS,
    KEYWORDS,
    OUT,
    REQ,
    Signature,
    axis_of,
    has_options,
)
from catenate.backends.cpu.entry.call import (
    DETOURS,
    TRACKED,
    Call,
    as_planned,
    describe_one,
    enter,
    find_library,
    hold_pieces,
    library_of,
    move_pieces,
)
from catenate.backends.cpu.entry.cpython import BUILTINS, Py_DecRef, PyList_New, items_of, new_reference
from catenate.backends.cpu.entry.library import allocate, written
from catenate.backends.cpu.entry.pieces import TO_ALLOCATE, adopt_outs, cut_whole, describe_models, follow_requests
from catenate.backends.cpu.entry.recipes import Recipe, fetch_recipe
from catenate.core.operands import MAX_RANK, SKIPPED, Operands, operand_at, same_shape, table_of
from catenate.core.records import Words, at, compiled, inlined, local, unit
from catenate.core.rules import (
    C_ORDER,
    CONCAT,
    FINE,
    GRADIENT,
    LIKE_NUMPY,
    SPLIT,
    STACK,
    UNSTACK,
    arrange,
    join_shape,
    lift,
    plain_seam,
)
from catenate.jit.declare import address_of


@compiled
def _gather_results(call: Call, form: int, recipe: int) -> int:
    """The list to return. New pieces get the dtype of `recipe`, unless that is 0."""
    pieces = call.pieces
    library = library_of(call)
    itself = local(Operands)
    results = PyList_New(pieces.count)
    for index in range(pieces.count if results else 0):
        piece = operand_at(pieces, index)
        if piece.data == TO_ALLOCATE:
            if recipe:
                piece.dtype = at(Recipe, recipe).dtype
                piece.item = at(Recipe, recipe).item
            table_of(itself, piece)
            arrange(piece, itself, LIKE_NUMPY if form == GRADIENT and not pieces.dense else C_ORDER, MAX_RANK)
            array = allocate(library.allocate, piece)
        else:
            array = new_reference(BUILTINS.none if piece.data == SKIPPED else piece.owner)
            if library.written and piece.data != SKIPPED:
                written(library.written, array)
        if array == 0:
            Py_DecRef(results)
            return 0
        items_of(results)[index] = array
    return results


@inlined
def _allocates(pieces: Operands) -> bool:
    for index in range(pieces.count):  # noqa: SIM110 - generators do not compile
        if operand_at(pieces, index).data == TO_ALLOCATE:
            return True
    return False


@inlined
def _describe(call: Call, signature: Signature, arguments: Words) -> bool:
    if not find_library(call, arguments[ARRAYS]):
        return False
    plain_seam(call.seam, STACK if signature.form == UNSTACK else CONCAT, axis_of(arguments))
    if not describe_one(call, arguments, call.whole, 0, False):
        return False
    if signature.form != GRADIENT:
        return cut_whole(call, signature.form, arguments)
    if call.tracked or not describe_models(call, arguments[INPUTS]) or not as_planned(call.pieces, signature.expected):
        return False
    return lift(call.pieces, call.seam) == FINE


@compiled
def _join_to_whole(call: Call) -> bool:
    return join_shape(call.pieces, call.seam, call.joined) == FINE and same_shape(call.whole, call.joined)


@unit
def try_split(call: Call, signature: Signature, arguments: Words) -> int:
    form, pieces, outs, requests = signature.form, call.pieces, arguments[OUT], arguments[REQ]
    if not _describe(call, signature, arguments):
        return 0
    if call.tracked:
        call.obstacle = TRACKED
        return 0
    request = follow_requests(pieces, requests) if requests else KEYWORDS.write
    adds = request == KEYWORDS.add
    if request == 0 or (outs and arguments[DTYPE]):
        return 0
    if outs and not adopt_outs(call, outs, TO_ALLOCATE if form == GRADIENT else SKIPPED, adds):
        return 0
    allocates = _allocates(pieces)
    if adds and allocates:
        return 0
    if outs or form == GRADIENT:
        hold_pieces(call)
    arguments[REQ] = requests if adds else 0
    needs_recipe = has_options(arguments) or not pieces.uniform
    recipe = fetch_recipe(call, arguments, form if allocates else SPLIT, call.whole.dtype) if needs_recipe else 0
    arguments[REQ] = requests
    if needs_recipe and recipe == 0:
        return 0
    if form == GRADIENT and not _join_to_whole(call):
        return 0
    results = _gather_results(call, form, recipe if arguments[DTYPE] else 0)
    if results and form == UNSTACK:
        lift(pieces, call.seam)
    if results and not move_pieces(call, signature, True):
        Py_DecRef(results)
        return 0
    return results


@unit
def enter_split(function: int, values: Words, count: int, names: int) -> int:
    return enter(address_of(try_split), DETOURS.split, function, values, count, names)

"""The compiled entry of `split`, `unstack` and `concat_grad`."""

from catenate.backends.cpu.entry.arguments import (
    ARRAYS,
    AT,
    DTYPE,
    INPUTS,
    OUT,
    PARTS,
    REQ,
    SIZES,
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
    make_table,
    move_pieces,
)
from catenate.backends.cpu.entry.cpython import (
    Py_DecRef,
    PyList_New,
    as_index,
    context_of,
    is_sequence,
    items_of,
    length_of,
    new_reference,
)
from catenate.backends.cpu.entry.library import allocate, written
from catenate.backends.cpu.entry.recipes import Recipe, fetch_recipe
from catenate.core.operands import MAX_RANK, Operand, Operands, are_apart, may_overlap, operand_at, same_shape, table_of
from catenate.core.records import Words, at, compiled, inlined, local, unit
from catenate.core.rules import (
    C_ORDER,
    CONCAT,
    FINE,
    GRADIENT,
    LIKE_NUMPY,
    MAX_PIECES,
    SPLIT,
    STACK,
    UNSTACK,
    arrange,
    join_shape,
    lift,
    part_length,
    plain_seam,
)


@compiled
def _piece_count(form: int, arguments: Words, extent: int) -> int:
    if form == UNSTACK:
        return extent
    if (arguments[SIZES] != 0) + (arguments[AT] != 0) + (arguments[PARTS] != 0) != 1:
        return 0
    if arguments[PARTS]:
        return as_index(arguments[PARTS])
    listed = arguments[SIZES] | arguments[AT]
    return length_of(listed) + (arguments[AT] != 0) if is_sequence(listed) else 0


@compiled
def _piece_length(arguments: Words, index: int, count: int, start: int, extent: int) -> int:
    """Negative for anything but a plain length or a rising cut."""
    if arguments[PARTS]:
        return part_length(extent, count, index)
    if arguments[SIZES]:
        return as_index(items_of(arguments[SIZES])[index])
    end = as_index(items_of(arguments[AT])[index]) if index < count - 1 else extent
    return end - start if end >= start else -1


@compiled
def _cut_whole(call: Call, form: int, arguments: Words) -> bool:
    """Make a row for each piece, with the shape that it will be returned in."""
    whole = call.whole
    pieces = call.pieces
    axis = call.seam.axis + (whole.rank if call.seam.axis < 0 else 0)
    if axis < 0 or axis >= whole.rank:
        return False
    extent = whole.axes[axis].extent
    count = _piece_count(form, arguments, extent)
    if count < 1 or count > MAX_PIECES or not make_table(call, pieces, count, whole.rank):
        return False
    start = 0
    for index in range(count):
        length = 1 if form == UNSTACK else _piece_length(arguments, index, count, start, extent)
        if length < 0 or length > extent - start:
            return False
        start += length
        piece = operand_at(pieces, index)
        piece.owner = 0
        piece.dtype = whole.dtype
        piece.item = whole.item
        piece.transform = 0
        piece.rank = 0
        for k in range(whole.rank):
            if k != axis or form != UNSTACK:
                piece.axes[piece.rank].extent = length if k == axis else whole.axes[k].extent
                piece.rank += 1
    pieces.dense = True
    pieces.uniform = True
    call.seam.axis = axis
    return start == extent


@compiled
def _describe_inputs(call: Call, inputs: int) -> bool:
    if inputs == 0 or not is_sequence(inputs) or length_of(inputs) == 0:
        return False
    if not describe_all(call, items_of(inputs), length_of(inputs), call.pieces, call.whole.dtype, False):
        return False
    joined = local(Operand)
    fits = lift(call.pieces, call.seam) == FINE and join_shape(call.pieces, call.seam, joined) == FINE
    return fits and same_shape(call.whole, joined)


@compiled
def _adopt_outs(call: Call, outs: int) -> bool:
    """Put the arrays of `out` in place of the pieces, whose shapes they must have."""
    pieces = call.pieces
    given = local(Operands)
    if not is_sequence(outs) or length_of(outs) != pieces.count:
        return False
    if not describe_all(call, items_of(outs), pieces.count, given, call.whole.dtype, True):
        return False
    for index in range(pieces.count):
        if not same_shape(operand_at(given, index), operand_at(pieces, index)):
            return False
    pieces.address = given.address
    pieces.capacity = given.capacity
    pieces.dense = given.dense
    pieces.uniform = given.uniform
    return not may_overlap(pieces, call.whole)


@compiled
def _gather_results(call: Call, form: int, outs: int, recipe: int) -> int:
    """The list to return, with a new array for each piece unless `outs` are given."""
    pieces = call.pieces
    library = library_of(call)
    itself = local(Operands)
    results = PyList_New(pieces.count)
    for index in range(pieces.count if results else 0):
        piece = operand_at(pieces, index)
        if outs:
            array = new_reference(piece.owner)
            if library.written:
                written(library.written, array)
        else:
            if recipe:
                piece.dtype = at(Recipe, recipe).dtype
                piece.item = at(Recipe, recipe).item
            table_of(itself, piece)
            arrange(piece, itself, LIKE_NUMPY if form == GRADIENT and not pieces.dense else C_ORDER, MAX_RANK)
            array = allocate(library.allocate, piece)
        if array == 0:
            Py_DecRef(results)
            return 0
        items_of(results)[index] = array
    return results


@inlined
def _split(call: Call, signature: Signature, arguments: Words) -> int:
    form = signature.form
    outs = arguments[OUT]
    if not find_library(call, arguments[ARRAYS]):
        return 0
    plain_seam(call.seam, STACK if form == UNSTACK else CONCAT, axis_of(arguments))
    if not describe_one(call, arguments, call.whole, 0, False):
        return 0
    if not (_describe_inputs(call, arguments[INPUTS]) if form == GRADIENT else _cut_whole(call, form, arguments)):
        return 0
    if outs:
        if arguments[DTYPE] or not _adopt_outs(call, outs):
            return 0
        if arguments[REQ] and not are_apart(call.pieces):
            return 0
    elif arguments[REQ] or not call.pieces.uniform:
        return 0
    if outs or library_of(call).runs_python:
        hold_pieces(call)
    recipe = 0
    if has_options(arguments) or not call.pieces.uniform:
        recipe = fetch_recipe(call, arguments, SPLIT, call.whole.dtype)
        if recipe == 0:
            return 0
    results = _gather_results(call, form, outs, recipe)
    if results and form == UNSTACK:
        lift(call.pieces, call.seam)
    if results and not move_pieces(call, signature, True):
        Py_DecRef(results)
        return 0
    return results


@unit
def enter_split(function: int, values: Words, count: int, names: int) -> int:
    signature = at(Signature, context_of(function))
    arguments = local(Arguments)
    result = 0
    if parse(signature, values, count, names, arguments):
        call = local(Call)
        begin_call(call)
        result = _split(call, signature, arguments)
        end_call(call)
    return result if result else decline(signature, values, count, names)

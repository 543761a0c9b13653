"""Fills the table of a split's pieces: their shapes, and which are given, to be allocated or skipped."""

from ctypes import addressof

from catenate.backends.cpu.entry.arguments import AT, KEYWORDS, PARTS, SIZES, is_request
from catenate.backends.cpu.entry.call import Call, describe_all, make_table, scratch
from catenate.backends.cpu.entry.cpython import BUILTINS, all_of_type, as_index, is_sequence, items_of, length_of
from catenate.backends.cpu.system import memcpy
from catenate.core.operands import (
    SKIPPED,
    Operand,
    Operands,
    are_apart,
    may_overlap,
    operand_at,
    operand_bytes,
    same_shape,
)
from catenate.core.records import WORD, Words, compiled, inlined, local, words_at
from catenate.core.rules import MAX_PIECES, UNSTACK, part_length
from catenate.core.spec import Spec

TO_ALLOCATE = -2  # as the address of a piece
_SHAPE, _DTYPE, _STRIDES, _DETAIL = map(Spec._fields.index, ("shape", "dtype", "strides", "detail"))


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


@inlined
def _begin_piece(piece: Operand, whole: Operand) -> None:
    piece.data = TO_ALLOCATE
    piece.owner = 0
    piece.dtype = whole.dtype
    piece.item = whole.item
    piece.transform = 0
    piece.rank = 0


@compiled
def cut_whole(call: Call, form: int, arguments: Words) -> bool:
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
        _begin_piece(piece, whole)
        for k in range(whole.rank):
            if k != axis or form != UNSTACK:
                piece.axes[piece.rank].extent = length if k == axis else whole.axes[k].extent
                piece.rank += 1
    pieces.dense = pieces.uniform = True
    call.seam.axis = axis
    return start == extent


@compiled
def _describe_specs(call: Call, specs: int) -> bool:
    """Only those in C order that have the whole's dtype and no unknown extent."""
    whole, pieces = call.whole, call.pieces
    if not make_table(call, pieces, length_of(specs), whole.rank):
        return False
    for index in range(pieces.count):
        fields = items_of(items_of(specs)[index])
        shape, piece = fields[_SHAPE], operand_at(pieces, index)
        if fields[_DTYPE] != whole.dtype or fields[_STRIDES] != BUILTINS.none or fields[_DETAIL] != BUILTINS.none:
            return False
        if not is_sequence(shape) or length_of(shape) != whole.rank:
            return False
        _begin_piece(piece, whole)
        piece.rank = whole.rank
        stride = whole.item
        for k in range(whole.rank - 1, -1, -1):
            piece.axes[k].extent, piece.axes[k].stride = as_index(items_of(shape)[k]), stride
            if piece.axes[k].extent < 0:
                return False
            stride *= piece.axes[k].extent
    pieces.dense = pieces.uniform = True
    return True


@compiled
def describe_models(call: Call, inputs: int) -> bool:
    """Make a row for the gradient of each input."""
    if inputs == 0 or not is_sequence(inputs) or length_of(inputs) == 0:
        return False
    if all_of_type(inputs, KEYWORDS.spec_type):
        return _describe_specs(call, inputs)
    if not describe_all(call, items_of(inputs), length_of(inputs), call.pieces, call.whole.dtype, False):
        return False
    for index in range(call.pieces.count):
        operand_at(call.pieces, index).data = TO_ALLOCATE
    return True


@compiled
def follow_requests(pieces: Operands, requests: int) -> int:
    """Skip the pieces that are not wanted. Return "add" if any other has that request, "write" if none, or 0."""
    one_each = is_sequence(requests)
    if one_each and length_of(requests) != pieces.count:
        return 0
    strongest = KEYWORDS.write
    for index in range(pieces.count):
        request = items_of(requests)[index] if one_each else requests
        if not is_request(request):
            return 0
        if request == KEYWORDS.null:
            operand_at(pieces, index).data = SKIPPED
        elif request == KEYWORDS.add:
            strongest = request
    return strongest


@compiled
def adopt_outs(call: Call, outs: int, absent: int, adds: bool) -> bool:
    """Put the arrays of `out` in place of their pieces, whose shapes they must have. A None is `absent`."""
    pieces = call.pieces
    arrays = scratch(call, pieces.count * WORD)
    if arrays == 0 or not is_sequence(outs) or length_of(outs) != pieces.count:
        return False
    count = 0
    for index in range(pieces.count):
        piece, out = operand_at(pieces, index), items_of(outs)[index]
        if piece.data != SKIPPED:
            piece.data = absent if out == BUILTINS.none else 0
            words_at(arrays)[count] = out
            count += out != BUILTINS.none
    given = local(Operands)
    if count == 0 or not describe_all(call, words_at(arrays), count, given, call.whole.dtype, True):
        return False
    if may_overlap(given, call.whole) or (adds and not are_apart(given)):
        return False
    count = 0
    for index in range(pieces.count):
        piece = operand_at(pieces, index)
        if piece.data == 0:
            row = operand_at(given, count)
            if not same_shape(row, piece):
                return False
            memcpy(addressof(piece), addressof(row), operand_bytes(row.rank))
            count += 1
    pieces.dense = given.dense and (pieces.dense or count == pieces.count)
    pieces.uniform = given.uniform and (pieces.uniform or count == pieces.count)
    return True

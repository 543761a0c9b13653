"""The compiled entry of `Growable.append`, for an array that fits the room that is there."""

from ctypes import addressof

from catenate.backends.cpu.entry.arguments import Signature
from catenate.backends.cpu.entry.call import (
    Call,
    begin_call,
    describe_all,
    describe_one,
    find_library,
    finish,
    move_pieces,
)
from catenate.backends.cpu.entry.cpython import (
    ARGUMENT_COUNT_MASK,
    BUILTINS,
    Py_DecRef,
    context_of,
    new_reference,
)
from catenate.core.operands import operand_at, same_shape
from catenate.core.records import Words, at, inlined, local, unit, words_at
from catenate.core.room import Room
from catenate.core.rules import CONCAT, plain_seam


@inlined
def _append(call: Call, signature: Signature, room: Room, values: Words) -> bool:
    if not find_library(call, room.buffer):
        return False
    whole, pieces = call.whole, call.pieces
    plain_seam(call.seam, CONCAT, room.axis)
    if not describe_one(call, words_at(addressof(room)), whole, 0, False) or call.tracked:
        return False
    if not describe_all(call, values, 1, pieces, whole.dtype, False) or pieces.tracked:
        return False
    piece = operand_at(pieces, 0)
    if piece.dtype != whole.dtype or piece.rank != whole.rank:
        return False
    along = whole.axes[room.axis]
    length = piece.axes[room.axis].extent
    if length > along.extent - room.end:
        return False
    along.extent = length
    whole.data += room.end * along.stride
    if not same_shape(piece, whole):
        return False
    # Claim the room first: a long copy lets other threads run.
    room.end += length
    if move_pieces(call, signature, False):
        return True
    room.end -= length
    return False


@unit
def enter_append(function: int, values: Words, count: int, names: int) -> int:
    signature = at(Signature, context_of(function))
    room = at(Room, signature.state)
    buffer = new_reference(room.buffer)
    call = local(Call)
    begin_call(call)
    done = (
        count & ARGUMENT_COUNT_MASK == 1 and names == 0 and buffer != 0 and _append(call, signature, room, values) != 0
    )
    Py_DecRef(buffer)
    return finish(call, new_reference(BUILTINS.none) if done else 0, signature, values, count, names)

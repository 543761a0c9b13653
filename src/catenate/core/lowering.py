"""Joins and splits as moves. A split is a join with source and target exchanged.

Piece i has slot i, the whole has the slot after the last piece, and the fill value the one after that.
"""

from catenate.core.moves import PLAIN, Move, Moves, add_dim, move_at, set_dim, simplify
from catenate.core.operands import SKIPPED, Operand, Operands, element_count, is_dense, operand_at
from catenate.core.records import compiled, inlined, unit
from catenate.core.rules import FLAT, Seam, outer_count


@inlined
def _all_dense(pieces: Operands, seam: Seam, whole: Operand) -> bool:
    return pieces.dense and not seam.broadcast and seam.padded == 0 and is_dense(whole)


@inlined
def size_moves(pieces: Operands, seam: Seam, whole: Operand, moves: Moves) -> None:
    """Set the most rows and dims that `lower` can need."""
    per_piece = 1
    if seam.padded:
        for k in range(whole.rank):
            per_piece += seam.padded >> k & 1
    moves.count = pieces.count * per_piece
    moves.capacity = int(outer_count(whole, seam.axis) > 1) if _all_dense(pieces, seam, whole) else pieces.capacity


@inlined
def _begin(move: Move, piece: Operand, slot: int, place: int, whole_slot: int, split: bool) -> None:
    move.source = place if split else piece.data
    move.target = piece.data if split else place
    move.source_slot = whole_slot if split else slot
    move.target_slot = slot if split else whole_slot
    move.transform = piece.transform
    move.rank = 0


@inlined
def _lower_dense(pieces: Operands, seam: Seam, whole: Operand, split: bool, moves: Moves) -> int:
    """Between C-contiguous arrays each piece is one run in every row of the whole."""
    rows = outer_count(whole, seam.axis)
    inner = 1
    for k in range(seam.axis + 1, whole.rank):
        inner *= whole.axes[k].extent
    row_elements = whole.axes[seam.axis].extent * inner
    place, item, axis, flat = whole.data, whole.item, seam.axis, seam.form == FLAT
    count = 0
    for index in range(pieces.count):
        piece = operand_at(pieces, index)
        run = element_count(piece) if flat else piece.axes[axis].extent * inner
        if run != 0 and piece.data != SKIPPED:
            move = move_at(moves, count)
            count += 1
            _begin(move, piece, index, place, pieces.count, split)
            move.run = run * item if piece.transform == PLAIN else run
            if run == row_elements:
                move.run *= rows
            elif rows > 1:
                own, shared = run * piece.item, row_elements * item
                set_dim(move.dims[0], rows, shared if split else own, own if split else shared)
                move.rank = 1
        place += run * item
    return count


@compiled
def _margin(piece: Operand, seam: Seam, whole: Operand, k: int) -> int:
    return whole.axes[k].extent - piece.axes[k].extent if seam.padded >> k & 1 else 0


@compiled
def _lower_piece(move: Move, piece: Operand, seam: Seam, whole: Operand, split: bool) -> bool:
    flat_stride = whole.axes[0].stride
    if seam.padded and seam.pad_at_start:
        for k in range(piece.rank):
            skip = _margin(piece, seam, whole, k) * whole.axes[k].stride
            move.source += skip if split else 0
            move.target += 0 if split else skip
    for k in range(piece.rank - 1, -1, -1):
        extent = piece.axes[k].extent
        own = piece.axes[k].stride
        shared = flat_stride if seam.form == FLAT else whole.axes[k].stride
        flat_stride *= extent
        if seam.broadcast and extent == 1 and k != seam.axis:
            extent = whole.axes[k].extent
            own = 0
        add_dim(move, extent, shared if split else own, own if split else shared)
    return simplify(move, whole.item if split else piece.item, piece.item if split else whole.item)


@compiled
def _lower_margin(move: Move, piece: Operand, seam: Seam, whole: Operand, padded_axis: int) -> bool:
    """Fill what the piece leaves of one axis. The margins of earlier axes already cover their corners."""
    for k in range(whole.rank - 1, -1, -1):
        extent = piece.axes[k].extent
        stride = whole.axes[k].stride
        margin = _margin(piece, seam, whole, k)
        if k == padded_axis:
            move.target += 0 if seam.pad_at_start else extent * stride
            extent = margin
        elif k > padded_axis:
            extent += margin
        elif seam.pad_at_start:
            move.target += margin * stride
        add_dim(move, extent, 0, stride)
    return simplify(move, whole.item, whole.item)


@compiled
def _lower_strided(pieces: Operands, seam: Seam, whole: Operand, split: bool, moves: Moves) -> int:
    place = whole.data
    count = 0
    for index in range(pieces.count):
        piece = operand_at(pieces, index)
        if piece.data != SKIPPED:
            move = move_at(moves, count)
            _begin(move, piece, index, place, pieces.count, split)
            count += _lower_piece(move, piece, seam, whole, split)
        for k in range(whole.rank if seam.padded and not split else 0):
            if _margin(piece, seam, whole, k):
                move = move_at(moves, count)
                _begin(move, piece, pieces.count + 1, place, pieces.count, False)
                move.source = seam.fill
                move.transform = PLAIN
                count += _lower_margin(move, piece, seam, whole, k)
        length = element_count(piece) if seam.form == FLAT else piece.axes[seam.axis].extent
        place += length * whole.axes[seam.axis].stride
    return count


@inlined
def lower(pieces: Operands, seam: Seam, whole: Operand, split: bool, moves: Moves) -> None:
    """Fill `moves`, which has the room that `size_moves` asked for."""
    if element_count(whole) == 0 or whole.item == 0:
        moves.count = 0
    elif _all_dense(pieces, seam, whole):
        moves.count = _lower_dense(pieces, seam, whole, split, moves)
    else:
        moves.count = _lower_strided(pieces, seam, whole, split, moves)


@unit
def lower_many(pieces: Operands, seam: Seam, whole: Operand, split: bool, moves: Moves) -> None:
    """`lower` as machine code that Python can call."""
    lower(pieces, seam, whole, split, moves)

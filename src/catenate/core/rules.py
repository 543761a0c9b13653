"""The shape and memory order of a join.

These functions return codes and indices, never messages: the compiled entry runs them as machine code, and
the planner runs them as Python and words what they find.
"""

from catenate.core.operands import (
    MAX_RANK,
    UNKNOWN,
    Extents,
    Operand,
    Operands,
    element_count,
    insert_axis,
    operand_at,
)
from catenate.core.records import Record, Words, compiled, inlined, local, record

# Forms: how a function views its inputs before it joins them.
CONCAT, STACK, FLAT, HSTACK, VSTACK, DSTACK, COLUMN_STACK = range(7)
SPLIT, UNSTACK, GRADIENT, APPEND, REPLAY, SEQUENCES = range(7, 13)

# Memory orders.
C_ORDER, F_ORDER, CHANNELS_LAST, LIKE_NUMPY, LIKE_TORCH = range(5)

# Verdicts.
FINE, NO_AXES, TOO_MANY_AXES, BAD_AXIS, BAD_RANK, BAD_EXTENT, TOO_LONG = range(7)

MAX_EXTENT = (1 << 63) - 1
MAX_PIECES = 1 << 26


@record
class Seam(Record):
    """Where and how the pieces of a whole meet."""

    form: int
    axis: int
    broadcast: bool
    padded: int  # a bit for each axis that may differ
    pad_at_start: bool
    multiple_of: int
    fill: int  # the address of one element of padding
    culprit: int  # after a verdict other than FINE, the piece that broke the rule
    culprit_axis: int


@inlined
def plain_seam(seam: Seam, form: int, axis: int) -> None:
    seam.form = form
    seam.axis = axis
    seam.broadcast = False
    seam.padded = 0


@inlined
def lifted_rank(form: int, rank: int) -> int:
    """The most axes that an input of `rank` axes has once `lift` is done with it."""
    if form == CONCAT:
        return rank
    return rank + 1 if form == STACK else max(rank, 3 if form == DSTACK else 1 if form <= HSTACK else 2)


@compiled
def _lift_piece(piece: Operand, form: int) -> None:
    """NumPy's `atleast_1d`, `atleast_2d`, `atleast_3d`, or the column of a vector."""
    if piece.rank == 0:
        insert_axis(piece, 0)
    if piece.rank == 1 and form > HSTACK:
        insert_axis(piece, 1 if form == COLUMN_STACK else 0)
    if piece.rank == 2 and form == DSTACK:
        insert_axis(piece, 2)


@compiled
def _stretch_scalars(pieces: Operands) -> None:
    rank = 0
    for index in range(pieces.count):
        rank = max(rank, operand_at(pieces, index).rank)
    for index in range(pieces.count):
        piece = operand_at(pieces, index)
        if piece.rank == 0:
            for _ in range(rank):
                insert_axis(piece, 0)


@inlined
def lift(pieces: Operands, seam: Seam) -> int:
    """Give the pieces the axes that the form adds, and count `seam.axis` from the front."""
    form = seam.form
    if seam.broadcast:
        _stretch_scalars(pieces)
    if form > STACK or (seam.broadcast and form == CONCAT):
        for index in range(pieces.count):
            _lift_piece(operand_at(pieces, index), form)
    rank = operand_at(pieces, 0).rank + (form == STACK)
    if form > STACK:
        seam.axis = 2 if form == DSTACK else int(form == COLUMN_STACK or (form == HSTACK and rank > 1))
    seam.culprit = 0
    if rank == 0:
        return NO_AXES
    if rank > MAX_RANK:
        return TOO_MANY_AXES
    if seam.axis < -rank or seam.axis >= rank:
        return BAD_AXIS
    if seam.axis < 0:
        seam.axis += rank
    if form == STACK:
        for index in range(pieces.count):
            piece = operand_at(pieces, index)
            if piece.rank != rank - 1:
                seam.culprit = index
                return BAD_RANK
            insert_axis(piece, seam.axis)
    return FINE


@compiled
def _widen(whole: Operand, k: int, extent: int, seam: Seam) -> bool:
    """Make axis `k` of the whole hold a piece of another `extent`, if the seam allows that."""
    known = whole.axes[k].extent
    if seam.padded >> k & 1:
        whole.axes[k].extent = UNKNOWN if min(known, extent) == UNKNOWN else max(known, extent)
    elif seam.broadcast and (known == 1 or extent == 1):
        whole.axes[k].extent = known * extent
    elif min(known, extent) == UNKNOWN:
        whole.axes[k].extent = max(known, extent)
    else:
        return False
    return True


@compiled
def _flat_length(piece: Operand) -> int:
    for k in range(piece.rank):
        if piece.axes[k].extent == UNKNOWN:
            return UNKNOWN
    return element_count(piece)


@inlined
def join_shape(pieces: Operands, seam: Seam, whole: Operand) -> int:
    """Set the extents of `whole` to those of the lifted pieces joined."""
    first = operand_at(pieces, 0)
    flat = seam.form == FLAT
    rank = 1 if flat else first.rank
    axis = seam.axis
    for k in range(rank):
        whole.axes[k].extent = first.axes[k].extent
    total = 0
    shortest = 0
    for index in range(pieces.count):
        piece = operand_at(pieces, index)
        seam.culprit = index
        if piece.rank != rank and not flat:
            return BAD_RANK
        for k in range(rank if rank > 1 else 0):
            extent = piece.axes[k].extent
            if k != axis and extent != whole.axes[k].extent and not _widen(whole, k, extent, seam):
                seam.culprit_axis = k
                return BAD_EXTENT
        length = _flat_length(piece) if flat else piece.axes[axis].extent
        if length > MAX_EXTENT - total:
            return TOO_LONG
        total += max(length, 0)
        shortest = min(shortest, length)
    whole.rank = rank
    whole.axes[axis].extent = UNKNOWN if shortest == UNKNOWN else total
    return _round_up_padding(whole, seam) if seam.padded else FINE


@compiled
def _round_up_padding(whole: Operand, seam: Seam) -> int:
    for k in range(whole.rank):
        extent = whole.axes[k].extent
        if seam.padded >> k & 1 and extent != UNKNOWN:
            if extent > MAX_EXTENT - seam.multiple_of:
                return TOO_LONG
            whole.axes[k].extent = extent + -extent % seam.multiple_of
    return FINE


@inlined
def part_length(extent: int, parts: int, index: int) -> int:
    """As `np.array_split`: the first pieces take the remainder."""
    return extent // parts + (index < extent % parts)


@compiled
def _numpy_puts_first(pieces: Operands, late: int, early: int) -> int:
    """1 if every piece that tells gives axis `late` the larger stride, 0 if none tells, otherwise -1."""
    verdict = 0
    for index in range(pieces.count):
        axes = operand_at(pieces, index).axes
        if axes[late].extent != 1 and axes[early].extent != 1:
            if abs(axes[late].stride) <= abs(axes[early].stride):
                return -1
            verdict = 1
    return verdict


@compiled
def _sort_like_numpy(pieces: Operands, rank: int, order: Words) -> None:
    """A stable insertion sort that looks past the axes on which no piece has a view."""
    for late in range(1, rank):
        place = late
        for position in range(late - 1, -1, -1):
            verdict = _numpy_puts_first(pieces, late, order[position])
            if verdict < 0:
                break
            if verdict > 0:
                place = position
        for position in range(late, place, -1):
            order[position] = order[position - 1]
        order[place] = late


@compiled
def _looks_channels_last(piece: Operand, rank: int, hidden: int) -> bool:
    """PyTorch's guess from strides alone, which settles ambiguous ones in favour of C order."""
    channel_stride = piece.axes[1 + (hidden <= 1)].stride
    least = channel_stride
    for step in range(rank):
        k = 1 if step == 0 else 0 if step == rank - 1 else rank - step
        axis = piece.axes[k + (hidden <= k)]
        if least == 0 or axis.extent == 0 or axis.stride < least or (k == 0 and least == channel_stride):
            return False
        least = axis.stride * axis.extent
    return True


@compiled
def _sort_like_torch(pieces: Operands, rank: int, added: int, order: Words) -> None:
    """Channels last if every piece is. PyTorch stacks by joining on the next axis and then cutting that in two."""
    hidden = added if added < rank - 1 else MAX_RANK
    rank -= hidden < MAX_RANK
    if rank < 4 or rank > 5:
        return
    for index in range(pieces.count):
        if not _looks_channels_last(operand_at(pieces, index), rank, hidden):
            return
    position = 0
    for step in range(rank):
        k = 0 if step == 0 else 1 if step == rank - 1 else step + 1
        for axis in range(k + (hidden < k), k + (hidden <= k) + 1):
            order[position] = axis
            position += 1


@inlined
def added_axis(seam: Seam) -> int:
    return seam.axis if seam.form == STACK else MAX_RANK


@inlined
def repays_python(size: int, count: int, rows: int) -> bool:
    """Whether the engine saves more on a join of `rows` rows than tens of microseconds of Python cost.

    Libraries copy wide rows about as fast as the engine until the result outgrows the cache.
    """
    return size >= (64 << 10) * count + (1 << 20 if size < 64 * count * rows else 16 << 20)


@inlined
def outer_count(whole: Operand, axis: int) -> int:
    count = 1
    for k in range(axis):
        count *= whole.axes[k].extent
    return count


@inlined
def arrange(whole: Operand, pieces: Operands, memory_order: int, added: int) -> None:
    """Set the strides of `whole`, whose extents and item size are known. `added` is the `added_axis`."""
    rank = whole.rank
    order = local(Extents)  # from the slowest axis to the fastest
    for k in range(rank):
        order[k] = rank - 1 - k if memory_order == F_ORDER else k
    if memory_order == LIKE_NUMPY:
        if not pieces.dense:
            _sort_like_numpy(pieces, rank, order)
    elif memory_order == LIKE_TORCH:
        _sort_like_torch(pieces, rank, added, order)
    elif memory_order == CHANNELS_LAST:
        for k in range(1, rank):
            order[k] = k + 1 if k < rank - 1 else 1
    stride = whole.item
    for position in range(rank - 1, -1, -1):
        axis = whole.axes[order[position]]
        axis.stride = stride
        stride *= max(axis.extent, 1)

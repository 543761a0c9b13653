"""Whether the pieces of a join already lie in memory as their whole would."""

from catenate.core.operands import Operand, Operands, element_count, is_dense, operand_at
from catenate.core.records import compiled
from catenate.core.rules import FINE, FLAT, Seam

# More verdicts. After ODD_GAP the view is right, but is a natural one only if the buffer's owner has such a stride.
NOT_A_VECTOR, OTHER_STRIDES, NOT_ADJACENT, ODD_GAP = range(7, 11)


@compiled
def _flatten(piece: Operand) -> bool:
    count = element_count(piece)
    if piece.rank == 1:
        return True
    if count and not is_dense(piece):
        return False
    piece.rank = 1
    piece.axes[0].extent, piece.axes[0].stride = count, piece.item
    return True


@compiled
def _is_natural(gap: int, piece: Operand, axis: int) -> bool:
    """Whether copies of a piece that lie this far apart leave nothing out."""
    natural = gap == piece.item or gap == abs(piece.axes[axis].stride)
    for k in range(piece.rank):
        natural |= piece.axes[k].extent > 1 and gap == abs(piece.axes[k].extent * piece.axes[k].stride)
    return natural


@compiled
def _follow_on(pieces: Operands, seam: Seam, view: Operand) -> int:
    length = 0
    for index in range(pieces.count):
        piece = operand_at(pieces, index)
        seam.culprit = index
        if element_count(piece) == 0:
            if piece.axes[seam.axis].extent and element_count(view):  # it stands for padding
                return OTHER_STRIDES
            continue
        for k in range(view.rank):
            own, shared = piece.axes[k], view.axes[k]
            if (k != seam.axis and own.extent != shared.extent) or (own.extent > 1 and own.stride != shared.stride):
                return OTHER_STRIDES
        if piece.data != view.data + length * view.axes[seam.axis].stride:
            return NOT_ADJACENT
        length += piece.axes[seam.axis].extent
    return FINE


@compiled
def fit_view(pieces: Operands, seam: Seam, view: Operand) -> int:
    """Set the address and strides of `view`, which has the joined extents. Empty pieces may lie anywhere."""
    first = second = long = -1
    for index in range(pieces.count - 1, -1, -1):
        piece = operand_at(pieces, index)
        seam.culprit = index
        if seam.form == FLAT and not _flatten(piece):
            return NOT_A_VECTOR
        if element_count(piece):
            first, second = index, first
            long = index if piece.axes[seam.axis].extent > 1 else long
    model = operand_at(pieces, max(first, 0))
    view.data = model.data
    for k in range(view.rank):
        view.axes[k].stride = model.axes[k].stride
    # An axis of length 1 has no stride to speak of, so the gap between two such pieces stands in.
    gap = operand_at(pieces, second).data - model.data if long < 0 <= second else 0
    if gap or long >= 0:
        view.axes[seam.axis].stride = gap if gap else operand_at(pieces, long).axes[seam.axis].stride
    verdict = _follow_on(pieces, seam, view)
    if verdict == FINE and gap and not _is_natural(abs(gap), model, seam.axis):
        return ODD_GAP
    return verdict

"""Finds bands: narrow moves that lie side by side in the rows of one array."""

from collections.abc import Iterator, Sequence

from catenate.backends.gpu.selector import BAND_BYTES, Box
from catenate.backends.gpu.traits import Traits
from catenate.core import program as columns
from catenate.core.program import Table

# Per kernel: the side that the moves share, and its columns in a table of moves.
_SHARED = {
    "interleave": (1, columns.TARGET_SLOT, columns.TARGET),
    "deinterleave": (0, columns.SOURCE_SLOT, columns.SOURCE),
}
BAND_KERNELS = tuple(_SHARED)


def find_bands(kernel: str, moves: Table, boxes: Sequence[Box], traits: Traits) -> Iterator[range]:
    side, slot_column, offset_column = _SHARED[kernel]
    most = traits.most_buffers - 1 if traits.most_buffers else len(boxes)
    first, width, expected = 0, 0, None
    for index, (box, slot, offset) in enumerate(zip(boxes, *moves[:, [slot_column, offset_column]].T.tolist())):
        size, rows = box.run * box.items[side], None
        # A tile holds no old values of an interleaved target.
        if len(box.dims) == 1 and size < BAND_BYTES and not (side and box.conversion and box.conversion.accumulates):
            rows = (slot, box.conversion, box.dims[0].extent, box.dims[0][1 + side]) if box.is_aligned else None
        if (rows, offset) != expected or width + size > BAND_BYTES or index - first == most:
            if index - first > 1:
                yield range(first, index)
            first, width = index, 0
        width += size
        expected = rows and (rows, offset + size)
    if len(boxes) - first > 1:
        yield range(first, len(boxes))

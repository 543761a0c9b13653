"""Cuts a whole array and its pieces into tiles that fit in memory and take few system calls to move.

The whole is in C order here. Each piece is in either order, and spans the whole on every axis but one.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from catenate.files.npy import Header

Index = tuple[int, ...]

# A tile stays in the processor's cache between its read and its write...
TILE_BYTES = 2 << 20
# ...unless that would cut the files into runs so short that the system calls cost more than the cache saves.
SHORT_RUN_BYTES = 64 << 10
MAX_TILE_BYTES = 32 << 20
# A short write costs as much as this many short reads.
_WRITE_COST = 4


class Part(NamedTuple):
    """A range of one piece along the joined axis."""

    piece: int
    start: int
    length: int


class Tile(NamedTuple):
    start: Index
    shape: Index
    parts: list[Part]


def replaced(index: Index, axis: int, value: int) -> Index:
    return (*index[:axis], value, *index[axis + 1 :])


def _run_axis(shape: Index, box: Index) -> int:
    """The last axis that the box does not span. Its elements are contiguous from that axis on."""
    axis = len(shape) - 1
    while axis and box[axis] >= shape[axis]:
        axis -= 1
    return axis


def runs(header: Header, start: Index, box: Index) -> tuple[list[int], int]:
    """Where the box lies in a file's data: the byte offsets of its contiguous runs in order, and their size."""
    shape = header.shape
    if header.fortran:
        shape, start, box = shape[::-1], start[::-1], box[::-1]
    axis = _run_axis(shape, box)
    stride = math.prod(shape[axis + 1 :]) * header.dtype.itemsize
    offsets, size = [start[axis] * stride], box[axis] * stride
    for k in reversed(range(axis)):
        stride *= shape[k + 1]
        steps = range(start[k] * stride, (start[k] + box[k]) * stride, stride)
        offsets = [step + offset for step in steps for offset in offsets]
    return offsets, size


def _run_count(shape: Index, box: Index) -> int:
    """Into how many runs such boxes cut a whole array in C order."""
    axis = _run_axis(shape, box)
    return math.prod(shape[:axis]) * -(-shape[axis] // box[axis])


def _bands(lengths: Sequence[int], most: int) -> Iterator[list[Part]]:
    """Ranges of the joined axis. A piece is cut only if it must be, since that can shorten its runs a great deal."""
    band: list[Part] = []
    room = most
    for piece, length in enumerate(lengths):
        for start in range(0, length, most):
            part = Part(piece, start, min(most, length - start))
            if part.length > room:
                yield band
                band, room = [], most
            band.append(part)
            room -= part.length
    yield band


class Tiling:
    """The tiles of a whole that is not empty, in the order of its file."""

    def __init__(self, whole: Header, pieces: Sequence[Header], axis: int, joining: bool) -> None:
        self._shape, self._axis, self._joining = whole.shape, axis, joining
        self._lengths = [piece.shape[axis] for piece in pieces]
        self._item = max(each.dtype.itemsize for each in (whole, *pieces))
        # Boxes grow by doubling, so a piece's length matters only up to the next power of two.
        self._kinds = Counter(
            (1 << (length - 1).bit_length(), piece.fortran) for piece, length in zip(pieces, self._lengths) if length
        )
        self._box = self._best_box()
        self.tile_bytes = self._bytes(self._box)
        self.has_short_runs = self._has_short_runs(self._box)

    def _bytes(self, box: Index) -> int:
        return int(math.prod(box) * self._item)

    def _calls(self, box: Index) -> tuple[int, int]:
        """How many reads and how many writes such boxes take."""
        of_whole, of_pieces = _run_count(self._shape, box), 0
        for (length, fortran), count in self._kinds.items():
            shape, step = replaced(self._shape, self._axis, min(length, self._shape[self._axis])), -1 if fortran else 1
            of_pieces += count * _run_count(shape[::step], box[::step])
        return (of_pieces, of_whole) if self._joining else (of_whole, of_pieces)

    def _cost(self, box: Index) -> int:
        reads, writes = self._calls(box)
        return reads + _WRITE_COST * writes

    def _has_short_runs(self, box: Index) -> bool:
        return 2 * self._bytes(self._shape) < SHORT_RUN_BYTES * sum(self._calls(box))

    def _best_box(self) -> Index:
        """Keep doubling the extent that saves the most system calls."""
        if self._bytes(self._shape) <= TILE_BYTES:
            return self._shape
        box = (1,) * len(self._shape)
        while True:
            limit = MAX_TILE_BYTES if self._has_short_runs(box) else TILE_BYTES
            grown = (replaced(box, k, min(2 * box[k], extent)) for k, extent in enumerate(self._shape))
            choices = [each for each in grown if each != box and self._bytes(each) <= limit]
            if not choices:
                return box
            box = min(choices, key=self._cost)

    def _corners(self, axes: range) -> Iterator[Index]:
        return itertools.product(*(range(0, self._shape[k], self._box[k]) for k in axes))

    def __iter__(self) -> Iterator[Tile]:
        axis = self._axis
        bands = [(band, sum(part.length for part in band)) for band in _bands(self._lengths, self._box[axis])]
        for before in self._corners(range(axis)):
            position = 0
            for parts, length in bands:
                box = replaced(self._box, axis, length)
                for after in self._corners(range(axis + 1, len(box))):
                    start = (*before, position, *after)
                    shape = tuple(min(size, extent - at) for size, extent, at in zip(box, self._shape, start))
                    yield Tile(start, shape, parts)
                position += length

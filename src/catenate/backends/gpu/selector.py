"""Chooses a kernel for each move, and shares its work among groups."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from catenate.backends.gpu.conversions import part_of
from catenate.backends.gpu.records import Dim, Routine, Walk, copying
from catenate.backends.gpu.source import lanes_of
from catenate.backends.gpu.traits import TILE_BYTES, VECTOR_BYTES, Traits
from catenate.core.transforms import Conversion

NARROW_BYTES = 64  # a shorter run cannot fill two memory sectors by itself
BAND_BYTES = TILE_BYTES // 32  # the widest rows of a band, so that a tile holds a warp's worth of them

_WARP = 32
_ACCESSES_PER_ITEM = 4
_SERIAL_GROUP_BYTES = 128 << 10
_SERIAL_SHORT_LINE = 8
_WIDEST_ROW_UNIT = 4  # `rows` finds its own vectors, so wider units would only add source
_FEWEST_TILED = 256  # elements, below which a tile does not repay its barrier


class Box(NamedTuple):
    """A move without its place."""

    conversion: Conversion | None  # None copies bytes
    run: int
    dims: tuple[Dim, ...]
    source_alignment: int  # of the first element; a power of two, at most VECTOR_BYTES
    target_alignment: int

    @property
    def items(self) -> tuple[int, int]:
        """The bytes in an element of the run, in the source and in the target."""
        return (self.conversion.source.size, self.conversion.target.size) if self.conversion else (1, 1)

    @property
    def alignments(self) -> tuple[int, int]:
        """Of every run."""
        return (
            math.gcd(self.source_alignment, *(dim.source_stride for dim in self.dims)),
            math.gcd(self.target_alignment, *(dim.target_stride for dim in self.dims)),
        )

    @property
    def is_aligned(self) -> bool:
        sides = zip(self.conversion[:2], self.alignments) if self.conversion else ()
        return all(alignment >= part_of(element).size for element, alignment in sides)

    @property
    def widest_unit(self) -> int:
        return math.gcd(self.run, *self.alignments)

    def in_elements(self, unit: int) -> tuple[Conversion, Dim]:
        """The conversion of one element and the run as a dim, where bytes are copied `unit` at a time."""
        conversion = self.conversion or copying(unit)
        length = self.run if self.conversion else self.run // unit
        return conversion, Dim(length, conversion.source.size, conversion.target.size)


class Choice(NamedTuple):
    routine: Routine
    walk: Walk
    outer: tuple[Dim, ...]
    groups: int


def _parts(total: int, each: int) -> int:
    return -(-total // each)


def _in_whole_vectors(count: int) -> int:
    """Rounded down so that the next group's elements stay aligned, unless that would leave none."""
    return count // VECTOR_BYTES * VECTOR_BYTES or count


def _team_shift(accesses: int, traits: Traits) -> int:
    """A short line has one work item per access. A long one has whole warps that make several each."""
    team = min(accesses, max(_WARP, accesses // _ACCESSES_PER_ITEM), traits.group_size)
    return (team - 1).bit_length()


def _along(routine: Routine, line: Dim, outer: Sequence[Dim], lanes: int, traits: Traits, together: int = 1) -> Choice:
    """A group takes at least `together` lines."""
    if traits.is_serial:
        room = _SERIAL_GROUP_BYTES // routine.conversion.target.size
    else:
        room = traits.group_size * _ACCESSES_PER_ITEM * lanes
    segment = min(line.extent, room // together)
    segments, lines = _parts(line.extent, segment), math.prod(dim.extent for dim in outer)
    shift = _team_shift(_parts(segment, lanes), traits)
    teams = traits.group_size >> shift
    group_lines = max(room // segment // teams, 1) * teams
    walk = Walk(line.extent, segment, segments, lines, group_lines, line.source_stride, line.target_stride, shift)
    return Choice(routine, walk, tuple(outer), segments * _parts(lines, group_lines))


def _rows(box: Box, traits: Traits) -> Choice | None:
    if not box.is_aligned:
        return None
    conversion, run = box.in_elements(min(box.widest_unit, _WIDEST_ROW_UNIT))
    return _along(Routine("rows", conversion), run, box.dims, lanes_of(conversion), traits)


def _strided(box: Box, traits: Traits) -> Choice:
    conversion, run = box.in_elements(box.widest_unit)
    routine = Routine("strided", conversion, box.is_aligned)
    line, *outer = box.dims if run.extent == 1 and box.dims else (run, *box.dims)
    if traits.is_serial and outer and line.extent < min(_SERIAL_SHORT_LINE, outer[0].extent):
        # Long loops run faster, and a group that takes all the short dim still uses each cache line whole.
        return _along(routine, outer[0], [line, *outer[1:]], 1, traits, together=line.extent)
    return _along(routine, line, outer, 1, traits)


def _tiles(box: Box, traits: Traits) -> Choice | None:
    if len(box.dims) < 2 or not box.is_aligned:
        return None
    conversion, run = box.in_elements(box.widest_unit)
    line, *outer = box.dims
    across = next((dim for dim in outer if dim.source_stride == run.source_stride), None)
    if run.extent > 1 or across is None or line.target_stride != run.target_stride:
        return None
    outer.remove(across)
    # As square as the extents allow.
    room = TILE_BYTES // conversion.source.size
    side = 1 << room.bit_length() // 2
    segment = min(line.extent, _in_whole_vectors(room // min(across.extent, side)))
    group_lines = min(across.extent, _in_whole_vectors(room // segment))
    segments = _parts(line.extent, segment)
    walk = Walk(line.extent, segment, segments, across.extent, group_lines, line.source_stride, across.target_stride)
    groups = segments * _parts(across.extent, group_lines) * math.prod(dim.extent for dim in outer)
    return Choice(Routine("tiles", conversion), walk, tuple(outer), groups)


def _repays_tiles(box: Box, choice: Choice, traits: Traits) -> bool:
    sides = choice.walk.segment, choice.walk.group_lines
    return math.prod(sides) >= _FEWEST_TILED and not (traits.is_serial and min(sides) < _SERIAL_SHORT_LINE)


def _repays_rows(box: Box, choice: Choice, traits: Traits) -> bool:
    return box.run * max(box.items) >= NARROW_BYTES or not box.dims


class Kernel(NamedTuple):
    needs: str  # to serve a move at all
    suits: str  # to be chosen for it
    choose: Callable[[Box, Traits], Choice | None] = lambda box, traits: None
    repays: Callable[[Box, Choice, Traits], bool] = lambda box, choice, traits: True


_BAND_SUITS = f"hundreds of rows with runs under {NARROW_BYTES} bytes, on a GPU"

# The first that suits a move wins. The kernels of bands take several moves at once, through `choose_for_band`.
KERNELS = {
    "interleave": Kernel("short runs that lie side by side in the target's rows", _BAND_SUITS),
    "deinterleave": Kernel("short runs that lie side by side in the source's rows", _BAND_SUITS),
    "tiles": Kernel("a transposition of aligned elements", "planes that fill part of a tile", _tiles, _repays_tiles),
    "rows": Kernel("aligned elements", f"one run, or runs of {NARROW_BYTES} bytes or more", _rows, _repays_rows),
    "strided": Kernel("nothing", "what no other kernel suits", _strided),
}


@functools.lru_cache(4096)
def choose(box: Box, traits: Traits, forced: str | None) -> Choice:
    """The forced kernel wherever it can serve, and otherwise the first that suits."""
    if forced and (choice := KERNELS[forced].choose(box, traits)):
        return choice
    choices = ((kernel, kernel.choose(box, traits)) for kernel in KERNELS.values())
    return next(choice for kernel, choice in choices if choice and kernel.repays(box, choice, traits))


def repays_band(boxes: Sequence[Box], traits: Traits) -> bool:
    is_narrow = any(box.run * max(box.items) < NARROW_BYTES for box in boxes)
    return is_narrow and boxes[0].dims[0].extent >= _FEWEST_TILED and not traits.is_serial


def choose_for_band(kernel: str, boxes: Sequence[Box], traits: Traits) -> list[Choice]:
    """The first move's groups do the whole band."""
    unit = math.gcd(*(box.widest_unit for box in boxes))
    conversion = boxes[0].in_elements(unit)[0]
    lengths = [box.in_elements(unit)[1].extent for box in boxes]
    cell = conversion.target if kernel == "interleave" else conversion.source
    width, lines = sum(lengths), boxes[0].dims[0].extent
    group_lines = _in_whole_vectors(TILE_BYTES // (width * cell.size))
    shift = _team_shift(_parts(group_lines * max(lengths) * cell.size, VECTOR_BYTES) * _ACCESSES_PER_ITEM, traits)
    choices, column = [], 0
    for box, length in zip(boxes, lengths):
        walk = Walk(length, length, 1, lines, group_lines, *box.dims[0][1:], shift, len(boxes), column, width)
        choices.append(Choice(Routine(kernel, conversion), walk, (), 0 if column else _parts(lines, group_lines)))
        column += length
    return choices

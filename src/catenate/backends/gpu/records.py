"""The table that a launch reads, and the description of the source that reads it.

The table holds 64-bit words: one row per move, then the program's constants, the transforms' constants and the
distinct `Walk`s.
"""

import functools
from typing import NamedTuple

from catenate.core.transforms import Conversion, Element

ROW_WORDS = 4  # the source, the target, the move's first group within its launch, and its `links`
TABLE_BUFFER = 0x7FFF  # the buffer of a source that lies in the table


def links(walk: int, source_buffer: int, target_buffer: int) -> int:
    """`walk` is a position in the table."""
    return walk | source_buffer << 32 | target_buffer << 48


class Dim(NamedTuple):
    extent: int
    source_stride: int
    target_stride: int


class Walk(NamedTuple):
    """How the groups of one move share its work. In the table, `rank` outer `Dim`s follow it.

    The move is `lines` lines of `length` elements. A group takes one segment of each of `group_lines` lines.
    """

    length: int
    segment: int
    segments: int
    lines: int
    group_lines: int
    source_step: int  # in bytes: between the elements of a line, or between lines where elements are adjacent
    target_step: int
    team_shift: int = 0  # 2**team_shift work items share a line, or one move of a band
    members: int = 0  # the moves of a band
    column: int = 0  # where this move lies in the band's rows, in elements
    width: int = 0  # of those rows
    routine: int = 0  # a position in `Variant.routines`
    constants: int = 0  # a position in the table
    rank: int = 0


RECORDS = f"""
typedef struct {{ i64 source, target, first_group; u32 walk; u16 source_buffer, target_buffer; }} Move;
typedef struct {{ i64 {", ".join(Dim._fields)}; }} Dim;
typedef struct {{ i64 {", ".join(Walk._fields)}; }} Walk;
#define TABLE_BUFFER {TABLE_BUFFER}
"""


@functools.cache
def copying(size: int) -> Conversion:
    """The conversion that leaves `size` bytes as they are."""
    return Conversion(Element("bits", size), Element("bits", size))


class Routine(NamedTuple):
    """One kernel, for one conversion."""

    kernel: str
    conversion: Conversion
    aligned: bool = True  # whether the elements lie on their natural boundaries

    def __str__(self) -> str:
        return f"{self.kernel} ({self.conversion}{'' if self.aligned else ', misaligned'})"


class Variant(NamedTuple):
    """All that a source is generated from. It holds no length, stride or number of the user's."""

    routines: tuple[Routine, ...]
    group_size: int
    capacity: int  # OpenCL: the buffers among the arguments. CUDA: the words of a table passed by value, or 0

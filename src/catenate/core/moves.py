"""Moves: the one thing that back ends run.

A move takes a strided box of a source to a strided box of a target. Its innermost part is a run of
elements that is contiguous on both sides, and each `Dim` repeats what lies inside it.
"""

from ctypes import Array, addressof
from typing import Annotated

from catenate.core.operands import MAX_RANK
from catenate.core.records import WORD, Record, at, compiled, inlined, record, words_at

PLAIN = 0  # the transform of a move that copies bytes


@record
class Dim(Record):
    extent: int
    source_stride: int  # in bytes
    target_stride: int


@record
class Move(Record):
    source: int  # an address; in a `Program`, an offset from the data of the array in `source_slot`
    target: int
    source_slot: int
    target_slot: int
    transform: int  # PLAIN, or a position in the list of transforms, counted from 1
    run: int  # in elements, which for a plain move are bytes
    kernel: int  # left to the back end
    rank: int
    dims: Annotated[Array[Dim], MAX_RANK]  # from the smallest target stride to the largest


@record
class Moves(Record):
    """A table whose rows are cut short after `capacity` dims."""

    address: int
    count: int
    capacity: int


MOVE_HEADER_WORDS = 8


@inlined
def move_bytes(capacity: int) -> int:
    return WORD * (MOVE_HEADER_WORDS + 3 * capacity)


@inlined
def move_at(table: Moves, index: int) -> Move:
    return at(Move, table.address + index * move_bytes(table.capacity))


@inlined
def move_after(table: Moves, move: Move, distance: int) -> Move:
    return at(Move, addressof(move) + distance * move_bytes(table.capacity))


@inlined
def run_count(move: Move) -> int:
    count = 1
    for k in range(move.rank):
        count *= move.dims[k].extent
    return count


@inlined
def reads_packed(move: Move) -> bool:
    """Whether the runs of a plain move lie side by side in its source, as when vectors are joined."""
    return move.dims[0].source_stride == move.run


@compiled
def is_like(move: Move, other: Move) -> bool:
    """Whether two moves differ only in where they start."""
    alike = move.run == other.run and move.rank == other.rank and move.transform == other.transform
    for k in range(move.rank if alike else 0):
        dim, twin = move.dims[k], other.dims[k]
        alike &= (
            dim.extent == twin.extent
            and dim.source_stride == twin.source_stride
            and dim.target_stride == twin.target_stride
        )
    return alike


@inlined
def set_dim(dim: Dim, extent: int, source_stride: int, target_stride: int) -> None:
    dim.extent = extent
    dim.source_stride = source_stride
    dim.target_stride = target_stride


@inlined
def copy_dim(dim: Dim, original: Dim) -> None:
    set_dim(dim, original.extent, original.source_stride, original.target_stride)


@compiled
def without_dim(part: Move, move: Move, k: int) -> None:
    """Make `part` what `move` does at index 0 of one dim."""
    for word in range(MOVE_HEADER_WORDS):
        words_at(addressof(part))[word] = words_at(addressof(move))[word]
    part.rank = move.rank - 1
    for outer in range(part.rank):
        copy_dim(part.dims[outer], move.dims[outer + (outer >= k)])


@compiled
def add_dim(move: Move, extent: int, source_stride: int, target_stride: int) -> None:
    """Insert a dim in its place, turned so that it walks the target forwards."""
    if extent == 1:
        return
    if target_stride < 0:
        move.source += (extent - 1) * source_stride
        move.target += (extent - 1) * target_stride
        source_stride = -source_stride
        target_stride = -target_stride
    place = move.rank
    while place > 0 and move.dims[place - 1].target_stride > target_stride:
        copy_dim(move.dims[place], move.dims[place - 1])
        place -= 1
    set_dim(move.dims[place], extent, source_stride, target_stride)
    move.rank += 1


@compiled
def simplify(move: Move, source_item: int, target_item: int) -> bool:
    """Set the run of a move of single elements, and merge its dims. False if it moves nothing."""
    run = 1
    rank = 0
    for k in range(move.rank):
        dim = move.dims[k]
        last = move.dims[max(rank - 1, 0)]
        if rank == 0 and dim.source_stride == run * source_item and dim.target_stride == run * target_item:
            run *= dim.extent
        elif (
            rank > 0
            and dim.source_stride == last.extent * last.source_stride
            and dim.target_stride == last.extent * last.target_stride
        ):
            last.extent *= dim.extent
        else:
            copy_dim(move.dims[rank], dim)
            rank += 1
    move.rank = rank
    move.run = run * target_item if move.transform == PLAIN else run
    return move.run != 0 and run_count(move) != 0

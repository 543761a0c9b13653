"""Many vectors that are the neighbouring columns of one matrix, moved in or out as a transposition."""

from catenate.backends.cpu.job import Job
from catenate.backends.cpu.kernels.interface import CANNOT, Kernel
from catenate.backends.cpu.kernels.lines import cut
from catenate.backends.cpu.kernels.strided import move_runs
from catenate.backends.cpu.kernels.tiles import MAX_SIDE, TileRows, spread, tile_side, transpose_strip
from catenate.core.moves import PLAIN, Move, move_after
from catenate.core.records import compiled, inlined, local


@inlined
def _joins(first: Move) -> bool:
    """Whether the matrix is the target."""
    return first.dims[0].source_stride == first.run


@compiled
def cost(job: Job, first: Move, count: int) -> int:
    if count < 2 or first.rank != 1 or (first.dims[0].target_stride != first.run and not _joins(first)):
        return CANNOT
    down = first.dims[0]
    side = tile_side(first.run, min(count, down.extent))
    if side == 0:
        return CANNOT
    for index in range(count):
        move = move_after(job.moves, first, index)
        if move.transform != PLAIN or move.rank != 1 or move.run != first.run:
            return CANNOT
        dim = move.dims[0]
        offset = move.target - first.target if _joins(first) else move.source - first.source
        if offset != index * first.run or dim.extent != down.extent:
            return CANNOT
        if dim.source_stride != down.source_stride or dim.target_stride != down.target_stride:
            return CANNOT
    return (count + side - 1) // side * (40 + down.extent * (2 + side // 8))


@compiled
def run(job: Job, first: Move, count: int, part: int, parts: int) -> None:
    down = first.dims[0]
    item = first.run
    begin = cut(down.extent, part, parts, MAX_SIDE)
    rows = cut(down.extent, part + 1, parts, MAX_SIDE) - begin
    target_offset = begin * down.target_stride
    source_offset = begin * down.source_stride
    side = tile_side(item, min(count, rows))
    if side == 0:
        for index in range(count):
            move = move_after(job.moves, first, index)
            target = move.target + target_offset
            move_runs(
                job,
                move,
                target,
                move.source + source_offset,
                rows,
                item,
                down.target_stride,
                down.source_stride,
            )
        return
    targets = local(TileRows)
    sources = local(TileRows)
    for start in range(0, count, side):
        leader = move_after(job.moves, first, min(start, count - side))
        for index in range(side):
            move = move_after(job.moves, leader, index)
            targets[index] = move.target + target_offset
            sources[index] = move.source + source_offset
        if _joins(first):
            spread(targets, side, targets[0], down.target_stride)
        else:
            spread(sources, side, sources[0], down.source_stride)
        transpose_strip(item, side, targets, sources, rows, down.target_stride, down.source_stride)


KERNEL = Kernel("columns", "contiguous vectors of one size that are neighbouring columns of a matrix", cost, run, True)

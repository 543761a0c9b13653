"""Many vectors that are the neighbouring columns of one matrix, moved in or out as a transposition."""

from ctypes import addressof

from catenate.backends.cpu.job import LIMITS, Job
from catenate.backends.cpu.kernels.copying import copy_runs, stream_bytes
from catenate.backends.cpu.kernels.interface import CANNOT, Kernel
from catenate.backends.cpu.kernels.lines import cut
from catenate.backends.cpu.kernels.tiles import TileRows, spread, tile_side, transpose_strip
from catenate.backends.cpu.system import LINE
from catenate.backends.cpu.workspace import STAGING_BYTES, workspace
from catenate.core.moves import PLAIN, Move, move_after, reads_packed
from catenate.core.records import compiled, local


@compiled
def cost(job: Job, first: Move, count: int) -> int:
    if count < 2 or first.rank != 1 or (first.dims[0].target_stride != first.run and not reads_packed(first)):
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
        offset = move.target - first.target if reads_packed(first) else move.source - first.source
        if offset != index * first.run or dim.extent != down.extent:
            return CANNOT
        if dim.source_stride != down.source_stride or dim.target_stride != down.target_stride:
            return CANNOT
    return (count + side - 1) // side * (40 + down.extent * (2 + side // 8))


@compiled
def _transpose_rows(job: Job, first: Move, count: int, row: int, rows: int, staging: int) -> None:
    """Move `rows` rows of the matrix, by way of `staging` unless that is 0."""
    down = first.dims[0]
    item = first.run
    target_offset = row * down.target_stride
    source_offset = row * down.source_stride
    side = tile_side(item, min(count, rows))
    if side == 0:
        for index in range(count):
            move = move_after(job.moves, first, index)
            target = move.target + target_offset
            copy_runs(target, move.source + source_offset, rows, item, down.target_stride, down.source_stride)
        return
    targets = local(TileRows)
    sources = local(TileRows)
    for start in range(0, count, side):
        column = min(start, count - side)
        leader = move_after(job.moves, first, column)
        for index in range(side):
            move = move_after(job.moves, leader, index)
            targets[index] = move.target + target_offset
            sources[index] = move.source + source_offset
        if reads_packed(first):
            spread(targets, side, staging + column * item if staging else targets[0], down.target_stride)
        else:
            spread(sources, side, sources[0], down.source_stride)
            if staging:
                spread(targets, side, staging, rows * item)
        ahead = rows * down.source_stride
        transpose_strip(item, side, targets, sources, rows, down.target_stride, down.source_stride, ahead)
        if staging and not reads_packed(first):
            for index in range(start - column, side):
                stream_bytes(move_after(job.moves, leader, index).target + target_offset, targets[index], rows * item)
    if staging and reads_packed(first):
        stream_bytes(first.target + target_offset, staging, rows * down.target_stride)


@compiled
def run(job: Job, first: Move, count: int, part: int, parts: int) -> None:
    down = first.dims[0]
    row_bytes = count * first.run
    turn = max(4 * LINE // first.run, LIMITS.first_cache // 8 // row_bytes & -LINE)
    fills_rows = row_bytes == down.target_stride and turn * row_bytes <= STAGING_BYTES
    staging = addressof(workspace().staging) if job.streaming and (fills_rows or not reads_packed(first)) else 0
    end = cut(down.extent, part + 1, parts, LINE)
    for row in range(cut(down.extent, part, parts, LINE), end, turn):
        _transpose_rows(job, first, count, row, min(turn, end - row), staging)


KERNEL = Kernel("columns", "contiguous vectors of one size that are neighbouring columns of a matrix", cost, run, True)

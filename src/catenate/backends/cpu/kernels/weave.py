"""Inputs that share rows, taken in turn a few rows at a time, each fetched while the one before it is copied.

The processor's own prefetcher follows only a few streams, and a join of many inputs has one for each.
"""

from ctypes import addressof, c_int8

from catenate.backends.cpu.job import LIMITS, Job
from catenate.backends.cpu.kernels.copying import (
    copy_block,
    copy_bytes,
    copy_runs,
    stream_bytes,
    stream_line,
)
from catenate.backends.cpu.kernels.interface import CANNOT, Kernel
from catenate.backends.cpu.kernels.lines import cut
from catenate.backends.cpu.system import LINE, prefetch
from catenate.backends.cpu.workspace import STAGING_BYTES, workspace
from catenate.core.moves import PLAIN, Dim, Move, move_after, move_bytes
from catenate.core.records import at, compiled, inlined, local

_TURN_BYTES = 2048  # of one input
_CACHED, _STREAMED, _STAGED = range(3)  # non-temporal stores need whole lines, so narrow runs are put together first
_FEW = 8
_LONG_RUN = 1024
TwoLines = c_int8 * (2 * LINE)


@compiled
def cost(job: Job, first: Move, count: int) -> int:
    if count < 2 or first.rank != 1:
        return CANNOT
    cycles = 0
    for index in range(count):
        move = move_after(job.moves, first, index)
        if move.transform != PLAIN or move.rank != 1 or move.dims[0].extent != first.dims[0].extent:
            return CANNOT
        cycles += 8 + move.dims[0].extent * (1 + move.run // 32)
    return cycles


@compiled
def _fills_rows(job: Job, first: Move, count: int) -> bool:
    """Whether the moves' targets are neighbours that leave no gap in a row."""
    offset = 0
    for index in range(count):
        move = move_after(job.moves, first, index)
        if move.target != first.target + offset or move.dims[0].target_stride != first.dims[0].target_stride:
            return False
        offset += move.run
    return offset == first.dims[0].target_stride


@compiled
def _copy_fetching(target: int, source: int, rows: int, run: int, down: Dim, ahead: int) -> None:
    """Copy runs, and fetch what lies `ahead` of each."""
    if run < LINE:
        for offset in range(0, rows * down.source_stride, max(LINE, down.source_stride)):
            prefetch(source + ahead + offset)
        copy_runs(target, source, rows, run, down.target_stride, down.source_stride)
        return
    written_soon = max(4 * down.target_stride, _TURN_BYTES) if run < _TURN_BYTES else _TURN_BYTES
    for _ in range(rows):
        prefetch(source + ahead)
        copy_block(target, source, LINE)
        if run > LINE:
            for offset in range(LINE - (target & LINE - 1), run - LINE, LINE):
                prefetch(source + ahead + offset)
                prefetch(target + offset + written_soon)
                copy_block(target + offset, source + offset, LINE)
            prefetch(source + ahead + run - LINE)
            copy_block(target + run - LINE, source + run - LINE, LINE)
        target += down.target_stride
        source += down.source_stride


@compiled
def _stream_fetching(
    target: int, source: int, rows: int, run: int, down: Dim, ahead: int, before: int, before_pitch: int
) -> None:
    """Stream every line of the target that ends within a run. `before` ends the run that precedes it there."""
    seam = addressof(local(TwoLines))
    for _ in range(rows):
        lead = target & LINE - 1
        if lead:
            prefetch(source + ahead)
            copy_block(seam, before - LINE, LINE)
            copy_block(seam + LINE, source, LINE)
            stream_line(target - lead, seam + LINE - lead)
        offset = -lead & LINE - 1
        while offset + LINE <= run:
            prefetch(source + ahead + offset)
            stream_line(target + offset, source + offset)
            offset += LINE
        target += down.target_stride
        source += down.source_stride
        before += before_pitch


@inlined
def _source_at(move: Move, row: int) -> int:
    return move.source + row * move.dims[0].source_stride


@compiled
def _take_turns(job: Job, first: Move, count: int, row: int, rows: int, way: int) -> None:
    staging = addressof(workspace().staging)
    start = first.target + row * first.dims[0].target_stride
    for index in range(count):
        move = move_after(job.moves, first, index)
        down = move.dims[0]
        source = _source_at(move, row)
        target = move.target + row * down.target_stride
        is_last = index + 1 == count
        ahead = _source_at(first if is_last else move_after(job.moves, move, 1), row + rows * is_last) - source
        if way == _STREAMED:
            earlier = move_after(job.moves, first, (index if index else count) - 1)
            pitch = earlier.dims[0].source_stride
            before = _source_at(earlier, row - (index == 0)) + earlier.run
            if down.target_stride == move.run:  # a piece of a split follows its own last row
                pitch = down.source_stride
                before = source - pitch + move.run
            _stream_fetching(target, source, rows, move.run, down, ahead, before, pitch)
        elif way == _STAGED and down.target_stride == move.run:
            _copy_fetching(staging, source, rows, move.run, down, ahead)
            stream_bytes(target, staging, rows * move.run)
        else:
            _copy_fetching(target + (staging - start if way == _STAGED else 0), source, rows, move.run, down, ahead)
    if way == _STAGED and first.dims[0].target_stride != first.run:
        stream_bytes(start, staging, rows * first.dims[0].target_stride)


@compiled
def _copy_row_by_row(job: Job, first: Move, count: int, begin: int, end: int) -> None:
    """Where all is in the cores' own caches, or the processor sees each run coming, there is nothing to fetch."""
    pitch = move_bytes(job.moves.capacity)
    for row in range(begin, end):
        for index in range(count):
            move = at(Move, addressof(first) + index * pitch)
            copy_bytes(move.target + row * move.dims[0].target_stride, _source_at(move, row), move.run)


@compiled
def run(job: Job, first: Move, count: int, part: int, parts: int) -> None:
    begin = cut(first.dims[0].extent, part, parts, 1)
    end = cut(first.dims[0].extent, part + 1, parts, 1)
    row_bytes = 0
    narrowest = first.run
    alignment = 0
    all_packed = True
    for index in range(count):
        move = move_after(job.moves, first, index)
        row_bytes += move.run
        narrowest = min(narrowest, move.run)
        alignment |= move.target | move.run | move.dims[0].target_stride
        all_packed &= move.dims[0].target_stride == move.run
    turn = max(1, _TURN_BYTES * count // row_bytes)
    is_near = job.size <= job.threads * LIMITS.own_cache
    if count <= _FEW and narrowest > LINE and (is_near or (narrowest >= _LONG_RUN and not job.streaming)):
        _copy_row_by_row(job, first, count, begin, end)
        return
    way = _CACHED
    if job.streaming and alignment & LINE - 1 == 0:
        way = _STREAMED
    elif job.streaming and end - begin > 2 and (all_packed or _fills_rows(job, first, count)):
        if narrowest >= LINE:
            # The first and last rows hold the lines that are shared with other tasks.
            way = _STREAMED
            _take_turns(job, first, count, begin, 1, _CACHED)
            _take_turns(job, first, count, end - 1, 1, _CACHED)
            begin += 1
        elif row_bytes <= STAGING_BYTES // 8:
            way = _STAGED
            turn = min(turn, STAGING_BYTES // row_bytes)
    turns = (end - begin + turn - 1) // turn
    for number in range(turns):
        row = begin + (end - begin) * number // turns
        _take_turns(job, first, count, row, begin + (end - begin) * (number + 1) // turns - row, way)


KERNEL = Kernel("weave", "plain moves of one dim that share their rows", cost, run, True)

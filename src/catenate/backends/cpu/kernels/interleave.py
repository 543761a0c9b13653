"""A few narrow inputs woven into the rows of one target."""

from ctypes import addressof

from catenate.backends.cpu.job import Job
from catenate.backends.cpu.kernels.copying import copy_runs
from catenate.backends.cpu.kernels.interface import CANNOT, Kernel
from catenate.backends.cpu.kernels.lines import LINE_COST, Line, first_line, line_count, next_line
from catenate.backends.cpu.kernels.shuffling import (
    MAX_TAPS,
    SETUP_COST,
    TURN_BYTES,
    Shuffle,
    add_strand,
    aim_strand,
    begin_shuffle,
    run_shuffle,
    steps_cost,
    taps_needed,
    vector_width,
)
from catenate.backends.cpu.workspace import fitting_a_table, workspace
from catenate.core.moves import PLAIN, Move, move_after, run_count
from catenate.core.records import at, compiled, local

Lines = fitting_a_table(Line * MAX_TAPS)


@compiled
def _width(job: Job, first: Move, count: int) -> int:
    alignment = 0
    for index in range(count):
        move = move_after(job.moves, first, index)
        alignment |= move.run | move.dims[0].source_stride
    return vector_width(alignment)


@compiled
def _taps(job: Job, first: Move, count: int, rows: int, width: int) -> int:
    taps = 0
    for index in range(count):
        move = move_after(job.moves, first, index)
        taps += taps_needed(rows, move.run, move.dims[0].source_stride, width)
    return taps


@compiled
def _rows_per_step(job: Job, first: Move, count: int, width: int) -> int:
    rows = width // first.dims[0].target_stride
    while rows > 1 and _taps(job, first, count, rows, width) > MAX_TAPS:
        rows -= 1 + rows // 4
    return rows


@compiled
def cost(job: Job, first: Move, count: int) -> int:
    if count < 2 or count > MAX_TAPS:
        return CANNOT
    row_bytes = 0
    lines = 0
    for index in range(count):
        move = move_after(job.moves, first, index)
        if move.transform != PLAIN or move.rank == 0 or move.target != first.target + row_bytes:
            return CANNOT
        if move.dims[0].target_stride != first.dims[0].target_stride or run_count(move) != run_count(first):
            return CANNOT
        row_bytes += move.run
        lines = max(lines, line_count(move))
    width = _width(job, first, count)
    if row_bytes != first.dims[0].target_stride or row_bytes > width:
        return CANNOT
    rows = _rows_per_step(job, first, count, width)
    ends = lines * count * (2 * LINE_COST + width // first.run)
    return SETUP_COST + ends + steps_cost(run_count(first), rows, 2 * _taps(job, first, count, rows, width), width)


@compiled
def run(job: Job, first: Move, count: int, part: int, parts: int) -> None:
    shuffle = local(Shuffle)
    lines = at(Lines, addressof(workspace().tables))
    width = _width(job, first, count)
    begin_shuffle(shuffle, width, first.dims[0].target_stride, _rows_per_step(job, first, count, width))
    for index in range(count):
        move = move_after(job.moves, first, index)
        add_strand(shuffle, move.run, move.dims[0].source_stride, move.target - first.target)
        first_line(lines[index], job, move, part, parts)
    while lines[0].count:
        # The inputs' lines may break at different rows, so take what all of them have.
        rows = lines[0].count
        tap = 0
        in_step = True
        for index in range(count):
            line = lines[index]
            rows = min(rows, line.count)
            tap = aim_strand(shuffle, tap, line.source, line.run, line.source_pitch)
            in_step &= line.target - lines[0].target == move_after(job.moves, first, index).target - first.target
        enough = TURN_BYTES // 2 // shuffle.row_bytes if job.streaming else rows
        done = run_shuffle(shuffle, lines[0].target, rows, enough, job.streaming) if in_step else 0
        rows = done if done else rows
        for index in range(count):
            line = lines[index]
            if done == 0:
                copy_runs(line.target, line.source, rows, line.run, line.target_pitch, line.source_pitch)
            line.count = rows
            next_line(line, move_after(job.moves, first, index))


KERNEL = Kernel("interleave", "2 to 8 plain moves that fill rows no wider than a vector", cost, run, True)

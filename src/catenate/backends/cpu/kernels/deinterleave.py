"""Narrow runs picked out of wider rows, or read backwards, and packed side by side."""

from catenate.backends.cpu.job import Job
from catenate.backends.cpu.kernels.interface import CANNOT, Kernel
from catenate.backends.cpu.kernels.lines import LINE_COST, Line, first_line, line_count, next_line
from catenate.backends.cpu.kernels.shuffling import (
    SETUP_COST,
    Shuffle,
    begin_gather,
    gather,
    gather_rows_per_step,
    steps_cost,
    taps_needed,
    vector_width,
)
from catenate.core.moves import PLAIN, Move, run_count
from catenate.core.records import compiled, local


@compiled
def gather_cost(count: int, lines: int, run: int, pitch: int) -> int:
    width = vector_width(run | pitch)
    if 2 * run > width:
        return CANNOT
    rows = gather_rows_per_step(run, pitch)
    ends = lines * (2 * LINE_COST + width // run)
    return SETUP_COST + ends + steps_cost(count, rows, taps_needed(rows, run, pitch, width), width)


@compiled
def cost(job: Job, move: Move, count: int) -> int:
    if move.transform != PLAIN or move.rank == 0 or move.dims[0].target_stride != move.run:
        return CANNOT
    return gather_cost(run_count(move), line_count(move), move.run, move.dims[0].source_stride)


@compiled
def run(job: Job, move: Move, count: int, part: int, parts: int) -> None:
    shuffle = local(Shuffle)
    begin_gather(shuffle, move.run, move.dims[0].source_stride)
    line = local(Line)
    first_line(line, job, move, part, parts)
    while line.count:
        gather(shuffle, line.target, line.source, line.count, line.source_pitch)
        next_line(line, move)


KERNEL = Kernel("deinterleave", "a plain move that packs runs of at most half a vector", cost, run)

"""Narrow runs picked out of wider rows, or read backwards, and packed side by side."""

from ctypes import Array, addressof
from typing import Annotated

from catenate.backends.cpu.job import Job
from catenate.backends.cpu.kernels.copying import copy_runs
from catenate.backends.cpu.kernels.interface import CANNOT, Kernel
from catenate.backends.cpu.kernels.lines import LINE_COST, Line, first_line, line_count, next_line
from catenate.backends.cpu.kernels.shuffling import (
    MAX_TAPS,
    SETUP_COST,
    TURN_BYTES,
    Shuffle,
    aim_strand,
    begin_gather,
    gather_rows_per_step,
    run_shuffle,
    steps_cost,
    taps_needed,
    vector_width,
)
from catenate.backends.cpu.system import LINE
from catenate.backends.cpu.workspace import fitting_a_table, workspace
from catenate.core.moves import PLAIN, Move, move_after, run_count
from catenate.core.records import Record, at, compiled, record


@fitting_a_table
@record
class Strands(Record):
    shuffles: Annotated[Array[Shuffle], MAX_TAPS]
    lines: Annotated[Array[Line], MAX_TAPS]


@compiled
def gather_cost(count: int, lines: int, run: int, pitch: int) -> int:
    width = vector_width(run | pitch)
    if 2 * run > width:
        return CANNOT
    rows = gather_rows_per_step(run, pitch)
    ends = lines * (4 * LINE_COST + width // run)
    # The loads of one source straddle cache lines, which makes its taps dearer.
    return 3 * SETUP_COST + ends + steps_cost(count, rows, 3 * taps_needed(rows, run, pitch, width), width)


@compiled
def cost(job: Job, first: Move, count: int) -> int:
    cycles = 0
    for index in range(min(count, MAX_TAPS)):
        move = move_after(job.moves, first, index)
        if move.transform != PLAIN or move.rank == 0 or move.dims[0].target_stride != move.run:
            return CANNOT
        cycles += min(
            CANNOT // MAX_TAPS, gather_cost(run_count(move), line_count(move), move.run, move.dims[0].source_stride)
        )
    return cycles - count if count <= MAX_TAPS and cycles < CANNOT // MAX_TAPS else CANNOT


@compiled
def run(job: Job, first: Move, count: int, part: int, parts: int) -> None:
    strands = at(Strands, addressof(workspace().tables))
    shuffles, lines = strands.shuffles, strands.lines
    for index in range(count):
        move = move_after(job.moves, first, index)
        begin_gather(shuffles[index], move.run, move.dims[0].source_stride)
        first_line(lines[index], job, move, part, parts)
    # The moves take turns, so that what the first has read is still in the cache for the others.
    turn = max(LINE, TURN_BYTES // max(abs(first.dims[0].source_stride), first.run) & -LINE) * 2
    unfinished = True
    while unfinished:
        unfinished = False
        for index in range(count):
            line = lines[index]
            if line.count:
                aim_strand(shuffles[index], 0, line.source, line.run, line.source_pitch)
                done = run_shuffle(
                    shuffles[index], line.target, line.count, min(turn, 2 * TURN_BYTES // line.run), job.streaming
                )
                if done:
                    line.count = done
                else:
                    copy_runs(line.target, line.source, line.count, line.run, line.run, line.source_pitch)
                next_line(line, move_after(job.moves, first, index))
                unfinished = True


KERNEL = Kernel("deinterleave", "plain moves that pack runs of at most half a vector", cost, run, True)

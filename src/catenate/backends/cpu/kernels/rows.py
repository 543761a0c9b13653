"""Rows of any width at any pitch, copied by a loop made for their size."""

from catenate.backends.cpu.job import LIMITS, Job
from catenate.backends.cpu.kernels.copying import copy_runs, stream_runs
from catenate.backends.cpu.kernels.interface import CANNOT, Kernel
from catenate.backends.cpu.kernels.lines import LINE_COST, Line, first_line, line_count, next_line
from catenate.backends.cpu.system import LINE
from catenate.core.moves import PLAIN, Move, run_count
from catenate.core.records import compiled, local


@compiled
def walking_cost(job: Job, move: Move) -> int:
    """Cycles to visit every run in the target's order."""
    scattered = move.rank > 1 and move.run < LINE and abs(move.dims[0].source_stride) >= LINE
    penalty = 1 if job.size < LIMITS.own_cache // 2 else 3
    return LINE_COST * line_count(move) + run_count(move) * (1 + penalty * scattered + move.run // 32)


@compiled
def cost(job: Job, move: Move, count: int) -> int:
    return walking_cost(job, move) if move.transform == PLAIN else CANNOT


@compiled
def run(job: Job, move: Move, count: int, part: int, parts: int) -> None:
    line = local(Line)
    first_line(line, job, move, part, parts)
    while line.count:
        if job.streaming:
            stream_runs(line.target, line.source, line.count, line.run, line.target_pitch, line.source_pitch)
        else:
            copy_runs(line.target, line.source, line.count, line.run, line.target_pitch, line.source_pitch)
        next_line(line, move)


KERNEL = Kernel("rows", "a plain copy", cost, run)

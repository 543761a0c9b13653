"""The general kernel: any strides and any transform, one run at a time."""

from ctypes import addressof

from catenate.backends.cpu.job import Job, converter_of
from catenate.backends.cpu.kernels.copying import copy_runs
from catenate.backends.cpu.kernels.interface import Kernel
from catenate.backends.cpu.kernels.lines import Line, first_line, next_line
from catenate.backends.cpu.kernels.rows import walking_cost
from catenate.core.moves import PLAIN, Move, run_count
from catenate.core.records import compiled, local
from catenate.jit.declare import indirect


@indirect
def call_converter(
    routine: int,
    target: int,
    source: int,
    count: int,
    run: int,
    target_pitch: int,
    source_pitch: int,
    constants: int,
) -> None: ...


@compiled
def move_runs(
    job: Job, move: Move, target: int, source: int, count: int, run: int, target_pitch: int, source_pitch: int
) -> None:
    """Send `count` runs through the transform of `move`."""
    if move.transform == PLAIN:
        copy_runs(target, source, count, run, target_pitch, source_pitch)
    else:
        converter = converter_of(job, move)
        constants = addressof(converter.constants)
        call_converter(converter.routine, target, source, count, run, target_pitch, source_pitch, constants)


@compiled
def cost(job: Job, move: Move, count: int) -> int:
    return walking_cost(job, move) + run_count(move) * (1 + 2 * min(move.run, 16))


@compiled
def run(job: Job, move: Move, count: int, part: int, parts: int) -> None:
    line = local(Line)
    first_line(line, job, move, part, parts)
    while line.count:
        move_runs(job, move, line.target, line.source, line.count, line.run, line.target_pitch, line.source_pitch)
        next_line(line, move)


KERNEL = Kernel("strided", "nothing", cost, run)

"""Casts and arithmetic on full vectors. Narrow runs are packed before and scattered after."""

from ctypes import addressof

from catenate.backends.cpu.job import Job, converter_of
from catenate.backends.cpu.kernels.conversions import LANES
from catenate.backends.cpu.kernels.copying import WORTH_STREAMING, copy_runs, stream_bytes
from catenate.backends.cpu.kernels.deinterleave import gather_cost
from catenate.backends.cpu.kernels.interface import CANNOT, Kernel
from catenate.backends.cpu.kernels.lines import LINE_COST, Line, first_line, line_count, next_line
from catenate.backends.cpu.kernels.rows import walking_cost
from catenate.backends.cpu.kernels.shuffling import Shuffle, begin_gather, gather
from catenate.backends.cpu.kernels.strided import move_runs
from catenate.backends.cpu.system import LINE
from catenate.backends.cpu.workspace import CONVERTING_BYTES, workspace
from catenate.core.moves import PLAIN, Move, run_count
from catenate.core.records import compiled, local

_STREAMED_BLOCK = 2048


@compiled
def cost(job: Job, move: Move, count: int) -> int:
    if move.transform == PLAIN:
        return CANNOT
    if move.run >= LANES:
        return walking_cost(job, move)
    return walking_cost(job, move) + 3 * LINE_COST * line_count(move) + run_count(move) * move.run // 4


@compiled
def _convert_narrow(job: Job, move: Move, line: Line, shuffle: Shuffle, shuffles: bool) -> None:
    packed = addressof(workspace().packed)
    converted = addressof(workspace().converted)
    source_run = line.run * line.source_item
    target_run = line.run * line.target_item
    block = CONVERTING_BYTES // max(source_run, target_run)
    for row in range(0, line.count, block):
        count = min(block, line.count - row)
        source = line.source + row * line.source_pitch
        target = line.target + row * line.target_pitch
        if line.source_pitch != source_run:
            if shuffles:
                gather(shuffle, packed, source, count, line.source_pitch)
            else:
                copy_runs(packed, source, count, source_run, source_run, line.source_pitch)
            source = packed
        scatters = line.target_pitch != target_run
        if scatters and converter_of(job, move).accumulates:
            copy_runs(converted, target, count, target_run, target_run, line.target_pitch)
        streams = job.streaming and not scatters and not converter_of(job, move).accumulates
        move_runs(job, move, converted if scatters or streams else target, source, 1, count * line.run, 0, 0)
        if streams:
            stream_bytes(target, converted, count * target_run)
        if scatters:
            copy_runs(target, converted, count, target_run, line.target_pitch, target_run)


@compiled
def _convert_streaming(job: Job, move: Move, line: Line) -> None:
    converted = addressof(workspace().converted)
    for row in range(line.count):
        target = line.target + row * line.target_pitch
        source = line.source + row * line.source_pitch
        done = 0
        while done < line.run:
            # Every block but the first starts on a line of the target.
            into = target + done * line.target_item
            count = min(line.run - done, (_STREAMED_BLOCK - (into & LINE - 1)) // line.target_item)
            move_runs(job, move, converted, source + done * line.source_item, 1, count, 0, 0)
            stream_bytes(into, converted, count * line.target_item)
            done += count


@compiled
def run(job: Job, move: Move, count: int, part: int, parts: int) -> None:
    line = local(Line)
    first_line(line, job, move, part, parts)
    shuffle = local(Shuffle)
    source_run = move.run * line.source_item
    shuffles = move.run < LANES and gather_cost(line.count, 1, source_run, line.source_pitch) < line.count
    if shuffles:
        begin_gather(shuffle, source_run, line.source_pitch)
    while line.count:
        if move.run < LANES:
            _convert_narrow(job, move, line, shuffle, shuffles)
        elif (
            job.streaming and line.run * line.target_item >= WORTH_STREAMING and not converter_of(job, move).accumulates
        ):
            _convert_streaming(job, move, line)
        else:
            move_runs(
                job,
                move,
                line.target,
                line.source,
                line.count,
                line.run,
                line.target_pitch,
                line.source_pitch,
            )
        next_line(line, move)


KERNEL = Kernel("convert", "a cast or arithmetic", cost, run)

"""Two to four channels of one width, between planes and pixels. Each step turns n whole vectors into n others."""

from ctypes import addressof
from typing import Annotated

from llvmlite import ir

from catenate.backends.cpu.job import Job
from catenate.backends.cpu.kernels.copying import copy_runs, stream_bytes
from catenate.backends.cpu.kernels.interface import CANNOT, Kernel
from catenate.backends.cpu.kernels.lines import LINE_COST, Line, first_line, line_count, next_line
from catenate.backends.cpu.kernels.shuffling import (
    FETCH_BYTES,
    SETUP_COST,
    WIDTHS,
    lanes_of,
    permute,
    read_picks,
    steps_cost,
    vector_width,
)
from catenate.backends.cpu.system import LINE
from catenate.backends.cpu.workspace import fitting_a_table, workspace
from catenate.core.moves import PLAIN, Move, is_like, move_after, reads_packed, run_count
from catenate.core.records import WORD, Bytes, Record, Words, at, compiled, offset_of, record, words_at
from catenate.jit.code import I64, Code, Value
from catenate.jit.declare import emitted

_MOST = 4
_STREAMED_BYTES = 1024  # of each channel at a time


@fitting_a_table
@record
class Square(Record):
    picks: Annotated[Bytes, _MOST * _MOST * LINE]  # per result, per load and per byte, as in `Shuffle`
    width: int
    count: int
    source_step: int
    target_step: int
    sources: Annotated[Words, _MOST]
    targets: Annotated[Words, _MOST]
    line: Line


def _emit_steps(code: Code, square: Value, steps: Value) -> None:
    def field(name: str, index: int = 0) -> Value:
        return code.read(I64, square, offset_of(Square, name) + WORD * index)

    source_step, target_step = field("source_step"), field("target_step")
    for width in code.cases(field("width"), WIDTHS):
        for count in code.cases(field("count"), range(2, _MOST + 1)):
            kind, channels = lanes_of(width), range(count)
            sources, targets = ([field(name, k) for k in channels] for name in ("sources", "targets"))
            picks = [[read_picks(code, kind, square, (_MOST * k + tap) * LINE) for tap in channels] for k in channels]
            with code.loop(0, steps) as step:
                read, written = code.mul(step, source_step), code.mul(step, target_step)
                loads = [code.read(kind, source, read) for source in sources]
                for source, target, own in zip(sources, targets, picks):
                    code.prefetch(source, code.add(read, I64(FETCH_BYTES)))
                    code.prefetch(target, code.add(written, I64(FETCH_BYTES)))
                    result = ir.Constant(kind, None)
                    for load, pick in zip(loads, own):
                        result = permute(code, load, pick, result)
                    code.write(result, target, written)


@emitted(_emit_steps, "internal")
def _run_steps(square: Square, steps: int) -> None: ...


@compiled
def cost(job: Job, first: Move, count: int) -> int:
    run, width = first.run, vector_width(first.run)
    if count < 2 or count > _MOST or first.transform != PLAIN or first.rank == 0 or run & run - 1 or 2 * run > width:
        return CANNOT
    down = first.dims[0]
    if min(down.source_stride, down.target_stride) != run or max(down.source_stride, down.target_stride) != count * run:
        return CANNOT
    for index in range(1, count):
        move = move_after(job.moves, first, index)
        offset = move.target - first.target if reads_packed(first) else move.source - first.source
        if offset != index * run or not is_like(move, first):
            return CANNOT
    ends = line_count(first) * count * (LINE_COST + width // run)
    return 3 * SETUP_COST + ends + steps_cost(run_count(first), width // run, count * count, width)


@compiled
def _begin(square: Square, run: int, count: int, joins: bool) -> None:
    width = square.width = vector_width(run)
    square.count = count
    square.source_step, square.target_step = width * (1 if joins else count), width * (count if joins else 1)
    for index in range(0, _MOST * count * LINE, WORD):
        words_at(addressof(square.picks) + index)[0] = -1
    vector = place = 0  # of a byte among the pixels
    for row in range(0, width, run):
        for channel in range(count):
            for byte in range(row, row + run):
                if joins:
                    square.picks[(_MOST * vector + channel) * LINE + place] = byte
                else:
                    square.picks[(_MOST * channel + vector) * LINE + byte] = place
                place += 1
            if place == width:
                vector, place = vector + 1, 0


@compiled
def _move_vectors(job: Job, square: Square, first: Move, steps: int) -> None:
    line, width, staging = square.line, square.width, addressof(workspace().staging)
    joins = reads_packed(first)
    for index in range(square.count):
        move = move_after(job.moves, first, index)
        square.sources[index] = line.source + (move.source - first.source if joins else index * width)
        square.targets[index] = line.target + (index * width if joins else move.target - first.target)
        if job.streaming:
            square.targets[index] = staging + index * (width if joins else _STREAMED_BYTES)
    _run_steps(square, steps)
    for index in range((1 if joins else square.count) if job.streaming else 0):
        target = line.target + move_after(job.moves, first, index).target - first.target
        stream_bytes(target, square.targets[index], steps * square.target_step)


@compiled
def run(job: Job, first: Move, count: int, part: int, parts: int) -> None:
    square = at(Square, addressof(workspace().tables))
    _begin(square, first.run, count, reads_packed(first))
    line, rows = square.line, square.width // first.run
    first_line(line, job, first, part, parts)
    while line.count:
        steps = min(line.count // rows, _STREAMED_BYTES // square.width if job.streaming else line.count)
        if steps:
            _move_vectors(job, square, first, steps)
            line.count = steps * rows
        for index in range(0 if steps else count):
            move = move_after(job.moves, first, index)
            target, source = line.target + move.target - first.target, line.source + move.source - first.source
            copy_runs(target, source, line.count, line.run, line.target_pitch, line.source_pitch)
        next_line(line, first)


KERNEL = Kernel("planes", "2 to 4 alike plain moves between planes and the pixels that they fill", cost, run, True)

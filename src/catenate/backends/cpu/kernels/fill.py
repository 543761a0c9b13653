"""One element repeated: padding, and inputs that broadcast along the fastest axis."""

from ctypes import addressof, c_int64

from catenate.backends.cpu.job import Job
from catenate.backends.cpu.kernels.copying import WORTH_STREAMING, copy_block, copy_bytes, stream_line
from catenate.backends.cpu.kernels.interface import CANNOT, Kernel
from catenate.backends.cpu.kernels.lines import LINE_COST, Line, first_line, line_count, next_line
from catenate.backends.cpu.system import LINE
from catenate.core.moves import PLAIN, Move, run_count, without_dim
from catenate.core.records import WORD, compiled, inlined, local
from catenate.jit.code import I8, I64, Code, Value, vector
from catenate.jit.declare import emitted

_RUNS = (1, 2, 4, 8, 16)
Pattern = c_int64 * (LINE // WORD)


def _emit_repeat(code: Code, pattern: Value, source: Value, run: Value) -> None:
    for size in code.cases(run, _RUNS):
        element = code.read(vector(I8, size), source)
        repeated = code.shuffle(element, element, [lane % size for lane in range(LINE)])
        code.write(code.bitcast(repeated, vector(I64, LINE // WORD)), pattern)


@emitted(_emit_repeat)
def repeat(pattern: int, source: int, run: int) -> None:
    """Fill a line with copies of the run at `source`."""


@compiled
def cost(job: Job, move: Move, count: int) -> int:
    if move.transform != PLAIN or move.rank == 0 or move.run > 16 or move.run & move.run - 1:
        return CANNOT
    if move.dims[0].source_stride != 0 or move.dims[0].target_stride != move.run:
        return CANNOT
    return LINE_COST + 3 * line_count(move) + run_count(move) * move.run // LINE


@inlined
def _fill(job: Job, target: int, source: int, size: int, run: int) -> None:
    pattern = addressof(local(Pattern))
    repeat(pattern, source, run)
    end = target + size
    copy_bytes(target, pattern, min(LINE, size))
    if size > LINE:
        aligned = target & run - 1 == 0
        target += LINE - (target & LINE - 1) if aligned else LINE
        while target + LINE < end:
            if aligned and job.streaming and size >= WORTH_STREAMING:
                stream_line(target, pattern)
            else:
                copy_block(target, pattern, LINE)
            target += LINE
        copy_block(end - LINE, pattern, LINE)


@compiled
def run(job: Job, move: Move, count: int, part: int, parts: int) -> None:
    # Short fills are walked as the runs of a move that lacks their dim.
    is_short = move.rank > 1 and move.dims[0].extent * move.run < WORTH_STREAMING
    outer = local(Move)
    if is_short:
        without_dim(outer, move, 0)
    walked = outer if is_short else move
    line = local(Line)
    first_line(line, job, walked, part, parts)
    while line.count:
        size = (move.dims[0].extent if is_short else line.count) * move.run
        for row in range(line.count if is_short else 1):
            _fill(job, line.target + row * line.target_pitch, line.source + row * line.source_pitch, size, move.run)
        next_line(line, walked)


KERNEL = Kernel("fill", "one element of 1, 2, 4, 8 or 16 bytes, repeated along the target", cost, run)

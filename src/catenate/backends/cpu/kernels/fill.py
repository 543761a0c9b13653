"""One element repeated: padding, and inputs that broadcast along the fastest axis."""

from ctypes import addressof, c_int64

from catenate.backends.cpu.job import Job
from catenate.backends.cpu.kernels.copying import copy_block, copy_bytes, stream_line
from catenate.backends.cpu.kernels.interface import CANNOT, Kernel
from catenate.backends.cpu.kernels.lines import LINE_COST, Line, first_line, line_count, next_line
from catenate.backends.cpu.system import LINE
from catenate.core.moves import PLAIN, Move, run_count
from catenate.core.records import WORD, compiled, local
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
    return (LINE_COST + 2) * line_count(move) + run_count(move) * move.run // LINE


@compiled
def run(job: Job, move: Move, count: int, part: int, parts: int) -> None:
    pattern = addressof(local(Pattern))
    line = local(Line)
    first_line(line, job, move, part, parts)
    while line.count:
        repeat(pattern, line.source, move.run)
        target = line.target
        end = target + line.count * move.run
        copy_bytes(target, pattern, min(LINE, end - target))
        if end - target > LINE:
            aligned = target & move.run - 1 == 0
            target += LINE - (target & LINE - 1) if aligned else LINE
            while target + LINE < end:
                if aligned and job.streaming:
                    stream_line(target, pattern)
                else:
                    copy_block(target, pattern, LINE)
                target += LINE
            copy_block(end - LINE, pattern, LINE)
        next_line(line, move)


KERNEL = Kernel("fill", "one element of 1, 2, 4, 8 or 16 bytes, repeated along the target", cost, run)

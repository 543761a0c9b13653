"""The table of kernels, and compiled calls into it by row number."""

from catenate.backends.cpu.job import Job
from catenate.backends.cpu.kernels import (
    columns,
    contiguous,
    convert,
    deinterleave,
    fill,
    interleave,
    pattern,
    planes,
    rows,
    strided,
    transpose,
    weave,
)
from catenate.backends.cpu.kernels.interface import CANNOT
from catenate.core.moves import Move
from catenate.jit.code import I64, Code, Value
from catenate.jit.declare import emitted

KERNELS = (
    contiguous.KERNEL,
    rows.KERNEL,
    weave.KERNEL,
    fill.KERNEL,
    interleave.KERNEL,
    deinterleave.KERNEL,
    planes.KERNEL,
    columns.KERNEL,
    transpose.KERNEL,
    pattern.KERNEL,
    convert.KERNEL,
    strided.KERNEL,
)
NAMES = tuple(kernel.name for kernel in KERNELS)
KERNEL_COUNT = len(KERNELS)
CONTIGUOUS, ROWS, CONVERT = map(NAMES.index, ("contiguous", "rows", "convert"))


def _emit_cost(code: Code, number: Value, job: Value, move: Value, count: Value) -> Value:
    for row in code.cases(number, range(KERNEL_COUNT)):
        if not KERNELS[row].takes_bands:
            with code.if_then(code.icmp_signed(">", count, I64(1))):
                code.ret(I64(CANNOT))
        code.ret(code.invoke_function(KERNELS[row].cost, job, move, count))
    return I64(CANNOT)


def _emit_run(code: Code, number: Value, *arguments: Value) -> None:
    for row in code.cases(number, range(KERNEL_COUNT)):
        code.invoke_function(KERNELS[row].run, *arguments)


@emitted(_emit_cost, "internal")
def kernel_cost(kernel: int, job: Job, move: Move, count: int) -> int: ...


@emitted(_emit_run, "unit")
def run_kernel(kernel: int, job: Job, move: Move, count: int, part: int, parts: int) -> None: ...

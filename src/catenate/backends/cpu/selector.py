"""Chooses kernels: the forced one wherever it can serve, and otherwise the cheapest."""

from ctypes import addressof

from catenate.backends.cpu.job import ANY_KERNEL, Job
from catenate.backends.cpu.kernels.contiguous import is_block
from catenate.backends.cpu.kernels.interface import CANNOT
from catenate.backends.cpu.kernels.table import CONTIGUOUS, CONVERT, KERNEL_COUNT, ROWS, kernel_cost
from catenate.core.moves import PLAIN, Move, is_like, move_after, run_count
from catenate.core.records import at, compiled, inlined, unit

EACH_ITS_OWN = -1  # the kernel of a band whose moves run one by one

_FEW_ROWS = 16  # too few to repay the setup of any vector kernel
_FEW_RUNS = 32
_WIDE_RUN = 64


@inlined
def _is_few_rows(move: Move) -> bool:
    if move.rank == 1 and (move.dims[0].extent < _FEW_ROWS or move.run > _WIDE_RUN):
        return True
    return move.rank > 1 and run_count(move) < _FEW_RUNS


@unit
def cost_of(kernel: int, job: Job, move: Move, count: int) -> int:
    return kernel_cost(kernel, job, move, count)


@compiled
def _cheapest(job: Job, move: Move, count: int, to_beat: int) -> int:
    if job.kernel != ANY_KERNEL and cost_of(job.kernel, job, move, count) < CANNOT:
        return job.kernel
    best = EACH_ITS_OWN
    for kernel in range(KERNEL_COUNT):
        cost = cost_of(kernel, job, move, count)
        if cost < to_beat:
            best = kernel
            to_beat = cost
    return best


@inlined
def choose_for_move(job: Job, move: Move) -> None:
    if job.kernel == ANY_KERNEL and is_block(move):
        move.kernel = CONTIGUOUS
    elif job.kernel == ANY_KERNEL and move.transform == PLAIN and _is_few_rows(move):
        move.kernel = ROWS
    elif job.kernel == ANY_KERNEL and move.rank == 0:
        move.kernel = CONVERT
    elif job.last_weighed and is_like(move, at(Move, job.last_weighed)):
        move.kernel = at(Move, job.last_weighed).kernel
    else:
        move.kernel = _cheapest(job, move, 1, CANNOT)
        job.last_weighed = addressof(move)


@compiled
def choose_for_band(job: Job, first: Move, count: int) -> int:
    """A kernel that runs the whole band for less than its moves' own kernels would."""
    if job.kernel == ANY_KERNEL and first.rank == 1 and first.dims[0].extent < _FEW_ROWS:
        return EACH_ITS_OWN
    one_by_one = 0
    for index in range(count):
        move = move_after(job.moves, first, index)
        if move.kernel == job.kernel:
            return EACH_ITS_OWN
        one_by_one += cost_of(move.kernel, job, move, 1)
    return _cheapest(job, first, count, one_by_one)

"""Runs one task of a schedule."""

from ctypes import addressof

from catenate.backends.cpu.job import Job
from catenate.backends.cpu.kernels.copying import copy_bytes, copy_runs
from catenate.backends.cpu.kernels.table import CONTIGUOUS, ROWS, run_kernel
from catenate.backends.cpu.schedule import Band, band_at
from catenate.backends.cpu.selector import EACH_ITS_OWN
from catenate.core.moves import Move, move_at, move_bytes
from catenate.core.records import at, compiled, inlined


@inlined
def run_part(job: Job, band: Band, part: int) -> None:
    if band.kernel != EACH_ITS_OWN:
        run_kernel(band.kernel, job, move_at(job.moves, band.first), band.count, part, band.parts)
        return
    # Long lists are mostly of tiny moves, for which calling the kernel would cost more than the copy.
    whole = band.parts == 1 and not job.streaming
    pitch = move_bytes(job.moves.capacity)
    start = addressof(move_at(job.moves, band.first))
    for index in range(band.count):
        move = at(Move, start + index * pitch)
        if whole and move.kernel == CONTIGUOUS:
            copy_bytes(move.target, move.source, move.run)
        elif whole and move.kernel == ROWS and move.rank == 1:
            rows = move.dims[0]
            copy_runs(move.target, move.source, rows.extent, move.run, rows.target_stride, rows.source_stride)
        else:
            run_kernel(move.kernel, job, move, 1, part, band.parts)


@compiled
def run_task(job: Job, task: int) -> None:
    low = 0
    high = job.band_count
    while high - low > 1:
        middle = (low + high) >> 1
        if band_at(job, middle).first_task <= task:
            low = middle
        else:
            high = middle
    band = band_at(job, low)
    run_part(job, band, task - band.first_task)

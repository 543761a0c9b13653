"""Reads back what the selector and the scheduler decide for a job."""

from typing import Annotated

from catenate.backends.cpu.job import ANY_KERNEL, LIMITS, PER_INPUT, Job, target_item
from catenate.backends.cpu.kernels.interface import CANNOT
from catenate.backends.cpu.kernels.table import KERNEL_COUNT, KERNELS, NAMES
from catenate.backends.cpu.schedule import BAND_BYTES, band_at, schedule
from catenate.backends.cpu.selector import EACH_ITS_OWN, cost_of
from catenate.backends.cpu.system import free, malloc
from catenate.backends.cpu.unroll import unroll_channels
from catenate.core.moves import Move, move_after, move_at, run_count
from catenate.core.program import Report
from catenate.core.records import Record, Words, compiled, record, unit
from catenate.jit.loader import native
from catenate.jit.target import target


@record
class Tally(Record):
    """Per kernel."""

    written: Annotated[Words, KERNEL_COUNT]
    servable: Annotated[Words, KERNEL_COUNT]  # moves
    cycles: Annotated[Words, KERNEL_COUNT]  # on those moves
    chosen_cycles: Annotated[Words, KERNEL_COUNT]  # of the chosen kernels, on the same moves


@compiled
def _weigh(tally: Tally, job: Job, first: Move, count: int, chosen_cycles: int) -> None:
    for kernel in range(KERNEL_COUNT):
        cycles = cost_of(kernel, job, first, count)
        if cycles < CANNOT:
            tally.servable[kernel] += count
            tally.cycles[kernel] += cycles
            tally.chosen_cycles[kernel] += chosen_cycles


@unit
def _tally(job: Job, tally: Tally) -> bool:
    unrolled = unroll_channels(job)
    job.bands = malloc((job.moves.count + 1) * BAND_BYTES)
    if job.bands:
        schedule(job)
    for number in range(job.band_count if job.bands else 0):
        band = band_at(job, number)
        first = move_at(job.moves, band.first)
        together = band.kernel != EACH_ITS_OWN
        band_cycles = cost_of(band.kernel, job, first, band.count) if together else 0
        for index in range(band.count):
            move = move_after(job.moves, first, index)
            tally.written[band.kernel if together else move.kernel] += (
                move.run * target_item(job, move) * run_count(move)
            )
            cycles = band_cycles // band.count if together else cost_of(move.kernel, job, move, 1)
            band_cycles += 0 if together else cycles
            _weigh(tally, job, move, 1, cycles)
        if band.shares_rows:
            _weigh(tally, job, first, band.count, band_cycles)
    free(job.bands)
    free(unrolled)
    return job.bands != 0


def _verdict(tally: Tally, job: Job, number: int) -> str:
    if tally.written[number]:
        return f"{'forced' if job.kernel == number else 'chosen'} for {tally.written[number]:,} bytes"
    if tally.servable[number]:
        return f"lost: about {tally.cycles[number]:,} cycles against {tally.chosen_cycles[number]:,}"
    return f"cannot serve: needs {KERNELS[number].needs}"


def report(job: Job) -> Report:
    tally = Tally()
    if not native(_tally)(job, tally):
        raise MemoryError(f"there is no memory to schedule {job.moves.count} moves")
    # Where nothing moves, any kernel will do.
    candidates = tuple(name for name, moves in zip(NAMES, tally.servable) if moves or not job.moves.count)
    busiest = max(range(KERNEL_COUNT), key=tally.written.__getitem__)
    stores = "non-temporal" if job.streaming else "cached"
    lines = [
        *(f"  {name}: {_verdict(tally, job, number)}" for number, name in enumerate(NAMES)),
        f"constants: {target().vector_bytes}-byte vectors, {stores} stores (last cache {LIMITS.last_cache:,} bytes)",
        f"threads: {min(job.threads, max(job.tasks, 1))}, for {job.tasks:,} tasks in {job.band_count:,} bands",
    ]
    launch = "per_input" if job.launch == PER_INPUT else "fused"
    return Report(NAMES[busiest if job.kernel == ANY_KERNEL else job.kernel], candidates, launch, lines)

"""Runs a job from start to end. Nothing here needs the GIL."""

from ctypes import addressof

from catenate.backends.cpu.job import Job
from catenate.backends.cpu.schedule import BAND_BYTES, Band, band_at, schedule
from catenate.backends.cpu.system import drain_streams, free, malloc
from catenate.backends.cpu.tasks import run_part
from catenate.backends.cpu.team import share_out
from catenate.backends.cpu.unroll import unroll_channels
from catenate.backends.cpu.workspace import claim_workspace
from catenate.core.records import local, unit

_FEW = 64
FewBands = Band * _FEW


@unit
def execute(job: Job) -> bool:
    """False, with nothing written, if there was no memory for the schedule."""
    if not claim_workspace():
        return False
    unrolled = unroll_channels(job) if job.moves.capacity > 1 else 0
    few = job.moves.count <= _FEW
    job.bands = addressof(local(FewBands)) if few else malloc(job.moves.count * BAND_BYTES)
    if job.bands:
        schedule(job)
        if job.threads > 1 and job.tasks > 1:
            share_out(job)
        else:
            for index in range(job.band_count):
                band = band_at(job, index)
                for part in range(band.parts):
                    run_part(job, band, part)
            if job.streaming:
                drain_streams()
        if not few:
            free(job.bands)
    if unrolled:
        free(unrolled)
    return job.bands != 0

"""One run of a table of moves, and what kernels need to know of it."""

from ctypes import sizeof
from typing import Annotated

from catenate.core import machine, settings
from catenate.core.moves import PLAIN, Move, Moves
from catenate.core.records import WORD, Record, Words, at, inlined, record
from catenate.jit.declare import shared

ANY_KERNEL = -1
ANY_LAUNCH, FUSED, PER_INPUT = range(3)


@record
class Converter(Record):
    """A `Transform`, compiled."""

    routine: int
    source_item: int
    target_item: int
    accumulates: bool
    constants: Annotated[Words, 256 // WORD]  # or a table of what each byte becomes


_CONVERTER_BYTES = sizeof(Converter)


@record
class Job(Record):
    moves: Moves
    converters: int  # the address of one per transform
    size: int  # bytes written, roughly
    kernel: int  # forced, or ANY_KERNEL
    launch: int
    threads: int  # the most allowed; once scheduled, the number wanted
    foreign_team: int  # the address of another library's parallel loop to use in place of our own helpers, or 0
    untouched: bool  # the target's pages have never been written
    cold: bool  # the target is unlikely to be in any cache
    streaming: bool
    last_weighed: int  # the address of the last move that the selector compared kernels for, or 0
    bands: int  # the schedule: an address, a count, and the tasks in all bands
    band_count: int
    tasks: int


@record
class Limits(Record):
    """Thresholds that follow from the machine and the settings."""

    threads: int
    pool_bytes: int
    first_cache: int
    own_cache: int
    last_cache: int


LIMITS = shared(Limits)


def _update_limits(values: settings.Values) -> None:
    caches = machine.cache_bytes()
    LIMITS.threads, LIMITS.pool_bytes = values.threads, values.pool_bytes
    LIMITS.first_cache, LIMITS.own_cache, LIMITS.last_cache = caches[1], caches[2], caches[max(caches)]


settings.follow(_update_limits)


@inlined
def plain_job(job: Job, size: int) -> None:
    job.size = size
    job.kernel = ANY_KERNEL
    job.launch = ANY_LAUNCH
    job.threads = LIMITS.threads
    job.foreign_team = 0
    job.untouched = False
    job.cold = False


@inlined
def converter_of(job: Job, move: Move) -> Converter:
    return at(Converter, job.converters + (move.transform - 1) * _CONVERTER_BYTES)


@inlined
def source_item(job: Job, move: Move) -> int:
    return 1 if move.transform == PLAIN else converter_of(job, move).source_item


@inlined
def target_item(job: Job, move: Move) -> int:
    return 1 if move.transform == PLAIN else converter_of(job, move).target_item

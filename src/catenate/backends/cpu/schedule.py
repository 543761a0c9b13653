"""Cuts a job into tasks.

Neighbouring moves form a band, and a task is one share of every move in a band. Moves that share rows are
banded so that each cache line is filled while it is at hand; small moves are banded to make a task worth taking.
"""

from ctypes import sizeof

from catenate.backends.cpu.job import LIMITS, PER_INPUT, Job, target_item
from catenate.backends.cpu.selector import EACH_ITS_OWN, choose_for_band, choose_for_move
from catenate.core.moves import Move, move_at, run_count
from catenate.core.records import Record, at, compiled, inlined, record


@record
class Band(Record):
    first: int
    count: int
    kernel: int
    parts: int
    first_task: int
    shares_rows: bool


BAND_BYTES = sizeof(Band)

_NARROW = 256  # bytes of one move in a row, below which moves share many cache lines
_WIDE = 128  # and from which a plain one runs at about the speed of a copy
_MOST_IN_BAND = 256
_LEAST_TURN = 2048  # bytes of each move in a task, so that starting on it is a small part of the work
_TOO_SMALL_TO_BAND = 1024
_MOVE_WEIGHT = 128  # the fixed cost of a move, in bytes


@inlined
def band_at(job: Job, index: int) -> Band:
    return at(Band, job.bands + index * BAND_BYTES)


@inlined
def _task_bytes(job: Job) -> int:
    """Small enough to balance the threads, large enough to hide the cost of claiming it."""
    if job.threads == 1:
        return 1 << 62
    return max(LIMITS.first_cache, min(LIMITS.own_cache // 4, job.size // (4 * job.threads)))


@inlined
def _is_short(job: Job) -> bool:
    return job.threads == 1 and job.size < 4 * LIMITS.first_cache


@inlined
def _widest_shared_run(job: Job) -> int:
    """Wider runs lose nothing by going one input at a time. Threads lose most, by fetching each other's lines."""
    if job.threads == 1:
        return 24 if _is_short(job) else 4096
    return 8192 if job.streaming else 16384


@compiled
def _share_rows(job: Job, move: Move, other: Move) -> bool:
    widest = max(move.run * target_item(job, move), other.run * target_item(job, other))
    if other.rank == 0 or widest > _widest_shared_run(job):
        return False
    outer = move.dims[move.rank - 1]
    if move.target_slot == other.target_slot and abs(other.target - move.target) < outer.target_stride:
        return True
    return move.source_slot == other.source_slot and abs(other.source - move.source) < abs(outer.source_stride)


@inlined
def _apart(move: Move, other: Move) -> int:
    """How far apart two moves start in the array that they share."""
    return abs(other.target - move.target if move.target_slot == other.target_slot else other.source - move.source)


@inlined
def _add_band(job: Job, first: int, count: int, kernel: int, parts: int, shares_rows: bool) -> None:
    band = band_at(job, job.band_count)
    band.first = first
    band.count = count
    band.kernel = kernel
    band.parts = parts
    band.shares_rows = shares_rows
    band.first_task = job.tasks
    job.band_count += 1
    job.tasks += parts


@compiled
def _band_rows(job: Job, first: int) -> int:
    """Band the move at `first` with those that share its rows, if any do, and return how many it took."""
    moves = job.moves
    count = 1
    while first + count < moves.count and count < _MOST_IN_BAND:
        if not _share_rows(job, move_at(moves, first + count - 1), move_at(moves, first + count)):
            break
        count += 1
    if count == 1:
        return 0
    size = 0
    for index in range(first, first + count):
        move = move_at(moves, index)
        choose_for_move(job, move)
        size += move.run * target_item(job, move) * run_count(move)
    kernel = choose_for_band(job, move_at(moves, first), count)
    # Narrow moves that run one by one each pass over the same lines, which must stay in the first cache meanwhile.
    is_narrow = _apart(move_at(moves, first), move_at(moves, first + count - 1)) < _NARROW * (count - 1)
    revisits = kernel == EACH_ITS_OWN and is_narrow and not _is_short(job)
    task_bytes = LIMITS.first_cache // 2 if revisits else _task_bytes(job)
    _add_band(job, first, count, kernel, max(1, size // max(task_bytes, _LEAST_TURN * count)), True)
    return count


@compiled
def _form_bands(job: Job) -> None:
    moves = job.moves
    task_bytes = _task_bytes(job)
    index = 0
    while index < moves.count:
        start = index
        size = 0
        banded = 0
        while index < moves.count and size < task_bytes:
            move = move_at(moves, index)
            if move.rank and job.launch != PER_INPUT and index + 1 < moves.count:
                banded = _share_rows(job, move, move_at(moves, index + 1))
            weight = _MOVE_WEIGHT + move.run * target_item(job, move) * run_count(move)
            if banded or (weight > task_bytes and index > start):
                break
            choose_for_move(job, move)
            size += weight
            index += 1
        if index > start:
            _add_band(
                job,
                start,
                index - start,
                EACH_ITS_OWN,
                1 if index - start > 1 else max(1, size // task_bytes),
                False,
            )
        if banded:
            index += _band_rows(job, index)


@inlined
def _outgrows_cache(size: int) -> bool:
    """Whether source and target together would flush the last cache."""
    return size > LIMITS.last_cache * 5 >> 3


@inlined
def is_serial(size: int, blocks: int, is_wide: bool) -> bool:
    """Whether sharing out a job would cost more than it saves. `blocks` counts its moves if none has a dim."""
    return size < (8 if is_wide else 4) * LIMITS.first_cache or (
        size < _MOVE_WEIGHT * blocks and not _outgrows_cache(size)
    )


@inlined
def schedule(job: Job) -> None:
    """Choose kernels, threads and tasks. `job.bands` has room for one band per move."""
    is_wide = job.moves.count > 0 and job.converters == 0 and move_at(job.moves, 0).run >= _WIDE
    serial = is_serial(job.size, 0 if job.moves.capacity else job.moves.count, is_wide)
    job.threads = 1 if serial else max(1, min(job.threads, job.size // (2 * LIMITS.first_cache)))
    # A cold target would first be read into the cache. New pages were just zeroed through it.
    job.streaming = _outgrows_cache(job.size + job.cold * job.size // 2) and not job.untouched
    job.last_weighed = 0
    job.band_count = 0
    job.tasks = 0
    if job.threads > 1 or (job.moves.capacity and job.size > _TOO_SMALL_TO_BAND):
        _form_bands(job)
        return
    for index in range(job.moves.count):
        choose_for_move(job, move_at(job.moves, index))
    _add_band(job, 0, job.moves.count, EACH_ITS_OWN, 1, False)

"""Helper threads. They are plain system threads that never touch the interpreter.

The caller always works too, and tasks are claimed one by one, so a helper that comes late costs nothing.
Each worker starts on its own stretch of tasks, which keeps a repeated join in that core's cache.
A caller that finds the team busy works alone.
"""

import ctypes
import os
from ctypes import Array, addressof
from typing import Annotated

from catenate.backends.cpu.job import LIMITS, Job
from catenate.backends.cpu.system import (
    Atomic,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_release_lock,
    drain_streams,
    exchange,
    fegetenv,
    fesetenv,
    fetch_add,
    load,
    nanoseconds,
    pause,
    pthread_create,
    pthread_join,
    sched_yield,
)
from catenate.backends.cpu.tasks import run_task
from catenate.backends.cpu.workspace import claim_workspace, fitting_a_table, workspace
from catenate.core.records import Int32, Record, Words, at, compiled, record
from catenate.core.settings import FIRST_PROCESS, MAX_THREADS
from catenate.jit.declare import address_of, indirect, shared

_SPIN_NANOSECONDS = 100_000  # about what it takes to fall asleep and be woken again
_SPINS_PER_YIELD = 64
_FROM_BACK = 1 << 32


@record
class Stretch(Record):
    claims: Atomic  # those of its owner, from the front, plus `_FROM_BACK` times those of the others
    start: int
    length: int
    padding: Annotated[Words, 13]  # keeps each counter in a cache line of its own


@fitting_a_table
@record
class Work(Record):
    job: int
    float_modes: Annotated[Words, 15]  # the caller's rounding and flushing, where the job has transforms
    stretches: Annotated[Array[Stretch], MAX_THREADS]


@record
class Helper(Record):
    thread: int
    asleep: Atomic
    bed: int  # a lock that is held except to wake the helper


@record
class Team(Record):
    round: Atomic
    work: Atomic  # the address of the work on offer, or 0
    wanted: Atomic  # workers, the caller included
    padding: Annotated[Words, 13]
    working: Atomic  # helpers that may be reading the work
    more_padding: Annotated[Words, 15]
    taken: Atomic
    size: int
    last_finish: int
    forked: bool
    dismissed: Atomic
    dismiss: int  # the address of that function, once there are helpers
    helpers: Annotated[Array[Helper], MAX_THREADS]


TEAM = shared(Team)


def _start_afresh() -> None:
    ctypes.memset(addressof(TEAM), 0, ctypes.sizeof(TEAM))
    TEAM.forked = True


def _before_fork() -> None:
    """Python warns of a fork while other threads are alive. Helpers are hired again when they are needed."""
    if TEAM.size:
        ctypes.PYFUNCTYPE(None)(TEAM.dismiss)()


TEAM.forked = os.getpid() != FIRST_PROCESS
os.register_at_fork(before=_before_fork, after_in_child=_start_afresh)


@compiled
def _work(work: Work, number: int) -> None:
    job = at(Job, work.job)
    for turn in range(job.threads if claim_workspace() else 0):
        stretch = work.stretches[(number + turn) % job.threads]
        while True:
            claims = fetch_add(stretch.claims, _FROM_BACK if turn else 1)
            front, back = claims & _FROM_BACK - 1, claims // _FROM_BACK
            if front + back >= stretch.length:
                break
            run_task(job, stretch.start + (stretch.length - 1 - back if turn else front))
    drain_streams()


@compiled
def _await_round(helper: Helper, seen: int, spin: bool) -> None:
    deadline = nanoseconds() + _SPIN_NANOSECONDS
    while spin and nanoseconds() < deadline:
        for _ in range(_SPINS_PER_YIELD):
            if load(TEAM.round) != seen:
                return
            pause()
        sched_yield()
    exchange(helper.asleep, 1)
    # Whoever clears the flag decides: a caller that did will release the lock.
    if load(TEAM.round) == seen or exchange(helper.asleep, 0) == 0:
        PyThread_acquire_lock(helper.bed, 1)


@compiled
def _help(number: int) -> None:
    while True:
        seen = load(TEAM.round)
        if load(TEAM.dismissed):
            return
        wanted = number < load(TEAM.wanted)
        if wanted:
            fetch_add(TEAM.working, 1)
            work = load(TEAM.work)
            if work:
                if at(Job, at(Work, work).job).converters:
                    fesetenv(addressof(at(Work, work).float_modes))
                _work(at(Work, work), number)
            fetch_add(TEAM.working, -1)
        _await_round(TEAM.helpers[number], seen, wanted)


@compiled
def _wake(workers: int) -> None:
    for number in range(1, min(workers, TEAM.size + 1)):
        helper = TEAM.helpers[number]
        if load(helper.asleep) and exchange(helper.asleep, 0):
            PyThread_release_lock(helper.bed)


@compiled
def _dismiss() -> None:
    if exchange(TEAM.taken, 1):  # by another thread, so the process has several anyway
        return
    exchange(TEAM.dismissed, 1)
    fetch_add(TEAM.round, 1)
    _wake(MAX_THREADS)
    for number in range(1, TEAM.size + 1):
        pthread_join(TEAM.helpers[number].thread, 0)
    TEAM.size = 0
    exchange(TEAM.dismissed, 0)
    exchange(TEAM.taken, 0)


@compiled
def _hire(workers: int) -> None:
    while TEAM.size + 1 < workers:
        helper = TEAM.helpers[TEAM.size + 1]
        if helper.bed == 0:
            helper.bed = PyThread_allocate_lock()
        if helper.bed == 0:
            return
        PyThread_acquire_lock(helper.bed, 0)
        TEAM.dismiss = address_of(_dismiss)
        if pthread_create(addressof(helper), 0, address_of(_help), TEAM.size + 1):
            return
        TEAM.size += 1


@compiled
def _lead(work: Work, job: Job) -> None:
    if job.converters:
        fegetenv(addressof(work.float_modes))
    exchange(TEAM.wanted, job.threads)
    exchange(TEAM.work, addressof(work))
    fetch_add(TEAM.round, 1)
    # A sleeper comes too late for a short job, so wake it for one only when more seem to follow.
    if job.size > LIMITS.own_cache or nanoseconds() - TEAM.last_finish < _SPIN_NANOSECONDS:
        _hire(job.threads)
        _wake(job.threads)
    _work(work, 0)
    exchange(TEAM.work, 0)
    spins = 0
    while load(TEAM.working):
        spins += 1
        if spins % _SPINS_PER_YIELD:
            pause()
        else:
            sched_yield()
    TEAM.last_finish = nanoseconds()


@indirect
def _parallel_for(routine: int, begin: int, end: int, grain: int, function: int, work: Work) -> Int32: ...


@compiled
def _work_as_guest(begin: int, end: int, work: Work) -> None:
    _work(work, begin)


@compiled
def share_out(job: Job) -> None:
    """Run all tasks, on up to `job.threads` threads."""
    work = at(Work, addressof(workspace().work))
    work.job = addressof(job)
    for number in range(job.threads):
        stretch = work.stretches[number]
        stretch.claims.value = 0
        stretch.start = job.tasks * number // job.threads
        stretch.length = job.tasks * (number + 1) // job.threads - stretch.start
    if job.foreign_team and not TEAM.forked:  # an OpenMP team hangs in a forked child
        _parallel_for(job.foreign_team, 0, job.threads, 1, address_of(_work_as_guest), work)
    elif exchange(TEAM.taken, 1):
        _work(work, 0)
    else:
        _lead(work, job)
        exchange(TEAM.taken, 0)

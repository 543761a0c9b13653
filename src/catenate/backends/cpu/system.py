"""The C library, CPython's threads, and the instructions that Python has no words for."""

import time
from ctypes import addressof

from llvmlite import ir

from catenate.core.records import Int32, Record, compiled, local, record
from catenate.jit.code import I32, I64, Code
from catenate.jit.declare import emitted, external
from catenate.jit.target import target

LINE = 64  # bytes in a cache line, as far as kernels care
_MONOTONIC = time.CLOCK_MONOTONIC


@external
def malloc(size: int) -> int: ...
@external
def aligned_alloc(alignment: int, size: int) -> int: ...
@external
def free(address: int) -> None: ...
@external
def mmap(address: int, size: int, protection: Int32, flags: Int32, file: Int32, offset: int) -> int: ...
@external
def munmap(address: int, size: int) -> Int32: ...
@external
def madvise(address: int, size: int, advice: Int32) -> Int32: ...
@external
def mincore(address: int, size: int, resident: int) -> Int32: ...
@external
def memcpy(target: int, source: int, size: int) -> int: ...
@external
def memset(target: int, value: Int32, size: int) -> int: ...
@external
def fegetenv(modes: int) -> Int32: ...
@external
def fesetenv(modes: int) -> Int32: ...
@external
def pthread_getspecific(key: int) -> int: ...
@external
def pthread_setspecific(key: int, value: int) -> Int32: ...
@external
def sched_yield() -> Int32: ...
@external
def clock_gettime(clock: Int32, moment: int) -> Int32: ...
@external
def pthread_create(thread: int, attributes: int, function: int, argument: int) -> Int32: ...
@external
def pthread_join(thread: int, result: int) -> Int32: ...
@external
def PyThread_allocate_lock() -> int: ...
@external
def PyThread_acquire_lock(lock: int, wait: Int32) -> Int32: ...
@external
def PyThread_release_lock(lock: int) -> None: ...


@record
class Moment(Record):
    seconds: int
    nanoseconds: int


@compiled
def nanoseconds() -> int:
    moment = local(Moment)
    clock_gettime(_MONOTONIC, addressof(moment))
    return moment.seconds * 1_000_000_000 + moment.nanoseconds


@record
class Atomic(Record):
    value: int


@emitted(lambda code, atomic: code.load_atomic(code.pointer(I64, atomic), "seq_cst", 8))
def load(atomic: Atomic) -> int: ...


@emitted(lambda code, atomic, value: code.atomic_rmw("xchg", code.pointer(I64, atomic), value, "seq_cst"))
def exchange(atomic: Atomic, value: int) -> int: ...


@emitted(lambda code, atomic, value: code.atomic_rmw("add", code.pointer(I64, atomic), value, "seq_cst"))
def fetch_add(atomic: Atomic, value: int) -> int: ...


def _emit_pause(code: Code) -> None:
    if target().is_x86:
        code.call_named("llvm.x86.sse2.pause", ir.VoidType())
    elif target().is_arm:
        code.call_named("llvm.aarch64.hint", ir.VoidType(), I32(1))


@emitted(_emit_pause)
def pause() -> None: ...


def _emit_drain(code: Code) -> None:
    if target().is_x86:
        code.call_named("llvm.x86.sse.sfence", ir.VoidType())
    else:
        code.fence("seq_cst")


@emitted(_emit_drain)
def drain_streams() -> None:
    """Make this thread's non-temporal stores visible to the others."""


@emitted(Code.prefetch)
def prefetch(address: int) -> None: ...


@emitted(lambda code, value: code.sub(I64(64), code.ctlz(value, ir.IntType(1)(0))))
def bit_length(value: int) -> int: ...

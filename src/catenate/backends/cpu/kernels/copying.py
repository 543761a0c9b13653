"""The loops that copy bytes, which every plain kernel falls back on."""

from llvmlite import ir

from catenate.backends.cpu.system import LINE, memcpy, prefetch
from catenate.core.records import compiled, inlined
from catenate.jit.code import I1, I8, I64, Code, Value, vector
from catenate.jit.declare import emitted

_WORTH_A_CALL = 16 << 10  # from here on, the C library may have a string instruction that skips reading the target
WORTH_STREAMING = 8 * LINE  # in a shorter run, the lines at its ends cost more than streaming saves


def _emit_copy_block(code: Code, target: Value, source: Value, size: Value) -> None:
    pointers = code.pointer(I8, target), code.pointer(I8, source)
    code.call_named("llvm.memcpy.p0.p0.i64", ir.VoidType(), *pointers, size, I1(0))


@emitted(_emit_copy_block)
def copy_block(target: int, source: int, size: int) -> None:
    """A load and a store, where `size` is a constant."""


@emitted(lambda code, target, source: code.stream(code.read(vector(I64, LINE // 8), source), target, 0, LINE))
def stream_line(target: int, source: int) -> None: ...


@inlined
def _copy_ends(target: int, source: int, size: int, block: int) -> None:
    """Copy between one and two blocks, as two that overlap."""
    copy_block(target, source, block)
    copy_block(target + size - block, source + size - block, block)


@inlined
def _copy_long(target: int, source: int, size: int) -> None:
    if size >= _WORTH_A_CALL:
        memcpy(target, source, size)
        return
    copy_block(target, source, LINE)
    offset = LINE - (target & LINE - 1)
    while offset + 4 * LINE < size:
        for line in range(0, 4 * LINE, LINE):
            prefetch(target + offset + line + 32 * LINE)
        copy_block(target + offset, source + offset, 2 * LINE)
        copy_block(target + offset + 2 * LINE, source + offset + 2 * LINE, 2 * LINE)
        offset += 4 * LINE
    while offset + LINE < size:
        copy_block(target + offset, source + offset, LINE)
        offset += LINE
    copy_block(target + size - LINE, source + size - LINE, LINE)


@inlined
def copy_bytes(target: int, source: int, size: int) -> None:
    if size > 128:
        _copy_long(target, source, size)
    elif size > 64:
        _copy_ends(target, source, size, 64)
    elif size >= 32:
        _copy_ends(target, source, size, 32)
    elif size >= 16:
        _copy_ends(target, source, size, 16)
    elif size >= 8:
        _copy_ends(target, source, size, 8)
    elif size >= 4:
        _copy_ends(target, source, size, 4)
    elif size >= 2:
        _copy_ends(target, source, size, 2)
    elif size:
        copy_block(target, source, 1)


@compiled
def stream_bytes(target: int, source: int, size: int) -> None:
    """Copy with non-temporal stores, apart from the partial lines at the ends."""
    offset = min(size, -target & LINE - 1)
    copy_bytes(target, source, offset)
    while offset + LINE <= size:
        prefetch(source + offset + 32 * LINE)
        stream_line(target + offset, source + offset)
        offset += LINE
    copy_bytes(target + offset, source + offset, size - offset)


@inlined
def _copy_short_runs(
    target: int, source: int, count: int, run: int, target_pitch: int, source_pitch: int, block: int
) -> None:
    if run == block:
        for _ in range(count >> 2):
            copy_block(target, source, block)
            copy_block(target + target_pitch, source + source_pitch, block)
            copy_block(target + 2 * target_pitch, source + 2 * source_pitch, block)
            copy_block(target + 3 * target_pitch, source + 3 * source_pitch, block)
            target += 4 * target_pitch
            source += 4 * source_pitch
        for row in range(count & 3):
            copy_block(target + row * target_pitch, source + row * source_pitch, block)
    else:
        for row in range(count):
            _copy_ends(target + row * target_pitch, source + row * source_pitch, run, block)


@compiled
def copy_runs(target: int, source: int, count: int, run: int, target_pitch: int, source_pitch: int) -> None:
    if run > 128:
        for row in range(count):
            _copy_long(target + row * target_pitch, source + row * source_pitch, run)
    elif run >= 64:
        _copy_short_runs(target, source, count, run, target_pitch, source_pitch, 64)
    elif run >= 32:
        _copy_short_runs(target, source, count, run, target_pitch, source_pitch, 32)
    elif run >= 16:
        _copy_short_runs(target, source, count, run, target_pitch, source_pitch, 16)
    elif run >= 8:
        _copy_short_runs(target, source, count, run, target_pitch, source_pitch, 8)
    elif run >= 4:
        _copy_short_runs(target, source, count, run, target_pitch, source_pitch, 4)
    elif run >= 2:
        _copy_short_runs(target, source, count, run, target_pitch, source_pitch, 2)
    else:
        _copy_short_runs(target, source, count, 1, target_pitch, source_pitch, 1)


@compiled
def stream_runs(target: int, source: int, count: int, run: int, target_pitch: int, source_pitch: int) -> None:
    """`copy_runs`, past the caches where the runs are long or fill whole lines."""
    if (target | run | target_pitch) & LINE - 1 == 0:
        for row in range(count):
            for offset in range(0, run, LINE):
                stream_line(target + row * target_pitch + offset, source + row * source_pitch + offset)
    elif run >= WORTH_STREAMING:
        for row in range(count):
            stream_bytes(target + row * target_pitch, source + row * source_pitch, run)
    else:
        copy_runs(target, source, count, run, target_pitch, source_pitch)

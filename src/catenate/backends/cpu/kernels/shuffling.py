"""Packs narrow rows with vector permutes whose patterns are data, so that no width needs a compilation.

One step makes as many whole rows as fit in a vector. Each tap loads a vector of a source and permutes the
wanted bytes into place. The store covers the full vector, and the next step overwrites its unused end.
"""

from ctypes import addressof
from typing import Annotated, Any

from llvmlite import ir

from catenate.backends.cpu.kernels.copying import copy_bytes, copy_runs, stream_bytes
from catenate.backends.cpu.system import LINE
from catenate.backends.cpu.workspace import workspace
from catenate.core.records import WORD, Bytes, Record, Words, compiled, inlined, offset_of, record, words_at
from catenate.jit.code import I8, I32, I64, Code, Value, vector
from catenate.jit.declare import emitted
from catenate.jit.target import target

MAX_TAPS = 8
SETUP_COST = 150
TURN_BYTES = 8192  # made at a time, where they are streamed or where moves take turns
FETCH_BYTES = 2560  # how far ahead

# The widest vectors that one instruction permutes by bytes, and by 4-byte grains.
_BYTE_WIDTH = 64 if "avx512vbmi" in target().features else 16
_GRAIN_WIDTH = target().vector_bytes
_HAS_GRAINS = _GRAIN_WIDTH > _BYTE_WIDTH
WIDTHS = [_BYTE_WIDTH, _GRAIN_WIDTH] if _HAS_GRAINS else [_BYTE_WIDTH]
_HAS_PERMUTES = target().is_arm or "ssse3" in target().features


@record
class Shuffle(Record):
    width: int  # bytes in a vector
    row_bytes: int
    rows: int  # per step
    taps: int
    spare_rows: int  # at the end of a line, where a full vector would reach outside it
    sources: Annotated[Words, MAX_TAPS]
    advances: Annotated[Words, MAX_TAPS]
    picks: Annotated[Bytes, MAX_TAPS * LINE]  # per tap and byte of the result: a byte of the load, or -1
    constants: Annotated[Bytes, MAX_TAPS * LINE]  # copies of runs that never advance, safe to load whole


def permute(code: Code, data: Value, picks: Value, so_far: Value) -> Value:
    """The lanes of `data` that `picks` names, and those of `so_far`, which are zero there, elsewhere."""
    lanes, zero = data.type.count, data.type(None)
    if data.type.element == I8 and lanes == 16 and _HAS_PERMUTES:
        name = "llvm.aarch64.neon.tbl1.v16i8" if target().is_arm else "llvm.x86.ssse3.pshuf.b.128"
        return code.or_(so_far, code.call_named(name, data.type, data, picks))
    names = {(I8, 64): "avx512.permvar.qi.512", (I32, 16): "avx512.permvar.si.512", (I32, 8): "avx2.permd"}
    if name := names.get((data.type.element, lanes), ""):
        permuted = code.call_named(f"llvm.x86.{name}", data.type, data, picks)
    else:
        permuted = zero
        for lane in map(I32, range(lanes)):
            pick = code.and_(code.extract_element(picks, lane), I8(lanes - 1))
            permuted = code.insert_element(permuted, code.extract_element(data, pick), lane)
    return code.select(code.icmp_signed("<", picks, zero), so_far, permuted)


def lanes_of(width: int) -> Any:
    return vector(I8, width) if width == _BYTE_WIDTH else vector(I32, width // 4)


def read_picks(code: Code, kind: Any, address: Value, offset: int) -> Value:
    picks = code.read(kind, address, offset)
    # The last byte of a grain names its grain and carries the sign.
    return code.ashr(picks, kind([26] * kind.count)) if kind.element == I32 else picks


def _emit_loop(code: Code, shuffle: Value, into: Value, steps: Value, width: int, taps: int) -> None:
    kind = lanes_of(width)
    sources = [code.read(I64, shuffle, offset_of(Shuffle, "sources") + WORD * tap) for tap in range(taps)]
    advances = [code.read(I64, shuffle, offset_of(Shuffle, "advances") + WORD * tap) for tap in range(taps)]
    picks = [read_picks(code, kind, shuffle, offset_of(Shuffle, "picks") + LINE * tap) for tap in range(taps)]
    aheads = [
        code.select(code.icmp_signed("<", each, I64(0)), I64(-FETCH_BYTES), I64(FETCH_BYTES)) for each in advances
    ]
    pitch = code.mul(*(code.read(I64, shuffle, offset_of(Shuffle, field)) for field in ("rows", "row_bytes")))
    with code.loop(0, steps) as step:
        result = ir.Constant(kind, None)
        for source, advance, pick, ahead in zip(sources, advances, picks, aheads):
            code.prefetch(source, code.add(code.mul(step, advance), ahead))
            result = permute(code, code.read(kind, source, code.mul(step, advance)), pick, result)
        code.prefetch(into, code.add(code.mul(step, pitch), I64(FETCH_BYTES)))
        code.write(result, into, code.mul(step, pitch))


def _emit_steps(code: Code, shuffle: Value, into: Value, steps: Value) -> None:
    for width in code.cases(code.read(I64, shuffle, offset_of(Shuffle, "width")), WIDTHS):
        for taps in code.cases(code.read(I64, shuffle, offset_of(Shuffle, "taps")), range(1, MAX_TAPS + 1)):
            _emit_loop(code, shuffle, into, steps, width, taps)


@emitted(_emit_steps, "internal")
def _run_steps(shuffle: Shuffle, into: int, steps: int) -> None: ...


@inlined
def vector_width(alignment: int) -> int:
    """The vector to use, given every run and pitch or-ed together."""
    return _GRAIN_WIDTH if _HAS_GRAINS and alignment & 3 == 0 else _BYTE_WIDTH


@inlined
def taps_needed(rows: int, run: int, pitch: int, width: int) -> int:
    return ((rows - 1) * abs(pitch) + run + width - 1) // width


@inlined
def steps_cost(row_count: int, rows: int, half_cycles: int, width: int) -> int:
    """`half_cycles` is what the taps of one step take, given an instruction that permutes."""
    return row_count * (2 + half_cycles * (1 if _HAS_PERMUTES else width)) // (2 * rows)


@compiled
def begin_shuffle(shuffle: Shuffle, width: int, row_bytes: int, rows: int) -> None:
    shuffle.width = width
    shuffle.row_bytes = row_bytes
    shuffle.rows = rows
    shuffle.taps = 0
    shuffle.spare_rows = (width + row_bytes - 1) // row_bytes
    for index in range(0, MAX_TAPS * LINE, WORD):
        words_at(addressof(shuffle.picks) + index)[0] = -1


@inlined
def _window_start(shuffle: Shuffle, run: int, pitch: int, taps: int) -> int:
    """Loads reach past their rows only in the direction of travel."""
    return 0 if pitch >= 0 else run - taps * shuffle.width


@compiled
def add_strand(shuffle: Shuffle, run: int, pitch: int, offset: int) -> None:
    """Add taps for runs that lie `pitch` apart and go to `offset` in each row."""
    width = shuffle.width
    taps = taps_needed(shuffle.rows, run, pitch, width)
    start = _window_start(shuffle, run, pitch, taps)
    shift = 4 if width == 16 else 5 if width == 32 else 6
    first = shuffle.taps * LINE + offset
    rows, row_bytes = shuffle.rows, shuffle.row_bytes
    for byte in range(run):
        for row in range(rows):
            place = row * pitch + byte - start
            shuffle.picks[first + (place >> shift) * LINE + row * row_bytes + byte] = place & width - 1
    shuffle.taps += taps
    if pitch:
        shuffle.spare_rows = max(shuffle.spare_rows, (taps * width - run + abs(pitch) - 1) // abs(pitch) + 1)


@compiled
def aim_strand(shuffle: Shuffle, first_tap: int, source: int, run: int, pitch: int) -> int:
    """Point the taps of a strand at its first run, and return the first tap of the next strand."""
    taps = taps_needed(shuffle.rows, run, pitch, shuffle.width)
    if pitch == 0:
        constant = addressof(shuffle.constants) + first_tap * LINE
        copy_bytes(constant, source, run)
        source = constant
    for tap in range(taps):
        shuffle.sources[first_tap + tap] = source + _window_start(shuffle, run, pitch, taps) + tap * shuffle.width
        shuffle.advances[first_tap + tap] = shuffle.rows * pitch
    return first_tap + taps


@compiled
def run_shuffle(shuffle: Shuffle, into: int, count: int, enough: int, streaming: bool) -> int:
    """Make as many of `count` rows as whole vectors safely can, or about `enough`. Return how many."""
    if count < shuffle.spare_rows:
        return 0
    steps = min(count - shuffle.spare_rows, enough - 1) // shuffle.rows + 1
    made = addressof(workspace().staging) if streaming else into
    _run_steps(shuffle, made, steps)
    if streaming:
        stream_bytes(into, made, steps * shuffle.rows * shuffle.row_bytes)
    return steps * shuffle.rows


@compiled
def gather_rows_per_step(run: int, pitch: int) -> int:
    width = vector_width(run | pitch)
    return min(width // run, (MAX_TAPS * width - run) // max(abs(pitch), 1) + 1)


@compiled
def begin_gather(shuffle: Shuffle, run: int, pitch: int) -> None:
    """Prepare to pack the runs of one source."""
    begin_shuffle(shuffle, vector_width(run | pitch), run, gather_rows_per_step(run, pitch))
    add_strand(shuffle, run, pitch, 0)


@compiled
def gather(shuffle: Shuffle, into: int, source: int, count: int, pitch: int) -> None:
    run = shuffle.row_bytes
    aim_strand(shuffle, 0, source, run, pitch)
    done = run_shuffle(shuffle, into, count, count, False)
    copy_runs(into + done * run, source + done * pitch, count - done, run, run, pitch)

"""Square tiles transposed in registers."""

from ctypes import c_int64

from llvmlite import ir

from catenate.core.records import WORD, Words, compiled
from catenate.jit.code import I64, Code, Value, vector
from catenate.jit.declare import emitted
from catenate.jit.target import target

MAX_SIDE = 16
TileRows = c_int64 * MAX_SIDE

_VECTOR_BYTES = target().vector_bytes
_LANE_BYTES = 16  # shuffles are cheapest within this many bytes


def _sides(item: int) -> list[int]:
    return [side for side in (2, 4, 8, 16) if min(_LANE_BYTES, 8 * item) <= side * item <= _VECTOR_BYTES]


def _transposed(code: Code, rows: list[Value], item: int) -> list[Value]:
    side = len(rows)
    block = min(side, _LANE_BYTES // item)
    # Zipping row i with row i + block/2, log2(block) times, transposes every lane-sized block in place.
    zips = [
        [lane - lane % block + half + lane % block // 2 + lane % 2 * side for lane in range(side)]
        for half in (0, block // 2)
    ]
    for _ in range(block.bit_length() - 1):
        rows = [
            code.shuffle(rows[start + i], rows[start + i + block // 2], pattern)
            for start in range(0, side, block)
            for i in range(block // 2)
            for pattern in zips
        ]
    # Then the blocks change places across the diagonal.
    while block < side:
        low = [lane - block + side if lane & block else lane for lane in range(side)]
        high = [lane + side if lane & block else lane + block for lane in range(side)]
        rows = [code.shuffle(rows[i & ~block], rows[i | block], high if i & block else low) for i in range(side)]
        block *= 2
    return rows


def _emit_strip(
    code: Code, item: Value, side: Value, targets: Value, sources: Value, count: Value, *steps: Value
) -> None:
    target_step, source_step, ahead = steps
    for size in code.cases(item, (1, 2, 4, 8)):
        for lanes in code.cases(side, _sides(size)):
            kind = vector(ir.IntType(8 * size), lanes)
            last = code.sub(count, I64(lanes))
            with code.loop(0, count, lanes) as start:
                position = code.select(code.icmp_signed("<", start, last), start, last)
                source_offset, target_offset = (
                    code.mul(position, source_step),
                    code.mul(position, target_step),
                )
                rows = [code.read(kind, code.read(I64, sources, WORD * i), source_offset) for i in range(lanes)]
                for i in range(lanes):
                    code.prefetch(code.read(I64, sources, WORD * i), code.add(source_offset, ahead))
                for i, row in enumerate(_transposed(code, rows, size)):
                    code.write(row, code.read(I64, targets, WORD * i), target_offset)


@emitted(_emit_strip, "internal")
def transpose_strip(
    item: int, side: int, targets: Words, sources: Words, count: int, target_step: int, source_step: int, ahead: int
) -> None:
    """Transpose a strip of `side` by `count` elements. The last tile overlaps the one before it.

    `sources` and `targets` hold the rows of the first tile, and the steps say how far those move per element.
    What lies `ahead` of each source row is prefetched.
    """


@compiled
def tile_side(item: int, shortest: int) -> int:
    """The largest tile for a plane whose shorter extent is `shortest`, or 0."""
    if item > 8 or item & item - 1:
        return 0
    side = min(MAX_SIDE, _VECTOR_BYTES // item)
    while side > shortest:
        side >>= 1
    return side if side * item >= min(_LANE_BYTES, 8 * item) else 0


@compiled
def spread(rows: Words, side: int, start: int, pitch: int) -> None:
    for index in range(side):
        rows[index] = start + index * pitch

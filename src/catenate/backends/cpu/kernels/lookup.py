"""Any transform of bytes to bytes as a table of 256 entries, where a processor can hold that in four registers."""

from catenate.backends.cpu.system import LINE
from catenate.core.transforms import Conversion
from catenate.jit.code import I8, I64, Code, Value, vector
from catenate.jit.declare import emitted
from catenate.jit.target import target

TABLE_BYTES = 256


def suits_a_table(conversion: Conversion) -> bool:
    bytes_only = conversion.source.size == conversion.target.size == 1
    return "avx512vbmi" in target().features and bytes_only and bool(conversion.steps) and not conversion.accumulates


def _emit(code: Code, first_target: Value, first_source: Value, count: Value, run: Value, *rest: Value) -> None:
    target_pitch, source_pitch, table = rest
    kind = vector(I8, LINE)
    quarters = [code.read(kind, table, offset) for offset in range(0, TABLE_BYTES, LINE)]
    in_vectors = code.and_(run, I64(-LINE))
    with code.loop(0, count) as row:
        into = code.add(first_target, code.mul(row, target_pitch))
        source = code.add(first_source, code.mul(row, source_pitch))
        with code.loop(0, in_vectors, LINE) as index:
            keys = code.read(kind, source, index)
            low, high = (
                code.call_named("llvm.x86.avx512.vpermi2var.qi.512", kind, first, keys, second)
                for first, second in (quarters[:2], quarters[2:])
            )
            code.write(code.select(code.icmp_signed("<", keys, kind(None)), high, low), into, index)
        with code.loop(in_vectors, run) as index:
            code.write(code.read(I8, table, code.zext(code.read(I8, source, index), I64)), into, index)


@emitted(_emit, "unit")
def look_up(
    target: int, source: int, count: int, run: int, target_pitch: int, source_pitch: int, table: int
) -> None: ...

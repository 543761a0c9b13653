"""Casts between vectors of numbers, as LLVM IR.

Half-precision vectors are held as 16-bit integers, and bools as bytes.
"""

from typing import Any

from llvmlite import ir

from catenate.core.transforms import FLOAT32, FLOAT64, Element
from catenate.jit.code import I16, I32, I64, Code, Value, vector
from catenate.jit.target import target

_HAS_HALVES = target().is_arm or "f16c" in target().features
_NUMPY_QUIETENS = target().is_arm  # there it casts halves in hardware, signalling NaNs included
_FLOAT, _DOUBLE = ir.FloatType(), ir.DoubleType()


def lane_type(element: Element) -> Any:
    if element.kind == "float" and element.size > 2:
        return _FLOAT if element.size == 4 else _DOUBLE
    return ir.IntType(8 * element.size)


def like(value: Value, lane: Any) -> Any:
    return vector(lane, value.type.count)


def constant(value: Value, number: float) -> Value:
    return value.type([number] * value.type.count)


def intrinsic(code: Code, name: str, value: Value, result: Any = None) -> Value:
    kinds = [result, value.type] if result else [value.type]
    suffix = "".join(f".v{kind.count}{kind.element.intrinsic_name}" for kind in kinds)
    return code.call_named(f"llvm.{name}{suffix}", kinds[0], value)


def compare(code: Code, operator: str, value: Value, other: Value) -> Value:
    """False where either side is NaN."""
    integers = isinstance(value.type.element, ir.IntType)
    return (code.icmp_signed if integers else code.fcmp_ordered)(operator, value, other)


def limit(code: Code, operator: str, value: Value, bound: Value) -> Value:
    """`bound` where `value` is beyond it. NaN stays NaN."""
    return code.select(compare(code, operator, value, bound), bound, value)


def _resize(code: Code, value: Value, bits: int, signed: bool) -> Value:
    change = code.trunc if bits < value.type.element.width else code.sext if signed else code.zext
    return change(value, like(value, ir.IntType(bits)))


def _bits(code: Code, value: Value, mask: int, shift: int = 0) -> Value:
    """`value & mask`, moved left by `shift`."""
    masked = code.and_(value, constant(value, mask))
    return (code.shl if shift > 0 else code.lshr)(masked, constant(value, abs(shift)))


def _is_nan(code: Code, value: Value) -> Value:
    return code.fcmp_unordered("uno", value, value)


def _special_from_half(code: Code, half: Value, wide: Value) -> Value:
    """`wide`, with infinities and NaNs rebuilt from the bits of `half`: hardware would quieten a signalling NaN."""
    size, fraction = (32, 23) if wide.type.element == _FLOAT else (64, 52)
    bits = _resize(code, half, size, signed=False)
    special = code.or_(_bits(code, bits, 0x8000, size - 16), _bits(code, bits, 0x3FF, fraction - 10))
    special = code.or_(special, constant(bits, (1 << size - 1) - (1 << fraction)))
    is_special = compare(code, "==", _bits(code, bits, 0x7C00), constant(bits, 0x7C00))
    return code.select(is_special, code.bitcast(special, wide.type), wide)


def _from_half(code: Code, half: Value, to: Element) -> Value:
    floats = like(half, _FLOAT)
    if _HAS_HALVES:
        wide = code.fpext(code.bitcast(half, like(half, ir.HalfType())), floats)
    else:
        bits = code.zext(half, like(half, I32))
        small = code.bitcast(code.or_(_bits(code, bits, 0x8000, 16), _bits(code, bits, 0x7FFF, 13)), floats)
        wide = code.fmul(small, constant(small, 2.0**112))
    wide = code.fpext(wide, like(half, lane_type(to)))
    return wide if _NUMPY_QUIETENS else _special_from_half(code, half, wide)


def _make_sticky(code: Code, bits: Value, count: int) -> Value:
    """Clear the lowest `count` bits, and set the next if any of them was set."""
    dropped = (1 << count) - 1
    return _bits(code, code.or_(bits, code.add(_bits(code, bits, dropped), constant(bits, dropped))), ~dropped)


def _round_to_odd(code: Code, value: Value, source: Element = FLOAT64) -> Value:
    """To float32, in a way that a second rounding, to 16 bits, cannot get wrong."""
    if source.size <= 2 or source == FLOAT32:
        return cast(code, value, source, FLOAT32)
    if source.is_integer and source.size == 8:
        size = intrinsic(code, "fabs", cast(code, value, source, FLOAT64))
        value = code.select(compare(code, "<", size, constant(size, 2.0**53)), value, _make_sticky(code, value, 11))
    value = cast(code, value, source, FLOAT64)
    # This leaves two bits more than float16 has, and few enough for a subnormal float32.
    kept = _make_sticky(code, code.bitcast(value, like(value, I64)), 40)
    return code.fptrunc(code.bitcast(kept, value.type), like(value, _FLOAT))


def _round_off(code: Code, bits: Value, count: int) -> Value:
    """Drop the lowest `count` bits, rounding half to even."""
    bias = code.add(_bits(code, bits, 1 << count, -count), constant(bits, (1 << count - 1) - 1))
    return code.lshr(code.add(bits, bias), constant(bits, count))


def _float_to_half(code: Code, value: Value) -> Value:
    if _HAS_HALVES:
        return code.bitcast(code.fptrunc(value, like(value, ir.HalfType())), like(value, I16))
    integers = like(value, I32)
    size = limit(code, ">", intrinsic(code, "fabs", value), constant(value, 65536.0))
    bits = code.bitcast(size, integers)
    normal = _round_off(code, code.sub(bits, constant(bits, 112 << 23)), 13)
    # Adding one half leaves a subnormal, rounded, in the lowest bits.
    tiny = _bits(code, code.bitcast(code.fadd(size, constant(size, 0.5)), integers), 0x7FF)
    half = code.select(compare(code, "<", size, constant(size, 2.0**-14)), tiny, normal)
    sign = _bits(code, code.bitcast(value, integers), -(1 << 31), -16)
    return code.trunc(code.or_(half, sign), like(value, I16))


def _to_half(code: Code, value: Value) -> Value:
    size, fraction = (32, 23) if value.type.element == _FLOAT else (64, 52)
    half = _float_to_half(code, value if size == 32 else _round_to_odd(code, value))
    if _NUMPY_QUIETENS:
        return half
    # A NaN keeps the top of its payload, as in NumPy.
    bits = code.bitcast(value, like(value, ir.IntType(size)))
    payload = _bits(code, bits, (1 << fraction) - 1, 10 - fraction)
    payload = limit(code, "<", payload, constant(bits, 1))
    nan = code.or_(code.or_(payload, constant(bits, 0x7C00)), _bits(code, bits, -(1 << size - 1), 16 - size))
    return code.select(_is_nan(code, value), code.trunc(nan, half.type), half)


def _to_bfloat(code: Code, value: Value) -> Value:
    bits = code.bitcast(value, like(value, I32))
    nan = code.or_(_bits(code, bits, -(1 << 31), -16), constant(bits, 0x7FC0))
    return code.trunc(code.select(_is_nan(code, value), nan, _round_off(code, bits, 16)), like(value, I16))


def _truncate(code: Code, value: Value, to: Element) -> Value:
    """C's cast. Past the range, which C leaves open, it gives what x86 does."""
    bits = 64 if to.size == 8 or to == Element("uint", 4) else 32
    top = constant(value, 2.0 ** (bits - 1))
    whole = code.fptosi(value, like(value, ir.IntType(bits)))
    fits = compare(code, "<", intrinsic(code, "fabs", value), top)
    whole = code.select(fits, whole, constant(whole, -(1 << bits - 1)))
    if to == Element("uint", 8):
        large = intrinsic(code, "fptoui.sat", value, whole.type)
        whole = code.select(compare(code, ">=", value, top), large, whole)
    return _resize(code, whole, 8 * to.size, signed=True)


def saturate(code: Code, value: Value, to: Element) -> Value:
    """Round floats half to even into the range of an integer type. NaN gives 0."""
    result = like(value, lane_type(to))
    if to.size == 8:
        return intrinsic(
            code, "fptosi.sat" if to.kind == "int" else "fptoui.sat", intrinsic(code, "rint", value), result
        )
    low, high = (constant(value, float(bound)) for bound in to.range)
    value = code.select(_is_nan(code, value), constant(value, 0.0), value)
    value = intrinsic(code, "rint", limit(code, ">", limit(code, "<", value, low), high))
    convert = code.fptoui if to == Element("uint", 4) else code.fptosi
    return code.trunc(convert(value, like(value, I32)), result)


def cast(code: Code, value: Value, source: Element, to: Element) -> Value:
    """NumPy's `astype` between real types."""
    result = like(value, lane_type(to))
    if source == to:
        return value
    if source.kind == "bool":
        flags = code.zext(compare(code, "!=", value, constant(value, 0)), value.type)
        return cast(code, flags, Element("uint", 1), to)
    if source.kind == "bfloat":
        bits = code.zext(value, like(value, I32))
        return cast(code, code.bitcast(code.shl(bits, constant(bits, 16)), like(value, _FLOAT)), FLOAT32, to)
    if source == Element("float", 2):
        wide = FLOAT64 if to == FLOAT64 else FLOAT32
        return cast(code, _from_half(code, value, wide), wide, to)
    if to.kind == "bool":
        differs = code.icmp_signed if source.is_integer else code.fcmp_unordered
        return code.zext(differs("!=", value, value.type(None)), result)
    if to.kind == "bfloat":
        return _to_bfloat(code, _round_to_odd(code, value, source))
    if to == Element("float", 2):
        return _to_half(code, value if source == FLOAT64 else cast(code, value, source, FLOAT32))
    if source.is_integer and to.is_integer:
        return _resize(code, value, 8 * to.size, signed=source.kind == "int")
    if source.is_integer:
        return (code.sitofp if source.kind == "int" else code.uitofp)(value, result)
    if to.is_integer:
        return _truncate(code, value, to)
    return (code.fpext if to.size > source.size else code.fptrunc)(value, result)

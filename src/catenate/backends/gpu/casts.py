"""Casts between numbers as kernel source, with the CPU's results bit for bit.

Half-precision numbers are held as 16-bit integers, and bools as bytes. NaNs are rebuilt from bits wherever
hardware differs on their payloads.
"""

from string import Template

from catenate.core.transforms import FLOAT32, FLOAT64, Element

HALF, INT128 = Element("float", 2), Element("int", 16)

_EACH_FLOAT = Template("""
/* The result of an operation on a and b, with the NaN that x86 would give. */
FUNCTION $real settle_$real($real result, $real a, $real b) {
    $bits nan = a != a ? as_$bits(a) : b != b ? as_$bits(b) : ~(($bits)0) << $fraction;
    return result == result ? result : as_$real(nan | ($bits)1 << ($fraction - 1));
}
FUNCTION $real half_to_$real(u16 h) {
    $bits sign = ($bits)(h & 0x8000) << ($width - 16), size = h & 0x7FFF;
    $bits bias = size < 0x7C00 ? $bias - 15 : 2 * $bias + 1 - 31;
    $bits normal = (size << ($fraction - 10)) + (bias << $fraction);
    return as_$real(sign | (size < 0x400 ? as_$bits(($real)(i32)size * ($real)5.9604644775390625e-8f) : normal));
}
/* A NaN keeps the top of its payload, as in NumPy. */
FUNCTION u16 ${real}_to_half($real x) {
    u32 sign = (u32)(as_$bits(x) >> ($width - 16)) & 0x8000, payload = (u32)(as_$bits(x) >> ($fraction - 10)) & 0x3FF;
    return (u16)(sign | (x == x ? size_to_half($narrowed) : 0x7C00 | (payload ? payload : 1)));
}
/* C's casts. Past the range, which C leaves open, they give what x86 does. */
FUNCTION i32 ${real}_to_i32($real x) { return fabs(x) < ($real)2147483648.0f ? (i32)x : (i32)0x80000000u; }
FUNCTION i64 ${real}_to_i64($real x) { return fabs(x) < TWO_TO_63 ? (i64)x : (i64)((u64)1 << 63); }
FUNCTION u64 ${real}_to_u64($real x) {
    return x >= 2 * TWO_TO_63 ? ~(u64)0 : x >= TWO_TO_63 ? (u64)x : (u64)${real}_to_i64(x);
}
/* Round half to even and saturate. NaN gives 0. */
FUNCTION $real clamp_$real($real x, $real low, $real high) {
    return rint(x != x ? 0 : x < low ? low : x > high ? high : x);
}
FUNCTION i64 saturate_${real}_i64($real x) {
    return x != x ? 0 : x >= TWO_TO_63 ? (i64)(~(u64)0 >> 1) : ${real}_to_i64(rint(x));
}
FUNCTION u64 saturate_${real}_u64($real x) { return x > 0 ? ${real}_to_u64(rint(x)) : 0; }
""")

SINGLE_HELPERS = """
#define TWO_TO_63 9223372036854775808.0f
/* Drop the lowest bits, rounding half to even. */
FUNCTION u32 round_off(u32 bits, u32 count) {
    return (bits + (bits >> count & 1) + (1u << (count - 1)) - 1) >> count;
}
FUNCTION u32 size_to_half(f32 x) {
    u32 size = as_u32(x) & 0x7FFFFFFF;
    /* Adding one half leaves a subnormal, rounded, in the lowest bits. */
    u32 tiny = as_u32(as_f32(size) + 0.5f) & 0x7FF;
    return size < 113u << 23 ? tiny : size < 143u << 23 ? round_off(size - (112u << 23), 13) : 0x7C00;
}
FUNCTION u16 f32_to_bfloat(f32 x) {
    return (u16)(x == x ? round_off(as_u32(x), 16) : (as_u32(x) >> 16 & 0x8000) | 0x7FC0);
}
/* Clear the lowest bits, and set the next if any of them was set, so that a second rounding cannot go wrong. */
FUNCTION u64 sticky(u64 bits, u32 count) {
    u64 dropped = ((u64)1 << count) - 1;
    return (bits | ((bits & dropped) + dropped)) & ~dropped;
}
FUNCTION f32 u64_to_odd(u64 x) { return (f32)(x >> 24 ? sticky(x, 40 - (u32)leading_zeros(x)) : x); }
FUNCTION f32 i64_to_odd(i64 x) { return x < 0 ? -u64_to_odd(0 - (u64)x) : u64_to_odd((u64)x); }

typedef struct { u64 low, high; } i128;
FUNCTION i128 make_i128(u64 low, u64 high) { i128 x = {low, high}; return x; }
FUNCTION i128 i64_to_i128(i64 x) { return make_i128((u64)x, x < 0 ? ~(u64)0 : 0); }
FUNCTION i128 add_i128(i128 a, i128 b) { return make_i128(a.low + b.low, a.high + b.high + (a.low + b.low < a.low)); }
FUNCTION i128 subtract_i128(i128 a, i128 b) { return make_i128(a.low - b.low, a.high - b.high - (a.low < b.low)); }
FUNCTION i128 multiply_i128(i128 a, i128 b) {
    return make_i128(a.low * b.low, high_product64(a.low, b.low) + a.low * b.high + a.high * b.low);
}
FUNCTION bool is_less(i128 a, i128 b) { return a.high == b.high ? a.low < b.low : (i64)a.high < (i64)b.high; }
FUNCTION i128 at_least_i128(i128 a, i128 b) { return is_less(a, b) ? b : a; }
FUNCTION i128 at_most_i128(i128 a, i128 b) { return is_less(b, a) ? b : a; }

FUNCTION u16 swap_u16(u16 x) { return (u16)(x << 8 | x >> 8); }
FUNCTION u32 swap_u32(u32 x) { return (u32)swap_u16((u16)x) << 16 | swap_u16((u16)(x >> 16)); }
FUNCTION u64 swap_u64(u64 x) { return (u64)swap_u32((u32)x) << 32 | swap_u32((u32)(x >> 32)); }
""" + _EACH_FLOAT.substitute(real="f32", bits="u32", width=32, fraction=23, bias=127, narrowed="x")

DOUBLE_HELPERS = """
FUNCTION f64 f32_to_f64(f32 x) {
    u64 bits = as_u32(x);
    return x == x ? (f64)x : as_f64(bits >> 31 << 63 | (u64)0xFFF << 51 | (bits & 0x7FFFFF) << 29);
}
FUNCTION f32 f64_to_f32(f64 x) {
    u64 bits = as_u64(x);
    return x == x ? (f32)x : as_f32((u32)(bits >> 63 << 31) | 0x7FC00000 | ((u32)(bits >> 29) & 0x7FFFFF));
}
FUNCTION f32 f64_to_odd(f64 x) { return f64_to_f32(as_f64(sticky(as_u64(x), 40))); }
""" + _EACH_FLOAT.substitute(real="f64", bits="u64", width=64, fraction=52, bias=1023, narrowed="f64_to_odd(x)")


def type_name(element: Element) -> str:
    letter = "f" if element in (FLOAT32, FLOAT64) else "i" if element.kind == "int" else "u"
    return f"{letter}{8 * element.size}"


def saturate(value: str, source: Element, to: Element) -> str:
    """Round a float half to even into the range of an integer type. NaN gives 0."""
    real = type_name(source)
    if to.size == 8:
        return f"saturate_{real}_{type_name(to)}({value})"
    low, high = to.range
    return f"({type_name(to)})clamp_{real}({value}, ({real}){low}, ({real}){high})"


def _to_odd(value: str, source: Element) -> str:
    """To float32, in a way that a second rounding, to 16 bits, cannot get wrong."""
    if source.size <= 2 or source == FLOAT32:
        return cast(value, source, FLOAT32)
    return f"{type_name(source._replace(size=8))}_to_odd({value})"


def _truncate(value: str, source: Element, to: Element) -> str:
    through = type_name(to) if to.size == 8 else "i64" if to == Element("uint", 4) else "i32"
    return f"({type_name(to)}){type_name(source)}_to_{through}({value})"


def cast(value: str, source: Element, to: Element) -> str:
    """NumPy's `astype` between real types. `value` is a name or a call."""
    if source == to:
        return value
    if source.kind == "bool":
        return cast(f"(u8)({value} != 0)", Element("uint", 1), to)
    if source.kind == "bfloat":
        return cast(f"as_f32((u32){value} << 16)", FLOAT32, to)
    if source == HALF:
        wide = FLOAT64 if to == FLOAT64 else FLOAT32
        return cast(f"half_to_{type_name(wide)}({value})", wide, to)
    if source == INT128:  # by now the value fits the target
        return cast(f"{value}.low", Element("uint", 8), to)
    if to == INT128:
        return f"i64_to_i128({value})" if source.kind == "int" else f"make_i128({value}, 0)"
    if to.kind == "bool":
        return f"(u8)({value} != 0)"
    if to.kind == "bfloat":
        return f"f32_to_bfloat({_to_odd(value, source)})"
    if to == HALF:
        return f"f64_to_half({value})" if source == FLOAT64 else f"f32_to_half({cast(value, source, FLOAT32)})"
    if source.is_integer:
        return f"({type_name(to)}){value}"
    return _truncate(value, source, to) if to.is_integer else f"{type_name(source)}_to_{type_name(to)}({value})"

"""A `Conversion` as a function of one element. Its constants stay data, so new ones need no build."""

from catenate.backends.gpu.casts import INT128, cast, saturate, type_name
from catenate.backends.gpu.traits import Traits
from catenate.core.records import WORD
from catenate.core.transforms import CONSTANT_BYTES, FLOAT32, FLOAT64, Conversion, Element

_SIGNS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/"}
_BEYOND = {"at_least": "<", "at_most": ">"}


def part_of(element: Element) -> Element:
    """The type of a real number, or of either part of a complex one, in native byte order."""
    return Element("float", element.size // 2) if element.kind == "complex" else element._replace(swapped=False)


def storage(element: Element) -> str:
    """The type that holds an element's bits in memory."""
    return f"pair{4 * element.size}" if element.kind == "complex" else f"u{8 * element.size}"


def uses_doubles(conversion: Conversion) -> bool:
    return FLOAT64 in (part_of(conversion.source), part_of(conversion.target), conversion.work)


def check_supported(conversion: Conversion, traits: Traits) -> None:
    if uses_doubles(conversion) and not traits.has_doubles:
        raise TypeError(f"{traits.name} has no float64, which the conversion {conversion} needs")
    if "divide" in conversion.steps and conversion.work == FLOAT32 and not traits.divides_exactly:
        raise TypeError(f"{traits.name} has no correctly rounded division, which the conversion {conversion} needs")


def _fields(name: str, element: Element) -> list[str]:
    return [f"{name}.real", f"{name}.imaginary"] if element.kind == "complex" else [name]


def _reordered(bits: str, element: Element) -> str:
    size = part_of(element).size
    return f"swap_u{8 * size}({bits})" if element.swapped and size > 1 else bits


def _from_bits(bits: str, part: Element) -> str:
    name = type_name(part)
    return f"as_{name}((u{name[1:]}){bits})" if name[0] == "f" else f"({name}){bits}"


def _to_bits(value: str, part: Element) -> str:
    name = type_name(part)
    return f"as_u{name[1:]}({value})" if name[0] == "f" else f"(u{name[1:]}){value}"


def _parts(name: str, element: Element, work: Element) -> list[str]:
    part = part_of(element)
    return [cast(_from_bits(_reordered(field, element), part), part, work) for field in _fields(name, element)]


def _operate(work: Element, step: str, value: str, other: str) -> str:
    name = type_name(work)
    if work == INT128:
        return f"{step}_i128({value}, {other})"
    if step in _BEYOND:
        return f"{value} {_BEYOND[step]} {other} ? {other} : {value}"
    if work.is_integer:  # unsigned, so that overflow wraps
        wide = "u64" if work.size == 8 else "u32"
        return f"({name})(({wide}){value} {_SIGNS[step]} ({wide}){other})"
    result = f"rint({value})" if step == "round" else f"{value} {_SIGNS[step]} {other}"
    return f"settle_{name}({result}, {value}, {other})"


def _constant(work: Element, index: int) -> str:
    at = index * CONSTANT_BYTES // WORD
    return f"make_i128(words[{at}], words[{at + 1}])" if work == INT128 else _from_bits(f"words[{at}]", work)


def _statements(conversion: Conversion) -> list[str]:
    result = part_of(conversion.target)
    work = conversion.work or result
    given = _parts("x", conversion.source, work)
    names = ["real", "imaginary"][: len(given)]
    lines = [f"{type_name(work)} {name} = {value};" for name, value in zip(names, given)]
    for index, step in enumerate(conversion.steps):
        touched = names if step in ("multiply", "divide") else names[:1]
        lines += [f"{name} = {_operate(work, step, name, f'constants.of_step[{index}]')};" for name in touched]
    if conversion.accumulates:
        olds = _parts("y", conversion.target, work)
        lines += [f"{name} = {_operate(work, 'add', old, name)};" for name, old in zip(names, olds)]
        names += olds[len(names) :]
    saturates = conversion.steps and result.is_integer and not work.is_integer
    bits = [_to_bits((saturate if saturates else cast)(name, work, result), result) for name in names]
    fields = _fields("y", conversion.target)
    return lines + [f"{field} = {_reordered(each, conversion.target)};" for field, each in zip(fields, [*bits, "0"])]


def converter(name: str, conversion: Conversion) -> str:
    """Defines `name(x, y, constants)`, the new value of the target `y`, and `name_read`, which gets its constants."""
    work = conversion.work or Element("uint", 4)
    reads = [f"constants.of_step[{k}] = {_constant(work, k)};" for k in range(len(conversion.steps))]
    statements = ["y = x;"] if conversion.source.kind == "bits" else _statements(conversion)
    source, target, newline = storage(conversion.source), storage(conversion.target), "\n    "
    return f"""
/* {conversion} */
typedef struct {{ {type_name(work)} of_step[{len(reads) or 1}]; }} {name}_constants;
FUNCTION {name}_constants {name}_read(GLOBAL const i64* words) {{
    {name}_constants constants;
    {newline.join(reads or [f"constants.of_step[0] = ({type_name(work)})0;"])}
    return constants;
}}
FUNCTION {target} {name}({source} x, {target} y, {name}_constants constants) {{
    {newline.join(statements)}
    return y;
}}
"""

"""Compiles a `Conversion` to a loop over runs. Its constants stay data, so new ones need no compilation."""

import ctypes
from collections.abc import Callable, Sequence
from functools import cache, partial

from llvmlite import ir

from catenate.backends.cpu.job import Converter
from catenate.backends.cpu.kernels.casts import cast, intrinsic, lane_type, like, limit, saturate
from catenate.backends.cpu.kernels.lookup import TABLE_BYTES, look_up, suits_a_table
from catenate.core.transforms import CONSTANT_BYTES, Conversion, Element, Transform
from catenate.jit import loader
from catenate.jit.code import I64, Code, Value, vector
from catenate.jit.declare import emitted

LANES = 16

_OPERATIONS = {"add": "add", "subtract": "sub", "multiply": "mul", "divide": "div"}


def _part_of(element: Element) -> Element:
    """The type of a real number, or of either part of a complex one, in native byte order."""
    return Element("float", element.size // 2) if element.kind == "complex" else element._replace(swapped=False)


def _swap_bytes(code: Code, value: Value, element: Element) -> Value:
    size = _part_of(element).size
    if not element.swapped or size == 1:
        return value
    return code.bitcast(intrinsic(code, "bswap", code.bitcast(value, like(value, ir.IntType(8 * size)))), value.type)


def _load(code: Code, element: Element, lanes: int, address: Value, index: Value) -> list[Value]:
    """The real parts, and the imaginary parts if there are any."""
    parts = 2 if element.kind == "complex" else 1
    value = code.read(vector(lane_type(_part_of(element)), lanes * parts), address, code.times(index, element.size))
    value = _swap_bytes(code, value, element)
    return [code.shuffle(value, value, range(part, lanes * parts, parts)) for part in range(parts)]


def _store(code: Code, element: Element, parts: list[Value], address: Value, index: Value) -> None:
    value, lanes = parts[0], parts[0].type.count
    if element.kind == "complex":
        imaginary = parts[1] if len(parts) > 1 else value.type(None)
        value = code.shuffle(value, imaginary, [lane // 2 + lane % 2 * lanes for lane in range(2 * lanes)])
    code.write(_swap_bytes(code, value, element), address, code.times(index, element.size))


def _operate(code: Code, work: Element, step: str, value: Value, other: Value) -> Value:
    if step == "round":
        return intrinsic(code, "rint", value)
    if step in ("at_least", "at_most"):
        return limit(code, "<" if step == "at_least" else ">", value, other)
    return getattr(code, ("" if work.is_integer else "f") + _OPERATIONS[step])(value, other)


def _convert(
    code: Code,
    conversion: Conversion,
    constants: list[Value],
    lanes: int,
    target: Value,
    source: Value,
    index: Value,
) -> None:
    result = _part_of(conversion.target)
    work = conversion.work or result
    parts = [
        cast(code, part, _part_of(conversion.source), work)
        for part in _load(code, conversion.source, lanes, source, index)
    ]
    for step, number in zip(conversion.steps, constants):
        touched = len(parts) if step in ("multiply", "divide") else 1
        parts[:touched] = [_operate(code, work, step, part, code.splat(number, lanes)) for part in parts[:touched]]
    if conversion.accumulates:
        old = [cast(code, part, result, work) for part in _load(code, conversion.target, lanes, target, index)]
        parts = [_operate(code, work, "add", *pair) for pair in zip(old, parts)] + old[len(parts) :]
    if conversion.steps and result.is_integer and not work.is_integer:
        parts = [saturate(code, parts[0], result)]
    else:
        parts = [cast(code, part, work, result) for part in parts]
    _store(code, conversion.target, parts, target, index)


def _emit(conversion: Conversion, code: Code, *arguments: Value) -> None:
    first_target, first_source, count, run, target_pitch, source_pitch, table = arguments
    work = lane_type(conversion.work) if conversion.work else None
    constants = [code.read(work, table, CONSTANT_BYTES * index) for index in range(len(conversion.steps))]
    in_vectors = code.and_(run, I64(-LANES))
    with code.loop(0, count) as row:
        target = code.add(first_target, code.mul(row, target_pitch))
        source = code.add(first_source, code.mul(row, source_pitch))
        convert = partial(_convert, code, conversion, constants)
        if conversion.accumulates:
            with code.loop(0, in_vectors, LANES) as index:
                convert(LANES, target, source, index)
            rest = in_vectors
        else:  # converting an element twice is harmless, so the last vector overlaps the one before it
            is_long = code.icmp_signed(">=", run, I64(LANES))
            last = code.sub(run, I64(LANES))
            rest = code.select(is_long, run, I64(0))
            with code.loop(0, rest, LANES) as index:
                convert(LANES, target, source, code.select(code.icmp_signed("<", index, last), index, last))
        with code.loop(rest, run) as index:
            convert(1, target, source, index)


@cache
def routine(conversion: Conversion) -> Callable[..., None]:
    def convert(
        target: int, source: int, count: int, run: int, target_pitch: int, source_pitch: int, constants: int
    ) -> None: ...

    convert.__qualname__ = str(conversion).replace(" -> ", ".")
    return emitted(partial(_emit, conversion), "unit")(convert)


def converters(transforms: Sequence[Transform]) -> "ctypes.Array[Converter]":
    """The table that `Job.converters` points to."""
    table = (Converter * len(transforms))()
    for converter, transform in zip(table, transforms):
        conversion, constants = transform.conversion, transform.packed_constants()
        converter.routine = loader.address(routine(conversion))
        converter.source_item, converter.target_item = conversion.source.size, conversion.target.size
        converter.accumulates = conversion.accumulates
        ctypes.memmove(converter.constants, constants, len(constants))
        if suits_a_table(conversion):
            entries = ctypes.create_string_buffer(bytes(range(TABLE_BYTES)), TABLE_BYTES)
            results = ctypes.create_string_buffer(TABLE_BYTES)
            places = map(ctypes.addressof, (results, entries))
            loader.native(routine(conversion))(*places, 1, TABLE_BYTES, 0, 0, ctypes.addressof(converter.constants))
            ctypes.memmove(converter.constants, results, TABLE_BYTES)
            converter.routine = loader.address(look_up)
    return table

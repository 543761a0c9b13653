"""The part of a plan that depends on dtypes and options but not on shapes."""

import cmath
import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple

from catenate.adapters.adapter import Adapter
from catenate.core import rules
from catenate.core.errors import Cause, Refusal, Unserved
from catenate.core.moves import PLAIN
from catenate.core.options import Options, Pad, per_input
from catenate.core.transforms import Element, Number, Transform, Transforms, accumulation, arithmetic, is_whole


class Recipe(NamedTuple):
    transforms: tuple[Transform, ...]
    choices: tuple[int, ...]  # per piece, as in `Move.transform`
    fill: bytes = b""


def _recipe(transforms: Sequence[Transform | None], fill: bytes = b"") -> Recipe:
    objects = {id(transform): transform for transform in transforms}
    named = {number: repr(transform) for number, transform in objects.items()}  # unlike ==, this tells -0.0 from 0.0
    keys = [named[id(transform)] for transform in transforms]
    distinct = {key: transform for key, transform in zip(keys, transforms) if transform}
    numbers_by_key = {key: number for number, key in enumerate(distinct, 1)}
    return Recipe(tuple(distinct.values()), tuple(numbers_by_key.get(key, PLAIN) for key in keys), fill)


def result_dtype(adapter: Adapter, dtypes: Sequence[Any], out_dtype: Any, options: Options) -> Any:
    if out_dtype is not None and options.dtype is not None:
        raise TypeError("out and dtype cannot both be given")
    dtype = out_dtype if out_dtype is not None else adapter.promote(dtypes, options.dtype)
    casting = options.casting_in_force
    for source in dict.fromkeys(dtypes):
        if not adapter.can_cast(source, dtype, casting):
            message = f"input {dtypes.index(source)} has dtype {source}, which cannot be cast to {dtype}"
            raise Refusal(Cause.CAST, f"{message} under the rule {casting!r}")
    for name in ("scales", "shifts"):
        per_input(getattr(options, name), name, len(dtypes))
    if options.clip is not None and "complex" in str(getattr(dtype, "name", dtype)):
        raise TypeError(f"clip needs real numbers, but the result has dtype {dtype}")
    if out_dtype is None and options.dtype is None and not adapter.is_inexact(dtype):
        check_factors(dtypes, dtype, options)
    return dtype


def check_factors(dtypes: Sequence[Any], dtype: Any, options: Options) -> None:
    """Refuse fractions where the result is an integer only by promotion."""
    for name, factors in (("scales", options.scales), ("shifts", options.shifts)):
        for index, factor in enumerate(() if factors is None else per_input(factors, name, len(dtypes))):
            if not is_whole(factor):
                raise TypeError(
                    f"input {index} has dtype {dtypes[index]} and {name} gives it {factor}, so the result"
                    f" would be rounded to {dtype}; pass dtype or out to choose the result's dtype"
                )


def memory_order(adapter: Adapter, options: Options, rank: int) -> int:
    if options.order == "channels_last" and rank < 3:
        raise ValueError(f"order is 'channels_last', which needs at least 3 axes, but the result has {rank}")
    orders = {
        "K": adapter.memory_order,
        "C": rules.C_ORDER,
        "F": rules.F_ORDER,
        "channels_last": rules.CHANNELS_LAST,
    }
    return orders[options.order]


def padded_axes(pad: Pad | None, form: int, rank: int, axis: int) -> int:
    """A bit for each axis of the result that is padded."""
    if pad is None:
        return 0
    if form == rules.FLAT:
        raise ValueError("pad needs an axis to join on, but axis is None")
    for k in pad.axes or ():
        if not -rank <= k < rank:
            raise Refusal(Cause.AXIS, f"pad names axis {k}, but the result has {rank} axes")
        if k % rank == axis:
            raise ValueError(f"pad names axis {k}, but that is the joined axis, which is never padded")
    axes = set(range(rank)) - {axis} if pad.axes is None else {k % rank for k in pad.axes}
    return sum(1 << k for k in axes)


def fill_bytes(adapter: Adapter, value: Any, dtype: Any) -> bytes:
    problem = ValueError(f"pad is {value!r}, which dtype {dtype} cannot hold")
    try:
        data, held = adapter.encode(value, dtype)
    except (ValueError, TypeError, OverflowError, RuntimeError) as error:
        raise problem from error
    if isinstance(value, numbers.Complex) and adapter.is_inexact(dtype):
        kept = all(test(held) == test(value) for test in (cmath.isnan, cmath.isinf))
        kept = kept and (value.imag == 0 or isinstance(held, complex))
    else:
        kept = held == value or (held != held and value != value)
    if not kept:
        raise problem
    return data


def _elements(adapter: Adapter, source: Any, target: Any) -> tuple[Element, Element]:
    first, second = adapter.element(source), adapter.element(target)
    if first is None or second is None or (first.kind == "complex" and second.kind != "complex"):
        raise Unserved(f"no kernel converts {source} to {target}")
    return first, second


def _transform(
    adapter: Adapter,
    source: Any,
    target: Any,
    scale: Number | None = None,
    shift: Number | None = None,
    clip: tuple[Number | None, Number | None] | None = None,
    accumulates: bool = False,
) -> Transform | None:
    for dtype in (source, target):
        if not adapter.is_plain_data(dtype):
            raise Unserved(f"dtype {dtype} holds references")
    if scale is None and shift is None and clip is None:
        if accumulates:
            return accumulation(*_elements(adapter, source, target))
        return None if source == target else Transform(adapter.plain_cast(*_elements(adapter, source, target)))
    elements = _elements(adapter, source, target)
    transform = arithmetic(*elements, scale, shift, *(clip or (None, None)))
    return transform._replace(conversion=transform.conversion._replace(accumulates=accumulates))


def join_recipe(adapter: Adapter, dtypes: Sequence[Any], dtype: Any, options: Options) -> Recipe:
    scales, shifts = (per_input(getattr(options, name), name, len(dtypes)) for name in ("scales", "shifts"))
    fill = b"" if options.pad is None else fill_bytes(adapter, options.pad.value, dtype)
    if options.transforms:
        return _recipe(options.transforms.each, fill)
    if options.has_arithmetic:
        pieces = zip(dtypes, scales, shifts)
        return _recipe(
            [_transform(adapter, each, dtype, scale, shift, options.clip) for each, scale, shift in pieces], fill
        )
    casts = {each: _transform(adapter, each, dtype) for each in dict.fromkeys(dtypes)}
    return _recipe([casts[each] for each in dtypes], fill)


def split_recipe(
    adapter: Adapter,
    dtype: Any,
    dtypes: Sequence[Any],
    requests: Any,
    scales: Any = None,
    given: Transforms | None = None,
) -> Recipe:
    if given:
        return _recipe(given.each)
    pieces = zip(dtypes, per_input(requests, "req", len(dtypes)), per_input(scales, "scales", len(dtypes)))
    return _recipe(
        [
            None if request == "null" else _transform(adapter, dtype, each, scale, accumulates=request == "add")
            for each, request, scale in pieces
        ]
    )


def gradient_dtype(adapter: Adapter, whole: Any, own: Any) -> Any:
    return own if adapter.is_inexact(own) else whole


def check_piece_dtype(adapter: Adapter, whole: Any, piece: Any, index: int) -> None:
    if not adapter.can_cast(whole, piece, "same_kind"):
        message = f"piece {index} has dtype {piece}, to which {whole} cannot be cast under the rule 'same_kind'"
        raise Refusal(Cause.CAST, message)

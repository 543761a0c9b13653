"""8-bit integers that stand for real numbers."""

import functools
import math
import numbers
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from catenate.core import hooks, rules
from catenate.core.options import Options, Pad, as_integer
from catenate.core.program import Executable
from catenate.core.spec import Spec, Status
from catenate.core.transforms import ELEMENTS, FLOAT32, Transform, Transforms, with_steps
from catenate.ops.calls import JoinCall, SplitCall
from catenate.ops.carriers import CarrierFamily, as_storage, plain_spec, storage_family
from catenate.ops.families import join_again, split_again
from catenate.ops.join import concat, transforming_concat, transforming_stack

_RANGES = {"int8": (-128, 127), "uint8": (0, 255)}
_FLOAT32_RANGE = float(np.finfo(np.float32).smallest_subnormal), float(np.finfo(np.float32).max)


class Quantization(NamedTuple):
    """The detail of a quantised tensor's Spec. The scale is a float32."""

    kind: str  # int8 or uint8
    scale: float
    zero_point: int

    @property
    def reach(self) -> tuple[float, float]:
        low, high = _RANGES[self.kind]
        return self.scale * (low - self.zero_point), self.scale * (high - self.zero_point)


@functools.lru_cache(1024, typed=True)
def _quantization(dtype: Any, scale: Any, zero_point: Any) -> Quantization:
    kind = str(dtype).removeprefix("torch.")
    if kind not in _RANGES:
        raise TypeError(f"quantised data have dtype {dtype}, but must be int8 or uint8")
    if not isinstance(scale, numbers.Real) or not _FLOAT32_RANGE[0] <= float(scale) <= _FLOAT32_RANGE[1]:
        raise ValueError(f"scale is {scale!r}, but must be positive and finite in float32")
    if not _RANGES[kind][0] <= as_integer(zero_point, "zero_point") <= _RANGES[kind][1]:
        raise ValueError(f"zero_point is {zero_point}, which is outside the range of {kind}")
    return Quantization(kind, float(np.float32(float(scale))), int(zero_point))


class Quantized:
    """int8 or uint8 `data` that stand for `scale * (data - zero_point)`.

    >>> fine, coarse = ct.Quantized(np.array([100], "uint8"), 0.01, 0), ct.Quantized(np.array([100], "uint8"), 1.0, 0)
    >>> ct.concat([fine, coarse]).dequantize()
    array([  1., 100.], dtype=float32)
    """

    __slots__ = ("data", "scale", "zero_point")

    def __init__(self, data: Any, scale: float, zero_point: int) -> None:
        self.data = as_storage(data, "Quantized: data")
        self.scale, self.zero_point = map(_number, (scale, zero_point))
        _parameters(self)

    @classmethod
    def from_range(cls, data: Any, low: float, high: float) -> Self:
        """MXNet's symmetric form: the larger of `|low|` and `|high|` lies half a step past the largest integer."""
        data = as_storage(data, "Quantized: data")
        if not low <= high:
            raise ValueError(f"the range is ({low}, {high}), but low must not exceed high")
        largest = _RANGES[_quantization(data.dtype, 1.0, 0).kind][1]
        return cls(data, max(abs(float(low)), abs(float(high))) / (largest + 0.5), 0)

    def dequantize(self) -> Any:
        """The real numbers, as float32."""
        steps = _dequantizing(_parameters(self))
        if self.data.ndim:
            return transforming_concat([self.data], dtype="float32", transforms=steps)
        return transforming_stack([self.data], dtype="float32", transforms=steps)[0, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.data.shape)

    @property
    def dtype(self) -> Any:
        return self.data.dtype

    def __repr__(self) -> str:
        return f"Quantized(shape={self.shape}, dtype={self.dtype}, scale={self.scale}, zero_point={self.zero_point})"


def _number(value: Any) -> Any:
    return value.item() if getattr(value, "ndim", None) == 0 else value


def _parameters(x: Any) -> Quantization:
    return x.detail if isinstance(x, Spec) else _quantization(x.data.dtype, x.scale, x.zero_point)


def _data(x: Any) -> Any:
    return x.data if isinstance(x, Quantized) else x._replace(detail=None) if isinstance(x, Spec) else x


def _wrapped(data: Any, scale: float, zero_point: int) -> Quantized:
    result = object.__new__(Quantized)
    result.data, result.scale, result.zero_point = data, scale, zero_point
    return result


def _covering(inputs: Sequence[Quantization], kind: str) -> Quantization:
    """Parameters whose range holds every input's: an input's own if possible, and symmetric if all are."""
    low, high = min(each.reach[0] for each in inputs), max(each.reach[1] for each in inputs)
    for each in inputs:
        if each.kind == kind and each.reach == (low, high):
            return each
    least, most = _RANGES[kind]
    zero_point = 0
    if any(each.zero_point for each in inputs) or (low < 0 and least == 0):
        zero_point = min(max(round(least - low * (most - least) / (high - low)), least + (low < 0)), most - (high > 0))
    scale = max(low / (least - zero_point) if low else 0, high / (most - zero_point) if high else 0)
    rounded = np.float32(scale)
    return _quantization(
        kind, float(rounded if float(rounded) >= scale else np.nextafter(rounded, np.float32(math.inf))), zero_point
    )


def _requantizing(source: Quantization, target: Quantization) -> Transform | None:
    """ONNX Runtime's QLinearConcat, step for step."""
    steps = [("subtract", source.zero_point), ("multiply", source.scale), ("divide", target.scale), ("round", 0)]
    elements = ELEMENTS[source.kind], ELEMENTS[target.kind]
    return None if source == target else with_steps(*elements, FLOAT32, [*steps, ("add", target.zero_point)])


@functools.lru_cache(1024)
def _settle(
    inputs: tuple[Quantization, ...], out: Quantization | None, dtype: Any, chosen: Any
) -> tuple[Quantization, Transforms | None]:
    kind = "int8" if any(each.kind == "int8" for each in inputs) else "uint8"
    kind = out.kind if out else kind if dtype is None else _quantization(dtype, 1.0, 0).kind
    result = _quantization(kind, *chosen) if chosen else out or _covering(inputs, kind)
    if out and out != result:
        raise ValueError(f"out has scale {out.scale} and zero point {out.zero_point}, but the plan is for {chosen}")
    transforms = [_requantizing(each, result) for each in inputs]
    return result, Transforms(transforms) if any(transforms) else None


@functools.lru_cache(1024)
def _dequantizing(own: Quantization) -> Transforms:
    steps = [("subtract", own.zero_point), ("multiply", own.scale)]
    return Transforms([with_steps(ELEMENTS[own.kind], FLOAT32, FLOAT32, steps)])


def _scale_as_given(first: Quantized, result: Quantization) -> float:
    return first.scale if _parameters(first) == result else result.scale


def _usual_join(function: Any, arrays: Sequence[Quantized], axis: int, out: Any) -> Any:
    inputs = tuple(map(_parameters, arrays))
    result, transforms = _settle(inputs, None if out is None else _parameters(out), None, None)
    join, data = transforming_concat if function is concat else transforming_stack, [x.data for x in arrays]
    if out is not None:
        join(data, axis, out.data, transforms=transforms)
        return out
    joined = join(data, axis, dtype=transforms and result.kind, transforms=transforms)
    return _wrapped(joined, _scale_as_given(arrays[0], result), result.zero_point)


hooks.USUAL_JOINS[Quantized] = _usual_join


def _quantized_pad(pad: Pad, result: Quantization) -> Pad:
    if not isinstance(pad.value, numbers.Real) or not result.reach[0] <= float(pad.value) <= result.reach[1]:
        raise ValueError(
            f"pad is {pad.value!r}, but the result holds only numbers from {result.reach[0]} to {result.reach[1]}"
        )
    return Pad(round(float(pad.value) / result.scale) + result.zero_point, pad.axes, pad.side, pad.multiple_of)


class QuantizedFamily(CarrierFamily):
    name = "Quantized"
    kind = Quantized
    outline = operator.attrgetter("__class__", "data.shape", "data.dtype", "data.device")
    options = ("dtype", "order", "pad", "quantization", "copy")

    def spec(self, array: Any) -> Spec:
        return plain_spec(_data(array))._replace(detail=_parameters(array))

    def _of_data(self, call: JoinCall) -> tuple[JoinCall, Quantization]:
        """The join of the data that does the same."""
        if call.form > rules.FLAT:
            self.check_call(call)
        options, out = call.options, call.out
        self.check_options(options)
        self.check_kinds(call.arrays, "input {}")
        if out is not None:
            self.check_kinds([out], "out")
        arrays, dtype = list(map(_data, call.arrays)), options.dtype
        dtype = None if dtype is None else storage_family(arrays).adapter.dtype(dtype)
        result, transforms = _settle(
            tuple(map(_parameters, call.arrays)), out and _parameters(out), dtype, options.quantization
        )
        options = Options(
            dtype=None if out or not transforms else result.kind,
            order=options.order,
            pad=options.pad and _quantized_pad(options.pad, result),
            copy=options.copy,
            transforms=transforms,
        )
        function = transforming_stack if call.form == rules.STACK else transforming_concat
        return JoinCall(function, call.form, arrays, call.axis, _data(out), options, call.strategy), result

    def validate(self, call: JoinCall) -> Status:
        inner, result = self._of_data(call)
        _, output, inputs = storage_family(inner.arrays).validate(inner)
        assert output and inputs
        return Status(
            "",
            output._replace(detail=result),
            [spec._replace(detail=_parameters(x)) for spec, x in zip(inputs, call.arrays)],
        )

    def prepare(self, call: JoinCall) -> Executable:
        inner, _ = self._of_data(call)
        return storage_family(inner.arrays).prepare(inner)

    def join(self, call: JoinCall) -> Any:
        inner, result = self._of_data(call)
        data, first, chosen = join_again(inner), call.arrays[0], call.options.quantization
        storage_family(inner.arrays).connect(call)
        if call.out is not None:
            return call.out
        return _wrapped(data, chosen[0] if chosen else _scale_as_given(first, result), result.zero_point)

    def split(self, call: SplitCall) -> list[Any]:
        inputs = call.inputs and list(map(_data, call.inputs))
        whole = call.whole
        if not isinstance(whole, Quantized):  # a gradient in real numbers
            return split_again(call._replace(inputs=inputs))
        if call.dtype is not None or "add" in call.requests:
            raise TypeError("quantised pieces can be neither converted nor added to; pass an out with other parameters")
        if call.out is None:
            pieces = split_again(call._replace(whole=whole.data, inputs=inputs))
            return [None if piece is None else _wrapped(piece, whole.scale, whole.zero_point) for piece in pieces]
        given = [out for out in call.out if out is not None]
        self.check_kinds(given, "an entry of out")
        transforms = [out and _requantizing(_parameters(whole), _parameters(out)) for out in call.out]
        options = call.options._replace(transforms=Transforms(transforms)) if any(transforms) else call.options
        outs = list(map(_data, call.out))
        pieces = split_again(call._replace(whole=whole.data, inputs=inputs, out=outs, options=options))
        return [
            None if piece is None else out or _wrapped(piece, whole.scale, whole.zero_point)
            for piece, out in zip(pieces, call.out)
        ]


FAMILY = QuantizedFamily()

"""Arrays without data, and the result of checking a join of them."""

import functools
import math
import operator
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np

from catenate.core.operands import MAX_RANK, UNKNOWN, Operand
from catenate.core.rules import MAX_EXTENT


class _SpecFields(NamedTuple):
    shape: tuple[Any, ...]
    dtype: Any
    strides: tuple[int, ...] | None
    device: str
    detail: Any  # what a Blocked, Quantized or Ragged tensor adds


@functools.lru_cache(4096)
def c_strides(shape: tuple[Any, ...], item: int) -> tuple[int, ...]:
    strides = []
    for extent in reversed(shape):
        strides.append(item)
        item *= extent or 1
    return tuple(reversed(strides))


class Spec(_SpecFields):
    """An array without data. An extent of `None` is unknown; `strides` are in bytes, and `None` for C order.

    >>> ct.Spec((None, 3), "float32")
    Spec(shape=(None, 3), dtype=float32)
    """

    __slots__ = ()

    def __new__(
        cls,
        shape: Iterable[int | None],
        dtype: Any,
        strides: Iterable[int] | None = None,
        device: Any = "cpu",
    ) -> Self:
        extents = tuple(None if extent is None else operator.index(extent) for extent in shape)
        if len(extents) > MAX_RANK:
            raise ValueError(f"Spec: shape has {len(extents)} axes, but at most {MAX_RANK} are supported")
        if not all(extent is None or 0 <= extent <= MAX_EXTENT for extent in extents):
            raise ValueError(f"Spec: shape is {extents}, but extents must be None or lie between 0 and 2**63 - 1")
        steps = None if strides is None else tuple(map(operator.index, strides))
        if steps is not None and (len(steps) != len(extents) or any(abs(step) > MAX_EXTENT for step in steps)):
            raise ValueError(f"Spec: strides are {steps}, but shape {extents} needs {len(extents)} of 64 bits")
        return cls.of(extents, dtype if type(dtype).__module__ == "torch" else np.dtype(dtype), steps, str(device))

    @classmethod
    def of(cls, shape: tuple[Any, ...], dtype: Any, strides: tuple[int, ...] | None, device: str) -> Self:
        """A Spec from fields that need no checking."""
        if strides is not None and strides == c_strides(shape, dtype.itemsize):
            strides = None
        return tuple.__new__(cls, (shape, dtype, strides, device, None))

    def __reduce__(self) -> tuple[Any, ...]:
        return self._make, (tuple(self),)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        return int(math.prod(self.shape) * self.dtype.itemsize)

    @property
    def span(self) -> tuple[int, int]:
        """The first byte that the elements touch and the one after the last, counted from the first element."""
        if 0 in self.shape:
            return 0, 0
        reaches = [(extent - 1) * stride for extent, stride in zip(self.shape, self.byte_strides)]
        return sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches) + self.dtype.itemsize

    @property
    def byte_strides(self) -> tuple[int, ...]:
        return c_strides(self.shape, self.dtype.itemsize) if self.strides is None else self.strides

    @property
    def element_strides(self) -> list[int]:
        return [stride // self.dtype.itemsize for stride in self.byte_strides]

    def as_operand(self) -> Operand:
        operand = Operand(item=self.dtype.itemsize, rank=self.ndim)
        for axis, extent, stride in zip(operand.axes, self.shape, self.byte_strides):
            axis.extent, axis.stride = UNKNOWN if extent is None else extent, stride
        return operand

    def __repr__(self) -> str:
        strides = "" if self.strides is None else f", strides={self.strides}"
        device = "" if self.device == "cpu" else f", device={self.device!r}"
        return (
            f"Spec(shape={self.shape}, dtype={self.dtype}{strides}{device}{f', {self.detail}' if self.detail else ''})"
        )


class Status(NamedTuple):
    """What `validate` found. It is true if the join would go ahead; otherwise `message` says why not."""

    message: str = ""
    output: Spec | None = None
    inputs: list[Spec] | None = None

    def __bool__(self) -> bool:
        return self.output is not None

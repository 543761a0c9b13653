"""Stacks one leaf of every sample: conversion, normalisation, padding, and where the batch is put."""

import contextlib
import dataclasses
import functools
import importlib
import numbers
import sys
import warnings
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from catenate.adapters.numpy import NUMPY
from catenate.core import rules
from catenate.core.operands import Operands
from catenate.core.options import ORDERS, Options, Pad, one_of
from catenate.core.spec import Spec
from catenate.core.transforms import Element, Transforms, float_work, with_steps
from catenate.ops.arrays import ArrayFamily
from catenate.ops.carriers import storage_family
from catenate.ops.join import concat, stack, transforming_stack
from catenate.ops.ragged import Ragged
from catenate.planning import layout
from catenate.planning.cache import cached
from catenate.planning.recipe import memory_order

_MOST_CHANNELS = 8  # each takes a pass of its own over the samples
_NUMBERS = (bool, int, float)


@dataclasses.dataclass(frozen=True, eq=False)
class Field:
    """How `collate` batches one leaf. `dtype`, `order` and `pad` are as in `stack`.

    `mean` and `std` broadcast against each sample and give `(x - mean) / std`; padding is not normalised.
    With `ragged`, the samples become the sequences of a `Ragged`.

    >>> ct.collate([np.array([0, 255], "uint8")], fields={(): ct.Field(dtype="float32", mean=127.5, std=127.5)})
    array([[-1.,  1.]], dtype=float32)
    """

    dtype: Any = None
    order: str = "K"
    mean: Any = None
    std: Any = None
    pad: Any = None
    ragged: bool = False

    def __post_init__(self) -> None:
        one_of(self.order, "Field: order", ORDERS)
        if self.ragged and self.pad is not None:
            raise ValueError("Field: ragged and pad cannot be used together")
        if self.normalises:
            mean, std = self.statistics
            if not (np.isfinite(mean).all() and np.isfinite(std).all() and std.all()):
                raise ValueError("Field: mean and std must be finite, and std must not be 0")

    @property
    def normalises(self) -> bool:
        return self.mean is not None or self.std is not None

    @functools.cached_property
    def statistics(self) -> tuple[Any, ...]:
        """The mean and the deviation, in one shape."""
        given = (0 if self.mean is None else self.mean), (1 if self.std is None else self.std)
        return np.broadcast_arrays(*(np.array(x.tolist() if hasattr(x, "tolist") else x, np.float64) for x in given))


PLAIN_FIELD = Field()


@functools.lru_cache(1024)
def _normalising(source: Element, target: Element, mean: float, std: float, count: int) -> Transforms:
    return Transforms(
        [with_steps(source, target, float_work(source, target), [("subtract", mean), ("divide", std)])] * count
    )


def _batch_spec(family: ArrayFamily, samples: Sequence[Any], options: Options) -> Spec:
    kinds = {(sample.shape, sample.dtype): sample for sample in samples}
    specs = tuple(family.spec(sample)._replace(strides=None) for sample in kinds.values())
    if len({spec.shape for spec in specs}) > 1 and options.pad is None:
        stack(samples)  # raises, and names the sample
    some = cached(layout.resolve, family.adapter, rules.STACK, specs, 0, None, family.own_options(options)).output
    order = memory_order(family.adapter, options, some.ndim)
    return layout.arranged((len(samples), *some.shape[1:]), some.dtype, some.device, Operands(), order)


def _normalised(family: ArrayFamily, sample: Any, field: Field, work: Element) -> Any:
    """By the library's own arithmetic."""
    statistics = [x.astype(str(work)) for x in field.statistics]
    mean, std = (
        (sample.new_tensor(x, dtype=family.adapter.dtype(str(work))) for x in statistics)
        if hasattr(sample, "new_tensor")
        else statistics
    )
    return (stack([sample], dtype=str(work))[0] - mean) / std


def _normalise_into(family: ArrayFamily, samples: Sequence[Any], field: Field, spec: Spec, out: Any) -> Any:
    """One pass per channel where the statistics have a few channels, each with planes of its own."""
    adapter, (mean, std) = family.adapter, field.statistics
    source, target = adapter.element(samples[0].dtype), adapter.element(spec.dtype)
    if source is None or target is None or target.kind not in ("float", "bfloat"):
        raise TypeError(f"mean and std need a floating result, but it has dtype {spec.dtype}; give the Field a dtype")
    rank, pad = spec.ndim - 1, field.pad if isinstance(field.pad, Pad | None) else Pad(field.pad)
    for index, sample in enumerate(samples if pad else samples[:1]):
        if mean.ndim > rank or any(n not in (1, own) for n, own in zip(mean.shape[::-1], sample.shape[::-1])):
            raise ValueError(
                f"input {index} has shape {tuple(sample.shape)}, which mean and std of shape {mean.shape} do not fit"
            )
    shape = (1,) * (rank - mean.ndim) + mean.shape
    in_planes = all(
        n == 1 or (n == extent and (stride > spec.dtype.itemsize or adapter.backend != "cpu"))
        for n, stride, extent in zip(shape, spec.byte_strides[1:], spec.shape[1:])
    )
    uniform = len({sample.dtype for sample in samples}) == 1
    if not (
        mean.size <= _MOST_CHANNELS
        and in_planes
        and uniform
        and family.is_movable(list(samples))
        and (pad is None or pad.multiple_of == 1)
    ):
        work = float_work(source, target)
        if pad is None and uniform:
            return concat(
                [_normalised(family, stack(samples), field, work)],
                0,
                out,
                dtype=spec.dtype if out is None else None,
                order=field.order,
            )
        return stack(
            [_normalised(family, x, field, work) for x in samples],
            0,
            out,
            dtype=spec.dtype if out is None else None,
            order=field.order,
            pad=pad,
        )
    out = adapter.allocate(spec, samples[0]) if out is None else out
    for place, own_mean, own_std in zip(np.ndindex(shape), mean.flat, std.flat):
        key = (*(slice(None) if n == 1 else slice(k, k + 1) for k, n in zip(place, shape)), ...)
        transforms = _normalising(source, target, float(own_mean), float(own_std), len(samples))
        transforming_stack(
            [sample[key] for sample in samples], 0, out[(slice(None), *key)], pad=pad, transforms=transforms
        )
    return out


class Batcher:
    def __init__(self, to_torch: bool, pin_memory: bool) -> None:
        self.to_torch = to_torch
        torch = importlib.import_module("torch") if to_torch or pin_memory else sys.modules.get("torch")
        self.torch = cast(Any, torch)
        self.in_worker = to_torch and self.torch.utils.data.get_worker_info() is not None
        self.pins = pin_memory and not self.in_worker  # pinned pages do not survive the trip to the main process
        if self.pins and not self.torch.accelerator.is_available():
            warnings.warn("collate: pin_memory is set, but there is no accelerator, so it is ignored", stacklevel=3)
            self.pins = False

    def _is_tensor(self, thing: Any) -> bool:
        return self.torch is not None and isinstance(thing, self.torch.Tensor)

    def _finished(self, batch: Any) -> Any:
        if self.to_torch and isinstance(batch, np.ndarray):
            batch = self.torch.from_numpy(batch)
        return batch.pin_memory() if self.pins and self._is_tensor(batch) and batch.is_cpu else batch

    def _as_arrays(self, samples: Sequence[Any], field: Field) -> Sequence[Any]:
        """Samples of one library, which is PyTorch wherever its rules or dtypes are needed."""
        kinds = dict(zip(map(type, samples), samples))
        for kind, sample in kinds.items():
            if not hasattr(sample, "dtype") and not issubclass(kind, numbers.Number | list | tuple | range):
                index = next(index for index, sample in enumerate(samples) if type(sample) is kind)
                raise TypeError(f"input {index} is of type {kind.__name__}, which cannot be batched")
        if not all(hasattr(x, "dtype") and not isinstance(x, np.generic) for x in kinds.values()):
            samples = [x if hasattr(x, "dtype") and not isinstance(x, np.generic) else np.asarray(x) for x in samples]
            if model := next(([x] for x in samples if 0 not in x.shape), None):  # an empty list has no dtype of its own
                samples = [
                    x.astype(model[0].dtype).reshape(0, *model[0].shape[1:])
                    if x.shape == (0,) and isinstance(model[0], np.ndarray)
                    else x
                    for x in samples
                ]
        if self.to_torch and not self._is_tensor(samples[0]):
            needs_torch = "bfloat16" in str(field.dtype) or any(issubclass(kind, self.torch.Tensor) for kind in kinds)
            if needs_torch or len({x.dtype for x in samples}) > 1 or not isinstance(samples[0], np.ndarray):
                return [self.torch.as_tensor(x) for x in samples]
        elif self.to_torch and len(kinds) > 1:
            return [self.torch.as_tensor(x) for x in samples]
        return samples

    def _target(self, spec: Spec) -> Any:
        """A tensor in pinned or shared memory."""
        from catenate.backends.cpu.pool import populate
        from catenate.jit.loader import native

        torch = self.torch
        dtype = spec.dtype if isinstance(spec.dtype, torch.dtype) else torch.from_numpy(np.empty(0, spec.dtype)).dtype
        if self.pins:
            return torch.empty_strided(spec.shape, spec.element_strides, dtype=dtype, pin_memory=True)
        storage = torch.UntypedStorage._new_shared(spec.nbytes)
        native(populate, holds_gil=False)(storage.data_ptr(), spec.nbytes)
        return torch.empty(0, dtype=dtype).set_(storage, 0, spec.shape, spec.element_strides)

    def _pooled(self, spec: Spec) -> Any:
        """A tensor on recycled memory. PyTorch's allocator would map new pages for every large batch."""
        memory = NUMPY.allocate(Spec((spec.nbytes,), np.uint8), None)
        return self.torch.from_numpy(memory).view(spec.dtype).as_strided(spec.shape, spec.element_strides)

    def batch(self, samples: Sequence[Any], field: Field) -> Any:
        if field is PLAIN_FIELD and (type(samples[0]) in _NUMBERS or isinstance(samples[0], np.generic)):
            batch = np.array(samples)
            if batch.ndim == 1 and (batch.dtype.kind in "biufc" or isinstance(samples[0], np.generic)):
                mixes_in_floats = self.to_torch and type(samples[0]) in (bool, int) and batch.dtype.kind == "f"
                return (
                    samples
                    if batch.dtype.kind in "SU"
                    else self._finished(batch.astype("f4") if mixes_in_floats else batch)
                )
        if field is PLAIN_FIELD and not (self.in_worker or self.pins) and self._is_tensor(samples[0]):
            with contextlib.suppress(TypeError):  # unless other kinds of sample stand among the tensors
                return stack(samples)
        samples = self._as_arrays(samples, field)
        if field.ragged:
            rows = Ragged.from_arrays(samples)
            if field.normalises or field.dtype is not None:
                rows.values = self.batch([rows.values], dataclasses.replace(field, ragged=False))[0]
            rows.values = self._finished(rows.values)
            return rows
        order = "C" if field.order == "K" and self.to_torch and not self._is_tensor(samples[0]) else field.order
        is_placed = (self.in_worker or self.pins) and (self.to_torch or self._is_tensor(samples[0]))
        if not (is_placed or field.normalises):
            if field is PLAIN_FIELD and order == "K":
                return self._finished(stack(samples))
            dtype = None if field.dtype is None else storage_family(samples[:1]).adapter.dtype(field.dtype)
            return self._finished(stack(samples, dtype=dtype, order=order, pad=field.pad))

        family = storage_family(samples)
        spec = _batch_spec(
            family, samples, Options(field.dtype, order="C" if order == "K" else order, pad=field.pad).checked()
        )
        tensor = None
        if spec.device == "cpu" and spec.nbytes > 0 and family.is_movable(list(samples)):
            tensor = self._target(spec) if is_placed else self._pooled(spec) if self._is_tensor(samples[0]) else None
        out = tensor.numpy() if tensor is not None and not self._is_tensor(samples[0]) else tensor
        if field.normalises:
            batch = _normalise_into(family, samples, field, spec, out)
        else:
            batch = stack(samples, 0, out, dtype=spec.dtype if out is None else None, order=order, pad=field.pad)
        return self._finished(batch) if tensor is None else tensor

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

from catenate.core import rules
from catenate.core.operands import Operands
from catenate.core.options import ORDERS, Options, one_of
from catenate.core.spec import Spec
from catenate.ops import placement
from catenate.ops.arrays import ArrayFamily
from catenate.ops.carriers import storage_family
from catenate.ops.join import stack
from catenate.ops.normalising import NORMALISERS, normalise
from catenate.ops.ragged import Ragged
from catenate.planning import layout
from catenate.planning.cache import cached
from catenate.planning.recipe import memory_order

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


def _batch_spec(family: ArrayFamily, samples: Sequence[Any], options: Options) -> Spec:
    kinds = {(sample.shape, sample.dtype): sample for sample in samples}
    specs = tuple(family.spec(sample)._replace(strides=None) for sample in kinds.values())
    if len({spec.shape for spec in specs}) > 1 and options.pad is None:
        stack(samples)  # raises, and names the sample
    some = cached(layout.resolve, family.adapter, rules.STACK, specs, 0, None, family.own_options(options)).output
    order = memory_order(family.adapter, options, some.ndim)
    return layout.arranged((len(samples), *some.shape[1:]), some.dtype, some.device, Operands(), order)


class Batcher:
    def __init__(self, to_torch: bool, pin_memory: bool) -> None:
        self.to_torch = to_torch
        torch = sys.modules.get("torch") or (importlib.import_module("torch") if to_torch or pin_memory else None)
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

        return self._made_in_place(samples, field, "C" if order == "K" else order, is_placed)

    def _made_in_place(self, samples: Sequence[Any], field: Field, order: str, is_placed: bool) -> Any:
        """A batch that is normalised, or that goes to shared or pinned memory."""
        first = samples[0]
        key = field, order, len(samples), type(first), first.shape, first.dtype
        replay, spec = NORMALISERS[key]
        if spec is not None:
            tensor, out = self._room(spec, first, is_placed)
            if results := replay(list(samples), out):
                return self._finished(results[0]) if tensor is None else tensor
        family = storage_family(samples)
        spec = _batch_spec(family, samples, Options(field.dtype, order=order, pad=field.pad).checked())
        is_plain = spec.device == "cpu" and family.is_movable([first]) and not family.is_recorded(list(samples))
        tensor, out = self._room(spec, first, is_placed) if is_plain else (None, None)
        if field.normalises:
            batch = normalise(family, samples, field, spec, out, key)
        else:
            batch = stack(samples, 0, out, dtype=spec.dtype if out is None else None, order=order, pad=field.pad)
        return self._finished(batch) if tensor is None else tensor

    def _room(self, spec: Spec, sample: Any, is_placed: bool) -> tuple[Any, Any]:
        """A tensor for the batch, and the same as an array of the samples' kind. None where any memory will do."""
        if is_placed and spec.nbytes:
            tensor = (placement.pinned if self.pins else placement.shared)(self.torch, spec)
            return tensor, tensor if self._is_tensor(sample) else tensor.numpy()
        if self._is_tensor(sample) and spec.nbytes >= placement.WORTH_POOLING:
            return (tensor := placement.pooled(self.torch, spec)), tensor
        return None, None

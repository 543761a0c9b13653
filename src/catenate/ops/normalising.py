"""Stacks samples as `(x - mean) / std`. The engine takes statistics with a few channels, each as a join of its own."""

import functools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from catenate.core import rules
from catenate.core.options import ANY_STRATEGY, Options, Pad
from catenate.core.spec import Spec
from catenate.core.transforms import Element, Transforms, float_work, with_steps
from catenate.ops.arrays import ArrayFamily
from catenate.ops.join import concat, stack, transforming_stack
from catenate.planning import programs
from catenate.planning.replays import Replays

if TYPE_CHECKING:
    from catenate.ops.batches import Field

_MOST_CHANNELS = 8
NORMALISERS = Replays()  # with the batch's spec

Channel = tuple[tuple[int, ...], Transforms]  # its index into the statistics, and its arithmetic


@functools.lru_cache(1024)
def _normalising(source: Element, target: Element, mean: float, std: float, count: int) -> Transforms:
    return Transforms(
        [with_steps(source, target, float_work(source, target), [("subtract", mean), ("divide", std)])] * count
    )


def _by_library(family: ArrayFamily, sample: Any, field: "Field", work: Element) -> Any:
    statistics = [x.astype(str(work)) for x in field.statistics]
    if hasattr(sample, "new_tensor"):
        statistics = [sample.new_tensor(x, dtype=family.adapter.dtype(str(work))) for x in statistics]
    return (stack([sample], dtype=str(work))[0] - statistics[0]) / statistics[1]


def _channels(
    field: "Field", shape: tuple[int, ...], source: Element, target: Element, count: int
) -> Iterator[Channel]:
    for place, mean, std in zip(np.ndindex(shape), *(x.flat for x in field.statistics)):
        yield place, _normalising(source, target, float(mean), float(std), count)


def _in_one_program(
    family: ArrayFamily, sample: Spec, batch: Spec, shape: tuple[int, ...], channels: list[Channel]
) -> Any:
    """For samples that are all alike, which spares a view of every channel of each."""
    count, plane = batch.shape[0], tuple(extent if n == 1 else 1 for n, extent in zip(shape, sample.shape))
    inputs = [Spec.of(plane, sample.dtype, sample.byte_strides, sample.device)] * count
    planes = Spec.of((count, *plane), batch.dtype, batch.byte_strides, batch.device)
    first = programs.join_program(family.adapter, rules.STACK, inputs, 0, planes, Options(transforms=channels[0][1]))
    copies = [
        (int(np.dot(place, sample.byte_strides)), int(np.dot(place, batch.byte_strides[1:])), transforms.each[0])
        for place, transforms in channels
    ]
    return family.adapter.prepare(first.repeated(copies)._replace(slots=(*[sample] * count, batch)), ANY_STRATEGY)


def normalise(family: ArrayFamily, samples: Sequence[Any], field: "Field", spec: Spec, out: Any, key: Any) -> Any:
    adapter, mean = family.adapter, field.statistics[0]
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
    suits_engine = mean.size <= _MOST_CHANNELS and in_planes and uniform and (pad is None or pad.multiple_of == 1)
    if not (suits_engine and family.is_movable(list(samples))):
        work, dtype = float_work(source, target), spec.dtype if out is None else None
        if pad is None and uniform:
            return concat([_by_library(family, stack(samples), field, work)], 0, out, dtype=dtype, order=field.order)
        return stack(
            [_by_library(family, x, field, work) for x in samples], 0, out, dtype=dtype, order=field.order, pad=pad
        )
    out = adapter.allocate(spec, samples[0]) if out is None else out
    channels = list(_channels(field, shape, source, target, len(samples)))
    repays_planning = pad is None and adapter.backend == "cpu" and NORMALISERS.is_repeat(key)
    if repays_planning and len(kinds := set(map(family.spec, samples))) == 1:
        executable = _in_one_program(family, kinds.pop(), spec, shape, channels)
        executable.run([*samples, out])
        NORMALISERS.remember(key, adapter, executable, spec)
        return out
    for place, transforms in channels:
        plane = (*(slice(None) if n == 1 else slice(k, k + 1) for k, n in zip(place, shape)), ...)
        transforming_stack([x[plane] for x in samples], 0, out[(slice(None), *plane)], pad=pad, transforms=transforms)
    return out

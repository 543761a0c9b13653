"""Pads and interleaves sequences of rows. The `cuts` are checked offsets."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from catenate.adapters.adapter import Adapter
from catenate.core import rules
from catenate.core.options import ANY_STRATEGY, Pad
from catenate.core.program import Table
from catenate.ops.arrays import ArrayFamily
from catenate.ops.carriers import gathered, storage_family
from catenate.ops.join import concat
from catenate.planning.recipe import fill_bytes

_FILL_BYTES = 8 << 10


@functools.lru_cache(64)
def _fill(adapter: Adapter, pad: Pad, dtype: Any) -> bytes:
    element = fill_bytes(adapter, pad.value, dtype)
    return element * -(-_FILL_BYTES // len(element))


@functools.cache
def _entry(adapter: Adapter) -> Any:
    if adapter.backend != "cpu":
        return lambda *arguments: None
    from catenate.planning import shortcuts

    shortcuts.admit(adapter)
    return shortcuts.private_entry(rules.SEQUENCES)


def _rearranged(storage: ArrayFamily, sources: list[Any], cuts: Sequence[Table], fill: bytes) -> Any:
    """None where the sources cannot be moved as they are."""
    result = _entry(storage.adapter)(sources, b"".join(cuts), fill)  # type: ignore[arg-type]
    if result is not None or not storage.is_movable(sources):
        return result
    from catenate.planning.sequences import rearrangement

    dtype = sources[0].dtype if fill else concat([source[:0] for source in sources]).dtype
    if not storage.adapter.is_plain_data(dtype):
        raise TypeError(f"the values have dtype {dtype}, which holds references")
    if any(storage.spec(source).strides or source.dtype != dtype for source in sources):
        sources = [concat([source], dtype=dtype, order="C") for source in sources]
    program = rearrangement([storage.spec(x)._replace(dtype=dtype, strides=None) for x in sources], cuts, fill)
    result = storage.adapter.allocate(program.slots[-1], sources[0])
    storage.adapter.prepare(program, ANY_STRATEGY).run([*sources, result])
    return result


def _rows_at(whole: Any, cuts: Table, starts: Table) -> Any:
    """The rows of one input, given where in `whole` each of its sequences starts."""
    import torch

    rows = np.arange(cuts[-1]) + (starts - cuts[:-1]).repeat(cuts[1:] - cuts[:-1])
    return whole.index_select(0, torch.from_numpy(rows).to(whole.device))


def padded(values: Any, cuts: Table, pad: Pad) -> Any:
    storage = storage_family([values])
    result = _rearranged(storage, [values], [cuts], _fill(storage.adapter, pad, values.dtype))
    if result is not None:
        return result

    def backward(grads: list[Any]) -> list[Any]:
        count, longest = grads[0].shape[:2]
        return [_rows_at(grads[0].flatten(0, 1), cuts, np.arange(count) * longest)]

    tracked = storage.with_gradient(lambda data: [padded(data[0], cuts, pad)], backward, [values])
    return (tracked or gathered([values], pad.value, lambda numbers: [padded(numbers[0], cuts, Pad(0))]))[0]


def interleaved(sources: list[Any], cuts: list[Table]) -> Any:
    storage = storage_family(sources)
    result = _rearranged(storage, sources, cuts, b"")
    if result is not None:
        return result

    def forward(data: list[Any]) -> list[Any]:
        return [interleaved(data, cuts)]

    def backward(grads: list[Any]) -> list[Any]:
        # Before a sequence lie the same one of earlier inputs, and all the earlier ones of every input.
        starts = np.sum(cuts, 0)[:-1] + np.cumsum(lengths := np.diff(cuts), 0) - lengths
        return [_rows_at(grads[0], own, start) for own, start in zip(cuts, starts)]

    alike = len({source.dtype for source in sources}) == 1
    return ((alike and storage.with_gradient(forward, backward, sources)) or gathered(sources, 0, forward))[0]

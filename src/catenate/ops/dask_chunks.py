"""Runs the engine on each chunk of a Dask array, to convert it and to pad it."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import dask.array as da
import numpy as np

from catenate.adapters.numpy import NUMPY
from catenate.core.options import Options, Pad
from catenate.ops.join import concat
from catenate.planning.recipe import fill_bytes

Chunks = tuple[int, ...]  # along one axis


def _convert_chunk(chunk: Any, options: dict[str, Any]) -> Any:
    return concat([chunk], **options)


def _pad_chunk(chunk: Any, options: dict[str, Any], grid: Sequence[Chunks], axis: int, block_id: Any = None) -> Any:
    """An empty neighbour of the wanted shape makes the engine pad the chunk to that shape."""
    shape = [0 if k == axis else sizes[index] for k, (sizes, index) in enumerate(zip(grid, block_id))]
    return concat([chunk, np.empty(shape, chunk.dtype)], axis, **options)


def _mapped(function: Any, array: Any, options: Options, chunks: Any, **more: Any) -> Any:
    meta = da.utils.meta_from_array(array, dtype=options.dtype)
    return array.map_blocks(function, options=options.changed, chunks=chunks, dtype=options.dtype, meta=meta, **more)


def converted(array: Any, options: Options) -> Any:
    if array.dtype == options.dtype and not options.has_arithmetic and options.order == "K":
        return array
    return _mapped(_convert_chunk, array, options, array.chunks)


def _from_data(sizes: Sequence[int], side: str) -> Chunks:
    """Sizes in order from the data to the padding, or back again."""
    return tuple(sizes if side == "end" else reversed(sizes))


def padded_grid(arrays: Sequence[Any], shape: tuple[int, ...], axis: int, side: str) -> list[Chunks]:
    """The result's chunks on each axis but the joined one: those of the longest input, so that none grows large."""
    grid: list[Chunks] = []
    for k, extent in enumerate(shape):
        sizes = list(filter(None, _from_data(max((each.chunks[k] for each in arrays), key=sum), side))) or [0]
        sizes[-1] += extent - sum(sizes)
        grid.append(() if k == axis else _from_data(sizes, side))
    return grid


def padded(array: Any, options: Options, grid: Sequence[Chunks], axis: int) -> Any:
    """The engine fills up the chunks that hold data. The others are constants."""
    side, dtype = options.pad.side, options.dtype
    fill = np.frombuffer(fill_bytes(NUMPY, options.pad.value, dtype), dtype)

    def constant(chunks: Sequence[Chunks]) -> Any:
        source = da.from_array(fill.reshape((1,) * array.ndim))
        return da.broadcast_to(source, tuple(map(sum, chunks)), chunks=tuple(chunks))

    grid = [array.chunks[k] if k == axis else sizes for k, sizes in enumerate(grid)]
    if not array.size:
        return constant(grid)
    data, filled, blank = list(grid), list(grid), {}
    for k, extent in enumerate(array.shape):
        if extent < sum(grid[k]):
            sizes = _from_data(grid[k], side)
            held = [min(size, extent - start) for size, start in zip(sizes, accumulate((0, *sizes))) if start < extent]
            data[k], filled[k], blank[k] = (
                _from_data(each, side) for each in (held, sizes[: len(held)], sizes[len(held) :])
            )
    options = options._replace(pad=Pad(options.pad.value, side=side))
    result = _mapped(_pad_chunk, array.rechunk(tuple(data)), options, tuple(filled), grid=filled, axis=axis)
    for k, sizes in blank.items():
        if sizes:
            padding = constant([*result.chunks[:k], sizes, *result.chunks[k + 1 :]])
            result = da.concatenate([result, padding] if side == "end" else [padding, result], k)
    return result

"""Dask arrays stay lazy: Dask joins and slices the graphs, and the engine applies catenate's options to each chunk."""

import math
from typing import Any

import dask.array as da
import numpy as np

from catenate.adapters.numpy import NUMPY
from catenate.core import rules
from catenate.core.errors import Unserved, log_hand_over
from catenate.core.options import Options, per_input
from catenate.core.spec import Spec, Status
from catenate.ops import dask_chunks, masked, numpy
from catenate.ops.calls import JoinCall, SplitCall
from catenate.ops.families import Family
from catenate.planning.recipe import join_recipe


def _described(array: Any) -> Any:
    """A Spec in place of a Dask array, which NumPy's rules would compute."""
    if not isinstance(array, da.Array):
        return array
    return Spec([None if math.isnan(extent) else extent for extent in array.shape], array.dtype)


def _check_known(extents: Any, name: str, need: str) -> None:
    if any(map(math.isnan, extents)):
        raise ValueError(f"{name} has unknown chunk sizes, which {need} needs; call its compute_chunk_sizes() first")


def _check_no_out(call: JoinCall | SplitCall) -> None:
    if call.out is not None:
        raise TypeError("out cannot be used with Dask arrays, whose results are lazy; use dask.array.store")


def _join_by_dask(call: JoinCall, arrays: list[Any]) -> Any:
    log_hand_over(call.name, "Dask", "its arrays are lazy")
    if call.form == rules.COLUMN_STACK:  # which Dask lacks
        return da.concatenate([each.reshape(-1, 1) if each.ndim < 2 else each for each in arrays], axis=1)
    if call.form > rules.FLAT:
        return getattr(da, call.name)(arrays)
    return da.stack(arrays, call.axis) if call.form == rules.STACK else da.concatenate(arrays, call.axis)


def _stretched(array: Any, shape: tuple[int, ...], axis: int) -> Any:
    length = array.shape[axis] if array.ndim else 1
    return da.broadcast_to(array, (*shape[:axis], length, *shape[axis + 1 :]))


def _join_by_chunks(call: JoinCall, arrays: list[Any], result: Spec) -> Any:
    options, axis = call.options, (call.axis or 0) % result.ndim
    try:
        join_recipe(NUMPY, [each.dtype for each in arrays], result.dtype, options)  # refuse now, not on a worker
    except Unserved as reason:
        if options.own:
            raise TypeError(f"{reason}, so {' and '.join(options.own)} cannot be used") from None
    if options.pad is not None or options.broadcast:
        for index, array in enumerate(arrays):
            _check_known(array.shape, f"input {index}", "broadcast" if options.broadcast else "pad")
    if call.form == rules.FLAT:
        arrays = [each.ravel() for each in arrays]
    elif call.form == rules.STACK:
        arrays = [da.expand_dims(each, axis) if each.ndim else each[(None,) * result.ndim] for each in arrays]
    if options.broadcast:
        arrays = [_stretched(each, result.shape, axis) for each in arrays]
    scales, shifts = (per_input(getattr(options, name), name, len(arrays)) for name in ("scales", "shifts"))
    shared = Options(result.dtype, "unsafe", options.order, clip=options.clip, pad=options.pad)
    each_own = [shared._replace(scales=scale, shifts=shift) for scale, shift in zip(scales, shifts)]
    if options.pad is None:
        return da.concatenate(list(map(dask_chunks.converted, arrays, each_own)), axis)
    grid = dask_chunks.padded_grid(arrays, result.shape, axis, options.pad.side)
    return da.concatenate([dask_chunks.padded(each, own, grid, axis) for each, own in zip(arrays, each_own)], axis)


class DaskFamily(Family):
    name = "Dask"

    def takes(self, other: Family) -> bool:
        return other in (numpy.FAMILY, masked.FAMILY)

    def validate(self, call: JoinCall) -> Status:
        return numpy.FAMILY.validate(call._replace(arrays=list(map(_described, call.arrays)), out=_described(call.out)))

    def join(self, call: JoinCall) -> Any:
        _check_no_out(call)
        options = call.options
        if options.copy is False:
            raise ValueError("copy is False, but Dask arrays have no buffer to view")
        if any(isinstance(each, Spec) for each in call.arrays):
            raise TypeError("a Spec has no data to join; use validate or plan")
        if options.changed.keys() <= {"copy"}:
            return _join_by_dask(call, list(map(da.asanyarray, call.arrays)))
        _, result, inputs = self.validate(call)
        assert result is not None and inputs is not None
        arrays = [
            each if isinstance(each, da.Array) else da.asanyarray(np.asanyarray(each, spec.dtype))
            for each, spec in zip(call.arrays, inputs)
        ]
        if call.form > rules.FLAT:
            return _join_by_dask(call, [each.astype(result.dtype) for each in arrays])
        return _join_by_chunks(call, arrays, result)

    def split(self, call: SplitCall) -> list[Any]:
        _check_no_out(call)
        whole, axis = call.whole, call.axis or 0
        _check_known(whole.shape[axis:][:1], "the array", "a cut along that axis")
        inputs = call.inputs and list(map(_described, call.inputs))
        specs, _, requests = numpy.FAMILY.checked_outs(call._replace(whole=_described(whole), inputs=inputs))
        pieces = [whole[key] for key in call.keys([spec.shape for spec in specs])]
        if call.axis is None:
            pieces = [piece.reshape(spec.shape) for piece, spec in zip(pieces, specs)]
        return [
            None if request == "null" else piece.astype(spec.dtype)
            for piece, spec, request in zip(pieces, specs, requests)
        ]


FAMILY = DaskFamily()

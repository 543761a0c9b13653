"""Masked arrays: the data and the masks each go through the engine."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from catenate.core import hooks
from catenate.core.options import Options, Pad
from catenate.core.program import Executable
from catenate.core.spec import Status
from catenate.ops import numpy
from catenate.ops.calls import JoinCall, SplitCall
from catenate.ops.families import Family, join_again, split_again


def _data(array: Any) -> Any:
    return array.data if isinstance(array, np.ma.MaskedArray) else array


def _check_out(out: Any, name: str) -> None:
    if out is not None and not isinstance(out, np.ma.MaskedArray):
        raise TypeError(f"{name} is of type {type(out).__name__}, but must be a masked array to keep the masks")


def _set_mask(out: Any, mask: Any) -> None:
    """Replace the mask, even a hard one."""
    hard = out.hardmask
    out.soften_mask().mask = mask
    if hard:
        out.harden_mask()


def _masked(data: Any, mask: Any, model: Any) -> Any:
    """The constructor would take longer than a small join."""
    result = data.view(np.ma.MaskedArray)
    if mask is not np.ma.nomask:
        result._mask, result._sharedmask = mask, True
    if model._fill_value is not None and model.dtype == data.dtype:
        result.fill_value = model._fill_value
    return result


def _masks(arrays: Sequence[Any]) -> list[Any]:
    """One for each array, or none if no array has one."""
    has_masks = any(np.ma.getmask(each) is not np.ma.nomask for each in arrays)
    return list(map(np.ma.getmaskarray, arrays)) if has_masks else []


def _usual_join(function: Any, arrays: Sequence[Any], axis: int, out: Any) -> Any:
    if out is not None:
        return None
    data, masks = function([each.data for each in arrays], axis), _masks(arrays)
    return _masked(data, function(masks, axis) if masks else np.ma.nomask, arrays[0])


hooks.USUAL_JOINS[np.ma.MaskedArray] = _usual_join


class MaskedFamily(Family):
    name = "masked NumPy"

    def takes(self, other: Family) -> bool:
        return other is numpy.FAMILY

    def spec(self, array: Any) -> Any:
        return numpy.FAMILY.spec(array)

    def validate(self, call: JoinCall) -> Status:
        return numpy.FAMILY.validate(call)

    def prepare(self, call: JoinCall) -> Executable:
        return numpy.FAMILY.prepare(call)

    def join(self, call: JoinCall) -> Any:
        _check_out(call.out, "out")
        options, pad = call.options, call.options.pad
        mask = np.ma.nomask
        numpy.FAMILY.connect(call)
        data = join_again(call._replace(arrays=list(map(_data, call.arrays)), out=_data(call.out)))
        if masks := _masks(call.arrays):
            pad = pad and Pad(False, pad.axes, pad.side, pad.multiple_of)
            of_masks = Options(order=options.order, pad=pad, broadcast=options.broadcast, copy=options.copy)
            mask = join_again(JoinCall(call.function, call.form, masks, call.axis, None, of_masks))
        if call.out is None:
            return _masked(data, mask, next(each for each in call.arrays if isinstance(each, np.ma.MaskedArray)))
        _set_mask(call.out, mask)
        return call.out

    def split(self, call: SplitCall) -> list[Any]:
        for index, out in enumerate(call.out or ()):
            _check_out(out, f"out[{index}]")
        pieces = split_again(call._replace(whole=call.whole.data, out=call.out and list(map(_data, call.out))))
        inputs = call.inputs and [
            np.broadcast_to(False, np.shape(each if piece is None else piece))
            for each, piece in zip(call.inputs, pieces)
        ]
        of_masks = SplitCall(
            call.function,
            call.form,
            np.ma.getmaskarray(call.whole),
            call.axis,
            None,
            call.lengths,
            None,
            inputs,
        )
        masks = split_again(of_masks._replace(options=Options(pad=call.options.pad)))
        outs: list[Any] = call.out or [None] * len(pieces)
        for index, (piece, mask, out) in enumerate(zip(pieces, masks, outs)):
            if piece is not None and out is None:
                pieces[index] = _masked(piece, mask, call.whole)
            elif piece is not None:
                request = call.requests if isinstance(call.requests, str) else call.requests[index]
                _set_mask(out, mask | out.mask if request == "add" else mask)
                pieces[index] = out
        return pieces


FAMILY = MaskedFamily()

"""Joins .npy files."""

import os
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from catenate.adapters.numpy import NUMPY
from catenate.core import rules
from catenate.core.errors import Refusal
from catenate.core.options import Options, as_integer
from catenate.files import PathName, npy, output
from catenate.files.npy import Header, NpyFile
from catenate.files.stream import Progress, stream
from catenate.planning import layout


def _dtype_clash(inputs: Sequence[NpyFile]) -> TypeError:
    """NumPy does not say which input has no dtype in common with those before it."""
    common = inputs[0].header.dtype
    for file in inputs:
        try:
            common = np.result_type(common, file.header.dtype)
        except TypeError:
            break
    return TypeError(f"{file.path!r} has dtype {file.header.dtype}, which cannot be joined with dtype {common}")


def _joined_header(inputs: Sequence[NpyFile], axis: int, stack: bool, dtype: Any) -> Header:
    specs = {header: header.spec for header in {file.header for file in inputs}}
    form, options = rules.STACK if stack else rules.CONCAT, Options(dtype)
    try:
        result = layout.resolve(NUMPY, form, [specs[file.header] for file in inputs], axis, None, options).output
    except Refusal as refusal:
        message = re.sub(r"\binput (\d+)(?= has )", lambda match: repr(inputs[int(match[1])].path), str(refusal))
        raise Refusal(refusal.cause, message) from None
    except np.exceptions.DTypePromotionError:
        raise _dtype_clash(inputs) from None
    npy.check_storable(result.dtype)
    # Like np.save, store every order other than Fortran's as C order.
    fortran = Header(result.shape, result.dtype, fortran=True)
    strides = zip(result.shape, result.byte_strides, fortran.spec.byte_strides)
    return fortran._replace(fortran=all(extent == 1 or own == wanted for extent, own, wanted in strides))


def _with_new_axis(inputs: Sequence[NpyFile], axis: int) -> list[NpyFile]:
    distinct = {file.header for file in inputs}
    lifted = {each: each._replace(shape=(*each.shape[:axis], 1, *each.shape[axis:])) for each in distinct}
    return [NpyFile(file.path, lifted[file.header], file.offset) for file in inputs]


def join_files(
    paths: Iterable[PathName],
    out: PathName,
    axis: Any,
    *,
    stack: bool,
    dtype: Any,
    overwrite: bool,
    progress: Progress | None = None,
) -> None:
    if isinstance(paths, str | bytes) or not isinstance(paths, Iterable):
        raise TypeError(f"paths is {paths!r}, but must be a list of paths")
    axis, dtype = as_integer(axis, "axis"), None if dtype is None else NUMPY.dtype(dtype)
    inputs = npy.inspect(paths)
    header = _joined_header(inputs, axis, stack, dtype)
    axis %= len(header.shape)
    with output.new_file(os.fsdecode(out), overwrite) as draft:
        pieces = _with_new_axis(inputs, axis) if stack else inputs
        stream(npy.create(draft, header), pieces, axis, joining=True, progress=progress)
        npy.check_unchanged(inputs)

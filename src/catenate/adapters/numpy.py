"""NumPy arrays."""

import sys
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from catenate.adapters.adapter import Adapter
from catenate.core.errors import Cause, Refusal
from catenate.core.rules import LIKE_NUMPY
from catenate.core.spec import Spec
from catenate.core.transforms import ELEMENTS, Element

_ERRORS: dict[Cause, type[Exception]] = {Cause.AXIS: np.exceptions.AxisError, Cause.CAST: TypeError}


class NumPyAdapter(Adapter):
    name = "NumPy"
    memory_order = LIKE_NUMPY

    def dtype(self, value: Any) -> Any:
        if type(value).__module__ == "torch":
            value = str(value).removeprefix("torch.")
        return np.dtype(value)

    def element(self, dtype: Any) -> Element | None:
        element = ELEMENTS.get(dtype.name)
        return element and element._replace(swapped=not dtype.isnative)

    def promote(self, dtypes: Sequence[Any], wanted: Any = None) -> Any:
        distinct = list(dict.fromkeys(dtypes))
        if wanted is None:
            return np.result_type(*distinct, *dtypes[1:2])
        if wanted.subdtype is not None:
            raise TypeError(f"dtype is {wanted}, but cannot have a shape of its own")
        if wanted.itemsize and wanted.name not in ("datetime64", "timedelta64"):
            return wanted
        return np.concatenate([np.empty(0, each) for each in distinct], dtype=wanted, casting="unsafe").dtype

    def can_cast(self, source: Any, target: Any, casting: Any) -> bool:
        return np.can_cast(source, target, casting)

    def is_inexact(self, dtype: Any) -> bool:
        return "float" in dtype.name or "complex" in dtype.name

    def encode(self, value: Any, dtype: Any) -> tuple[bytes, Any]:
        with warnings.catch_warnings(action="ignore"):
            element = np.array(value, dtype)
        return element.tobytes(), element[()] if dtype.kind in "mM" else element.item()

    def is_plain_data(self, dtype: Any) -> bool:
        return not dtype.hasobject and type(dtype)._legacy

    def is_cacheable(self, dtype: Any) -> bool:
        return dtype.metadata is None and dtype.fields is None

    def error(self, refusal: Refusal, message: str) -> Exception:
        return _ERRORS.get(refusal.cause, ValueError)(message)

    def is_array(self, thing: Any) -> bool:
        return isinstance(thing, np.ndarray)

    def spec(self, array: Any) -> Spec:
        return Spec.of(array.shape, array.dtype, array.strides, "cpu")

    def address(self, array: Any) -> int:
        return int(array.ctypes.data)

    def allocate_plainly(self, spec: Spec, like: Any) -> Any:
        return np.ndarray(spec.shape, spec.dtype, strides=spec.strides)

    def view(self, array: Any, spec: Spec, offset: int = 0) -> Any:
        # as_strided goes through the array interface, which cannot spell every dtype.
        raw = array if array.dtype.hasobject else array.view(f"V{array.itemsize}")
        start = as_strided(raw, (2,), (offset,))[1:] if offset else raw
        view = as_strided(start, spec.shape, spec.byte_strides)
        return view if raw is array else view.view(array.dtype)

    def owner(self, array: Any) -> Any:
        while getattr(array, "base", None) is not None:
            array = array.base
        return array

    def users(self, array: Any) -> int:
        return sys.getrefcount(array)

    def scratch(self, spec: Spec, queue: Any) -> Any:
        low, end = spec.span
        return np.ndarray(spec.shape, spec.dtype, np.full(end - low, 0, np.uint8), -low, spec.byte_strides)

    def is_writable(self, array: Any) -> bool:
        return bool(array.flags.writeable)

    def entry_library(self) -> Any:
        from catenate.backends.cpu.entry import numpy_arrays

        return numpy_arrays.library()


NUMPY = NumPyAdapter()

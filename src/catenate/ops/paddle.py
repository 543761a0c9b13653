"""Paddle tensors, and the values of its static graphs."""

from typing import Any

import numpy as np
import paddle
from paddle.jit.sot import psdb

from catenate.ops.borrowing import BorrowingFamily


class PaddleFamily(BorrowingFamily):
    name = "Paddle"

    def repays(self, size: int, count: int, rows: int) -> bool:
        return size >= (1 << 20) + (128 << 10) * count

    def item_size(self, array: Any) -> int:
        return int(array.element_size())

    def namespace(self, array: Any) -> Any:
        return paddle

    def dtype_name(self, dtype: Any) -> str:
        return super().dtype_name(dtype).lower()

    def astype(self, xp: Any, array: Any, dtype: Any) -> Any:
        return array.astype(dtype)

    def promote(self, xp: Any, arrays: list[Any]) -> Any:
        dtypes = {self.dtype_name(array.dtype) for array in arrays}
        return self.dtype(xp, dtypes.pop() if len(dtypes) == 1 else np.result_type(*dtypes).name)

    def full(self, xp: Any, shape: Any, value: Any, like: Any) -> Any:
        return paddle.full(list(shape), value, like.dtype)

    def own_copy(self, xp: Any, view: Any, like: Any = None) -> Any:
        return view.contiguous().clone() if paddle.in_dynamic_mode() else view

    def can_borrow(self, array: Any) -> bool:
        if psdb.in_sot() or not paddle.in_dynamic_mode() or not isinstance(array, paddle.Tensor):
            return False
        is_tracked = paddle.is_grad_enabled() and not array.stop_gradient
        return array.is_dense() and array.place.is_cpu_place() and not is_tracked and array.dtype in _NUMPY_DTYPES

    def borrow(self, array: Any) -> Any:
        return np.from_dlpack(array if array.stop_gradient else array.detach())

    def adopt(self, result: Any, like: Any) -> Any:
        return paddle.from_dlpack(result)


_NUMPY_DTYPES = [
    getattr(paddle, name) for name in ("uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64")
]
FAMILY = PaddleFamily()

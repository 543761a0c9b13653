"""JAX arrays and tracers."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from catenate.core import rules
from catenate.ops.borrowing import BorrowingFamily


class JaxFamily(BorrowingFamily):
    name = "JAX"

    def repays(self, size: int, count: int, rows: int) -> bool:
        return rules.repays_python(size, count, rows)

    def namespace(self, array: Any) -> Any:
        return jnp

    def dtype(self, xp: Any, value: Any) -> Any:
        return jax.dtypes.canonicalize_dtype(jnp.dtype(value))

    def full(self, xp: Any, shape: Any, value: Any, like: Any) -> Any:
        return jnp.full(shape, value, like.dtype)

    def own_copy(self, xp: Any, view: Any, like: Any = None) -> Any:
        return view

    def assign(self, out: Any, values: Any) -> Any:
        raise TypeError("out is given, but JAX arrays cannot be written")

    def can_borrow(self, array: Any) -> bool:
        if isinstance(array, jax.core.Tracer) or array.weak_type or not isinstance(array.dtype, np.dtype):
            return False
        is_simply_placed = isinstance(array.sharding, jax.sharding.SingleDeviceSharding)  # others depend on the rank
        return is_simply_placed and bool(array.devices() == {jax.devices("cpu")[0]})

    def borrow(self, array: Any) -> Any:
        return np.asarray(array)

    def adopt(self, result: Any, like: Any) -> Any:
        return jax.device_put(result, like.sharding if like.committed else None, may_alias=True)


FAMILY = JaxFamily()

"""Libraries whose CPU arrays the engine borrows as NumPy views, where a join is large enough to repay that."""

import math
from abc import abstractmethod
from typing import Any

from catenate.core import rules
from catenate.ops.calls import JoinCall, SplitCall
from catenate.ops.families import join_again, split_again
from catenate.ops.namespace import NamespaceFamily


class BorrowingFamily(NamespaceFamily):
    reason = "the arrays are small, mixed, traced, differentiated or not on the CPU"
    least_bytes: int
    least_bytes_per_array: int

    @abstractmethod
    def can_borrow(self, array: Any) -> bool: ...

    @abstractmethod
    def borrow(self, array: Any) -> Any:
        """A NumPy array on the same memory."""

    @abstractmethod
    def adopt(self, result: Any, like: Any) -> Any:
        """One of the library's arrays on the memory of a NumPy result."""

    def _repays(self, arrays: list[Any], count: int) -> bool:
        first = arrays[0]
        if not all(type(array) is type(first) and array.dtype == first.dtype for array in arrays):
            return False
        if not self.can_borrow(first):
            return False
        size = sum(math.prod(array.shape) for array in arrays) * self.borrow(first).itemsize
        return size >= self.least_bytes + self.least_bytes_per_array * count and all(map(self.can_borrow, arrays))

    def join(self, call: JoinCall) -> Any:
        options = call.options
        keeps_dtype = options.dtype is None and call.out is None and options.order in ("K", "C") and options.copy
        if not (keeps_dtype and self._repays(call.arrays, len(call.arrays))):
            return super().join(call)
        in_c_order = options if call.form > rules.FLAT else options._replace(order="C")
        result = join_again(call._replace(arrays=list(map(self.borrow, call.arrays)), options=in_c_order))
        return self.adopt(result, call.arrays[0])

    def split(self, call: SplitCall) -> list[Any]:
        count = len(call.lengths) if call.lengths else call.whole.shape[call.axis or 0]
        if (
            call.inputs is not None
            or call.out is not None
            or call.dtype is not None
            or not self._repays([call.whole], count)
        ):
            return super().split(call)
        return [self.adopt(piece, call.whole) for piece in split_again(call._replace(whole=self.borrow(call.whole)))]

"""Libraries whose CPU arrays the engine borrows as NumPy views, where a join is large enough to repay that."""

import math
from abc import abstractmethod
from typing import Any

from catenate.core import rules
from catenate.ops.calls import JoinCall, SplitCall
from catenate.ops.families import join_again, split_again
from catenate.ops.namespace import NamespaceFamily

_FEWEST_ELEMENTS = 1 << 16


class BorrowingFamily(NamespaceFamily):
    reason = "the arrays are small, mixed, traced, differentiated or not on the CPU"

    @abstractmethod
    def can_borrow(self, array: Any) -> bool: ...

    @abstractmethod
    def borrow(self, array: Any) -> Any:
        """A NumPy array on the same memory."""

    @abstractmethod
    def adopt(self, result: Any, like: Any) -> Any:
        """One of the library's arrays on the memory of a NumPy result."""

    @abstractmethod
    def repays(self, size: int, count: int, rows: int) -> bool:
        """As `rules.repays_python`."""

    def item_size(self, array: Any) -> int:
        return int(array.dtype.itemsize)

    def _repays(self, arrays: list[Any], count: int, call: JoinCall | SplitCall) -> bool:
        first = arrays[0]
        if len(set(map(type, arrays))) > 1:
            return False
        elements = sum([math.prod(array.shape) for array in arrays])
        if type(elements) is not int or elements < _FEWEST_ELEMENTS:  # a traced shape may be symbolic
            return False
        if not self.repays(elements * self.item_size(first), count, call.rows(first.shape)):
            return False
        return all(array.dtype == first.dtype and self.can_borrow(array) for array in arrays)

    def join(self, call: JoinCall) -> Any:
        options = call.options
        keeps_dtype = options.dtype is None and call.out is None and options.order in ("K", "C") and options.copy
        if not (keeps_dtype and self._repays(call.arrays, len(call.arrays), call)):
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
            or not self._repays([call.whole], count, call)
        ):
            return super().split(call)
        return [self.adopt(piece, call.whole) for piece in split_again(call._replace(whole=self.borrow(call.whole)))]

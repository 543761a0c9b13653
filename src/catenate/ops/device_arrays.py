"""Arrays on a device that follow NumPy's rules."""

from abc import abstractmethod
from typing import Any

import numpy as np

from catenate.core.spec import Spec, Status
from catenate.ops.arrays import ArrayFamily
from catenate.ops.calls import SCALARS, JoinCall
from catenate.ops.numpy import as_arrays


class DeviceArrays(ArrayFamily):
    @abstractmethod
    def scalar(self, value: Any, like: Any) -> Any:
        """A NumPy array with no axes, on the device of `like`."""

    def _is_own(self, thing: Any) -> bool:
        return isinstance(thing, Spec) or self.adapter.is_array(thing)

    def _with_scalars_typed(self, call: JoinCall) -> list[Any]:
        """Specs for the device's arrays, and NumPy arrays for scalars. No other data may come from the host."""
        for index, each in enumerate(call.arrays):
            if not (self._is_own(each) or (call.options.broadcast and isinstance(each, (*SCALARS, np.generic)))):
                raise TypeError(f"input {index} is of type {type(each).__name__}, but must be a {self.name} array")
        return as_arrays(call._replace(arrays=[self.spec(x) if self._is_own(x) else x for x in call.arrays]))

    def validate(self, call: JoinCall) -> Status:
        typed = self._with_scalars_typed(call)
        device = next(each.device for each in typed if isinstance(each, Spec))
        specs = [each if isinstance(each, Spec) else Spec((), each.dtype, None, device) for each in typed]
        return super().validate(call._replace(arrays=specs))

    def on_device(self, call: JoinCall) -> JoinCall:
        if all(map(self.adapter.is_array, dict(zip(map(type, call.arrays), call.arrays)).values())):
            return call
        if any(isinstance(each, Spec) for each in call.arrays):
            raise TypeError("a Spec has no data to join; use validate or plan")
        like = next(filter(self.adapter.is_array, call.arrays))
        pairs = zip(call.arrays, self._with_scalars_typed(call))
        return call._replace(arrays=[x if isinstance(typed, Spec) else self.scalar(typed, like) for x, typed in pairs])

    def join(self, call: JoinCall) -> Any:
        return super().join(self.on_device(call))

"""Kinds of array, and the table that finds the code for each without importing its library."""

import functools
import operator
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np

from catenate.adapters.adapter import Adapter
from catenate.adapters.numpy import NUMPY
from catenate.core import rules
from catenate.core.errors import Refusal, Unserved
from catenate.core.options import ANY_STRATEGY
from catenate.core.program import Executable
from catenate.core.spec import Spec, Status
from catenate.core.tracing import is_torch_compiling
from catenate.ops.calls import JoinCall, SplitCall

# The first row whose class is among an array's base classes names the module that holds its FAMILY.
TABLE = (
    ("catenate.ops.blocked.Blocked", "catenate.ops.blocked"),
    ("catenate.ops.quantized.Quantized", "catenate.ops.quantized"),
    ("catenate.ops.ragged.Ragged", "catenate.ops.ragged"),
    ("torch.Tensor", "catenate.ops.torch"),
    ("jax.Array", "catenate.ops.jax"),
    ("jax._src.core.Tracer", "catenate.ops.jax"),
    ("jaxlib._jax.ArrayImpl", "catenate.ops.jax"),
    ("paddle.Tensor", "catenate.ops.paddle"),
    ("paddle.base.libpaddle.pir.Value", "catenate.ops.paddle"),
    ("scipy.sparse._base._spbase", "catenate.ops.scipy"),
    ("numpy.generic", ""),
    ("dask.array.core.Array", "catenate.ops.dask"),
    ("numpy.ma.MaskedArray", "catenate.ops.masked"),
    ("numpy.ndarray", "catenate.ops.numpy"),
    ("pyopencl.array.Array", "catenate.ops.opencl"),
    ("cupy.ndarray", "catenate.ops.cupy"),
)
# The same for a Spec with a NumPy dtype, by the name of its device.
SPEC_DEVICES = {"opencl": "catenate.ops.opencl", "cuda": "catenate.ops.cupy"}
_NUMPY, _BLOCKED = "catenate.ops.numpy", "catenate.ops.blocked"


class Family(ABC):
    """Carries out the public functions for one kind of array."""

    name: str
    adapter: Adapter = NUMPY  # whose exceptions a refusal becomes
    # Quicker to get than `spec`, and equal only for arrays that fit the same plans.
    outline: Any = operator.attrgetter("__class__", "shape", "dtype", "device")

    def takes(self, other: "Family") -> bool:
        """Whether arrays of another family may stand beside this one's in a list."""
        return False

    def takes_gradient(self) -> bool:
        """Whether inputs of this family decide the kind of their gradients, whatever the kind of the whole's."""
        return False

    def on_device_of(self, array: Any) -> "Family":
        """The family for this array or spec, where a library has one for each kind of device."""
        return self

    @abstractmethod
    def join(self, call: JoinCall) -> Any: ...

    @abstractmethod
    def split(self, call: SplitCall) -> list[Any]: ...

    def shape(self, array: Any) -> tuple[int, ...]:
        return tuple(array.shape)

    def spec(self, array: Any) -> Any:
        """All that a plan is made for. It is hashable and holds no data."""
        raise TypeError(f"{self.name} arrays are joined by their own library, so they have no plan")

    def validate(self, call: JoinCall) -> Status:
        """A true Status, or an exception. The call may hold specs in place of arrays."""
        raise TypeError(f"{self.name} arrays are joined by their own library, which has no check without data")

    def prepare(self, call: JoinCall) -> Executable:
        """What a join of specs with no unknown extent would run."""
        raise NotImplementedError


@functools.cache
def _load(module: str) -> Family:
    return import_module(module).FAMILY  # type: ignore[no-any-return]


_by_type: dict[type, Family | None] = {}


def _family_of_type(kind: type) -> Family | None:
    """None for lists, scalars and whatever else NumPy would turn into an array."""
    if kind not in _by_type:
        bases = {f"{base.__module__}.{base.__name__}" for base in kind.__mro__}
        standard = "catenate.ops.namespace" if hasattr(kind, "__array_namespace__") else ""
        module = next((module for name, module in TABLE if name in bases), standard)
        if len(_by_type) > 1024:
            _by_type.clear()
        _by_type[kind] = _load(module) if module else None
    return _by_type[kind]


def _family_of_one(array: Any) -> Family | None:
    if not isinstance(array, Spec):
        family = _family_of_type(type(array))
    elif array.detail:
        family = _load(type(array.detail).__module__)
    elif isinstance(array.dtype, np.dtype):
        family = _load(SPEC_DEVICES.get(array.device.partition(":")[0], _NUMPY))
    else:
        family = _load("catenate.ops.torch")
    return family and family.on_device_of(array)


def family_of(arrays: Sequence[Any]) -> Family:
    if is_torch_compiling() and any(isinstance(x, sys.modules["torch"].Tensor) for x in arrays):
        from catenate.ops import torch_operators

        return torch_operators.FAMILY
    kinds = set(map(type, arrays))
    if len(kinds) == 1 and Spec not in kinds:
        return _family_of_one(arrays[0]) or _load(_NUMPY)
    samples = {(x.dtype, x.device, type(x.detail)) if isinstance(x, Spec) else type(x): x for x in arrays}
    families = [family for family in dict.fromkeys(map(_family_of_one, samples.values())) if family]
    for family in families:
        if all(other is family or family.takes(other) for other in families):
            return family
    if not families:
        return _load(_NUMPY)
    named = [(index, family) for index, family in enumerate(map(_family_of_one, arrays)) if family]
    start, first = named[0]
    index, other = next(
        pair for pair in named if not (pair[1] is first or first.takes(pair[1]) or pair[1].takes(first))
    )
    raise TypeError(f"input {index} is a {other.name} array, but input {start} is a {first.name} array")


def family_for(call: JoinCall) -> Family:
    """As the inputs say, unless they are plain and the result is to be blocked."""
    family = family_of(call.arrays)
    if call.options.block or (call.out is not None and type(call.out).__module__ == _BLOCKED):
        return _load(_BLOCKED) if _load(_BLOCKED).takes(family) else family
    if call.options.quantization and family.name != "Quantized":
        raise TypeError(f"quantization is given, but the inputs are {family.name} arrays")
    return family


def as_list(arrays: Any, name: str = "arrays") -> list[Any]:
    if isinstance(arrays, (list, tuple)) and not isinstance(arrays, Spec):
        return list(arrays)
    # NumPy takes an array as the list of its rows, and PyTorch does not.
    is_sequence = hasattr(arrays, "__getitem__") and hasattr(arrays, "__len__") and not hasattr(arrays, "grad_fn")
    if isinstance(arrays, np.ndarray) or (is_sequence and not isinstance(arrays, dict | Spec)):
        return [arrays[index] for index in range(len(arrays))]
    raise TypeError(f"{name} is of type {type(arrays).__name__}, but must be a sequence such as a list")


def worded(error: Exception, operation: str, family: Family | None) -> Exception:
    """The exception that the caller sees: it names the operation, and has the class that their library uses."""
    message = f"{operation}: {str(error).removeprefix(operation + ': ')}"
    if isinstance(error, Refusal):
        return (family.adapter if family else NUMPY).error(error, message)
    if isinstance(error, Unserved):
        return TypeError(message)
    return type(error)(message) if type(error) in (ValueError, TypeError) else error


def join_again(call: JoinCall) -> Any:
    """Start a changed call afresh, so that the compiled entry can take it."""
    if call.strategy != ANY_STRATEGY:
        return family_of(call.arrays).join(call)
    keywords = call.options.changed
    keywords.pop("block", None)
    if call.form > rules.FLAT:
        return call.function(call.arrays, **keywords)
    return call.function(call.arrays, call.axis, call.out, **keywords)


def split_again(call: SplitCall) -> list[Any]:
    if call.strategy != ANY_STRATEGY or call.options.changed:
        return family_of([call.whole]).split(call)
    if call.form == rules.GRADIENT:
        requests = {} if call.requests == "write" else {"req": call.requests}
        return list(call.function(call.whole, call.inputs, call.axis, out=call.out, **requests))
    if call.form == rules.UNSTACK:
        return list(call.function(call.whole, call.axis))
    return list(call.function(call.whole, sizes=call.lengths, axis=call.axis, out=call.out, dtype=call.dtype))

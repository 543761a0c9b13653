"""What `Blocked`, `Quantized` and `Ragged` share: each wraps an array of some other family, its storage."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from catenate.core import rules
from catenate.core.options import Options
from catenate.core.spec import Spec
from catenate.ops.arrays import ArrayFamily
from catenate.ops.calls import JoinCall
from catenate.ops.families import Family, family_of
from catenate.ops.join import concat


def as_storage(data: Any, name: str) -> Any:
    if isinstance(data, (list, tuple, range)) and not isinstance(data, Spec):
        return np.asarray(data)
    if not isinstance(family_of([data]), ArrayFamily) or not hasattr(data, "dtype"):
        raise TypeError(f"{name} is of type {type(data).__name__}, but must be an array that the engine can read")
    return data


def storage_family(arrays: Sequence[Any]) -> ArrayFamily:
    family = family_of(arrays)
    if not isinstance(family, ArrayFamily):
        raise TypeError(f"the data are {family.name} arrays, but must be arrays that the engine can read")
    return family


def plain_spec(array: Any) -> Spec:
    return storage_family([array]).spec(array)._replace(detail=None)


def gathered(sources: Sequence[Any], fill: Any, rearrange: Callable[[list[Any]], list[Any]]) -> list[Any]:
    """A rearrangement that autograd and tracers can follow.

    `rearrange` runs on arrays that number the elements from 1, and puts 0 where `fill` belongs.
    """
    ends = itertools.accumulate(math.prod(source.shape) for source in sources)
    numbered = [
        np.arange(end - math.prod(x.shape) + 1, end + 1).reshape(tuple(x.shape)) for x, end in zip(sources, ends)
    ]
    flat = concat([fill, concat(sources, None)], broadcast=True)
    return [None if numbers is None else flat[numbers] for numbers in rearrange(numbered)]


class CarrierFamily(Family):
    kind: type  # the tensor type
    options: tuple[str, ...]  # those that it accepts

    def takes_gradient(self) -> bool:
        return True

    def check_call(self, call: JoinCall) -> None:
        if call.form != rules.CONCAT:
            raise TypeError(f"{self.name} arrays can only be joined by concat, on one of their axes")
        self.check_options(call.options)

    def check_options(self, options: Options) -> None:
        for name in options.changed:
            if name not in self.options and (name, options.copy) != ("copy", None):
                raise TypeError(f"{name} cannot be used with {self.name} arrays")

    def check_kinds(self, things: Sequence[Any], name: str) -> None:
        for index, thing in enumerate(things):
            if not isinstance(thing, self.kind) and not (isinstance(thing, Spec) and thing.detail):
                raise TypeError(f"{name.format(index)} is of type {type(thing).__name__}, but must be {self.name}")

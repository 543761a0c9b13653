"""A result that its producers write straight into."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from catenate.adapters.adapter import Adapter
from catenate.core import rules
from catenate.core.options import Options, as_integer
from catenate.core.spec import Spec
from catenate.ops.carriers import storage_family
from catenate.ops.families import as_list, worded
from catenate.ops.join import chosen_axis
from catenate.planning import layout
from catenate.planning.cache import cached


def _extents(shape: Any) -> tuple[int, ...]:
    return tuple([as_integer(n, "an extent") for n in (shape if hasattr(shape, "__iter__") else [shape])])


def _lay_out(
    adapter: Adapter, shapes: Sequence[tuple[int, ...]], axis: int, dtype: Any, device: str
) -> tuple[Spec, list[Any]]:
    """The whole, and the index of each part."""
    specs = [Spec(shape, dtype, None, device) for shape in shapes]
    output = layout.resolve(adapter, rules.CONCAT, specs, axis, None, Options(order="C")).output
    axis %= output.ndim
    cuts = itertools.accumulate((shape[axis] if len(shape) > axis else 0 for shape in shapes), initial=0)
    return output, [(slice(None),) * axis + (slice(*ends),) for ends in itertools.pairwise(cuts)]


def slots(
    shapes: Sequence[Sequence[int]], axis: int = 0, dtype: Any = None, like: Any = None, *, dim: int | None = None
) -> tuple[Any, list[Any]]:
    """An uninitialised array of the joined shape, and a view of it for each of `shapes`.

    `like` gives the array type, the device and the default dtype; without it they are NumPy's.

    >>> whole, (left, right) = ct.slots([(2, 1), (2, 2)], axis=1, dtype="int8")
    >>> left[:], right[:] = 1, 2
    >>> whole
    array([[1, 2, 2],
           [1, 2, 2]], dtype=int8)
    """
    family = None
    try:
        like = np.empty(0) if like is None else like
        family = storage_family([like])
        model, place = family.spec(like), chosen_axis(axis, dim, may_be_none=False) or 0
        dtype = model.dtype if dtype is None else family.adapter.dtype(dtype)
        extents = tuple(map(_extents, as_list(shapes, "shapes")))
        output, keys = cached(_lay_out, family.adapter, extents, place, dtype, model.device)
        whole = family.adapter.allocate(output if output.dtype is dtype else output._replace(dtype=dtype), like)
        family.open_to_writes(whole, like)
        return whole, [whole[key] for key in keys]
    except (ValueError, TypeError) as error:
        raise worded(error, "slots", family) from error.__cause__

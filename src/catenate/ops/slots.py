"""A result that its producers write straight into."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from catenate.core import rules
from catenate.core.options import Options, as_integer
from catenate.core.spec import Spec
from catenate.ops.carriers import storage_family
from catenate.ops.families import as_list, worded
from catenate.ops.join import chosen_axis
from catenate.planning import layout
from catenate.planning.cache import cached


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
        adapter, model, place = family.adapter, family.spec(like), chosen_axis(axis, dim, may_be_none=False) or 0
        dtype = model.dtype if dtype is None else adapter.dtype(dtype)
        extents = [
            [as_integer(n, "an extent") for n in (s if isinstance(s, Iterable) else [s])]
            for s in as_list(shapes, "shapes")
        ]
        specs = tuple(Spec(shape, dtype, None, model.device) for shape in extents)
        output = cached(layout.resolve, adapter, rules.CONCAT, specs, place, None, Options(order="C")).output
        whole, place = adapter.allocate(output._replace(dtype=dtype), like), place % output.ndim
        family.open_to_writes(whole, like)
        cuts = itertools.accumulate((spec.shape[place] if spec.ndim > place else 0 for spec in specs), initial=0)
        return whole, [whole[(slice(None),) * place + (slice(*ends),)] for ends in itertools.pairwise(cuts)]
    except (ValueError, TypeError) as error:
        raise worded(error, "slots", family) from error.__cause__

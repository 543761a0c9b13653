"""Checking a join without running it."""

from collections.abc import Sequence
from typing import Any, SupportsIndex

from catenate.core import rules
from catenate.core.options import ANY_STRATEGY, Options
from catenate.core.spec import Status
from catenate.ops.families import family_for
from catenate.ops.join import concat, join_call


def named_options(given: dict[str, Any]) -> Options:
    known = [name for name in Options._fields if name != "transforms"]
    for name in given.keys() - known:
        raise TypeError(f"{name} is not an option; the options are {', '.join(known)}")
    return Options(**given)


def validate(
    inputs: Sequence[Any],
    axis: SupportsIndex | None = 0,
    out: Any = None,
    *,
    dim: SupportsIndex | None = None,
    **options: Any,
) -> Status:
    """Report whether `concat` would accept these arrays or `Spec`s. It never raises, and touches no data.

    >>> status = ct.validate([ct.Spec((2, None), "int8"), ct.Spec((5, 3), "float32")])
    >>> bool(status), status.output, status.inputs[0].shape
    (True, Spec(shape=(7, 3), dtype=float32), (2, 3))
    """
    try:
        call = join_call(concat, rules.CONCAT, inputs, axis, dim, out, named_options(options), ANY_STRATEGY)
        return family_for(call).validate(call)
    except Exception as error:
        return Status(f"concat: {error}")

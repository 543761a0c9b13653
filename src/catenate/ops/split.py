"""The splitting functions, and the gradient of a join."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, SupportsIndex

from catenate.core import rules
from catenate.core.errors import Cause, Refusal
from catenate.core.options import ANY_STRATEGY, DEFAULTS, REQUESTS, Options, Strategy, as_integer, one_of
from catenate.core.shortcut import public
from catenate.ops.calls import SplitCall
from catenate.ops.families import Family, as_list, family_of, worded
from catenate.ops.join import chosen_axis


def _integers(values: Any, name: str) -> list[int]:
    if type(values) is list and set(map(type, values)) == {int}:
        return values.copy()
    if not isinstance(values, Iterable) or getattr(values, "ndim", 1) != 1:
        raise TypeError(f"{name} is {values!r}, but must be a list of integers; for a count, use parts")
    return [as_integer(value, f"an entry of {name}") for value in values]


def _check_count(count: int) -> int:
    if not 0 <= count <= rules.MAX_PIECES:
        raise ValueError(f"there would be {count} pieces, but at most {rules.MAX_PIECES} are supported")
    return count


def locate_axis(family: Family, array: Any, axis: Any, dim: Any) -> tuple[int, int]:
    """The axis counted from the front, and its extent."""
    shape, chosen = family.shape(array), chosen_axis(axis, dim, may_be_none=False)
    if chosen is None or not -len(shape) <= chosen < len(shape):
        raise Refusal(Cause.AXIS, f"axis {chosen} is out of bounds: the array has shape {shape}")
    if shape[chosen] != shape[chosen]:
        raise ValueError(f"the extent of axis {chosen} is unknown; for Dask, call compute_chunk_sizes() first")
    return chosen % len(shape), shape[chosen]


def piece_lengths(extent: int, sizes: Any, parts: Any) -> list[int]:
    if parts is not None:
        if as_integer(parts, "parts") < 1:
            raise ValueError(f"parts is {parts}, but must be at least 1")
        return [rules.part_length(extent, int(parts), index) for index in range(_check_count(int(parts)))]
    lengths = _integers(sizes, "sizes")
    for index, length in enumerate(lengths):
        if length < 0:
            raise ValueError(f"sizes[{index}] is {length}, but cannot be negative")
    if sum(lengths) != extent:
        raise ValueError(f"sizes add up to {sum(lengths)}, but the axis has extent {extent}")
    return lengths


def _split_at(family: Family, call: SplitCall, extent: int, at: Any) -> list[Any]:
    """Cut points are slice bounds, as in `np.split`, so pieces overlap where the points fall back."""
    spans = [range(extent)[start:stop] for start, stop in pairwise([0, *_integers(at, "at"), extent])]
    if sum(map(len, spans)) == extent:
        return family.split(call._replace(lengths=list(map(len, spans))))
    if call.out is not None:
        raise ValueError(f"at is {at}, but with out the cut points must not fall")
    cuts = [[span.start, len(span), extent - span.start - len(span)] for span in spans]
    return [family.split(call._replace(lengths=lengths))[1] for lengths in cuts]


@public
def split(
    array: Any,
    *,
    sizes: Sequence[int] | None = None,
    at: Sequence[int] | None = None,
    parts: int | None = None,
    axis: SupportsIndex = 0,
    out: Sequence[Any] | None = None,
    dtype: Any = None,
    dim: SupportsIndex | None = None,
) -> list[Any]:
    """Cut an array into contiguous, independent copies, in one pass.

    Give one of `sizes` (the lengths), `at` (cut points, as `np.split`) and `parts` (a count, as
    `np.array_split`). A None in `out` skips that piece.

    >>> ct.split(np.arange(5), parts=2)
    [array([0, 1, 2]), array([3, 4])]
    """
    family = None
    try:
        family = family_of([array])
        if (sizes is None) + (at is None) + (parts is None) != 2:
            raise TypeError("exactly one of sizes, at and parts must be given")
        if out is not None and dtype is not None:
            raise TypeError("out and dtype cannot both be given")
        place, extent = locate_axis(family, array, axis, dim)
        outs = None if out is None else as_list(out, "out")
        lengths = piece_lengths(extent, sizes, parts) if at is None else None
        call = SplitCall(split, rules.SPLIT, array, place, outs, lengths, dtype)
        return family.split(call) if at is None else _split_at(family, call, extent, at)
    except (ValueError, TypeError) as error:
        raise worded(error, "split", family) from error.__cause__


@public
def unstack(array: Any, axis: SupportsIndex = 0, *, dim: SupportsIndex | None = None) -> list[Any]:
    """The slices of an array along an axis, as contiguous, independent copies without that axis.

    >>> ct.unstack(np.array([[1, 2], [3, 4]]), axis=1)
    [array([1, 3]), array([2, 4])]
    """
    family = None
    try:
        family = family_of([array])
        place, extent = locate_axis(family, array, axis, dim)
        _check_count(extent)
        return family.split(SplitCall(unstack, rules.UNSTACK, array, place))
    except (ValueError, TypeError) as error:
        raise worded(error, "unstack", family) from error.__cause__


def run_gradient(
    grad: Any, inputs: Any, axis: Any, dim: Any, out: Any, req: Any, options: Options, strategy: Strategy
) -> list[Any]:
    family = None
    try:
        each = isinstance(req, list | tuple)
        requests = tuple(one_of(one, "req", REQUESTS) for one in req) if each else one_of(req, "req", REQUESTS)
        call = SplitCall(
            concat_grad,
            rules.GRADIENT,
            grad,
            chosen_axis(axis, dim, may_be_none=True),
            out=None if out is None else as_list(out, "out"),
            inputs=as_list(inputs, "inputs"),
            requests=requests,
            options=options,
            strategy=strategy,
        )
        family = family_of([grad])
        for sample in {(type(x), type(getattr(x, "detail", None))): x for x in call.inputs or ()}.values():
            family = family_of([sample]) if family_of([sample]).takes_gradient() else family
        return family.split(call)
    except (ValueError, TypeError) as error:
        raise worded(error, "concat_grad", family) from error.__cause__


@public
def concat_grad(
    grad: Any,
    inputs: Sequence[Any],
    axis: SupportsIndex | None = 0,
    *,
    out: Sequence[Any] | None = None,
    req: str | Sequence[str] = "write",
    dim: SupportsIndex | None = None,
) -> list[Any]:
    """The gradient of `concat(inputs, axis)` for each input, given the gradient of the result.

    `inputs` are arrays or `Spec`s. Each gradient has its input's shape and layout, and its dtype where that is
    floating or complex. `req` is "write", "add" (into `out`) or "null" (gives None), for all or for each.

    >>> ct.concat_grad(np.arange(3.0), [np.zeros(1), np.zeros(2)], req=["null", "write"])
    [None, array([1., 2.])]
    """
    return run_gradient(grad, inputs, axis, dim, out, req, DEFAULTS, ANY_STRATEGY)

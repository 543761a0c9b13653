"""The joining functions."""

from collections.abc import Sequence
from typing import Any, SupportsIndex

from catenate.core import rules
from catenate.core.options import ANY_STRATEGY, Options, Strategy, as_integer
from catenate.core.shortcut import public
from catenate.ops.calls import JoinCall
from catenate.ops.families import as_list, family_for, worded


def chosen_axis(axis: Any, dim: Any, may_be_none: bool) -> int | None:
    if dim is not None:
        if axis != 0:
            raise TypeError(f"axis is {axis} and dim is {dim}, but they are two names for one argument")
        axis = dim
    return None if axis is None and may_be_none else as_integer(axis, "axis")


def join_call(
    function: Any, form: int, arrays: Any, axis: Any, dim: Any, out: Any, options: Options, strategy: Strategy
) -> JoinCall:
    axis = chosen_axis(axis, dim, form == rules.CONCAT)
    form = rules.FLAT if axis is None else form
    return JoinCall(function, form, as_list(arrays), axis, out, options.checked(), strategy)


def run_join(
    function: Any,
    form: int,
    arrays: Any,
    axis: Any,
    dim: Any,
    out: Any,
    options: Options,
    strategy: Strategy = ANY_STRATEGY,
) -> Any:
    family = None
    try:
        call = join_call(function, form, arrays, axis, dim, out, options, strategy)
        family = family_for(call)
        return family.join(call)
    except (ValueError, TypeError) as error:
        raise worded(error, function.__name__, family) from error.__cause__


@public
def concat(
    arrays: Sequence[Any],
    axis: SupportsIndex | None = 0,
    out: Any = None,
    *,
    dtype: Any = None,
    casting: str = "same_kind",
    order: str = "K",
    scales: float | Sequence[float] | None = None,
    shifts: float | Sequence[float] | None = None,
    clip: tuple[float | None, float | None] | None = None,
    pad: Any = None,
    broadcast: bool = False,
    copy: bool | None = True,
    dim: SupportsIndex | None = None,
) -> Any:
    """Join arrays along an existing axis, or end to end if `axis` is None. `dim` is another name for `axis`.

    With default options the result is what the arrays' own library returns. `order` is "K", "C", "F" or
    "channels_last". `scales`, `shifts` and `clip` compute `clip(x * scale + shift, low, high)` in the same pass.
    `pad` (a value or a `Pad`) and `broadcast` let the other axes differ. With `copy=False`, neighbours in one
    buffer come back as one view, and `copy=None` gives a view where it can.

    >>> ct.concat([np.array([[1, 2]]), np.array([[3, 4]])], axis=1)
    array([[1, 2, 3, 4]])
    >>> ct.concat([np.array([0, 255], "uint8")], dtype="float32", scales=1 / 255)
    array([0., 1.], dtype=float32)
    """
    options = Options(dtype, casting, order, scales, shifts, clip, pad, broadcast, copy)
    return run_join(concat, rules.CONCAT, arrays, axis, dim, out, options)


@public
def stack(
    arrays: Sequence[Any],
    axis: SupportsIndex = 0,
    out: Any = None,
    *,
    dtype: Any = None,
    casting: str = "same_kind",
    order: str = "K",
    scales: float | Sequence[float] | None = None,
    shifts: float | Sequence[float] | None = None,
    clip: tuple[float | None, float | None] | None = None,
    pad: Any = None,
    broadcast: bool = False,
    copy: bool | None = True,
    dim: SupportsIndex | None = None,
) -> Any:
    """Join arrays along a new axis. The options are those of `concat`.

    >>> ct.stack([np.array([1, 2]), np.array([3])], pad=0)
    array([[1, 2],
           [3, 0]])
    """
    options = Options(dtype, casting, order, scales, shifts, clip, pad, broadcast, copy)
    return run_join(stack, rules.STACK, arrays, axis, dim, out, options)


@public
def hstack(tup: Sequence[Any], *, dtype: Any = None, casting: str = "same_kind") -> Any:
    """Join along the second axis, or along the only one.

    >>> ct.hstack([np.array([1, 2]), np.array([3])])
    array([1, 2, 3])
    """
    return run_join(hstack, rules.HSTACK, tup, 0, None, None, Options(dtype, casting))


@public
def vstack(tup: Sequence[Any], *, dtype: Any = None, casting: str = "same_kind") -> Any:
    """Join along the first axis, with vectors as rows.

    >>> ct.vstack([np.array([1, 2]), np.array([3, 4])])
    array([[1, 2],
           [3, 4]])
    """
    return run_join(vstack, rules.VSTACK, tup, 0, None, None, Options(dtype, casting))


@public
def dstack(tup: Sequence[Any]) -> Any:
    """Join along the third axis, with matrices as planes.

    >>> ct.dstack([np.zeros((4, 5)), np.ones((4, 5))]).shape
    (4, 5, 2)
    """
    return run_join(dstack, rules.DSTACK, tup, 0, None, None, Options())


@public
def column_stack(tup: Sequence[Any]) -> Any:
    """Join along the second axis, with vectors as columns.

    >>> ct.column_stack([np.array([1, 2]), np.array([3, 4])])
    array([[1, 3],
           [2, 4]])
    """
    return run_join(column_stack, rules.COLUMN_STACK, tup, 0, None, None, Options())


def _transforming(name: str, form: int) -> Any:
    """`concat` or `stack` for the tensor types, which give each input's transform outright."""

    def join(
        arrays: Sequence[Any],
        axis: int | None = 0,
        out: Any = None,
        *,
        dtype: Any = None,
        order: str = "K",
        pad: Any = None,
        copy: bool | None = True,
        transforms: Any = None,
    ) -> Any:
        options = Options(dtype, order=order, pad=pad, copy=copy, transforms=transforms)
        return run_join(function, form, arrays, axis, None, out, options)

    join.__name__ = name
    function = public(join)
    return function


transforming_concat, transforming_stack = _transforming("concat", rules.CONCAT), _transforming("stack", rules.STACK)

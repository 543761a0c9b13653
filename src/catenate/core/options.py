"""The options of a join, checked and made hashable."""

import functools
import math
import numbers
import operator
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from catenate.core.tracing import is_torch_compiling
from catenate.core.transforms import Number

CASTINGS = ("no", "equiv", "safe", "same_kind", "unsafe")
ORDERS = ("K", "C", "F", "channels_last")
LAUNCHES = (None, "fused", "per_input")
REQUESTS = ("write", "add", "null")

Factors = Number | tuple[Number, ...] | None


def as_integer(value: Any, name: str) -> int:
    if type(value) is int:
        return value
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} is {value!r}, but must be an integer")
    return operator.index(value)


def one_of(value: Any, name: str, allowed: tuple[Any, ...]) -> Any:
    if not isinstance(value, str | None) or value not in allowed:
        error = ValueError if isinstance(value, str) else TypeError
        raise error(f"{name} is {value!r}, but must be one of {', '.join(map(repr, allowed))}")
    return value


class Pad:
    """How to pad inputs whose other axes differ: they grow to the largest, filled with `value`.

    `axes` limits which may differ, `side` is "end" or "start", and padded extents round up to `multiple_of`.

    >>> ct.stack([np.array([1, 2]), np.array([3])], pad=ct.Pad(0, side="start", multiple_of=4))
    array([[0, 0, 1, 2],
           [0, 0, 0, 3]])
    """

    __slots__ = ("_key", "axes", "multiple_of", "side", "value")
    _key: str
    value: Any
    axes: tuple[int, ...] | None
    side: str
    multiple_of: int

    def __new__(
        cls, value: Any, axes: int | Iterable[int] | None = None, side: str = "end", multiple_of: int = 1
    ) -> "Pad":
        # Pads are often written inside a call that takes less time than checking one. Equal floats may differ.
        is_key = type(value) is int or (type(value) is float and (value != 0 or str(value) == "0.0"))
        is_key = is_key and (axes is None or type(axes) is int) and type(side) is str and type(multiple_of) is int
        return (_known_pad if is_key and not is_torch_compiling() else _new_pad)(cls, value, axes, side, multiple_of)

    def _set(self, value: Any, axes: Any, side: str, multiple_of: int) -> None:
        if not isinstance(value, numbers.Number | str | bytes):
            value = _single(value, "pad")
        if axes is not None:
            axes = tuple(as_integer(k, "a pad axis") for k in (axes if isinstance(axes, Iterable) else [axes]))
        if not 1 <= as_integer(multiple_of, "multiple_of") < 1 << 62:
            raise ValueError(f"multiple_of is {multiple_of}, but must lie between 1 and 2**62")
        fields = value, axes, one_of(side, "side", ("end", "start")), int(multiple_of)
        # Equal numbers such as 0.0 and -0.0 pad differently, so the text is the identity.
        key = "Pad({!r}, axes={}, side={!r}, multiple_of={})".format(*fields)
        for name, field in zip(("value", "axes", "side", "multiple_of", "_key"), (*fields, key)):
            object.__setattr__(self, name, field)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("a Pad cannot be changed")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Pad) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __reduce__(self) -> tuple[Any, ...]:
        return Pad, (self.value, self.axes, self.side, self.multiple_of)

    def __repr__(self) -> str:
        return self._key


def _new_pad(kind: type[Pad], *fields: Any) -> Pad:
    pad = object.__new__(kind)
    pad._set(*fields)
    return pad


_known_pad: Callable[..., Pad] = functools.lru_cache(256, typed=True)(_new_pad)


def _single(value: Any, name: str) -> Any:
    """What an array of no axes holds."""
    if getattr(value, "ndim", 0) or isinstance(value, list | dict | set | None):
        raise TypeError(f"{name} holds {value!r}, but must hold a single value")
    if getattr(value, "requires_grad", False):
        raise TypeError(f"{name} holds a tensor that requires gradients, but is treated as a constant")
    return value[()] if hasattr(value, "__array_interface__") else value.item() if hasattr(value, "ndim") else value


def _number(value: Any, name: str) -> Number:
    if isinstance(value, int | float) and type(value) in (int, float):
        return value
    value = _single(value, name)
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} holds {value!r}, but must hold real numbers")
    return int(value) if isinstance(value, numbers.Integral) else float(value)


def _factors(value: Any, name: str) -> Factors:
    if value is None:
        return None
    if isinstance(value, list | tuple | range) or (hasattr(value, "ndim") and value.ndim):
        return tuple([_number(each, name) for each in value])
    return _number(value, name)


def _clip(value: Any) -> tuple[Number | None, Number | None] | None:
    if value is None:
        return None
    if not isinstance(value, Iterable) or len(bounds := tuple(value)) != 2:
        raise ValueError(f"clip is {value!r}, but must be a pair (low, high)")
    low, high = (None if bound is None else _number(bound, "clip") for bound in bounds)
    if not (-math.inf if low is None else low) <= (math.inf if high is None else high):
        raise ValueError(f"clip is {value!r}, but low must not exceed high, and neither may be NaN")
    low, high = None if low == -math.inf else low, None if high == math.inf else high
    return None if low is None and high is None else (low, high)


class Options(NamedTuple):
    """As the caller gave them, until `checked`."""

    dtype: Any = None
    casting: str = "same_kind"
    order: str = "K"
    scales: Any = None
    shifts: Any = None
    clip: Any = None
    pad: Any = None
    broadcast: bool = False
    copy: bool | None = True
    block: Any = None  # these two belong to `plan` and `validate` alone
    quantization: Any = None
    transforms: Any = None  # private: `Transforms` in place of arithmetic

    @property
    def has_arithmetic(self) -> bool:
        return any([self.scales is not None, self.shifts is not None, self.clip, self.transforms])

    @property
    def casting_in_force(self) -> str:
        """Arithmetic rounds and saturates, so by default it may also go from floats to integers."""
        return "unsafe" if self.has_arithmetic and self.casting == "same_kind" else self.casting

    @property
    def changed(self) -> dict[str, Any]:
        """The options that differ from their defaults, by name."""
        if self is DEFAULTS:
            return {}
        pairs = zip(self._fields, self, DEFAULTS)
        return {
            name: value
            for name, value, default in pairs
            if value is not default and (type(value) is not type(default) or value != default)
        }

    @property
    def own(self) -> list[str]:
        """The options in use that array libraries lack."""
        if self is DEFAULTS:
            return []
        given = [name for name in ("scales", "shifts", "clip", "pad", "transforms") if getattr(self, name) is not None]
        return given + ["broadcast"] * bool(self.broadcast) + ["copy"] * (self.copy is False)

    @property
    def exact_numbers(self) -> str:
        """For cache keys, which must tell -0.0 from 0.0."""
        return repr((self.scales, self.shifts, self.clip)) if self.has_arithmetic else ""

    def checked(self) -> "Options":
        if all(map(operator.is_, self, DEFAULTS)):
            return DEFAULTS
        if self.quantization is not None and (
            not isinstance(self.quantization, list | tuple) or len(self.quantization) != 2
        ):
            raise ValueError(f"quantization is {self.quantization!r}, but must be a pair (scale, zero_point)")
        if self.pad is not None and self.broadcast:
            raise ValueError("pad and broadcast cannot be used together")
        if self.copy not in (True, False, None):
            raise ValueError(f"copy is {self.copy!r}, but must be True, False or None")
        return Options(
            self.dtype,
            one_of(self.casting, "casting", CASTINGS),
            one_of(self.order, "order", ORDERS),
            _factors(self.scales, "scales"),
            _factors(self.shifts, "shifts"),
            _clip(self.clip),
            self.pad if isinstance(self.pad, Pad | None) else Pad(self.pad),
            bool(self.broadcast),
            None if self.copy is None else bool(self.copy),
            None if self.block is None else as_integer(self.block, "block"),
            None if self.quantization is None else tuple(_number(each, "quantization") for each in self.quantization),
            self.transforms,
        )


DEFAULTS = Options()


def per_input(value: Any, name: str, count: int) -> tuple[Any, ...]:
    """A checked option that is given once for all inputs or once for each."""
    if not isinstance(value, tuple):
        return (value,) * count
    if len(value) != count:
        raise ValueError(f"{name} has {len(value)} entries, but there are {count} inputs")
    return value


class Strategy(NamedTuple):
    """How a plan runs its moves. None leaves a choice to the back end."""

    kernel: str | None = None
    launch: str | None = None
    queue: Any = None
    backend: str | None = None  # as the caller named it
    in_order: bool = False  # targets overlap, so one move must end before the next begins


ANY_STRATEGY = Strategy()

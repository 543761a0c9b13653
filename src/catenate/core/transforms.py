"""What a move does to each element on its way. Back ends generate code from these descriptions."""

import math
import struct
from collections.abc import Sequence
from typing import NamedTuple

Number = int | float


class Element(NamedTuple):
    """A type of number that kernels can convert."""

    kind: str  # bool, int, uint, float, bfloat or complex
    size: int  # in bytes
    swapped: bool = False

    @property
    def is_integer(self) -> bool:
        return self.kind in ("bool", "int", "uint")

    @property
    def range(self) -> tuple[int, int]:
        bits = 1 if self.kind == "bool" else 8 * self.size
        return (-(1 << bits - 1), (1 << bits - 1) - 1) if self.kind == "int" else (0, (1 << bits) - 1)

    def __str__(self) -> str:
        return ("swapped_" if self.swapped else "") + self.kind + ("" if self.kind == "bool" else str(8 * self.size))


FLOAT32, FLOAT64 = Element("float", 4), Element("float", 8)
ELEMENTS = {
    str(element): element
    for kind, sizes in {
        "bool": [1],
        "int": [1, 2, 4, 8],
        "uint": [1, 2, 4, 8],
        "float": [2, 4, 8],
        "bfloat": [2],
        "complex": [8, 16],
    }.items()
    for element in (Element(kind, size) for size in sizes)
}
_EXACT_WORK = [Element("int", size) for size in (4, 8, 16)]

CONSTANT_BYTES = 16


class Conversion(NamedTuple):
    """The part of a transform that is compiled in.

    An element is cast to `work`, goes through the `steps` in order, has the target's old value added if the
    conversion `accumulates`, and is cast to `target`. After any step, a cast to an integer rounds half to even,
    saturates and turns NaN into 0. Without `work` it is one plain cast.

    The steps are "add", "subtract", "multiply", "divide", "at_least", "at_most" and "round", each rounded on its
    own. Complex numbers are scaled as a whole and shifted along the real axis.
    """

    source: Element
    target: Element
    work: Element | None = None
    steps: tuple[str, ...] = ()
    accumulates: bool = False

    def __str__(self) -> str:
        stages = [
            self.source,
            self.work,
            *self.steps,
            "accumulate" if self.accumulates else None,
            self.target,
        ]
        return " -> ".join(str(stage) for stage in stages if stage)


class Transform(NamedTuple):
    conversion: Conversion
    constants: tuple[Number, ...] = ()  # one per step; "round" ignores its own

    def packed_constants(self) -> bytes:
        """Each constant in the work type, at the start of `CONSTANT_BYTES` bytes."""
        work = self.conversion.work
        if work is not None and work.is_integer:
            return b"".join(int(c).to_bytes(CONSTANT_BYTES, "little", signed=True) for c in self.constants)
        layout = "<d8x" if work == FLOAT64 else "<f12x"
        return b"".join(struct.pack(layout, _rounded(c, work)) for c in self.constants)

    def __str__(self) -> str:
        return f"{self.conversion}" + (f" with {', '.join(map(repr, self.constants))}" if self.constants else "")


class Transforms:
    """One transform or None per input, given outright. Hashing it is quick."""

    __slots__ = ("_key", "each")

    def __init__(self, each: Sequence[Transform | None]) -> None:
        self.each, self._key = tuple(each), repr(each)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Transforms) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


def _rounded(value: Number, work: Element | None) -> float:
    """`value` as a float, infinite where it is past the range of the work type."""
    limit = 2**1024 - 2**970 if work == FLOAT64 else 2**128 - 2**103
    return (math.inf if value > 0 else -math.inf) if abs(value) >= limit else float(value)


def float_work(source: Element, target: Element) -> Element:
    """float64 where float32 could not tell apart the values of either side."""
    wide = (e.size >= (4 if e.is_integer else 16 if e.kind == "complex" else 8) for e in (source, target))
    return FLOAT64 if any(wide) else FLOAT32


def is_whole(value: Number) -> bool:
    return isinstance(value, int) or value.is_integer()


def with_steps(source: Element, target: Element, work: Element, steps: list[tuple[str, Number]]) -> Transform:
    names, constants = zip(*steps)
    return Transform(Conversion(source, target, work, names), constants)


def arithmetic(
    source: Element,
    target: Element,
    scale: Number | None,
    shift: Number | None,
    low: Number | None,
    high: Number | None,
) -> Transform:
    """`clip(x * scale + shift, low, high)`: exact between integers where every number is whole."""
    given = {"multiply": scale, "add": shift, "at_least": low, "at_most": high}
    steps = [(name, value) for name, value in given.items() if value is not None]
    if source.is_integer and target.is_integer and all(is_whole(value) for _, value in steps):
        return _exact(source, target, 1 if scale is None else int(scale), int(shift or 0), low, high)
    return with_steps(source, target, float_work(source, target), steps)


def _exact(
    source: Element, target: Element, scale: int, shift: int, low: Number | None, high: Number | None
) -> Transform:
    least, most = target.range

    def bound(value: Number | None, default: int) -> int:
        return default if value is None else min(max(int(value), least), most)

    reach = max(max(map(abs, source.range)) * abs(scale) + abs(shift), most, abs(scale))
    work = next((work for work in _EXACT_WORK if reach <= work.range[1]), None)
    if work is None:
        raise ValueError(f"x * {scale} + {shift} is past the 127 bits of exact integer arithmetic")
    steps: list[tuple[str, Number]] = [("multiply", scale), ("add", shift)]
    return with_steps(source, target, work, [*steps, ("at_least", bound(low, least)), ("at_most", bound(high, most))])


def accumulation(source: Element, target: Element) -> Transform:
    """`target += source`."""
    both_integers = source.is_integer and target.is_integer
    work = Element("int", max(source.size, target.size, 2)) if both_integers else float_work(source, target)
    return Transform(Conversion(source, target, work, accumulates=True))

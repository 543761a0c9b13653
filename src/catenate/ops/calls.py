"""One call of a public function, as families pass it around."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from catenate.core import rules
from catenate.core.options import ANY_STRATEGY, DEFAULTS, Options, Strategy

SCALARS = (bool, int, float, complex)


class JoinCall(NamedTuple):
    function: Any  # the public function, through which a changed call can reach the compiled entry
    form: int
    arrays: list[Any]
    axis: int | None
    out: Any
    options: Options
    strategy: Strategy = ANY_STRATEGY

    @property
    def name(self) -> str:
        return str(self.function.__name__)

    def rows(self, shape: tuple[int, ...]) -> int:
        """How many times the inputs take turns in the result, given the shape of one."""
        axis = self.axis or 0
        return math.prod(shape[: axis if axis >= 0 else len(shape) + axis + (self.form == rules.STACK)])


class SplitCall(NamedTuple):
    """A `split` or an `unstack`, or with `inputs` the gradient of a join."""

    function: Any
    form: int
    whole: Any
    axis: int | None
    out: list[Any] | None = None
    lengths: list[int] | None = None  # of the pieces of a `split`
    dtype: Any = None
    inputs: list[Any] | None = None
    requests: Any = "write"
    options: Options = DEFAULTS  # of the join that a gradient goes back through
    strategy: Strategy = ANY_STRATEGY

    @property
    def name(self) -> str:
        return str(self.function.__name__)

    @property
    def join_form(self) -> int:
        return rules.STACK if self.form == rules.UNSTACK else rules.FLAT if self.axis is None else rules.CONCAT

    def rows(self, shape: tuple[int, ...]) -> int:
        """How many times the pieces take turns in a whole of this shape."""
        return math.prod(shape[: self.axis])

    def keys(self, shapes: Sequence[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
        """The index into the whole of each piece, without its padding. The pieces of a flat join come out flat."""
        rooms, pad = self.whole.shape, self.options.pad
        axis = (self.axis or 0) % len(rooms)
        if self.form == rules.UNSTACK:
            return [(*[slice(None)] * axis, index, ...) for index in range(len(shapes))]
        lengths = [math.prod(shape) if self.axis is None else shape[axis] for shape in shapes]
        keys = []
        for shape, length, end in zip(shapes, lengths, itertools.accumulate(lengths)):
            key = [slice(None)] * len(rooms)
            if pad is not None:
                key = [
                    slice(room - own, room) if pad.side == "start" else slice(0, own) for own, room in zip(shape, rooms)
                ]
            key[axis] = slice(end - length, end)
            keys.append(tuple(key))
        return keys

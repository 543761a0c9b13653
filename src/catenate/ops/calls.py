"""One call of a public function, as families pass it around."""

import math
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

    @property
    def is_usual(self) -> bool:
        """Whether it is a `concat` on an axis with nothing else given."""
        plain = self.options is DEFAULTS and self.strategy == ANY_STRATEGY
        return plain and self.form == rules.CONCAT and self.out is None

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
    options: Options = Options()  # of the join that a gradient goes back through
    strategy: Strategy = ANY_STRATEGY

    @property
    def name(self) -> str:
        return str(self.function.__name__)

    @property
    def join_form(self) -> int:
        return rules.STACK if self.form == rules.UNSTACK else rules.FLAT if self.axis is None else rules.CONCAT

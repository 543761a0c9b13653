"""Moves that are tied to shapes but not to addresses, and what a back end makes of them."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import numpy.typing as npt

from catenate.core.moves import MOVE_HEADER_WORDS, Moves
from catenate.core.spec import Spec
from catenate.core.transforms import Transform

Table = npt.NDArray[np.int64]

# The columns of a table of moves. Each dim adds three more: extent, source stride and target stride.
SOURCE, TARGET, SOURCE_SLOT, TARGET_SLOT, TRANSFORM, RUN, KERNEL, RANK = range(MOVE_HEADER_WORDS)


def empty_moves(count: int, capacity: int) -> Table:
    return np.zeros((count, MOVE_HEADER_WORDS + 3 * capacity), np.int64)


def as_moves(table: Table) -> Moves:
    """A record that points into `table`, which the caller keeps alive."""
    return Moves(table.ctypes.data, len(table), (table.shape[1] - MOVE_HEADER_WORDS) // 3)


class Program(NamedTuple):
    """Moves between the arrays that `slots` describes. The slot after the last one holds `constants`."""

    moves: Table
    slots: tuple[Spec, ...]
    transforms: tuple[Transform, ...] = ()
    constants: bytes = b""
    size: int | None = None  # the bytes written, where that is known without adding them up
    runs_once: bool = False  # so a back end may change the table as it runs

    def written_bytes(self) -> Table:
        """Per move."""
        extents = self.moves[:, MOVE_HEADER_WORDS::3]
        in_use = np.arange(extents.shape[1]) < self.moves[:, RANK, None]
        items = np.array([1, *(transform.conversion.target.size for transform in self.transforms)])
        sizes: Table = self.moves[:, RUN] * items[self.moves[:, TRANSFORM]] * extents.prod(axis=1, where=in_use)
        return sizes

    def repeated(self, copies: Sequence[tuple[int, int, Any]]) -> "Program":
        """Each move once per copy, which adds to its source and its target and gives it a transform."""
        moves = self.moves.repeat(len(copies), 0)
        for number, (source, target, _) in enumerate(copies):
            moves[number :: len(copies), [SOURCE, TARGET]] += source, target
            moves[number :: len(copies), TRANSFORM] = number + 1
        return self._replace(moves=moves, transforms=tuple(transform for *_, transform in copies))


class Report(NamedTuple):
    """What a back end chose for a program."""

    kernel: str  # the one that writes the most bytes
    candidates: tuple[str, ...]
    launch: str
    lines: list[str]  # the rest of the explanation


class Executable(Protocol):
    program: Program

    def run(self, arrays: Sequence[Any]) -> None:
        """Run on one array per slot, which the caller has checked against it. None stands in an unused slot."""

    def report(self) -> Report: ...

    def hardware(self) -> str:
        """All that a tuned choice depends on besides the program."""

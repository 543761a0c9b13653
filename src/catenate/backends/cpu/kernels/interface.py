"""What a kernel is."""

from collections.abc import Callable
from typing import NamedTuple

from catenate.backends.cpu.job import Job
from catenate.core.moves import Move

CANNOT = 1 << 60


class Kernel(NamedTuple):
    """A way to run `count` neighbouring moves, of which the first is given.

    `cost(job, move, count)` estimates cycles, or gives CANNOT. `run(job, move, count, part, parts)` does one of
    `parts` shares of the work, and writes no byte outside that share. The selector offers every kernel each move
    alone, and offers a kernel that `takes_bands` the moves that share rows too.
    """

    name: str
    needs: str
    cost: Callable[[Job, Move, int], int]
    run: Callable[[Job, Move, int, int, int], None]
    takes_bands: bool = False

"""Sends CUDA arrays to their own library, unless a plan asks for the back end."""

from collections.abc import Sequence
from typing import Any

from catenate.adapters.cuda import NOT_ASKED
from catenate.core.options import ANY_STRATEGY
from catenate.core.program import Executable, Program, Report, empty_moves
from catenate.ops.arrays import ArrayFamily
from catenate.ops.calls import JoinCall, SplitCall


class LeftToLibrary:
    """What a plan holds where it has not asked. Its calls are handed over before they would reach this."""

    program = Program(empty_moves(0, 0), ())

    def __init__(self, library: str) -> None:
        self._library = library

    def report(self) -> Report:
        return Report(self._library, (), f"by {self._library}", [NOT_ASKED])

    def hardware(self) -> str:
        raise TypeError(f"{NOT_ASKED}, so there is nothing to tune")

    def run(self, arrays: Sequence[Any]) -> None:
        raise TypeError(NOT_ASKED)


class CudaFamily(ArrayFamily):
    def is_left_to_library(self, call: JoinCall | SplitCall) -> bool:
        if call.strategy.backend == "cuda" or not call.options.copy:  # a view needs no kernel
            return False
        if call.options.own or call.strategy != ANY_STRATEGY:
            self.note_hand_over(call, NOT_ASKED)  # raises
        return True

    def prepare(self, call: JoinCall) -> Executable:
        copying = call._replace(options=call.options._replace(copy=True))
        return LeftToLibrary(self.name) if self.is_left_to_library(copying) else super().prepare(call)

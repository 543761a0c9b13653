"""A program made ready for the CPU, to run on any arrays that fit its slots."""

import ctypes
from collections.abc import Callable, Sequence
from ctypes import addressof
from typing import Any

import numpy as np

from catenate.backends.cpu.execute import execute
from catenate.backends.cpu.job import ANY_KERNEL, ANY_LAUNCH, FUSED, LIMITS, PER_INPUT, Job
from catenate.backends.cpu.kernels.conversions import converters
from catenate.backends.cpu.kernels.table import NAMES
from catenate.backends.cpu.system import memcpy
from catenate.core.moves import Moves, move_at, move_bytes
from catenate.core.options import Strategy, one_of
from catenate.core.program import Program, Report, as_moves
from catenate.core.records import Words, compiled, unit
from catenate.jit.loader import fingerprint, native


def kernel_number(strategy: Strategy) -> int:
    return ANY_KERNEL if strategy.kernel is None else NAMES.index(one_of(strategy.kernel, "kernel", NAMES))


def launch_number(strategy: Strategy) -> int:
    return (
        PER_INPUT if strategy.in_order else {None: ANY_LAUNCH, "fused": FUSED, "per_input": PER_INPUT}[strategy.launch]
    )


@compiled
def place_moves(moves: Moves, program: Moves, addresses: Words) -> None:
    """Copy a program's moves, and add to each offset the address of its slot."""
    if moves.address != program.address:
        memcpy(moves.address, program.address, program.count * move_bytes(program.capacity))
    for index in range(moves.count):
        move = move_at(moves, index)
        move.source += addresses[move.source_slot]
        move.target += addresses[move.target_slot]


@unit
def _run_at(job: Job, program: Moves, addresses: Words) -> bool:
    place_moves(job.moves, program, addresses)
    return execute(job)


class CpuExecutable:
    def __init__(self, program: Program, strategy: Strategy, address_of: Callable[[Any], int]) -> None:
        self.program = program
        self.strategy = strategy
        self._address_of = address_of
        self._converters = converters(program.transforms)
        self.constants = ctypes.create_string_buffer(program.constants)
        self._moves = as_moves(program.moves)
        self._job = Job(
            converters=addressof(self._converters) if program.transforms else 0,
            size=int(program.written_bytes().sum()) if program.size is None else program.size,
            kernel=kernel_number(strategy),
            launch=launch_number(strategy),
        )

    def new_job(self, moves: Moves) -> Job:
        job = Job.from_buffer_copy(self._job)
        job.moves = moves
        job.threads = 1 if self.strategy.in_order else LIMITS.threads
        return job

    def run(self, arrays: Sequence[Any]) -> None:
        addresses = [0 if array is None else self._address_of(array) for array in arrays]
        words = (ctypes.c_int64 * (len(arrays) + 1))(*addresses, addressof(self.constants))
        placed = self.program.moves if self.program.runs_once else np.empty_like(self.program.moves)
        if not native(_run_at, holds_gil=False)(self.new_job(as_moves(placed)), self._moves, words):
            raise MemoryError(f"there is no memory to schedule {len(placed)} moves")

    def hardware(self) -> str:
        return f"{fingerprint()} {LIMITS.threads} threads {LIMITS.own_cache} {LIMITS.last_cache}"

    def report(self) -> Report:
        from catenate.backends.cpu.report import report

        moves = self.program.moves.copy()
        return report(self.new_job(as_moves(moves)))

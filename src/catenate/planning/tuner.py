"""Times a plan's candidates on scratch arrays, and remembers the winner for this hardware."""

import hashlib
import json
import math
import time
from collections.abc import Callable
from typing import Any

from catenate.adapters.adapter import Adapter
from catenate.core import diskcache
from catenate.core.options import Strategy
from catenate.core.program import Executable

_ROUNDS = 5
_SECONDS_PER_ROUND = 0.002
_MARGIN = 0.95  # a candidate must beat the selector's own choice by more than noise


def _seconds(adapter: Adapter, executable: Executable, arrays: list[Any]) -> float:
    start, calls = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < _SECONDS_PER_ROUND or not calls:
        executable.run(arrays)
        adapter.wait(arrays[-1])
        calls += 1
    return elapsed / calls


def _race(adapter: Adapter, rivals: dict[Strategy, Executable]) -> Strategy:
    default, first = next(iter(rivals.items()))
    arrays = [adapter.scratch(spec, default.queue) for spec in first.program.slots]
    best = dict.fromkeys(rivals, math.inf)
    for _ in range(_ROUNDS):
        for strategy, executable in rivals.items():
            best[strategy] = min(best[strategy], _seconds(adapter, executable, arrays))
    best[default] *= _MARGIN
    return min(best, key=best.__getitem__)


def best_strategy(
    adapter: Adapter, executable: Executable, prepare: Callable[[Strategy], Executable], default: Strategy
) -> Strategy:
    program = executable.program
    moves = hashlib.sha256(program.moves.tobytes()).hexdigest()
    key = f"tuned {moves} {[each.conversion for each in program.transforms]} {default.launch} {executable.hardware()}"
    if (stored := diskcache.read(key)) is not None:
        return default._replace(**json.loads(stored))
    launches = [default.launch] if default.launch else [None, "per_input"]
    kernels = [None, *executable.report().candidates]
    strategies = [default._replace(kernel=kernel, launch=launch) for launch in launches for kernel in kernels]
    winner = _race(adapter, {strategy: prepare(strategy) for strategy in strategies})
    diskcache.write(key, json.dumps({"kernel": winner.kernel, "launch": winner.launch}).encode())
    return winner

"""What the OpenCL and CUDA executables share: their schedules, and the report on them."""

import functools
import operator
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable

from catenate.backends.gpu.bands import BAND_KERNELS, find_bands
from catenate.backends.gpu.schedule import Schedule, boxes_of, is_fused, schedule
from catenate.backends.gpu.selector import KERNELS
from catenate.backends.gpu.traits import TILE_BYTES, VECTOR_BYTES, Traits
from catenate.core.options import Strategy, one_of
from catenate.core.program import Program, Report

_MOST_LISTED = 4


def alignment_of(addresses: Iterable[int]) -> int:
    bits = functools.reduce(operator.or_, addresses, VECTOR_BYTES)
    return bits & -bits


class GpuExecutable(ABC):
    def __init__(self, program: Program, strategy: Strategy) -> None:
        if strategy.kernel is not None:
            one_of(strategy.kernel, "kernel", tuple(KERNELS))
        self.program, self.strategy = program, strategy
        self._schedules: dict[tuple[Traits, int], Schedule] = {}

    @abstractmethod
    def traits(self) -> Traits:
        """Of the device that the program was planned for."""

    def schedule(self, traits: Traits, alignment: int = VECTOR_BYTES) -> Schedule:
        key = traits, alignment
        if key not in self._schedules:
            self._schedules[key] = schedule(self.program, self.strategy, traits, alignment)
        return self._schedules[key]

    def _can_serve(self, name: str, traits: Traits) -> bool:
        boxes = boxes_of(self.program, VECTOR_BYTES)
        if name in BAND_KERNELS:
            return is_fused(self.strategy) and any(find_bands(name, self.program.moves, boxes, traits))
        return any(KERNELS[name].choose(box, traits) for box in set(boxes))

    def report(self) -> Report:
        traits, forced = self.traits(), self.strategy.kernel
        routines, launches, choices, *_ = self.schedule(traits)
        written: Counter[str] = Counter()
        for choice, size in zip(choices, self.program.written_bytes().tolist()):
            written[choice.routine.kernel] += size
        # Where nothing moves, any kernel will do.
        candidates = tuple(name for name in KERNELS if not choices or self._can_serve(name, traits))

        def verdict(name: str) -> str:
            if written[name]:
                return f"{'forced' if name == forced else 'chosen'} for {written[name]:,} bytes"
            kernel = KERNELS[name]
            return f"lost: suits {kernel.suits}" if name in candidates else f"cannot serve: needs {kernel.needs}"

        used = {choice.routine for choice in choices}
        sizes = [f"global {each.groups * traits.group_size:,}, local {traits.group_size}" for each in launches]
        lines = [
            *(f"  {name}: {verdict(name)}" for name in KERNELS),
            f"device: {traits.name}",
            f"constants: GROUP_SIZE={traits.group_size}, {VECTOR_BYTES}-byte vectors, {TILE_BYTES:,}-byte tiles",
            *(f"  {routine}" for routine in routines if routine in used),
            f"launches: {len(launches):,}",
            *(f"  work size: {size}" for size in sizes[:_MOST_LISTED]),
            *[f"  and {len(sizes) - _MOST_LISTED:,} more"] * (len(sizes) > _MOST_LISTED),
        ]
        kernel = forced or max(written, key=written.__getitem__, default="rows")
        return Report(kernel, candidates, "fused" if is_fused(self.strategy) else "per_input", lines)

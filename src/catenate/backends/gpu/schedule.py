"""Turns a program into launches, and the table that they read."""

import functools
import math
import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from catenate.backends.gpu import records
from catenate.backends.gpu.bands import BAND_KERNELS, find_bands
from catenate.backends.gpu.conversions import check_supported
from catenate.backends.gpu.records import Dim, Routine, copying
from catenate.backends.gpu.selector import Box, Choice, choose, choose_for_band, repays_band
from catenate.backends.gpu.traits import VECTOR_BYTES, Traits
from catenate.core import program as columns
from catenate.core.moves import MOVE_HEADER_WORDS
from catenate.core.options import Strategy
from catenate.core.program import Program, Table
from catenate.core.records import WORD

_MOST_GROUPS = (1 << 31) - 1

# Lengths decide among these, so a source has all of them or none, and new lengths need no build.
_COPIES = (
    *(Routine("rows", copying(size)) for size in (1, 2, 4)),
    *(Routine("strided", copying(size)) for size in (1, 2, 4, 8, 16)),
)


class Launch(NamedTuple):
    argument: bytes  # the kernel's `launch`
    groups: int
    slots: tuple[int, ...]  # whose buffers are the kernel's other arguments, where it has any


class Schedule(NamedTuple):
    routines: tuple[Routine, ...]
    launches: list[Launch]
    choices: list[Choice]  # per move
    table: Table  # whose sources and targets are offsets from their slots
    slots: Table  # per move, of its source and its target

    def placed(self, addresses: Sequence[int]) -> Table:
        """The table for arrays at these addresses or offsets, one per slot."""
        table = self.table.copy()
        rows = table[: len(self.slots) * records.ROW_WORDS].reshape(-1, records.ROW_WORDS)
        rows[:, :2] += np.array([*addresses, 0], np.int64)[self.slots]
        return table


def boxes_of(program: Program, alignment: int) -> list[Box]:
    """`alignment` divides the address of every slot."""
    conversions = [None, *(transform.conversion for transform in program.transforms)]
    known: dict[tuple[int, ...], Box] = {}
    boxes = []
    for move in program.moves.tolist():
        alignments = math.gcd(move[columns.SOURCE], alignment), math.gcd(move[columns.TARGET], alignment)
        key = (*alignments, *move[columns.TRANSFORM :])
        if key not in known:
            starts = range(MOVE_HEADER_WORDS, MOVE_HEADER_WORDS + 3 * move[columns.RANK], 3)
            dims = tuple(Dim(*move[start : start + 3]) for start in starts)
            known[key] = Box(conversions[move[columns.TRANSFORM]], move[columns.RUN], dims, *alignments)
        boxes.append(known[key])
    return boxes


def is_fused(strategy: Strategy) -> bool:
    return strategy.launch != "per_input" and not strategy.in_order


def _choices(program: Program, strategy: Strategy, traits: Traits, alignment: int) -> list[Choice]:
    boxes, forced = boxes_of(program, alignment), strategy.kernel
    choices = [choose(box, traits, forced) for box in boxes]
    if not is_fused(strategy) or not any(box.dims for box in boxes):
        return choices
    for kernel in BAND_KERNELS:
        for band in find_bands(kernel, program.moves, boxes, traits) if forced in (None, kernel) else ():
            members = boxes[band.start : band.stop]
            is_free = all(choices[index].routine.kernel not in BAND_KERNELS for index in band)
            if is_free and (forced or repays_band(members, traits)):
                choices[band.start : band.stop] = choose_for_band(kernel, members, traits)
    return choices


@functools.lru_cache(256)
def _routines(chosen: frozenset[Routine], traits: Traits) -> tuple[Routine, ...]:
    routines = set(chosen)
    for _, conversion, aligned in chosen:
        check_supported(conversion, traits)
        if aligned:
            alike = (Routine("rows", conversion), Routine("strided", conversion))
            routines.update(_COPIES if conversion.source.kind == "bits" else alike)
    return tuple(sorted(routines, key=repr))


def _batches(
    pairs: list[list[int]], choices: Sequence[Choice], strategy: Strategy, traits: Traits, constants_slot: int
) -> Iterator[tuple[range, set[int]]]:
    """The moves of each launch, with the slots that they use. `pairs` holds each move's two slots."""
    most, fused = traits.most_buffers or constants_slot, is_fused(strategy)
    first, groups = 0, 0
    slots: set[int] = set()
    for index, choice in enumerate(choices):
        if not choice.groups:
            continue
        own = {slot for pair in pairs[index : index + (choice.walk.members or 1)] for slot in pair} - {constants_slot}
        count = len(slots) + len(own - slots)
        fits = count <= most if fused else count == len(slots) and not strategy.in_order
        if slots and not (fits and groups + choice.groups <= _MOST_GROUPS):
            yield range(first, index), slots
            first, groups, slots = index, 0, set()
        slots |= own
        groups += choice.groups
    if slots:
        yield range(first, len(choices)), slots


def _words(data: bytes) -> list[int]:
    """In whole vectors, so that what follows stays aligned."""
    return memoryview(data + bytes(-len(data) % VECTOR_BYTES)).cast("q").tolist()


def _walks(program: Program, choices: Sequence[Choice], routines: Sequence[Routine]) -> tuple[list[int], list[int]]:
    """The words that follow the rows, and where each move's Walk starts."""
    start, words = len(choices) * records.ROW_WORDS, _words(program.constants)
    constants = [0]
    for transform in program.transforms:
        constants.append(start + len(words))
        words += _words(transform.packed_constants())
    known: dict[tuple[Choice, int], int] = {}
    positions = []
    for key in zip(choices, program.moves[:, columns.TRANSFORM].tolist()):
        positions.append(known.setdefault(key, start + len(words)))
        if positions[-1] == start + len(words):
            (routine, walk, outer, _), transform = key
            words += walk._replace(routine=routines.index(routine), constants=constants[transform], rank=len(outer))
            words += (word for dim in outer for word in dim)
    return words, positions


def schedule(program: Program, strategy: Strategy, traits: Traits, alignment: int) -> Schedule:
    choices = _choices(program, strategy, traits, alignment)
    routines = _routines(frozenset(choice.routine for choice in choices), traits)
    rest, walks = _walks(program, choices, routines)
    offsets = program.moves[:, columns.SOURCE : columns.TARGET + 1].tolist()
    pairs = program.moves[:, columns.SOURCE_SLOT : columns.TARGET_SLOT + 1].tolist()
    constants_slot, constants_offset = len(program.slots), len(choices) * records.ROW_WORDS * WORD
    launches = []
    rows: list[int] = []
    for batch, used in _batches(pairs, choices, strategy, traits, constants_slot):
        buffers = tuple(sorted(used)) if traits.most_buffers else ()
        numbers = {slot: number for number, slot in enumerate(buffers)} | {constants_slot: records.TABLE_BUFFER}
        groups = 0
        for index in batch:
            (source, target), (source_slot, target_slot) = offsets[index], pairs[index]
            links = records.links(walks[index], numbers.get(source_slot, 0), numbers.get(target_slot, 0))
            rows += source + constants_offset * (source_slot == constants_slot), target, groups, links
            groups += choices[index].groups
        even = all(choices[index].groups * len(batch) == groups for index in batch) * groups // len(batch)
        launches.append(Launch(struct.pack("4I", batch.start, len(batch), even, 0), groups, buffers))
    slots = program.moves[:, columns.SOURCE_SLOT : columns.TARGET_SLOT + 1]
    return Schedule(routines, launches, choices, np.array(rows + rest, np.int64), slots)

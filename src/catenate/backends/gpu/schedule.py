"""Turns a program into launches, and the table that they read."""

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
    places: Table  # the positions of those offsets
    place_slots: Table

    def placed(self, addresses: Sequence[int]) -> Table:
        """The table for arrays at these addresses or offsets, one per slot."""
        table = self.table.copy()
        table[self.places] += np.array(addresses, np.int64)[self.place_slots]
        return table


def boxes_of(program: Program, alignment: int) -> list[Box]:
    """`alignment` divides the address of every slot."""
    conversions = [None, *(transform.conversion for transform in program.transforms)]
    rows = program.moves.copy()
    offsets = rows[:, [columns.SOURCE, columns.TARGET]] | alignment
    rows[:, [columns.SOURCE, columns.TARGET]] = offsets & -offsets
    rows[:, [columns.SOURCE_SLOT, columns.TARGET_SLOT]] = 0
    keys = list(map(tuple, rows.tolist()))

    def box(row: tuple[int, ...]) -> Box:
        starts = range(MOVE_HEADER_WORDS, MOVE_HEADER_WORDS + 3 * row[columns.RANK], 3)
        dims = tuple(Dim(*row[start : start + 3]) for start in starts)
        return Box(
            conversions[row[columns.TRANSFORM]], row[columns.RUN], dims, row[columns.SOURCE], row[columns.TARGET]
        )

    distinct = {key: box(key) for key in set(keys)}
    return [distinct[key] for key in keys]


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


def _routines(choices: Sequence[Choice]) -> tuple[Routine, ...]:
    used = {choice.routine for choice in choices}
    for conversion in {routine.conversion for routine in used if routine.aligned}:
        alike = (Routine("rows", conversion), Routine("strided", conversion))
        used.update(_COPIES if conversion.source.kind == "bits" else alike)
    return tuple(sorted(used, key=repr))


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
    return list(np.frombuffer(data + bytes(-len(data) % VECTOR_BYTES), np.int64).tolist())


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
    routines = _routines(choices)
    for routine in routines:
        check_supported(routine.conversion, traits)
    slots, constants_slot = program.moves[:, [columns.SOURCE_SLOT, columns.TARGET_SLOT]], len(program.slots)
    rest, walks = _walks(program, choices, routines)
    rows = np.zeros((len(choices), records.ROW_WORDS), np.int64)
    groups = np.array([choice.groups for choice in choices], np.int64)
    numbers = np.zeros(constants_slot + 1, np.int64)
    numbers[constants_slot] = records.TABLE_BUFFER
    launches = []
    for batch, used in _batches(slots.tolist(), choices, strategy, traits, constants_slot):
        span, buffers = slice(batch.start, batch.stop), sorted(used) if traits.most_buffers else []
        numbers[buffers] = range(len(buffers))
        ends = groups[span].cumsum()
        rows[span, records.FIRST_GROUP] = ends - groups[span]
        source, target = numbers[slots[span]].T
        rows[span, records.LINKS] = source << records.SOURCE_BUFFER_SHIFT | target << records.TARGET_BUFFER_SHIFT
        even = int(ends[0]) if (groups[span] == ends[0]).all() else 0
        launches.append(Launch(struct.pack("4I", batch.start, len(batch), even, 0), int(ends[-1]), tuple(buffers)))
    rows[:, records.LINKS] |= np.array(walks, np.int64)
    in_table = slots == constants_slot
    offsets = program.moves[:, [columns.SOURCE, columns.TARGET]]
    rows[:, [records.SOURCE, records.TARGET]] = offsets + in_table * rows.size * WORD
    moves, sides = np.nonzero(~in_table)
    table = np.concatenate([rows.ravel(), np.array(rest, np.int64)])
    return Schedule(routines, launches, choices, table, moves * records.ROW_WORDS + sides, slots[moves, sides])

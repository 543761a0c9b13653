"""A few short dims of narrow runs, listed once as offsets and then repeated along the other dims."""

from ctypes import addressof
from typing import Annotated

from catenate.backends.cpu.job import Job, converter_of, source_item, target_item
from catenate.backends.cpu.kernels.copying import copy_block, copy_bytes
from catenate.backends.cpu.kernels.interface import CANNOT, Kernel
from catenate.backends.cpu.kernels.lines import LINE_COST, Line, first_line, next_line
from catenate.backends.cpu.kernels.strided import move_runs
from catenate.backends.cpu.workspace import CONVERTING_BYTES, fitting_a_table, workspace
from catenate.core.moves import PLAIN, Move, run_count, without_dim
from catenate.core.records import Record, Words, at, compiled, inlined, record

_MOST_RUNS = 64
_WIDEST_RUN = 32  # bytes


@fitting_a_table
@record
class Pattern(Record):
    count: int
    sources: Annotated[Words, _MOST_RUNS]
    targets: Annotated[Words, _MOST_RUNS]
    packed: Annotated[Words, _MOST_RUNS]  # side by side, before a conversion
    converted: Annotated[Words, _MOST_RUNS]
    outer: Move
    line: Line


@compiled
def _listed_dims(move: Move) -> int:
    """How many dims fit a pattern. The last never does, so that threads have something to share."""
    count = 1
    for k in range(move.rank - 1):
        count *= move.dims[k].extent
        if count > _MOST_RUNS:
            return k
    return max(move.rank - 1, 0)


@compiled
def cost(job: Job, move: Move, count: int) -> int:
    listed = _listed_dims(move)
    if listed == 0 or move.run * max(source_item(job, move), target_item(job, move)) > _WIDEST_RUN:
        return CANNOT
    if move.transform != PLAIN and converter_of(job, move).accumulates:
        return CANNOT
    size = 1
    for k in range(listed):
        size *= move.dims[k].extent
    repeats = run_count(move) // size
    passes = (2 + (move.transform != PLAIN)) * (1 + (move.run & move.run - 1 != 0))
    return 40 + 3 * size + repeats * (4 + size * passes // 2) + 2 * LINE_COST * repeats // move.dims[listed].extent


@compiled
def _list_runs(pattern: Pattern, move: Move, source_run: int, target_run: int) -> bool:
    """Whether the runs leave no gap in the target."""
    count = 1
    pattern.sources[0] = pattern.targets[0] = 0
    for k in range(_listed_dims(move)):
        dim = move.dims[k]
        for index in range(count, count * dim.extent):
            pattern.sources[index] = pattern.sources[index - count] + dim.source_stride
            pattern.targets[index] = pattern.targets[index - count] + dim.target_stride
        count *= dim.extent
        without_dim(pattern.outer, pattern.outer if k else move, 0)
    pattern.count = count
    is_dense = pattern.outer.dims[0].target_stride == count * target_run
    for index in range(count):
        pattern.packed[index] = index * source_run
        pattern.converted[index] = index * target_run
        is_dense &= pattern.targets[index] == index * target_run
    return is_dense


@inlined
def _copy_blocks(target: int, source: int, targets: Words, sources: Words, count: int, size: int) -> None:
    for index in range(count):
        copy_block(target + targets[index], source + sources[index], size)


@compiled
def _repeat(
    target: int, source: int, targets: Words, sources: Words, count: int, run: int, rows: int, down: int, across: int
) -> None:
    """Copy the listed runs `rows` times, with the target moving on by `down` and the source by `across`."""
    for _ in range(rows):
        if run == 4:
            _copy_blocks(target, source, targets, sources, count, 4)
        elif run == 1:
            _copy_blocks(target, source, targets, sources, count, 1)
        elif run == 2:
            _copy_blocks(target, source, targets, sources, count, 2)
        elif run == 8:
            _copy_blocks(target, source, targets, sources, count, 8)
        elif run == 16:
            _copy_blocks(target, source, targets, sources, count, 16)
        else:
            for index in range(count):
                copy_bytes(target + targets[index], source + sources[index], run)
        target += down
        source += across


@compiled
def run(job: Job, move: Move, count: int, part: int, parts: int) -> None:
    memory = workspace()
    pattern = at(Pattern, addressof(memory.tables))
    packed, converted = addressof(memory.packed), addressof(memory.converted)
    source_run, target_run = move.run * source_item(job, move), move.run * target_item(job, move)
    is_dense = _list_runs(pattern, move, source_run, target_run)
    line, size = pattern.line, pattern.count
    first_line(line, job, pattern.outer, part, parts)
    while line.count:
        target, source, down, across = line.target, line.source, line.target_pitch, line.source_pitch
        if move.transform == PLAIN:
            _repeat(target, source, pattern.targets, pattern.sources, size, move.run, line.count, down, across)
        else:
            rows = line.count = min(line.count, CONVERTING_BYTES // (size * max(source_run, target_run)))
            _repeat(packed, source, pattern.packed, pattern.sources, size, source_run, rows, size * source_run, across)
            move_runs(job, move, target if is_dense else converted, packed, 1, rows * size * move.run, 0, 0)
            if not is_dense:
                pitch = size * target_run
                _repeat(target, converted, pattern.targets, pattern.converted, size, target_run, rows, down, pitch)
        next_line(line, pattern.outer)


KERNEL = Kernel("pattern", f"runs of at most {_WIDEST_RUN} bytes, and a short dim inside another", cost, run)

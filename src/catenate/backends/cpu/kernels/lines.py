"""Walks one share of a move as lines: evenly spaced runs, which a kernel handles in one loop."""

from typing import Annotated

from catenate.backends.cpu.job import Job, source_item, target_item
from catenate.backends.cpu.system import LINE
from catenate.core.moves import Move, run_count
from catenate.core.operands import MAX_RANK
from catenate.core.records import Record, Words, compiled, inlined, record

_LONG_RUN = 1024  # elements; only a run this long may be shared between parts
LINE_COST = 16  # cycles to step from one line to the next


@record
class Line(Record):
    source: int
    target: int
    count: int  # of runs; 0 once the share is done
    run: int
    source_pitch: int
    target_pitch: int
    source_item: int
    target_item: int
    skipped: int  # elements of the current run that belong to an earlier share
    left: int  # elements
    index: Annotated[Words, MAX_RANK]


@compiled
def cut(total: int, part: int, parts: int, multiple: int) -> int:
    """Where share `part` of `total` begins."""
    if part == 0 or part == parts:
        return total if part else 0
    blocks = (total + multiple - 1) // multiple
    return min(total, (blocks // parts * part + blocks % parts * part // parts) * multiple)


@compiled
def line_count(move: Move) -> int:
    count = 1
    for k in range(1, move.rank):
        count *= move.dims[k].extent
    return count


@inlined
def _measure(line: Line, move: Move) -> None:
    line.run = min(move.run - line.skipped, line.left)
    if line.run < move.run or move.rank == 0:
        line.count = int(line.left > 0)
    else:
        line.count = move.dims[0].extent - line.index[0]
        if line.count * move.run > line.left:
            line.count = line.left // move.run


@compiled
def first_line(line: Line, job: Job, move: Move, part: int, parts: int) -> None:
    runs = run_count(move)
    if move.run >= _LONG_RUN:
        begin = cut(runs * move.run, part, parts, LINE)
        line.left = cut(runs * move.run, part + 1, parts, LINE) - begin
        position = begin // move.run
        line.skipped = begin - position * move.run
    else:
        multiple = LINE if runs >= 4 * LINE * parts else 1
        position = cut(runs, part, parts, multiple)
        line.left = (cut(runs, part + 1, parts, multiple) - position) * move.run
        line.skipped = 0
    line.source_item = source_item(job, move)
    line.target_item = target_item(job, move)
    line.source = move.source + line.skipped * line.source_item
    line.target = move.target + line.skipped * line.target_item
    line.source_pitch = move.dims[0].source_stride if move.rank else 0
    line.target_pitch = move.dims[0].target_stride if move.rank else 0
    for k in range(move.rank):
        dim = move.dims[k]
        index = position
        position = 0 if index < dim.extent else index // dim.extent
        index -= position * dim.extent
        line.index[k] = index
        line.source += index * dim.source_stride
        line.target += index * dim.target_stride
    _measure(line, move)


@compiled
def next_line(line: Line, move: Move) -> None:
    """Step past `line.count` runs. A kernel that handled fewer lowers that count first."""
    line.left -= line.count * line.run
    line.source -= line.skipped * line.source_item
    line.target -= line.skipped * line.target_item
    line.skipped = 0
    step = line.count
    for k in range(move.rank):
        dim = move.dims[k]
        wraps = line.index[k] + step == dim.extent
        if wraps:
            step -= dim.extent
        line.index[k] += step
        line.source += step * dim.source_stride
        line.target += step * dim.target_stride
        if not wraps:
            break
        step = 1
    _measure(line, move)

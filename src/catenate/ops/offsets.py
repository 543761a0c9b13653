"""The levels of offsets that cut a ragged array."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from catenate.core.program import Table
from catenate.ops.join import concat

_FEW = 128  # Python handles this many numbers sooner than NumPy gets started


def _rises(level: Table) -> bool:
    if len(level) > _FEW:
        return not (level[1:] < level[:-1]).any()
    numbers = level.tolist()
    return bool(numbers == sorted(numbers))


def checked_offsets(offsets: Any, shape: tuple[int, ...]) -> list[Table]:
    """Copies as int64, for values of this shape. A message goes on from the offsets' name."""
    if not shape:
        raise ValueError(" cut rows, but the values have shape ()")
    if not isinstance(offsets, (list, tuple, np.ndarray)) or len(offsets) == 0 or not hasattr(offsets[0], "__len__"):
        raise ValueError(" must be a list of levels, such as [[0, 2, 5]]")
    levels, rows = list(offsets), shape[0]
    for number in range(len(levels) - 1, -1, -1):
        level = np.asarray(levels[number])
        if level.ndim != 1 or level.size == 0 or level.dtype.kind not in "iu":
            raise ValueError(f"[{number}] must be a list of integers that starts with 0")
        level = levels[number] = level.astype(np.int64)
        if level.item(0) != 0:
            raise ValueError(f"[{number}] starts at {level[0]}, but must start at 0")
        if not _rises(level):
            place = (level[1:] < level[:-1]).argmax()
            raise ValueError(f"[{number}] falls from {level[place]} to {level[place + 1]} at entry {place + 1}")
        if level.item(-1) != rows:
            counted = "rows" if number == len(levels) - 1 else "sequences in the next level"
            raise ValueError(f"[{number}] ends at {level[-1]}, but there are {rows} {counted}")
        rows = len(level) - 1
    return levels


def offsets_from(lengths: Any) -> Table:
    if len(lengths) <= _FEW:
        return np.array([0, *itertools.accumulate(lengths)], np.int64)
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def merged(levels: Sequence[Table]) -> Table:
    """One level of several arrays that are joined end to end."""
    parts, start = [levels[0]], levels[0].item(-1)
    for level in levels[1:]:
        parts.append(level[1:] + start)
        start += level.item(-1)
    return concat(parts)  # type: ignore[no-any-return]

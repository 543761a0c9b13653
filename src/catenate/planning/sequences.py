"""Programs that rearrange the sequences of ragged arrays."""

import math
from collections.abc import Sequence

import numpy as np

from catenate.core import sequences
from catenate.core.program import Program, Table, as_moves, empty_moves
from catenate.core.records import words_at
from catenate.core.spec import Spec
from catenate.jit.loader import native
from catenate.planning.layout import check_size

_MOST_FILL_BYTES = 1 << 14


def _row_bytes(spec: Spec) -> int:
    return int(math.prod(spec.shape[1:]) * spec.dtype.itemsize)


def interleaving(specs: Sequence[Spec], cuts: Sequence[Table]) -> Program:
    count, table = len(cuts[0]) - 1, np.stack(cuts)
    rows = empty_moves(count * len(specs) + 1, 0)
    moves = as_moves(rows)
    native(sequences.lower_interleaving)(moves, words_at(table.ctypes.data), len(specs), count, _row_bytes(specs[0]))
    joined = specs[0]._replace(shape=(sum(spec.shape[0] for spec in specs), *specs[0].shape[1:]))
    return Program(rows[: moves.count], (*specs, joined), size=joined.nbytes, runs_once=True)


def padding(spec: Spec, cuts: Table, fill: bytes) -> Program:
    count, longest, row_bytes = len(cuts) - 1, int(np.diff(cuts).max(initial=0)), _row_bytes(spec)
    padded = spec._replace(shape=(count, longest, *spec.shape[1:]))
    check_size(padded, "the result")
    constants = fill * -(-min(longest * row_bytes, _MOST_FILL_BYTES) // len(fill))
    repeats = longest * row_bytes > len(constants)
    rows = empty_moves(count * (2 + repeats) + 1, repeats)
    moves = as_moves(rows)
    native(sequences.lower_padding)(moves, words_at(cuts.ctypes.data), count, row_bytes, longest, len(constants))
    return Program(rows[: moves.count], (spec, padded), constants=constants, size=padded.nbytes, runs_once=True)

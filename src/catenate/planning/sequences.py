"""Programs that rearrange the sequences of ragged arrays."""

import math
from collections.abc import Sequence

import numpy as np

from catenate.core import sequences
from catenate.core.moves import Moves
from catenate.core.program import Program, Table, empty_moves
from catenate.core.records import words_at
from catenate.core.spec import Spec
from catenate.jit.loader import native
from catenate.planning.layout import check_size


def rearrangement(specs: Sequence[Spec], cuts: Sequence[Table], fill: bytes) -> Program:
    """With a `fill`, the padding of one input. With none, the interleaving of all."""
    table, row = np.stack(cuts), specs[0].shape[1:]
    count, longest = table.shape[1] - 1, int(np.diff(table).max(initial=0))
    result = specs[0]._replace(shape=(count, longest, *row) if fill else (int(table[:, -1].sum()), *row))
    check_size(result, "the result")
    moves, row_bytes = Moves(), math.prod(row) * result.dtype.itemsize
    sequences.size_sequence_moves(moves, len(specs), count, longest * row_bytes, len(fill))
    rows = empty_moves(moves.count, moves.capacity)
    moves.address = rows.ctypes.data
    native(sequences.lower_sequences)(
        moves, words_at(table.ctypes.data), len(specs), count, row_bytes, longest, len(fill)
    )
    return Program(rows[: moves.count], (*specs, result), constants=fill, size=result.nbytes, runs_once=True)

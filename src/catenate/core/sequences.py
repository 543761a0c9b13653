"""Sequences of rows as moves. Each array is C-contiguous, and `cuts` are the rising row offsets of its sequences."""

from catenate.core.moves import PLAIN, Moves, move_at, set_dim
from catenate.core.records import Words, inlined, unit


@inlined
def _add_block(moves: Moves, source_slot: int, source: int, target_slot: int, target: int, size: int) -> None:
    move = move_at(moves, moves.count)
    move.source = source
    move.target = target
    move.source_slot = source_slot
    move.target_slot = target_slot
    move.transform = PLAIN
    move.run = size
    move.rank = 0
    moves.count += size > 0


@inlined
def _lower_interleaving(moves: Moves, cuts: Words, inputs: int, sequences: int, row_bytes: int) -> None:
    """Sequence 0 of every input, then sequence 1, and so on. `cuts` has a row per input."""
    moves.count = 0
    target = 0
    for sequence in range(sequences):
        for slot in range(inputs):
            start = cuts[slot * (sequences + 1) + sequence] * row_bytes
            size = cuts[slot * (sequences + 1) + sequence + 1] * row_bytes - start
            _add_block(moves, slot, start, inputs, target, size)
            target += size


@inlined
def _lower_padding(moves: Moves, cuts: Words, sequences: int, row_bytes: int, longest: int, fill_bytes: int) -> None:
    """Each sequence, then its margin from `fill_bytes` of constants. A margin longer than those needs one dim."""
    moves.count = 0
    for sequence in range(sequences):
        target = sequence * longest * row_bytes
        size = (cuts[sequence + 1] - cuts[sequence]) * row_bytes
        _add_block(moves, 0, cuts[sequence] * row_bytes, 1, target, size)
        margin = longest * row_bytes - size
        if margin > fill_bytes:
            _add_block(moves, 2, 0, 1, target + size, fill_bytes)
            repeated = move_at(moves, moves.count - 1)
            repeated.rank = 1
            set_dim(repeated.dims[0], margin // fill_bytes, 0, fill_bytes)
            margin %= fill_bytes
        _add_block(moves, 2, 0, 1, target + longest * row_bytes - margin, margin)


@inlined
def size_sequence_moves(moves: Moves, inputs: int, sequences: int, longest_bytes: int, fill_bytes: int) -> None:
    """Set the most rows and dims that `lower_sequences` can need."""
    moves.capacity = int(0 < fill_bytes < longest_bytes)
    moves.count = sequences * (2 + moves.capacity if fill_bytes else inputs) + 1


@unit
def lower_sequences(
    moves: Moves, cuts: Words, inputs: int, sequences: int, row_bytes: int, longest: int, fill_bytes: int
) -> None:
    """With `fill_bytes` of constants, pad the one input. With none, interleave the inputs."""
    if fill_bytes:
        _lower_padding(moves, cuts, sequences, row_bytes, longest, fill_bytes)
    else:
        _lower_interleaving(moves, cuts, inputs, sequences, row_bytes)

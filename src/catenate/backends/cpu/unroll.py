"""Turns a short axis of channels into one move per channel, which the narrow-row kernels then weave.

That is how planar images become interleaved ones, interleaved ones planar, and BGR becomes RGB.
"""

from ctypes import addressof

from catenate.backends.cpu.job import Job, source_item, target_item
from catenate.backends.cpu.kernels.shuffling import MAX_TAPS
from catenate.backends.cpu.system import malloc, memcpy
from catenate.core.moves import Move, Moves, move_at, move_bytes, run_count, without_dim
from catenate.core.records import compiled, local

_NONE = -1
_LONG = 32
_ENOUGH_RUNS = 2048


@compiled
def _channel_dim(job: Job, move: Move) -> int:
    if move.rank < 2 or move.run * source_item(job, move) > 16 or run_count(move) < _ENOUGH_RUNS:
        return _NONE
    fastest = move.dims[0]
    if fastest.extent <= MAX_TAPS and move.dims[1].extent >= _LONG:
        return 0
    fills_planes = fastest.extent >= _LONG and fastest.target_stride == move.run * target_item(job, move)
    for k in range(1, move.rank if fills_planes else 0):
        dim = move.dims[k]
        if dim.extent <= MAX_TAPS and 0 < abs(dim.source_stride) < abs(fastest.source_stride):
            return k
    return _NONE


@compiled
def unroll_channels(job: Job) -> int:
    """Replace the job's moves where that helps. Return the memory that the caller must then free, or 0."""
    moves = job.moves
    count = 0
    for index in range(moves.count):
        move = move_at(moves, index)
        k = _channel_dim(job, move)
        count += 1 if k == _NONE else move.dims[k].extent
    row_bytes = move_bytes(moves.capacity)
    unrolled = local(Moves)
    unrolled.capacity = moves.capacity
    unrolled.address = malloc(count * row_bytes) if count > moves.count else 0
    if unrolled.address == 0:
        return 0
    count = 0
    for index in range(moves.count):
        move = move_at(moves, index)
        k = _channel_dim(job, move)
        for channel in range(1 if k == _NONE else move.dims[k].extent):
            copy = move_at(unrolled, count)
            count += 1
            if k == _NONE:
                memcpy(addressof(copy), addressof(move), row_bytes)
            else:
                without_dim(copy, move, k)
                copy.source += channel * move.dims[k].source_stride
                copy.target += channel * move.dims[k].target_stride
    moves.address = unrolled.address
    moves.count = count
    return unrolled.address

"""Programs that move channels between blocked and plain layouts, with no detour through either."""

import math
from collections.abc import Iterator, Sequence
from ctypes import addressof
from typing import NamedTuple

from catenate.core.moves import PLAIN, Move, add_dim, simplify
from catenate.core.program import Program, empty_moves
from catenate.core.records import words_at
from catenate.core.spec import Spec
from catenate.planning.recipe import Recipe


class Tensor(NamedTuple):
    """The data of a tensor with `channels` channels, in blocks of `block`, or plain if that is 0."""

    data: Spec
    channels: int
    block: int

    @property
    def shape(self) -> tuple[int, ...]:
        shape = self.data.shape
        return (shape[0], self.channels, *shape[2:-1]) if self.block else shape

    @property
    def logical(self) -> Spec:
        return Spec.of(self.shape, self.data.dtype, None, self.data.device) if self.block else self.data

    @property
    def lane_stride(self) -> int:
        return self.data.byte_strides[-1 if self.block else 1]

    def offset(self, index: Sequence[int]) -> int:
        """Of the element at a logical index."""
        group, lane = divmod(index[1], self.block) if self.block else (index[1], 0)
        places = zip((index[0], group, *index[2:]), self.data.byte_strides)
        return sum(place * stride for place, stride in places) + lane * self.lane_stride

    def stride_over(self, channels: int) -> int:
        """For a whole number of blocks."""
        return channels // (self.block or 1) * self.data.byte_strides[1]


def dense_tensor(logical: Spec, block: int) -> Tensor:
    batch, channels, *spatial = logical.shape
    shape = (batch, -(-channels // block), *spatial, block) if block else logical.shape
    return Tensor(Spec.of(shape, logical.dtype, None if block else logical.strides, logical.device), channels, block)


def _segments(channels: int, sides: list[tuple[int, int]]) -> Iterator[tuple[int, int, int, int]]:
    """Cut channels where either side, a (block, first channel), begins a block.

    The cuts repeat, so each segment is (first channel, length, repeats, period).
    """
    sides = [(block, first) for block, first in sides if block]
    period = math.lcm(*(block for block, _ in sides))

    def cut(start: int, stop: int, repeats: int) -> Iterator[tuple[int, int, int, int]]:
        while start < stop and repeats:
            length = min([stop - start, *(block - (first + start) % block for block, first in sides)])
            yield start, length, repeats, period
            start += length

    head = min(channels, -sides[-1][1] % sides[-1][0]) if sides else channels
    repeats = (channels - head) // period
    yield from cut(0, head, 1)
    yield from cut(head, head + period, repeats)
    yield from cut(head + repeats * period, channels, 1)


class _Builder:
    def __init__(self, tensors: Sequence[Tensor]) -> None:
        self.tensors = tensors
        self.moves: list[Move] = []

    def _add(self, move: Move, dims: list[tuple[int, int, int]], source_item: int) -> None:
        for dim in reversed(dims):
            add_dim(move, *dim)
        if simplify(move, source_item, self.tensors[move.target_slot].data.dtype.itemsize):
            self.moves.append(move)

    def copy(
        self, slots: tuple[int, int], origins: tuple[list[int], list[int]], shape: Sequence[int], transform: int
    ) -> None:
        source, target = (self.tensors[slot] for slot in slots)
        others = [
            (shape[k], source.data.byte_strides[k], target.data.byte_strides[k]) for k in range(len(shape)) if k != 1
        ]
        for first, length, repeats, period in _segments(
            shape[1], [(source.block, origins[0][1]), (target.block, origins[1][1])]
        ):
            offsets = [side.offset([o[0], o[1] + first, *o[2:]]) for side, o in zip((source, target), origins)]
            channels = [
                (repeats, source.stride_over(period), target.stride_over(period)),
                (length, source.lane_stride, target.lane_stride),
            ]
            self._add(Move(*offsets, *slots, transform), others + channels, source.data.dtype.itemsize)

    def zero_tail(self, slot: int) -> None:
        target = self.tensors[slot]
        shape, item = target.shape, target.data.dtype.itemsize
        if target.block:
            start = target.offset([0, target.channels] + [0] * (len(shape) - 2))
            dims = [(shape[k], 0, target.data.byte_strides[k]) for k in range(len(shape)) if k != 1]
            lanes = (-target.channels % target.block, item, target.lane_stride)
            self._add(Move(0, start, len(self.tensors), slot, PLAIN), [*dims, lanes], item)

    def program(self, recipe: Recipe) -> Program:
        table = empty_moves(len(self.moves), max((move.rank for move in self.moves), default=0))
        for row, move in zip(table, self.moves):
            row[:] = words_at(addressof(move))[: len(row)]
        zeros = bytes(max(tensor.block * tensor.data.dtype.itemsize for tensor in self.tensors))
        return Program(table, tuple(tensor.data for tensor in self.tensors), recipe.transforms, zeros)


def blocked_program(
    pieces: Sequence[Tensor], whole: Tensor, axis: int, recipe: Recipe, wanted: Sequence[bool] | None
) -> Program:
    """A join of the pieces, or where `wanted` says which to write, a split. Slots are as in `lowering`."""
    builder, last = _Builder([*pieces, whole]), len(pieces)
    own, shared = [0] * len(whole.shape), [0] * len(whole.shape)
    for slot, (piece, transform) in enumerate(zip(pieces, recipe.choices)):
        if wanted is None:
            builder.copy((slot, last), (own, shared), piece.shape, transform)
        elif wanted[slot]:
            builder.copy((last, slot), (shared, own), piece.shape, transform)
            builder.zero_tail(slot)
        shared[axis] += piece.shape[axis]
    if wanted is None:
        builder.zero_tail(last)
    return builder.program(recipe)

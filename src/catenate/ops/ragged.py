"""Sequences of different lengths in one array: Paddle's LoD tensors."""

import itertools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from catenate.core import hooks
from catenate.core.options import Pad
from catenate.core.program import Executable, Table
from catenate.core.spec import Spec, Status
from catenate.ops.calls import JoinCall, SplitCall
from catenate.ops.carriers import CarrierFamily, as_storage, plain_spec, storage_family
from catenate.ops.families import as_list, join_again, split_again, worded
from catenate.ops.join import concat
from catenate.ops.offsets import checked_offsets, merged, offsets_from
from catenate.ops.sequences import interleaved, padded


class Ragged:
    """Sequences of rows of `values`. Each level of `offsets`, outermost first, cuts the next; the last cuts the rows.

    >>> x = ct.Ragged.from_arrays([np.array([1, 2]), np.array([3])])
    >>> ct.concat([x, x]).offsets
    [array([0, 2, 3, 5, 6])]
    >>> x.to_padded(0)
    array([[1, 2],
           [3, 0]])
    """

    __slots__ = ("offsets", "values")

    def __init__(self, values: Any, offsets: Sequence[Any]) -> None:
        self.values, self.offsets = as_storage(values, "Ragged: values"), list(offsets)
        self.offsets = _levels(self, "Ragged: offsets")

    @classmethod
    def from_arrays(cls, arrays: Sequence[Any]) -> Self:
        """One sequence per array. Lists of arrays, nested to any depth, give more levels."""
        arrays, lengths = as_list(arrays), []
        while _holds_arrays(arrays):
            lengths.append(list(map(len, arrays)))
            arrays = list(itertools.chain.from_iterable(arrays))
        values = concat(arrays)
        # A tensor's `len` is slow.
        rows = [x.shape[0] for x in arrays] if hasattr(values, "grad_fn") else list(map(len, arrays))
        return cls(values, list(map(offsets_from, (*lengths, rows))))

    def to_padded(self, fill: Any = 0) -> Any:
        """A dense array with one more axis per level, as long as that level's longest sequence."""
        values, fill = self.values, Pad(fill)
        for cuts in reversed(_levels(self, "offsets")):
            values = padded(values, cuts, fill)
        return values

    @property
    def dtype(self) -> Any:
        return self.values.dtype

    def __len__(self) -> int:
        return len(self.offsets[0]) - 1

    def __repr__(self) -> str:
        return f"Ragged({len(self)} sequences, {len(self.offsets)} levels, values of shape {tuple(self.values.shape)})"


class Levels(NamedTuple):
    """The detail of a ragged tensor's Spec, whose shape is that of its values."""

    levels: int


def _holds_arrays(items: Sequence[Any]) -> bool:
    """Whether these are lists that have arrays, not numbers, at the bottom."""
    if not items or not isinstance(items[0], list | tuple):
        return False
    inner = next((item for item in items if len(item)), None)
    return inner is not None and (getattr(inner[0], "ndim", 0) > 0 or _holds_arrays(inner))


def _levels(x: Ragged, name: str, index: int = 0) -> list[Table]:
    """Copies, which nobody else can change once they are checked."""
    try:
        return checked_offsets(x.offsets, x.values.shape)
    except ValueError as error:
        raise ValueError(f"{name.format(index)}{error}") from None


def _values(x: Any) -> Any:
    return x.values if isinstance(x, Ragged) else x._replace(detail=None) if isinstance(x, Spec) else x


def _wrapped(values: Any, offsets: list[Table]) -> Ragged:
    result = object.__new__(Ragged)
    result.values, result.offsets = values, offsets
    return result


def _all_levels(raggeds: Sequence[Any]) -> list[list[Table]]:
    levels = [_levels(x, "input {}'s offsets", index) for index, x in enumerate(raggeds)]
    for index, own in enumerate(levels):
        if len(own) != len(levels[0]):
            raise ValueError(f"input {index} has {len(own)} levels of offsets, but input 0 has {len(levels[0])}")
    return levels


def concat_sequences(raggeds: Sequence[Ragged]) -> Ragged:
    """Join sequence i of each input, for every i of the outermost level.

    >>> first, second = ct.Ragged([1, 2, 3], [[0, 2, 3]]), ct.Ragged([8, 9], [[0, 1, 2]])
    >>> joined = ct.concat_sequences([first, second])
    >>> joined.values, joined.offsets
    (array([1, 2, 8, 3, 9]), [array([0, 3, 5])])
    """
    try:
        raggeds = as_list(raggeds, "raggeds")
        FAMILY.check_kinds(raggeds, "input {}")
        levels, values = _all_levels(raggeds), list(map(_values, raggeds))
        for index, x in enumerate(raggeds):
            if len(x) != len(raggeds[0]):
                raise ValueError(f"input {index} has {len(x)} sequences, but input 0 has {len(raggeds[0])}")
            if x.values.shape[1:] != values[0].shape[1:]:
                raise ValueError(
                    f"input {index} has rows of shape {x.values.shape[1:]}, but input 0 of {values[0].shape[1:]}"
                )
        if not raggeds:
            raise ValueError("there are no inputs, but at least one is needed")
        cuts = [own[0] for own in levels]
        offsets = [sum(cuts[1:], cuts[0])]
        for level in list(zip(*levels))[1:]:
            offsets.append(offsets_from(interleaved(list(map(np.diff, level)), cuts)))
            cuts = [own[cut] for own, cut in zip(level, cuts)]
        return _wrapped(interleaved(values, cuts), offsets)
    except (ValueError, TypeError) as error:
        raise worded(error, "concat_sequences", None) from error.__cause__


def _join_levels(raggeds: Sequence[Ragged], axis: int | None) -> list[Table]:
    levels = _all_levels(raggeds)
    if axis in (0, -len(raggeds[0].values.shape)):
        return list(map(merged, zip(*levels)))
    for index, own in enumerate(levels):
        if not all(map(np.array_equal, own, levels[0])):
            raise ValueError(f"input {index} has other offsets than input 0, but only axis 0 may join those")
    return levels[0]


def _usual_join(function: Any, raggeds: Sequence[Ragged], axis: int, out: Any) -> Any:
    if function is not concat or out is not None:
        return None
    offsets = _join_levels(raggeds, axis)
    return _wrapped(concat([x.values for x in raggeds], axis), offsets)


hooks.USUAL_JOINS[Ragged] = _usual_join


class RaggedFamily(CarrierFamily):
    name = "Ragged"
    kind = Ragged
    outline = operator.attrgetter("__class__", "values.shape", "values.dtype", "values.device")
    options = ("dtype", "casting", "order", "scales", "shifts", "clip", "pad", "copy")

    def shape(self, array: Any) -> tuple[int, ...]:
        """`split` counts outermost sequences."""
        return (len(array), *array.values.shape[1:])

    def spec(self, array: Any) -> Spec:
        return (
            array if isinstance(array, Spec) else plain_spec(array.values)._replace(detail=Levels(len(array.offsets)))
        )

    def _of_values(self, call: JoinCall) -> tuple[JoinCall, list[Table]]:
        """The join of the values, and the result's offsets where the inputs have data."""
        self.check_call(call)
        if call.out is not None:
            self.check_kinds([call.out], "out")
        inner = call._replace(arrays=list(map(_values, call.arrays)), out=_values(call.out))
        if any(isinstance(x, Spec) for x in call.arrays):
            return inner, []
        pad = call.options.pad
        if pad is not None and pad.multiple_of > 1 and call.axis not in (0, -len(inner.arrays[0].shape)):
            raise ValueError("pad could add rows to the values, which would leave their offsets stale")
        self.check_kinds(call.arrays, "input {}")
        return inner, _join_levels(call.arrays, call.axis)

    def validate(self, call: JoinCall) -> Status:
        inner, _ = self._of_values(call)
        _, output, inputs = storage_family(inner.arrays).validate(inner)
        assert output and inputs
        detail = self.spec(call.arrays[0]).detail
        return Status("", output._replace(detail=detail), [spec._replace(detail=detail) for spec in inputs])

    def prepare(self, call: JoinCall) -> Executable:
        inner, _ = self._of_values(call)
        return storage_family(inner.arrays).prepare(inner)

    def join(self, call: JoinCall) -> Any:
        inner, offsets = self._of_values(call)
        values = join_again(inner)
        storage_family(inner.arrays).connect(call)
        if call.out is None:
            return _wrapped(values, offsets)
        call.out.offsets = offsets
        return call.out

    def _cut(self, call: SplitCall) -> tuple[SplitCall, list[list[Table] | None]]:
        """The split of the values, and the offsets of each piece."""
        if call.inputs is not None:
            known = [
                _levels(x, "input {}'s offsets", i) if isinstance(x, Ragged) else None
                for i, x in enumerate(call.inputs)
            ]
            return call._replace(inputs=list(map(_values, call.inputs))), known
        if call.lengths is None:
            raise TypeError("Ragged arrays can only be cut by split and concat_grad")
        levels = _levels(call.whole, "offsets")
        if call.axis != 0:
            return call, [[level.copy() for level in levels] for _ in call.lengths]
        cuts, pieces = [0, *itertools.accumulate(call.lengths)], []
        for level in levels:
            starts = level[cuts].tolist()
            pieces.append([level[start : end + 1] - base for start, end, base in zip(cuts, cuts[1:], starts)])
            cuts = starts
        return call._replace(lengths=list(map(operator.sub, cuts[1:], cuts))), list(map(list, zip(*pieces)))

    def split(self, call: SplitCall) -> list[Any]:
        inner, offsets = self._cut(call)
        pieces = split_again(inner._replace(whole=_values(call.whole), out=call.out and list(map(_values, call.out))))
        for index, (piece, own, out) in enumerate(zip(pieces, offsets, call.out or itertools.repeat(None))):
            if piece is not None and own is not None:
                pieces[index] = out if isinstance(out, Ragged) else _wrapped(piece, own)
                pieces[index].offsets = own
        return pieces


FAMILY = RaggedFamily()

"""Sequences of different lengths in one array: Paddle's LoD tensors."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from catenate.core.options import ANY_STRATEGY, Pad
from catenate.core.program import Executable, Program, Table
from catenate.core.spec import Spec, Status
from catenate.ops.calls import JoinCall, SplitCall
from catenate.ops.carriers import CarrierFamily, as_storage, gathered, plain_spec, storage_family
from catenate.ops.families import as_list, join_again, split_again, worded
from catenate.ops.join import concat
from catenate.planning.recipe import fill_bytes


def _checked_offsets(offsets: Any, rows: int | None, name: str) -> list[Table]:
    """Copies, which nobody else can change once they are checked."""
    if not isinstance(offsets, list | tuple | np.ndarray) or len(offsets) == 0 or not hasattr(offsets[0], "__len__"):
        raise ValueError(f"{name} must be a list of levels, such as [[0, 2, 5]]")
    levels = []
    for number, given in reversed(list(enumerate(offsets))):
        level = np.asarray(given)
        if level.ndim != 1 or level.size == 0 or level.dtype.kind not in "iu":
            raise ValueError(f"{name}[{number}] must be a list of integers that starts with 0")
        level = level.astype(np.int64)
        if level[0] != 0:
            raise ValueError(f"{name}[{number}] starts at {level[0]}, but must start at 0")
        if (falls := level[1:] < level[:-1]).any():
            place = falls.argmax()
            raise ValueError(f"{name}[{number}] falls from {level[place]} to {level[place + 1]} at entry {place + 1}")
        if level[-1] != rows:
            counted = "rows" if number == len(offsets) - 1 else "sequences in the next level"
            raise ValueError(f"{name}[{number}] ends at {level[-1]}, but there are {rows} {counted}")
        levels.append(level)
        rows = len(level) - 1
    return levels[::-1]


def _offsets_from(lengths: Any) -> Table:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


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
        return cls(values, [_offsets_from(level) for level in (*lengths, np.fromiter(map(len, arrays), np.int64))])

    def to_padded(self, fill: Any = 0) -> Any:
        """A dense array with one more axis per level, as long as that level's longest sequence."""
        values, fill = self.values, Pad(fill).value
        for cuts in reversed(_levels(self, "offsets")):
            values = _padded(values, cuts, fill)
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


def _levels(x: Ragged, name: str) -> list[Table]:
    if len(x.values.shape) == 0:
        raise ValueError(f"{name} cut rows, but the values have shape ()")
    return _checked_offsets(x.offsets, x.values.shape[0], name)


def _values(x: Any) -> Any:
    return x.values if isinstance(x, Ragged) else x._replace(detail=None) if isinstance(x, Spec) else x


def _wrapped(values: Any, offsets: list[Table]) -> Ragged:
    result = object.__new__(Ragged)
    result.values, result.offsets = values, offsets
    return result


def _run(sources: list[Any], dtype: Any, build: Callable[[list[Spec]], Program]) -> Any:
    """Run a program on C-contiguous arrays of one dtype."""
    storage = storage_family(sources)
    specs = list(map(storage.spec, sources))
    if not storage.adapter.is_plain_data(dtype):
        raise TypeError(f"the values have dtype {dtype}, which holds references")
    if any(spec.strides or spec.dtype != dtype for spec in specs):
        sources = [concat([source], dtype=dtype, order="C") for source in sources]
    program = build([spec._replace(dtype=dtype, strides=None) for spec in specs])
    result = storage.adapter.allocate(program.slots[-1], sources[0])
    storage.adapter.prepare(program, ANY_STRATEGY).run([*sources, result])
    return result


def _padded(values: Any, cuts: Table, fill: Any) -> Any:
    from catenate.planning.sequences import padding

    storage = storage_family([values])
    element = fill_bytes(storage.adapter, fill, values.dtype)
    if not storage.is_movable([values]):
        return gathered([values], fill, lambda numbers: [_padded(numbers[0], cuts, 0)])[0]
    return _run([values], values.dtype, lambda specs: padding(specs[0], cuts, element))


def _interleaved(sources: list[Any], cuts: list[Table]) -> Any:
    from catenate.planning.sequences import interleaving

    storage = storage_family(sources)
    if not storage.is_movable(sources):
        return gathered(sources, 0, lambda numbers: [_interleaved(numbers, cuts)])[0]
    return _run(sources, concat([source[:0] for source in sources]).dtype, lambda specs: interleaving(specs, cuts))


def _all_levels(raggeds: Sequence[Any]) -> list[list[Table]]:
    FAMILY.check_kinds(raggeds, "input {}")
    levels = [_levels(x, f"input {index}'s offsets") for index, x in enumerate(raggeds)]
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
            offsets.append(_offsets_from(_interleaved(list(map(np.diff, level)), cuts)))
            cuts = [own[cut] for own, cut in zip(level, cuts)]
        return _wrapped(_interleaved(values, cuts), offsets)
    except (ValueError, TypeError) as error:
        raise worded(error, "concat_sequences", None) from error.__cause__


def _merged(levels: Sequence[Table]) -> Table:
    starts = itertools.accumulate((level[-1] for level in levels), initial=0)
    return concat([levels[0][:1], *(level[1:] + start for level, start in zip(levels, starts))])  # type: ignore[no-any-return]


class RaggedFamily(CarrierFamily):
    name = "Ragged"
    kind = Ragged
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
        levels = _all_levels(call.arrays)
        if call.axis in (0, -len(inner.arrays[0].shape)):
            return inner, [_merged(level) for level in zip(*levels)]
        if call.options.pad is not None and call.options.pad.multiple_of > 1:
            raise ValueError("pad could add rows to the values, which would leave their offsets stale")
        for index, own in enumerate(levels):
            if not all(map(np.array_equal, own, levels[0])):
                raise ValueError(f"input {index} has other offsets than input 0, but only axis 0 may join those")
        return inner, levels[0]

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
        if call.out is None:
            return _wrapped(values, offsets)
        call.out.offsets = offsets
        return call.out

    def _cut(self, call: SplitCall) -> tuple[SplitCall, list[list[Table] | None]]:
        """The split of the values, and the offsets of each piece."""
        if call.inputs is not None:
            known = [
                _levels(x, f"input {i}'s offsets") if isinstance(x, Ragged) else None for i, x in enumerate(call.inputs)
            ]
            return call._replace(inputs=list(map(_values, call.inputs))), known
        if call.lengths is None:
            raise TypeError("Ragged arrays can only be cut by split and concat_grad")
        levels = _levels(call.whole, "offsets")
        if call.axis != 0:
            return call, [[level.copy() for level in levels] for _ in call.lengths]
        cuts, pieces = _offsets_from(call.lengths), []
        for level in levels:
            pieces.append([level[start : end + 1] - level[start] for start, end in itertools.pairwise(cuts)])
            cuts = level[cuts]
        return call._replace(lengths=np.diff(cuts).tolist()), list(map(list, zip(*pieces)))

    def split(self, call: SplitCall) -> list[Any]:
        inner, offsets = self._cut(call)
        pieces = split_again(inner._replace(whole=_values(call.whole), out=call.out and list(map(_values, call.out))))
        for index, (piece, own, out) in enumerate(zip(pieces, offsets, call.out or itertools.repeat(None))):
            if piece is not None and own is not None:
                pieces[index] = out if isinstance(out, Ragged) else _wrapped(piece, own)
                pieces[index].offsets = own
        return pieces


FAMILY = RaggedFamily()

"""Turns a list of nested samples into one nested batch."""

import copy
import dataclasses
import operator
from collections.abc import Mapping, MutableMapping, Sequence
from typing import Any

from catenate.core.options import one_of
from catenate.ops.batches import PLAIN_FIELD, Batcher, Field
from catenate.ops.families import as_list

Path = tuple[Any, ...]


def _place(path: Path) -> str:
    return f"field {'.'.join(map(str, path))!r}" if path else "the top level"


def _problem(kind: type[Exception], path: Path, message: str) -> Exception:
    return kind(f"collate: at {_place(path)}, {message}")


def _check_alike(samples: Sequence[Any], path: Path, kind: Any) -> None:
    """All samples must be containers of this kind and of one size."""
    first = samples[0]
    if len(set(map(type, samples))) > 1:
        for index, sample in enumerate(samples):
            if not isinstance(sample, kind) or isinstance(sample, str | bytes):
                message = (
                    f"sample {index} is of type {type(sample).__name__}, but sample 0 of type {type(first).__name__}"
                )
                raise _problem(TypeError, path, message)
    if kind in (Mapping, Sequence) and len(set(map(len, samples))) > 1:
        index, sample = next(pair for pair in enumerate(samples) if len(pair[1]) != len(first))
        own, model = (list(each) if kind is Mapping else len(each) for each in (sample, first))
        raise _problem(ValueError, path, f"sample {index} has {own} as its entries, but sample 0 has {model}")


class _Walk:
    def __init__(self, batcher: Batcher, fields: dict[str, Field]) -> None:
        self.batcher, self.fields, self.unused = batcher, fields, set(fields)

    def batch(self, samples: Sequence[Any], path: Path) -> Any:
        first, field = samples[0], PLAIN_FIELD
        if self.fields:
            name = ".".join(map(str, path))
            field = self.fields.get(name, PLAIN_FIELD)
            self.unused.discard(name)
        if field is PLAIN_FIELD and not hasattr(first, "dtype") and not isinstance(first, int | float):
            if isinstance(first, str | bytes):
                return samples
            if isinstance(first, Mapping):
                return self._mapping(samples, path)
            if isinstance(first, Sequence):
                return self._sequence(samples, path)
            if dataclasses.is_dataclass(first):
                return self._dataclass(samples, path)
        try:
            return self.batcher.batch(samples, field)
        except (ValueError, TypeError, RuntimeError, OverflowError) as error:
            kind = next(
                kind for kind in (TypeError, RuntimeError, ValueError, OverflowError) if isinstance(error, kind)
            )
            message = str(error).removeprefix("stack: ").removeprefix("concat: ").replace("input ", "sample ")
            raise _problem(kind, path, message) from None

    def _mapping(self, samples: Sequence[Any], path: Path) -> Any:
        _check_alike(samples, path, Mapping)
        first, batches = samples[0], {}
        for key in first:
            try:
                column = list(map(operator.itemgetter(key), samples))
            except KeyError:
                index = next(index for index, sample in enumerate(samples) if key not in sample)
                raise _problem(
                    ValueError, (*path, key), f"sample {index} has nothing, but sample 0 has a value"
                ) from None
            batches[key] = self.batch(column, (*path, key))
        if type(first) is dict:
            return batches
        if isinstance(first, MutableMapping):
            clone = copy.copy(first)
            clone.update(batches)
            return clone
        return _rebuilt(first, batches)

    def _sequence(self, samples: Sequence[Any], path: Path) -> Any:
        _check_alike(samples, path, Sequence)
        first = samples[0]
        names = getattr(first, "_fields", range(len(first)))
        batches = [self.batch(column, (*path, name)) for name, column in zip(names, zip(*samples))]
        if hasattr(first, "_fields"):
            return type(first)(*batches)
        # PyTorch's own collate turns tuples into lists.
        return batches if isinstance(first, tuple) and self.batcher.to_torch else _rebuilt(first, batches)

    def _dataclass(self, samples: Sequence[Any], path: Path) -> Any:
        _check_alike(samples, path, type(samples[0]))
        clone = copy.copy(samples[0])
        for member in dataclasses.fields(clone):
            column = list(map(operator.attrgetter(member.name), samples))
            object.__setattr__(clone, member.name, self.batch(column, (*path, member.name)))
        return clone


def _rebuilt(model: Any, batches: Any) -> Any:
    """A container of the model's type, if that can be made from its entries."""
    try:
        return type(model)(batches)
    except TypeError:
        return batches


def collate(
    samples: Sequence[Any],
    *,
    to: str | None = None,
    pin_memory: bool = False,
    fields: Mapping[Any, Field] | None = None,
) -> Any:
    """Stack the leaves of nested dicts, tuples, lists and dataclasses.

    With `to="torch"` the batch is what PyTorch's `default_collate` returns, and inside a DataLoader worker it is
    written straight into shared memory. `fields` maps paths such as `"image"`, `0` or `"target.boxes"` to a `Field`.

    >>> samples = [{"x": np.ones(2), "y": [1]}, {"x": np.zeros(2), "y": [2, 3]}]
    >>> ct.collate(samples, fields={"y": ct.Field(pad=-100)})["y"]
    array([[   1, -100],
           [   2,    3]])
    """
    samples = as_list(samples, "collate: samples")
    if not samples:
        raise ValueError("collate: there are no samples, but at least one is needed")
    named = {
        ".".join(map(str, key)) if isinstance(key, tuple) else str(key): field for key, field in (fields or {}).items()
    }
    for name, field in named.items():
        if not isinstance(field, Field):
            raise TypeError(f"collate: fields[{name!r}] is of type {type(field).__name__}, but must be a Field")
    walk = _Walk(Batcher(one_of(to, "collate: to", (None, "torch")) == "torch", pin_memory), named)
    batch = walk.batch(samples, ())
    if walk.unused:
        raise ValueError(f"collate: fields names {sorted(walk.unused)}, which the samples do not have")
    return batch

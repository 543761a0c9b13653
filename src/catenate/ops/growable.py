"""An array that grows along one axis at amortised constant cost."""

from typing import Any

import numpy as np

from catenate.core import rules
from catenate.core.options import Options, Pad, as_integer
from catenate.core.room import Room
from catenate.core.shortcut import Function
from catenate.core.spec import Spec
from catenate.ops.arrays import ArrayFamily
from catenate.ops.carriers import as_storage, storage_family
from catenate.ops.families import worded
from catenate.ops.join import chosen_axis, concat
from catenate.planning.cache import cached
from catenate.planning.layout import check_size, resolve
from catenate.planning.programs import may_cache

# Selecting more slices than this costs more in Python than the library's own indexing does.
_MOST_SLICES = 256
_LEAST_BYTES = 16 << 10  # of room, since moving less takes as long


def _slice(array: Any, axis: int, start: int, end: int) -> Any:
    return array[(slice(None),) * axis + (slice(start, end),)]


def _with_extent(spec: Spec, axis: int, extent: int) -> Spec:
    return Spec.of((*spec.shape[:axis], extent, *spec.shape[axis + 1 :]), spec.dtype, None, spec.device)


def _count(value: Any, name: str) -> int:
    if as_integer(value, name) < 0:
        raise ValueError(f"{name} is {value}, but cannot be negative")
    return int(value)


class _Store:
    """The buffer behind a Growable. It is apart so that the compiled `append` can hold it without a cycle."""

    family: ArrayFamily
    spec: Spec  # of the buffer

    def __init__(self, axis: int, pad: Pad | None) -> None:
        self.axis, self.pad = axis, pad
        self.room = Room()
        self.buffer: Any = None
        self.shown: Any = None  # the same memory, for views whose version counter no append touches
        self.own_users = 0
        self.reserved = self.least = 0

    @property
    def length(self) -> int:
        return self.room.end - self.room.start

    def contents(self) -> Any:
        return _slice(self.buffer, self.room.axis, self.room.start, self.room.end)

    def is_seen(self) -> bool:
        return self.family.adapter.users(self.buffer) != self.own_users or not self.own_users

    def move(
        self, family: ArrayFamily, arrays: list[Any], axis: int, joined: Spec, capacity: int, pad: Pad | None = None
    ) -> None:
        """Make the join of `arrays` the contents of a new buffer. Nothing changes unless that succeeds."""
        place = self.axis % joined.ndim
        length = joined.shape[place]
        least = _LEAST_BYTES * length // joined.nbytes if joined.nbytes else 0
        spec = _with_extent(joined, place, max(capacity, length, self.reserved, least))
        check_size(spec, "the buffer")
        buffer = family.allocate_buffer(spec, arrays[0])
        if joined.nbytes:
            concat(arrays, axis, _slice(buffer, place, 0, length), pad=pad)
        self.room.buffer, self.least, self.spec = 0, least, spec
        self.family, self.buffer, self.shown = family, buffer, family.adapter.alias(buffer)
        del buffer
        self.own_users = family.adapter.users(self.buffer)
        self.room.axis, self.room.start, self.room.end, self.room.buffer = place, 0, length, id(self.buffer)

    def resize(self, start: int, end: int, capacity: int) -> None:
        kept = _slice(self.buffer, self.room.axis, start, end)
        self.move(self.family, [kept], self.room.axis, _with_extent(self.spec, self.room.axis, end - start), capacity)

    def append(self, x: Any) -> None:
        family = None
        try:
            if self._is_alike(x):
                family = self.family
            else:
                x = as_storage(x, "the array")
                family = storage_family([x] if self.buffer is None else [self.buffer, x])
            self._append(family, x)
        except (ValueError, TypeError) as error:
            error.args = (
                str(error)
                .replace("input 0", "the buffer" if self.buffer is not None else "the array")
                .replace("input 1", "the array"),
            )
            raise worded(error, "append", family) from error.__cause__

    def _is_alike(self, x: Any) -> bool:
        """Whether `x` differs from the buffer in its length alone."""
        buffer, axis = self.buffer, self.room.axis
        if buffer is None or type(x) is not type(buffer) or x.dtype is not buffer.dtype or x.ndim != buffer.ndim:
            return False
        same_rows = x.shape[:axis] == buffer.shape[:axis] and x.shape[axis + 1 :] == buffer.shape[axis + 1 :]
        return bool(same_rows and self.family.on_device_of(x) is self.family)

    def _joined(self, family: ArrayFamily, arrays: list[Any]) -> Spec:
        """The rules see a length of 1 for the contents, so that their answer stays cached as those grow."""
        if self._is_alike(arrays[-1]):
            return _with_extent(self.spec, self.room.axis, self.length + arrays[-1].shape[self.room.axis])
        specs = [family.spec(x)._replace(strides=None) for x in arrays]
        place = self.room.axis
        if self.buffer is not None:
            specs[0] = _with_extent(specs[0], place, 1)
        options, keep = Options(pad=self.pad), may_cache(family.adapter, specs)
        try:
            joined = cached(
                resolve, family.adapter, rules.CONCAT, tuple(specs), self.axis, None, options, keep=keep
            ).output
        except ValueError:  # word it with the true shapes
            resolve(family.adapter, rules.CONCAT, list(map(family.spec, arrays)), self.axis, None, options)
            raise
        return joined if self.buffer is None else _with_extent(joined, place, joined.shape[place] + self.length - 1)

    def _append(self, family: ArrayFamily, x: Any) -> None:
        if family.is_recorded([x]):
            raise ValueError(
                "the array needs gradients or is being traced, which a Growable cannot follow; detach it or use concat"
            )
        room, axis = self.room, self.room.axis
        may_write = self.buffer is not None and (room.buffer or not self.is_seen())
        arrays = [x] if self.buffer is None else [self.contents(), x]
        joined = self._joined(family, arrays)
        if (
            may_write
            and room.start + joined.shape[axis] <= self.spec.shape[axis]
            and family.adapter.is_writable(self.buffer)
        ):
            end = room.start + joined.shape[axis]
            window = _slice(self.buffer, axis, room.start, end)
            if (tuple(window.shape), window.dtype) == (joined.shape, joined.dtype):
                if joined.nbytes and end > room.end:
                    concat(
                        [_slice(self.buffer, axis, 0, 0), x],
                        axis,
                        _slice(self.buffer, axis, room.end, end),
                        pad=self.pad,
                    )
                room.end, room.buffer = end, id(self.buffer)
                return
        self.move(family, arrays, self.axis, joined, 2 * self.length, self.pad)

    def keep(self, start: int, end: int) -> None:
        room = self.room
        if self.buffer is None:
            return
        if self.buffer.shape[room.axis] > max(2 * (end - start), self.reserved, self.least):
            self.resize(start, end, (end - start) * 3 // 2)
            return
        if end < room.end:
            room.buffer = 0  # a view may still show what the next append would overwrite
        room.start, room.end = start, end


class Growable:
    """An array that grows along `axis`, as if each `append` were joined to it by `concat` with this `pad`.

    No method changes a view that was handed out, and a failed call changes nothing. Apart from such views and
    from reserved room, it holds at most twice its contents, or 16 KiB. It is not safe to change from several threads.

    >>> rows = ct.Growable(pad=0)
    >>> rows.append(np.array([[1]]))
    >>> rows.append(np.array([[2, 3]]))
    >>> rows.view()
    array([[1, 0],
           [2, 3]])
    """

    def __init__(self, axis: int = 0, pad: Any = None, *, dim: int | None = None) -> None:
        self._store = _Store(chosen_axis(axis, dim, may_be_none=False) or 0, Options(pad=pad).checked().pad)

    def append(self, x: Any) -> None:
        """Copy `x` to the end. Another dtype promotes the buffer, and with `pad`, wider rows widen it."""
        store = self._store
        vars(self).get("append", store.append)(x)
        if (
            "append" not in vars(self)
            and type(self).append is Growable.append
            and store.family.adapter.backend == "cpu"
        ):
            from catenate.planning import shortcuts

            shortcuts.admit(store.family.adapter)
            vars(self)["append"] = quick = Function(store.append)
            shortcuts.attach(quick, store.append, rules.APPEND, state=store.room)

    def view(self) -> Any:
        """The contents, without a copy."""
        store = self._store
        if store.buffer is None:
            raise ValueError("view: nothing has been appended, so the shape and dtype are unknown")
        return _slice(store.shown, store.room.axis, store.room.start, store.room.end)

    def __len__(self) -> int:
        return self._store.length

    def reserve(self, n: int) -> None:
        """Make room for a length of `n`, and keep that room until `reserve` is called again."""
        store, n = self._store, _count(n, "reserve: n")
        if store.buffer is not None and store.buffer.shape[store.room.axis] - store.room.start < n:
            store.resize(store.room.start, store.room.end, n)
        store.reserved = n
        store.keep(store.room.start, store.room.end)

    def truncate(self, n: int) -> None:
        """Keep the first `n`."""
        room = self._store.room
        self._store.keep(room.start, min(room.end, room.start + _count(n, "truncate: n")))

    def keep_last(self, n: int) -> None:
        """Keep the last `n`."""
        room = self._store.room
        self._store.keep(max(room.start, room.end - _count(n, "keep_last: n")), room.end)

    def select(self, indices: Any, axis: int = 0, *, dim: int | None = None) -> None:
        """Replace the contents by `np.take(contents, indices, axis)`, as beam search does to a cache."""
        store, contents = self._store, self.view()
        spec = _with_extent(store.spec, store.room.axis, len(self))
        place = chosen_axis(axis, dim, may_be_none=False) or 0
        if not -spec.ndim <= place < spec.ndim:
            raise np.exceptions.AxisError(f"select: axis {place} is out of bounds: the buffer has {spec.ndim} axes")
        place %= spec.ndim
        chosen, extent = np.asarray(indices.tolist() if hasattr(indices, "cpu") else indices), spec.shape[place]
        if chosen.ndim != 1 or (chosen.size and chosen.dtype.kind not in "iu"):
            raise TypeError(
                f"select: indices have shape {chosen.shape} and dtype {chosen.dtype}, but must be a list of integers"
            )
        numbers = chosen.tolist()
        if numbers and not -extent <= min(numbers) <= max(numbers) < extent:
            outside = next(number for number in numbers if not -extent <= number < extent)
            raise IndexError(f"select: index {outside} is out of bounds for axis {place} of extent {extent}")
        if len(chosen) > _MOST_SLICES and store.family.adapter.backend == "cpu":
            parts = [contents[(slice(None),) * place + (chosen.astype(np.int64),)]]
        else:
            parts = [_slice(contents, place, k % extent, k % extent + 1) for k in numbers] or [
                _slice(contents, place, 0, 0)
            ]
        joined = _with_extent(spec, place, len(chosen))
        store.move(
            store.family, parts, place, joined, joined.shape[store.room.axis] * 9 // 8 + bool(len(chosen) and len(self))
        )

    def __reduce__(self) -> tuple[Any, ...]:
        store = self._store
        return type(self), (store.axis, store.pad), None if store.buffer is None else [concat([self.view()])]

    def __setstate__(self, contents: list[Any]) -> None:
        self.append(contents[0])

    def __repr__(self) -> str:
        return f"<Growable of length {len(self)} on axis {self._store.axis}>"

"""Tensors whose channels lie in blocks, such as nChw16c."""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from catenate.adapters.adapter import Adapter
from catenate.core import hooks, rules
from catenate.core.errors import Cause, Refusal
from catenate.core.options import ANY_STRATEGY, DEFAULTS, Options, as_integer, per_input
from catenate.core.program import Executable
from catenate.core.spec import Spec, Status
from catenate.ops.arrays import ArrayFamily, Linear
from catenate.ops.calls import JoinCall, SplitCall
from catenate.ops.carriers import CarrierFamily, as_storage, gathered, storage_family
from catenate.ops.families import Family
from catenate.ops.join import concat, run_join
from catenate.ops.split import concat_grad
from catenate.planning.blocked_programs import build_join, build_split, resolve
from catenate.planning.blocks import Tensor, dense_tensor
from catenate.planning.cache import cached
from catenate.planning.replays import Replays

MAX_BLOCK = 1 << 16

_JOINS, _SPLITS = Replays(), Replays()


class Blocked:
    """A tensor of shape `[N, C, ...]` whose `data` has shape `[N, ceil(C / B), ..., B]`, with zeros past channel C.

    >>> x = ct.Blocked.from_plain(np.ones((1, 5, 2, 2)), block=4)
    >>> joined = ct.concat([x, x], axis=1)
    >>> joined.shape, joined.data.shape
    ((1, 10, 2, 2), (1, 3, 2, 2, 4))
    """

    __slots__ = ("channels", "data")

    def __init__(self, data: Any, channels: int) -> None:
        self.data, self.channels = as_storage(data, "Blocked: data"), as_integer(channels, "Blocked: channels")
        _check_fit(tuple(self.data.shape), self.channels, "Blocked: data")

    @classmethod
    def from_plain(cls, x: Any, block: int = 16) -> Self:
        """Copy an array of shape `[N, C, ...]` into blocks."""
        if as_integer(block, "block") < 1:
            raise ValueError(f"block is {block}, but must be at least 1")
        return _relaid(x, block)  # type: ignore[no-any-return]

    def to_plain(self) -> Any:
        """A C-contiguous copy of shape `[N, C, ...]`."""
        return _relaid(self, 0)

    @property
    def block(self) -> int:
        return int(self.data.shape[-1])

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.data.shape[0], self.channels, *self.data.shape[2:-1])

    @property
    def dtype(self) -> Any:
        return self.data.dtype

    def __repr__(self) -> str:
        return f"Blocked(shape={self.shape}, block={self.block}, dtype={self.dtype})"


class Blocking(NamedTuple):
    """The detail of a blocked tensor's Spec."""

    block: int


def _check_fit(shape: tuple[int, ...], channels: int, name: str) -> None:
    if len(shape) < 3 or not 1 <= shape[-1] <= MAX_BLOCK:
        raise ValueError(
            f"{name} has shape {shape}, but needs the axes [N, blocks, ..., B], with B from 1 to {MAX_BLOCK}"
        )
    if channels < 0 or -(-channels // shape[-1]) != shape[1]:
        raise ValueError(f"{name} has {shape[1]} blocks of {shape[-1]}, which do not fit {channels} channels")


def _outline(x: Any) -> Any:
    """With the entry's check of the data, all that a program for `x` depends on."""
    return (x.data.shape, x.channels) if type(x) is Blocked else getattr(x, "shape", None)


def _join_key(arrays: Sequence[Any], axis: Any, block: int | None, out: Any) -> tuple[Any, ...]:
    return axis, block, None if out is None else _outline(out), *map(_outline, arrays)


def _split_key(call: SplitCall) -> tuple[Any, ...] | None:
    """None unless the pieces are all new, and follow from the key."""
    if call.out is not None or call.dtype is not None or call.requests != "write" or call.options is not DEFAULTS:
        return None
    if call.strategy != ANY_STRATEGY or not set(map(type, call.inputs or ())) <= {Blocked, Spec}:
        return None
    models = [x if type(x) is Spec else (*_outline(x), x.data.dtype) for x in call.inputs or ()]
    return call.axis, _outline(call.whole), *(call.lengths or models)


def _replayed(arrays: Sequence[Any], axis: Any, block: int | None, out: Any) -> Any:
    """The join, if one like it ran lately. Otherwise None."""
    replay, whole = _JOINS[_join_key(arrays, axis, block, out)]
    results = replay(list(map(_data, arrays)), _data(out))
    return results and (_wrapped(results[0], whole) if out is None else out)


hooks.USUAL_JOINS[Blocked] = lambda function, arrays, axis, out: (
    _replayed(arrays, axis, None, out) if function is concat else None
)


def _relaid(x: Any, block: int) -> Any:
    result = _replayed([x], 0, block, None)
    if result is not None:
        return result
    x = x if isinstance(x, Blocked) else as_storage(x, "from_plain: x")
    return run_join(concat, rules.CONCAT, [x], 0, None, None, Options(block=block))


def _data(x: Any) -> Any:
    return x.data if isinstance(x, Blocked) else x


def _wrapped(data: Any, tensor: Tensor) -> Any:
    if data is None or not tensor.block:
        return data
    result = object.__new__(Blocked)
    result.data, result.channels = data, tensor.channels
    return result


def _tensor(storage: ArrayFamily, x: Any, name: str) -> Tensor:
    if isinstance(x, Blocked):
        data = storage.spec(x.data)
        _check_fit(data.shape, x.channels, name)  # again, since attributes can change
        return Tensor(data, x.channels, data.shape[-1])
    spec = storage.spec(x)
    if spec.ndim < 2:
        raise Refusal(Cause.SHAPE, f"{name} has shape {spec.shape}, but needs at least the axes [N, C]")
    return dense_tensor(spec, spec.detail.block) if spec.detail else Tensor(spec, spec.shape[1], 0)


def _spec(tensor: Tensor) -> Spec:
    return tensor.logical._replace(detail=Blocking(tensor.block)) if tensor.block else tensor.data


class BlockedFamily(CarrierFamily):
    name = "Blocked"
    kind = Blocked
    outline = operator.attrgetter("__class__", "channels", "data.shape", "data.dtype", "data.device")
    options = ("dtype", "casting", "order", "scales", "shifts", "clip", "block")

    def takes(self, other: Family) -> bool:
        return isinstance(other, ArrayFamily)

    def _storage(self, things: Sequence[Any]) -> ArrayFamily:
        return storage_family([x._replace(detail=None) if isinstance(x, Spec) else _data(x) for x in things])

    def spec(self, array: Any) -> Spec:
        return _spec(_tensor(self._storage([array]), array, "an input"))

    def _request(
        self, storage: ArrayFamily, call: JoinCall
    ) -> tuple[Adapter, tuple[Tensor, ...], Any, Tensor | None, Options]:
        self.check_call(call)
        if call.options.block is not None and not 0 <= call.options.block <= MAX_BLOCK:
            raise ValueError(f"block is {call.options.block}, but must lie between 0 and {MAX_BLOCK}")
        pieces = tuple([_tensor(storage, x, f"input {index}") for index, x in enumerate(call.arrays)])
        if call.out is not None and not isinstance(_data(call.out), Spec):
            storage.check_out(_data(call.out), "out")
        out = None if call.out is None else _tensor(storage, call.out, "out")
        return storage.adapter, pieces, call.axis, out, storage.own_options(call.options)

    def validate(self, call: JoinCall) -> Status:
        request = self._request(self._storage(call.arrays), call)
        return Status("", _spec(resolve(*request)), list(map(_spec, request[1])))

    def prepare(self, call: JoinCall) -> Executable:
        return build_join(*self._request(self._storage(call.arrays), call), call.strategy)[1]

    def join(self, call: JoinCall) -> Any:
        changed = call.options.changed.keys() - {"block"}
        is_usual = call.form == rules.CONCAT and call.strategy == ANY_STRATEGY and not changed
        if is_usual and (result := _replayed(call.arrays, call.axis, call.options.block, call.out)) is not None:
            return result
        storage = self._storage(call.arrays)
        storage.connect(call)
        request, sources = self._request(storage, call), list(map(_data, call.arrays))
        if not storage.is_movable(sources + ([] if call.out is None else [_data(call.out)])):
            return self._join_recorded(storage, call, request[1], cached(resolve, *request))
        if call.out is not None:
            sources = storage.apart_from([_data(call.out)], sources, call.strategy)
            request = self._request(storage, call._replace(arrays=list(map(_wrapped, sources, request[1]))))
        whole, executable = cached(build_join, *request, call.strategy, distinction=call.options.exact_numbers)
        target = storage.adapter.allocate(whole.data, sources[0]) if call.out is None else _data(call.out)
        executable.run([*sources, target])
        if is_usual:
            _JOINS.remember(
                _join_key(call.arrays, call.axis, call.options.block, call.out), storage.adapter, executable, whole
            )
        if call.out is None:
            return _wrapped(target, whole)
        storage.adapter.written(target)
        return call.out

    def _join_recorded(self, storage: ArrayFamily, call: JoinCall, pieces: Sequence[Tensor], whole: Tensor) -> Any:
        """Conversions come first, which leaves a rearrangement."""
        if call.out is not None:
            raise TypeError("out cannot be used where Blocked data need gradients or are being traced")
        options, count, dtype, axis = call.options, len(pieces), whole.data.dtype, call.axis
        factors = zip(per_input(options.scales, "scales", count), per_input(options.shifts, "shifts", count))
        sources = [
            concat([x], dtype=dtype, casting="unsafe", scales=scale, shifts=shift, clip=options.clip)
            if options.has_arithmetic or x.dtype != dtype
            else x
            for x, (scale, shift) in zip(map(_data, call.arrays), factors)
        ]
        forward, backward = _rearrangements(pieces, whole, axis)
        return _wrapped((storage.with_gradient(forward, backward, sources) or gathered(sources, 0, forward))[0], whole)

    def _pieces(
        self, storage: ArrayFamily, call: SplitCall, whole: Tensor
    ) -> tuple[list[Tensor], list[Any], tuple[str, ...]]:
        """As `ArrayFamily.checked_outs`, in logical terms."""
        inputs = call.inputs and [_tensor(storage, x, f"input {index}") for index, x in enumerate(call.inputs)]
        logical = call._replace(
            whole=whole.logical, inputs=inputs and [x.logical for x in inputs], out=None, requests="write"
        )
        specs = storage.piece_specs(logical)
        blocks = [piece.block for piece in inputs] if inputs else [whole.block] * len(specs)
        pieces = list(map(dense_tensor, specs, blocks))
        outs, requests = storage.requested(call, len(pieces))
        for index, out in enumerate(outs):
            if out is not None:
                storage.check_out(_data(out), f"out[{index}]")
                pieces[index] = _tensor(storage, out, f"out[{index}]")
                storage.check_piece(pieces[index].logical, specs[index], whole.logical, index)
        return pieces, outs, requests

    def split(self, call: SplitCall) -> list[Any]:
        if call.form == rules.UNSTACK or call.axis is None:
            raise TypeError("Blocked arrays can only be cut by split and concat_grad, on one of their axes")
        key = _split_key(call)
        replay, pieces = _SPLITS[key]
        if results := replay([_data(call.whole)], None):
            return list(map(_wrapped, results, pieces))
        self.check_options(call.options)
        storage, source = self._storage([call.whole]), _data(call.whole)
        whole = _tensor(storage, call.whole, "the array")
        pieces, outs, requests = self._pieces(storage, call, whole)
        given = [_data(out) for out in outs if out is not None]
        if not storage.is_movable([source, *given]):
            return self._split_recorded(storage, call, pieces, whole, requests)
        [source] = storage.apart_from(given, [source], call.strategy)
        whole = whole._replace(data=storage.spec(source))
        strategy = call.strategy._replace(in_order="add" in requests and storage.any_overlap(given))
        arguments = storage.adapter, tuple(pieces), call.axis, whole, requests, call.options.scales, strategy
        executable = cached(build_split, *arguments, distinction=call.options.exact_numbers)
        targets = [
            storage.adapter.allocate(piece.data, source) if out is None and request != "null" else _data(out)
            for piece, out, request in zip(pieces, outs, requests)
        ]
        executable.run([*targets, source])
        if key:
            _SPLITS.remember(key, storage.adapter, executable, pieces, splits=True)
        for target in given:
            storage.adapter.written(target)
        return [_wrapped(target, piece) if out is None else out for target, piece, out in zip(targets, pieces, outs)]

    def _split_recorded(
        self, storage: ArrayFamily, call: SplitCall, pieces: list[Tensor], whole: Tensor, requests: tuple[str, ...]
    ) -> list[Any]:
        if call.out is not None:
            raise TypeError("out cannot be used where Blocked data need gradients or are being traced")
        (backward, forward), sources = _rearrangements(pieces, whole, call.axis), [_data(call.whole)]
        parts = storage.with_gradient(forward, backward, sources) or gathered(sources, 0, forward)
        scales = per_input(call.options.scales, "scales", len(pieces))
        parts = [
            x if scale is None and x.dtype == piece.data.dtype else concat([x], dtype=piece.data.dtype, scales=scale)
            for x, piece, scale in zip(parts, pieces, scales)
        ]
        return [None if request == "null" else _wrapped(x, piece) for x, piece, request in zip(parts, pieces, requests)]


def _rearrangements(pieces: Sequence[Tensor], whole: Tensor, axis: Any) -> tuple[Linear, Linear]:
    """The join and the split, each the other's adjoint, as functions of data of any one dtype."""

    def join(data: list[Any]) -> list[Any]:
        arrays = list(map(_wrapped, data, pieces))
        return [_data(FAMILY.join(JoinCall(concat, rules.CONCAT, arrays, axis, None, Options(block=whole.block))))]

    def split(data: list[Any]) -> list[Any]:
        dtype = data[0].dtype
        inputs = [Spec._make((x.shape, dtype, None, "cpu", Blocking(x.block) if x.block else None)) for x in pieces]
        call = SplitCall(concat_grad, rules.GRADIENT, _wrapped(data[0], whole), axis, inputs=inputs)
        return list(map(_data, FAMILY.split(call)))

    return join, split


FAMILY = BlockedFamily()

"""Tensors whose channels lie in blocks, such as nChw16c."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from catenate.adapters.adapter import Adapter
from catenate.core import rules
from catenate.core.errors import Cause, Refusal
from catenate.core.options import ANY_STRATEGY, Options, Strategy, as_integer, per_input
from catenate.core.program import Executable
from catenate.core.spec import Spec, Status
from catenate.ops.arrays import ArrayFamily
from catenate.ops.calls import JoinCall, SplitCall
from catenate.ops.carriers import CarrierFamily, as_storage, gathered, storage_family
from catenate.ops.families import Family
from catenate.ops.join import concat, run_join
from catenate.planning import layout, recipe
from catenate.planning.blocks import Tensor, blocked_program, dense_tensor
from catenate.planning.cache import cached

MAX_BLOCK = 1 << 16

_MOST_RECENT = 256
_recent: dict[tuple[Any, ...], Any] = {}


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


def _key(arrays: Sequence[Any], axis: Any, block: int | None) -> tuple[Any, ...]:
    return (
        axis,
        block,
        *[(x.data.shape, x.channels) if type(x) is Blocked else getattr(x, "shape", None) for x in arrays],
    )


def _replayed(arrays: Sequence[Any], axis: Any, block: int | None) -> Any:
    """The join, if one of these shapes ran lately and the compiled entry finds the data to be alike. Otherwise None."""
    replay, whole = _recent.get(_key(arrays, axis, block), (None, None))
    return replay and _wrapped(replay([x.data if type(x) is Blocked else x for x in arrays]), whole)


def _remember(call: JoinCall, adapter: Adapter, executable: Executable, whole: Tensor) -> None:
    from catenate.planning.shortcuts import replay_of

    key = _key(call.arrays, call.axis, call.options.block)
    if len(_recent) >= _MOST_RECENT:
        _recent.clear()
    if getattr(_recent.get(key, [None])[0], "executable", None) is not executable:
        _recent[key] = replay_of(adapter, executable), whole


def _relaid(x: Any, block: int) -> Any:
    result = _replayed([x], 0, block)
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


def _logical(tensor: Tensor, keep_block: bool = False) -> Spec:
    spec = Spec.of(tensor.shape, tensor.data.dtype, None, tensor.data.device) if tensor.block else tensor.data
    return spec._replace(detail=Blocking(tensor.block)) if keep_block and tensor.block else spec


def _resolve(adapter: Adapter, pieces: Sequence[Tensor], axis: int, out: Tensor | None, options: Options) -> Tensor:
    block = next((piece.block for piece in pieces if piece.block), 0) if options.block is None else options.block
    if out is not None and options.block not in (None, out.block):
        raise ValueError(f"out has block {out.block}, but the plan is for block {options.block}")
    if block and options.order not in ("K", "C"):
        raise ValueError(f"order is {options.order!r}, but a blocked result has an order of its own")
    plain = options._replace(order="C" if options.order == "K" else options.order)
    output = layout.resolve(
        adapter, rules.CONCAT, list(map(_logical, pieces)), axis, out and _logical(out), plain
    ).output
    return out or dense_tensor(output, block)


def _build_join(
    adapter: Adapter, pieces: Sequence[Tensor], axis: int, out: Tensor | None, options: Options, strategy: Strategy
) -> tuple[Tensor, Executable]:
    whole = _resolve(adapter, pieces, axis, out, options)
    steps = recipe.join_recipe(adapter, [piece.data.dtype for piece in pieces], whole.data.dtype, options)
    return whole, adapter.prepare(blocked_program(pieces, whole, axis % len(whole.shape), steps, None), strategy)


def _build_split(
    adapter: Adapter, pieces: Sequence[Tensor], axis: int, whole: Tensor, requests: Any, scales: Any, strategy: Strategy
) -> Executable:
    steps = recipe.split_recipe(adapter, whole.data.dtype, [piece.data.dtype for piece in pieces], requests, scales)
    wanted = [request != "null" for request in requests]
    return adapter.prepare(blocked_program(pieces, whole, axis % len(whole.shape), steps, wanted), strategy)


class BlockedFamily(CarrierFamily):
    name = "Blocked"
    kind = Blocked
    options = ("dtype", "casting", "order", "scales", "shifts", "clip", "block")

    def takes(self, other: Family) -> bool:
        return isinstance(other, ArrayFamily)

    def _storage(self, things: Sequence[Any]) -> ArrayFamily:
        return storage_family([x._replace(detail=None) if isinstance(x, Spec) else _data(x) for x in things])

    def spec(self, array: Any) -> Spec:
        return _logical(_tensor(self._storage([array]), array, "an input"), keep_block=True)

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
        return Status("", _logical(_resolve(*request), True), [_logical(piece, True) for piece in request[1]])

    def prepare(self, call: JoinCall) -> Executable:
        return _build_join(*self._request(self._storage(call.arrays), call), call.strategy)[1]

    def join(self, call: JoinCall) -> Any:
        return (call.is_usual and _replayed(call.arrays, call.axis, None)) or self._join(call)

    def _join(self, call: JoinCall) -> Any:
        storage = self._storage(call.arrays)
        request, sources = self._request(storage, call), list(map(_data, call.arrays))
        if not storage.is_movable(sources + ([] if call.out is None else [_data(call.out)])):
            return self._join_by_gathering(call, request[1], _resolve(*request))
        if call.out is not None:
            sources = storage.apart_from([_data(call.out)], sources, call.strategy)
            request = self._request(storage, call._replace(arrays=list(map(_wrapped, sources, request[1]))))
        whole, executable = cached(_build_join, *request, call.strategy, distinction=call.options.exact_numbers)
        target = storage.adapter.allocate(whole.data, sources[0]) if call.out is None else _data(call.out)
        executable.run([*sources, target])
        if call.out is None:
            if storage.adapter.backend == "cpu" and not call.options.changed.keys() - {"block"}:
                _remember(call, storage.adapter, executable, whole)
            return _wrapped(target, whole)
        storage.adapter.written(target)
        return call.out

    def _join_by_gathering(self, call: JoinCall, pieces: Sequence[Tensor], whole: Tensor) -> Any:
        if call.out is not None:
            raise TypeError("out cannot be used where Blocked data need gradients or are being traced")
        options, count = call.options, len(pieces)
        factors = zip(per_input(options.scales, "scales", count), per_input(options.shifts, "shifts", count))
        sources = [
            concat([_data(x)], dtype=whole.data.dtype, casting="unsafe", scales=scale, shifts=shift, clip=options.clip)
            for x, (scale, shift) in zip(call.arrays, factors)
        ]

        def rearrange(numbers: list[Any]) -> list[Any]:
            arrays = list(map(_wrapped, numbers, pieces))
            return [
                _data(
                    self.join(call._replace(arrays=arrays, options=Options(block=whole.block), strategy=ANY_STRATEGY))
                )
            ]

        return _wrapped(gathered(sources, 0, rearrange)[0], whole)

    def _pieces(
        self, storage: ArrayFamily, call: SplitCall, whole: Tensor
    ) -> tuple[list[Tensor], list[Any], tuple[str, ...]]:
        """As `ArrayFamily.checked_outs`, in logical terms."""
        inputs = call.inputs and [_tensor(storage, x, f"input {index}") for index, x in enumerate(call.inputs)]
        logical = call._replace(
            whole=_logical(whole), inputs=inputs and list(map(_logical, inputs)), out=None, requests="write"
        )
        specs = storage.piece_specs(logical)
        blocks = [piece.block for piece in inputs] if inputs else [whole.block] * len(specs)
        pieces = list(map(dense_tensor, specs, blocks))
        outs, requests = storage.requested(call, len(pieces))
        for index, out in enumerate(outs):
            if out is not None:
                storage.check_out(_data(out), f"out[{index}]")
                pieces[index] = _tensor(storage, out, f"out[{index}]")
                storage.check_piece(_logical(pieces[index]), specs[index], _logical(whole), index)
        return pieces, outs, requests

    def split(self, call: SplitCall) -> list[Any]:
        if call.form == rules.UNSTACK or call.axis is None:
            raise TypeError("Blocked arrays can only be cut by split and concat_grad, on one of their axes")
        self.check_options(call.options)
        storage, source = self._storage([call.whole]), _data(call.whole)
        whole = _tensor(storage, call.whole, "the array")
        pieces, outs, requests = self._pieces(storage, call, whole)
        given = [_data(out) for out in outs if out is not None]
        if not storage.is_movable([source, *given]):
            return self._split_by_gathering(call, pieces, whole, requests)
        [source] = storage.apart_from(given, [source], call.strategy)
        whole = whole._replace(data=storage.spec(source))
        strategy = call.strategy._replace(in_order="add" in requests and storage.any_overlap(given))
        arguments = storage.adapter, tuple(pieces), call.axis, whole, requests, call.options.scales, strategy
        executable = cached(_build_split, *arguments, distinction=call.options.exact_numbers)
        targets = [
            storage.adapter.allocate(piece.data, source) if out is None and request != "null" else _data(out)
            for piece, out, request in zip(pieces, outs, requests)
        ]
        executable.run([*targets, source])
        for target in given:
            storage.adapter.written(target)
        return [_wrapped(target, piece) if out is None else out for target, piece, out in zip(targets, pieces, outs)]

    def _split_by_gathering(
        self, call: SplitCall, pieces: list[Tensor], whole: Tensor, requests: tuple[str, ...]
    ) -> list[Any]:
        if call.out is not None:
            raise TypeError("out cannot be used where Blocked data need gradients or are being traced")

        def rearrange(numbers: list[Any]) -> list[Any]:
            inputs = [
                _logical(piece, keep_block=True)._replace(dtype=numbers[0].dtype, strides=None, device="cpu")
                for piece in pieces
            ]
            cut = SplitCall(
                call.function, rules.GRADIENT, _wrapped(numbers[0], whole), call.axis, inputs=inputs, requests=requests
            )
            return list(map(_data, self.split(cut)))

        parts = zip(
            gathered([_data(call.whole)], 0, rearrange), pieces, per_input(call.options.scales, "scales", len(pieces))
        )
        return [
            None if data is None else _wrapped(concat([data], dtype=piece.data.dtype, scales=scale), piece)
            for data, piece, scale in parts
        ]


FAMILY = BlockedFamily()

"""Joins and splits of strided arrays on the engine, for any library that has an adapter."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from catenate.adapters.adapter import Adapter
from catenate.core import rules
from catenate.core.errors import Cause, Refusal, Unserved, log_hand_over
from catenate.core.options import ANY_STRATEGY, Options, Strategy, per_input
from catenate.core.program import Executable
from catenate.core.spec import Spec, Status
from catenate.ops.calls import JoinCall, SplitCall
from catenate.ops.families import Family, join_again, split_again
from catenate.ops.join import concat, stack
from catenate.ops.views import NoView, joined_view
from catenate.planning import layout, programs
from catenate.planning.cache import cached
from catenate.planning.recipe import check_piece_dtype, gradient_dtype, join_recipe

Linear = Callable[[list[Any]], list[Any]]


def _is_float8(dtype: Any) -> bool:
    return "float8" in str(dtype)


class ArrayFamily(Family):
    def __init__(self, adapter: Adapter) -> None:
        self.adapter = adapter
        self.name = adapter.name

    def hand_over_join(self, call: JoinCall, reason: object) -> Any:
        """Have the library do a join that the engine cannot."""
        raise TypeError(str(reason))

    def hand_over_split(self, call: SplitCall, reason: object) -> list[Any]:
        raise TypeError(str(reason))

    def note_hand_over(self, call: JoinCall | SplitCall, reason: object) -> None:
        if call.options.own or call.strategy != ANY_STRATEGY:
            wanted = " and ".join(call.options.own) or "a chosen kernel"
            raise TypeError(f"{reason}, so {self.name} must do this itself, and it has no {wanted}")
        log_hand_over(call.name, self.name, reason)

    def spec(self, array: Any) -> Spec:
        if not isinstance(array, Spec):
            return self.adapter.spec(array)
        return array._replace(dtype=self.adapter.dtype(array.dtype))

    def connect(self, call: JoinCall | SplitCall) -> bool:
        """Connect the function and this library to the compiled entry. True if either is new to it."""
        if self.adapter.backend != "cpu":
            return False
        from catenate.planning import shortcuts

        form = rules.CONCAT if call.form == rules.FLAT else call.form
        return shortcuts.connect(self.adapter, call.function, form)

    def is_recorded(self, arrays: list[Any]) -> bool:
        """Whether autograd or a tracer must see what is done to these arrays."""
        return False

    def is_movable(self, arrays: list[Any]) -> bool:
        """Whether a program may run on these arrays as they are."""
        return True

    def with_gradient(self, forward: Linear, backward: Linear, arrays: list[Any]) -> list[Any] | None:
        """`forward(arrays)` as one step of autograd, if needing gradients is all that keeps them from a program."""
        return None

    def allocate_buffer(self, spec: Spec, like: Any) -> Any:
        """A new array that nobody will resize, so it may lie in any memory."""
        return self.adapter.allocate(spec, like)

    def open_to_writes(self, whole: Any, like: Any) -> None:
        """Prepare a new array for writes of values like `like` through several views of it."""

    def own_options(self, options: Options) -> Options:
        return options if options.dtype is None else options._replace(dtype=self.adapter.dtype(options.dtype))

    def _request(self, call: JoinCall) -> tuple[Adapter, int, tuple[Spec, ...], int | None, Spec | None, Options]:
        out = None if call.out is None else self.spec(call.out)
        return (
            self.adapter,
            call.form,
            tuple(map(self.spec, call.arrays)),
            call.axis,
            out,
            self.own_options(call.options),
        )

    def validate(self, call: JoinCall) -> Status:
        if call.out is not None and not isinstance(call.out, Spec):
            self.check_out(call.out, "out")
        resolved = layout.resolve(*self._request(call))
        self._check_elements(call, resolved)
        if call.options.copy is False and not any(isinstance(x, Spec) for x in call.arrays):
            self.as_view(call)
        return Status("", resolved.output, list(resolved.inputs))

    def _check_elements(self, call: JoinCall, resolved: layout.Layout) -> None:
        """Refuse the options that neither the engine nor the library can apply to these dtypes."""
        options, dtypes, dtype = call.options, [spec.dtype for spec in resolved.inputs], resolved.output.dtype
        stretches = options.pad is not None or options.broadcast
        if (options.has_arithmetic and not any(map(_is_float8, {dtype, *dtypes}))) or (
            stretches and not self.adapter.is_plain_data(dtype)
        ):
            try:
                join_recipe(self.adapter, dtypes, dtype, options)
            except Unserved as reason:
                self.note_hand_over(call, reason)  # raises

    def prepare(self, call: JoinCall) -> Executable:
        return programs.build_join(*self._request(call), call.strategy).executable

    def check_out(self, out: Any, name: str) -> None:
        if not self.adapter.is_array(out):
            raise TypeError(f"{name} is of type {type(out).__name__}, but must be a {self.name} array")
        if not self.adapter.is_writable(out):
            raise Refusal(Cause.READ_ONLY, f"{name} is read-only, or several of its elements share memory")

    def _range(self, array: Any) -> tuple[int, int]:
        (low, end), address = self.spec(array).span, self.adapter.address(array)
        return address + low, address + end

    def _overlap(self, arrays: Sequence[Any], others: Sequence[Any]) -> bool:
        """Whether the range of addresses of any of `arrays` meets that of any of `others`."""
        pairs = itertools.product(map(self._range, arrays), map(self._range, others))
        return any(max(low, start) < min(end, stop) for (low, end), (start, stop) in pairs)

    def any_overlap(self, arrays: Sequence[Any]) -> bool:
        return any(first[1] > second[0] for first, second in itertools.pairwise(sorted(map(self._range, arrays))))

    def _copy(self, array: Any, out: Any, strategy: Strategy) -> Any:
        return self.run_join(JoinCall(None, rules.CONCAT, [array], 0, out, Options(), strategy._replace(kernel=None)))

    def apart_from(self, targets: Sequence[Any], sources: Sequence[Any], strategy: Strategy) -> list[Any]:
        """The sources, with a copy in place of each that writing the targets could change."""
        return [self._copy(x, None, strategy) if targets and self._overlap([x], targets) else x for x in sources]

    def as_view(self, call: JoinCall) -> Any:
        """The join as a view, or None where there is none and a copy is allowed."""
        try:
            if call.out is not None:
                raise NoView("out is given")
            request = self._request(call)
            resolved = cached(
                layout.resolve, *request, keep=programs.may_cache(self.adapter, request[2], request[5].dtype)
            )
            return joined_view(self.adapter, call.arrays, resolved, call.options)
        except NoView:
            if call.options.copy is False:
                raise
            return None

    def join(self, call: JoinCall) -> Any:
        if self.connect(call):
            return join_again(call)
        if not call.options.copy:
            view = self.as_view(call)
            return join_again(call._replace(options=call.options._replace(copy=True))) if view is None else view
        try:
            return self.run_join(call)
        except Unserved as reason:
            output = self.validate(call).output if call.options.has_arithmetic else None
            if output and any(_is_float8(each.dtype) for each in (output, *call.arrays)):
                return self._join_through_float32(call, output.dtype)
            return self.hand_over_join(call, reason)

    def _join_through_float32(self, call: JoinCall, dtype: Any) -> Any:
        """No kernel knows float8, so the library casts it before and after the arithmetic."""
        arrays = [stack([x], dtype="float32")[0, ...] if _is_float8(x.dtype) else x for x in call.arrays]
        if not _is_float8(dtype):
            options = call.options._replace(dtype=dtype if call.out is None else None)
            return join_again(call._replace(arrays=arrays, options=options))
        wide = join_again(call._replace(arrays=arrays, out=None, options=call.options._replace(dtype="float32")))
        return concat([wide], 0, call.out, dtype=dtype if call.out is None else None, casting="unsafe")

    def run_join(self, call: JoinCall) -> Any:
        if call.out is not None:
            self.check_out(call.out, "out")
        adapter, form, inputs, axis, out_spec, options = self._request(call)
        out = call.out
        prepared = programs.prepare_join(adapter, form, inputs, axis, out_spec, options, call.strategy)
        if out is None:
            out = adapter.allocate(prepared.output, call.arrays[0])
        elif self._overlap(call.arrays, [out]):
            apart = adapter.allocate(prepared.output._replace(strides=None), out)
            return self._copy(self.run_join(call._replace(out=apart)), out, call.strategy)
        prepared.executable.run([*call.arrays, out])
        if call.out is not None:
            adapter.written(out)
        return out

    def split(self, call: SplitCall) -> list[Any]:
        if self.connect(call):
            return split_again(call)
        try:
            return self.run_split(call)
        except Unserved as reason:
            return self.hand_over_split(call, reason)

    def piece_specs(self, call: SplitCall) -> list[Spec]:
        """What the pieces are where `out` does not say."""
        adapter, whole = self.adapter, self.spec(call.whole)
        if call.inputs is not None:
            inputs: Sequence[Spec] = [self.spec(each) for each in call.inputs]
            joint = layout.fit(adapter, call.join_form, inputs, call.axis, call.options)
            inputs = layout.inferred_inputs(
                inputs, joint.seam, layout.merged_shape(joint.shape, whole.shape, "grad"), "grad"
            )
            for index, spec in enumerate(inputs):
                if None in spec.shape:
                    raise ValueError(f"input {index} has shape {spec.shape}, whose unknown extent grad does not settle")
            kinds = {each: gradient_dtype(adapter, whole.dtype, each.dtype) for each in dict.fromkeys(inputs)}
            dense = {each: layout.dense_like(each, dtype, whole.device) for each, dtype in kinds.items()}
            return [dense[each] for each in inputs]
        assert call.axis is not None
        before, after = whole.shape[: call.axis], whole.shape[call.axis + 1 :]
        if call.lengths is None:
            return [Spec.of(before + after, whole.dtype, None, whole.device)] * whole.shape[call.axis]
        dtype = whole.dtype if call.dtype is None else adapter.promote([whole.dtype], adapter.dtype(call.dtype))
        check_piece_dtype(adapter, whole.dtype, dtype, 0)
        return [Spec.of((*before, length, *after), dtype, None, whole.device) for length in call.lengths]

    def requested(self, call: SplitCall, count: int) -> tuple[list[Any], tuple[str, ...]]:
        """For each piece, the array given for it or None, and what to do with it."""
        requests = list(per_input(call.requests, "req", count))
        outs = [None] * count if call.out is None else list(call.out)
        if len(outs) != count:
            raise ValueError(f"out has {len(outs)} entries, but there are {count} pieces")
        for index, out in enumerate(outs):
            if out is None and requests[index] == "add":
                raise ValueError(f"req is 'add' for input {index}, but out holds no array to add to")
            if requests[index] == "null" or (out is None and call.out is not None and call.inputs is None):
                requests[index], outs[index] = "null", None
        return outs, tuple(requests)

    def check_piece(self, given: Spec, piece: Spec, whole: Spec, index: int) -> None:
        if given.shape != piece.shape:
            raise Refusal(Cause.SHAPE, f"out[{index}] has shape {given.shape}, but the piece has shape {piece.shape}")
        if given.device != whole.device:
            raise Refusal(Cause.DEVICE, f"out[{index}] is on device {given.device}, but the array is on {whole.device}")
        check_piece_dtype(self.adapter, whole.dtype, given.dtype, index)

    def checked_outs(self, call: SplitCall) -> tuple[list[Spec], list[Any], tuple[str, ...]]:
        """The pieces' specs, and what was `requested`."""
        specs, whole = self.piece_specs(call), self.spec(call.whole)
        outs, requests = self.requested(call, len(specs))
        for index, out in enumerate(outs):
            if out is not None:
                self.check_out(out, f"out[{index}]")
                given = self.spec(out)
                self.check_piece(
                    given, specs[index], whole._replace(dtype=given.dtype) if call.options.transforms else whole, index
                )
                specs[index] = given
        return specs, outs, requests

    def run_split(self, call: SplitCall) -> list[Any]:
        specs, outs, requests = self.checked_outs(call)
        if not specs:
            return []
        given = [out for out in outs if out is not None]
        [whole] = self.apart_from(given, [call.whole], call.strategy)
        strategy = call.strategy._replace(in_order="add" in requests and self.any_overlap(given))
        executable = programs.prepare_split(
            self.adapter, call.join_form, tuple(specs), call.axis, self.spec(whole), requests, call.options, strategy
        )
        pieces = [
            self.adapter.allocate(spec, whole) if out is None and request != "null" else out
            for out, spec, request in zip(outs, specs, requests)
        ]
        executable.run([*pieces, whole])
        for out in given:
            self.adapter.written(out)
        return pieces

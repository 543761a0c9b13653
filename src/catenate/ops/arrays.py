"""Joins and splits of strided arrays on the engine, for any library that has an adapter."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from catenate.adapters.adapter import Adapter
from catenate.core import rules
from catenate.core.errors import Cause, Refusal, Unserved, log_hand_over
from catenate.core.options import ANY_STRATEGY, Options, per_input
from catenate.core.program import Executable
from catenate.core.spec import Spec, Status
from catenate.ops.calls import JoinCall, SplitCall
from catenate.ops.families import Family, join_again, split_again
from catenate.planning import layout, programs
from catenate.planning.recipe import check_piece_dtype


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
        return shortcuts.admit(self.adapter) | shortcuts.attach(call.function, call.function.__wrapped__, form)

    def _request(self, call: JoinCall) -> tuple[Adapter, int, tuple[Spec, ...], int | None, Spec | None, Options]:
        options = call.options
        if options.dtype is not None:
            options = options._replace(dtype=self.adapter.dtype(options.dtype))
        out = None if call.out is None else self.spec(call.out)
        return self.adapter, call.form, tuple(map(self.spec, call.arrays)), call.axis, out, options

    def validate(self, call: JoinCall) -> Status:
        if call.out is not None and not isinstance(call.out, Spec):
            self.check_out(call.out, "out")
        resolved = layout.resolve(*self._request(call))
        return Status("", resolved.output, list(resolved.inputs))

    def prepare(self, call: JoinCall) -> Executable:
        return programs.build_join(*self._request(call), call.strategy).executable

    def check_out(self, out: Any, name: str) -> None:
        if not self.adapter.is_array(out):
            raise TypeError(f"{name} is of type {type(out).__name__}, but must be a {self.name} array")
        if not self.adapter.is_writable(out):
            raise Refusal(Cause.READ_ONLY, f"{name} is read-only, or several of its elements share memory")

    def _range(self, array: Any, spec: Spec) -> tuple[int, int]:
        low, end = spec.span
        return self.adapter.address(array) + low, self.adapter.address(array) + end

    def overlaps(self, array: Any, others: Sequence[Any], specs: Sequence[Spec]) -> bool:
        low, end = self._range(array, self.spec(array))
        ranges = (self._range(other, spec) for other, spec in zip(others, specs) if other is not None)
        return any(max(low, start) < min(end, stop) for start, stop in ranges)

    def join(self, call: JoinCall) -> Any:
        if self.connect(call):
            return join_again(call)
        try:
            return self.run_join(call)
        except Unserved as reason:
            return self.hand_over_join(call, reason)

    def run_join(self, call: JoinCall) -> Any:
        if call.out is not None:
            self.check_out(call.out, "out")
        adapter, form, inputs, axis, out_spec, options = self._request(call)
        out = call.out
        prepared = programs.prepare_join(adapter, form, inputs, axis, out_spec, options, call.strategy)
        if out is None:
            out = adapter.allocate(prepared.output, call.arrays[0])
        elif self.overlaps(out, call.arrays, inputs):
            apart = adapter.allocate(prepared.output._replace(strides=None), out)
            self.run_join(call._replace(out=apart))
            return self.run_join(
                JoinCall(None, rules.CONCAT, [apart], 0, out, Options(), call.strategy._replace(kernel=None))
            )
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
            kinds = {
                each: each.dtype if adapter.is_inexact(each.dtype) else whole.dtype for each in dict.fromkeys(inputs)
            }
            dense = {each: layout.dense_like(each, dtype, whole.device) for each, dtype in kinds.items()}
            return [dense[each] for each in inputs]
        assert call.axis is not None
        before, after = whole.shape[: call.axis], whole.shape[call.axis + 1 :]
        if call.lengths is None:
            return [Spec.of(before + after, whole.dtype, None, whole.device)] * whole.shape[call.axis]
        dtype = whole.dtype if call.dtype is None else adapter.promote([whole.dtype], adapter.dtype(call.dtype))
        check_piece_dtype(adapter, whole.dtype, dtype, 0)
        return [Spec.of((*before, length, *after), dtype, None, whole.device) for length in call.lengths]

    def checked_outs(self, call: SplitCall) -> tuple[list[Spec], list[Any], tuple[str, ...]]:
        """The pieces' specs, the arrays given for them or None, and what to do with each."""
        specs, whole = self.piece_specs(call), self.spec(call.whole)
        requests = list(per_input(call.requests, "req", len(specs)))
        outs = [None] * len(specs) if call.out is None else list(call.out)
        if len(outs) != len(specs):
            raise ValueError(f"out has {len(outs)} entries, but there are {len(specs)} pieces")
        for index, out in enumerate(outs):
            if out is None and requests[index] == "add":
                raise ValueError(f"req is 'add' for input {index}, but out holds no array to add to")
            if requests[index] == "null" or (out is None and call.out is not None and call.inputs is None):
                requests[index], outs[index] = "null", None
            elif out is not None:
                self.check_out(out, f"out[{index}]")
                given = self.spec(out)
                if given.shape != specs[index].shape:
                    message = f"out[{index}] has shape {given.shape}, but the piece has shape {specs[index].shape}"
                    raise Refusal(Cause.SHAPE, message)
                if given.device != whole.device:
                    raise Refusal(
                        Cause.DEVICE, f"out[{index}] is on device {given.device}, but the array is on {whole.device}"
                    )
                check_piece_dtype(self.adapter, whole.dtype, given.dtype, index)
                specs[index] = given
        return specs, outs, tuple(requests)

    def run_split(self, call: SplitCall) -> list[Any]:
        specs, outs, requests = self.checked_outs(call)
        if not specs:
            return []
        whole, strategy = call.whole, call.strategy
        given = [(out, spec) for out, spec in zip(outs, specs) if out is not None]
        if given and self.overlaps(whole, outs, specs):
            whole = self.run_join(
                JoinCall(None, rules.CONCAT, [whole], 0, None, Options(), strategy._replace(kernel=None))
            )
        if any(first[1] > second[0] for first, second in pairwise(sorted(self._range(*pair) for pair in given))):
            strategy = strategy._replace(in_order="add" in requests)
        executable = programs.prepare_split(
            self.adapter,
            call.join_form,
            tuple(specs),
            call.axis,
            self.spec(whole),
            requests,
            call.options,
            strategy,
        )
        pieces = [
            self.adapter.allocate(spec, whole) if out is None and request != "null" else out
            for out, spec, request in zip(outs, specs, requests)
        ]
        executable.run([*pieces, whole])
        for out, _ in given:
            self.adapter.written(out)
        return pieces

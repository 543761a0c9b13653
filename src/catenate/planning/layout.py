"""Applies the shape rules to specs, infers unknown extents, and words what the rules refuse."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from catenate.adapters.adapter import Adapter
from catenate.core import rules
from catenate.core.errors import Cause, Refusal
from catenate.core.operands import MAX_RANK, UNKNOWN, Operand, Operands, operand_at, table_of
from catenate.core.options import Options
from catenate.core.program import Table
from catenate.core.rules import Seam
from catenate.core.spec import Spec
from catenate.planning.recipe import fill_bytes, memory_order, padded_axes, result_dtype

DATA, OWNER, DTYPE, ITEM, TRANSFORM = range(5)  # the first columns of a table of operands


def operand_table(specs: Sequence[Spec], capacity: int) -> tuple[Table, Operands]:
    """The rows, and a record that points into them. Every address is 0."""

    def row(spec: Spec) -> list[int]:
        axes = [
            [UNKNOWN if extent is None else extent, stride] for extent, stride in zip(spec.shape, spec.byte_strides)
        ]
        words = [0, 0, 0, spec.dtype.itemsize, 0, spec.ndim, *(word for axis in axes for word in axis)]
        return words + [0] * (2 * (capacity - spec.ndim))

    numbers = {spec: number for number, spec in enumerate(dict.fromkeys(specs))}
    table = np.array([row(spec) for spec in numbers], np.int64)[[numbers[spec] for spec in specs]]
    dense = all(spec.strides is None for spec in numbers)
    return table, Operands(table.ctypes.data, len(specs), capacity, dense)


def check_size(spec: Spec, what: str) -> None:
    if math.prod(extent or 1 for extent in spec.shape) * spec.dtype.itemsize > rules.MAX_EXTENT:
        message = f"{what} has shape {spec.shape} and dtype {spec.dtype}, but no array can pass 2**63 - 1 bytes"
        raise Refusal(Cause.SHAPE, message)


def arranged(
    shape: tuple[Any, ...], dtype: Any, device: str, pieces: Operands, order: int, added: int = MAX_RANK
) -> Spec:
    spec = Spec.of(shape, dtype, None, device)
    check_size(spec, "the result")
    if None in shape:
        return spec
    whole = spec.as_operand()
    rules.arrange(whole, pieces, order, added)
    return Spec.of(shape, dtype, tuple(axis.stride for axis in whole.axes[: whole.rank]), device)


def dense_like(spec: Spec, dtype: Any, device: str) -> Spec:
    """A spec with no gaps, whose axes lie in the order of `spec`'s."""
    if spec.strides is None:
        return Spec.of(spec.shape, dtype, None, device)
    operand, itself = spec.as_operand(), Operands()
    table_of(itself, operand)
    return arranged(spec.shape, dtype, device, itself, rules.LIKE_NUMPY)


class Joint(NamedTuple):
    """Pieces that fit together."""

    table: Table  # of the lifted pieces
    pieces: Operands
    seam: Seam
    shape: tuple[Any, ...]


def _refusal(verdict: int, seam: Seam, inputs: Sequence[Spec], axis: Any) -> Refusal:
    index, added = seam.culprit, seam.form == rules.STACK
    shape, first = inputs[index].shape, inputs[0].shape
    if verdict == rules.BAD_AXIS:
        subject = "the result has" if added else "input 0 has"
        return Refusal(Cause.AXIS, f"axis {axis} is out of bounds: {subject} {max(len(first) + added, 1)} axes")
    if verdict == rules.BAD_EXTENT:
        # The extent to match comes from the first input that has a say in it.
        k = seam.culprit_axis - (added and seam.culprit_axis > seam.axis)
        mute = [(None,), (1,), ()] if seam.broadcast else [(None,)]
        other = next((i for i, spec in enumerate(inputs[:index]) if spec.shape[k : k + 1] not in mute), 0)
        free = [str(k) for k in range(MAX_RANK) if seam.padded >> k & 1 or (k == seam.axis and not added)]
        rule = f"only axis {' and '.join(free)} may differ" if free else "all must have the same shape"
        message = f"input {index} has shape {shape}, but input {other} has shape {inputs[other].shape}; {rule}"
        return Refusal(Cause.SHAPE, message)
    messages = {
        rules.NO_AXES: "input 0 has shape (), but needs at least one axis to be joined on",
        rules.TOO_MANY_AXES: f"the result would have {MAX_RANK + 1} axes, but at most {MAX_RANK} are supported",
        rules.BAD_RANK: f"input {index} has shape {shape}, but input 0 has shape {first}; all must have as many axes",
        rules.TOO_LONG: f"input {index} has shape {shape}, which takes the result past an extent of 2**63 - 1",
    }
    return Refusal(Cause.SHAPE, messages[verdict])


def _with_ignored_inputs_shaped(adapter: Adapter, inputs: Sequence[Spec], form: int, axis: Any) -> Sequence[Spec]:
    ignored = set(adapter.ignored_inputs(inputs, form))
    model = next((spec for index, spec in enumerate(inputs) if index not in ignored and spec.ndim), None)
    if not ignored or model is None:
        return inputs
    shape = tuple(0 if k in (axis, axis + model.ndim) else extent for k, extent in enumerate(model.shape))
    return [Spec.of(shape, spec.dtype, None, spec.device) if i in ignored else spec for i, spec in enumerate(inputs)]


def fit(adapter: Adapter, form: int, inputs: Sequence[Spec], axis: Any, options: Options) -> Joint:
    if not inputs:
        raise Refusal(Cause.NO_INPUTS, "there are no inputs, but at least one is needed")
    if form == rules.FLAT and options.broadcast:
        raise ValueError("broadcast needs an axis to join on, but axis is None")
    for spec in dict.fromkeys(inputs):
        check_size(spec, "an input")
    shaped = _with_ignored_inputs_shaped(adapter, inputs, form, axis)
    table, pieces = operand_table(shaped, max(1, rules.lifted_rank(form, max(spec.ndim for spec in inputs))))
    seam = Seam(form=form, axis=min(max(axis or 0, -2 * MAX_RANK), 2 * MAX_RANK), broadcast=options.broadcast)
    whole = Operand()
    verdict = rules.lift(pieces, seam)
    if verdict == rules.FINE:
        if options.pad is not None:
            seam.padded = padded_axes(options.pad, form, operand_at(pieces, 0).rank, seam.axis)
            seam.pad_at_start, seam.multiple_of = options.pad.side == "start", options.pad.multiple_of
        verdict = rules.join_shape(pieces, seam, whole)
    if verdict != rules.FINE:
        raise _refusal(verdict, seam, shaped, axis)
    shape = tuple(None if axis.extent == UNKNOWN else axis.extent for axis in whole.axes[: whole.rank])
    return Joint(table, pieces, seam, shape)


def merged_shape(joined: tuple[Any, ...], given: tuple[Any, ...], name: str) -> tuple[Any, ...]:
    if len(joined) != len(given) or any(None not in pair and pair[0] != pair[1] for pair in zip(joined, given)):
        raise Refusal(Cause.SHAPE, f"{name} has shape {given}, but the inputs join to shape {joined}")
    return tuple(other if extent is None else extent for extent, other in zip(joined, given))


def inferred_inputs(inputs: Sequence[Spec], seam: Seam, shape: tuple[Any, ...], name: str) -> Sequence[Spec]:
    """The inputs of a plain join, with what the joined shape tells of their unknown extents."""
    if seam.form != rules.CONCAT or not any(None in spec.shape for spec in inputs):
        return inputs
    known = [None if seam.broadcast or seam.padded >> k & 1 else extent for k, extent in enumerate(shape)]
    lengths = [spec.shape[seam.axis] if spec.ndim == len(shape) else math.prod(spec.shape) for spec in inputs]
    total, taken = shape[seam.axis], sum(filter(None, lengths))
    if total is not None and taken > total:
        raise Refusal(
            Cause.SHAPE, f"{name} has extent {total} on axis {seam.axis}, but the inputs take {taken} already"
        )
    known[seam.axis] = total - taken if total is not None and (lengths.count(None) == 1 or total == taken) else None
    return [
        spec._replace(shape=tuple(known[k] if extent is None else extent for k, extent in enumerate(spec.shape)))
        for spec in inputs
    ]


class Layout(NamedTuple):
    """A join that may go ahead."""

    joint: Joint
    inputs: Sequence[Spec]
    output: Spec


def resolve(
    adapter: Adapter, form: int, inputs: Sequence[Spec], axis: Any, out: Spec | None, options: Options
) -> Layout:
    joint = fit(adapter, form, inputs, axis, options)
    device = inputs[0].device
    for name, spec in [
        *((f"input {index}", spec) for index, spec in enumerate(inputs) if spec.device != device),
        ("out", out),
    ]:
        if spec is not None and spec.device != device:
            raise Refusal(Cause.DEVICE, f"{name} is on device {spec.device}, but input 0 is on {device}")
    shape = joint.shape if out is None else merged_shape(joint.shape, out.shape, "out")
    dtype = result_dtype(adapter, [spec.dtype for spec in inputs], out and out.dtype, options)
    if options.pad is not None and adapter.is_plain_data(dtype):
        fill_bytes(adapter, options.pad.value, dtype)
    order = memory_order(adapter, options, len(shape))
    output = (
        arranged(shape, dtype, device, joint.pieces, order, rules.added_axis(joint.seam))
        if out is None
        else out._replace(shape=shape)
    )
    return Layout(joint, inferred_inputs(inputs, joint.seam, shape, "out"), output)

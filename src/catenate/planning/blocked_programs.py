"""Checks joins and splits of blocked tensors, and has a back end prepare them."""

from collections.abc import Sequence
from typing import Any

from catenate.adapters.adapter import Adapter
from catenate.core import rules
from catenate.core.options import Options, Strategy
from catenate.core.program import Executable
from catenate.planning import layout, recipe
from catenate.planning.blocks import Tensor, blocked_program, dense_tensor


def resolve(adapter: Adapter, pieces: Sequence[Tensor], axis: int, out: Tensor | None, options: Options) -> Tensor:
    block = next((piece.block for piece in pieces if piece.block), 0) if options.block is None else options.block
    if out is not None and options.block not in (None, out.block):
        raise ValueError(f"out has block {out.block}, but the plan is for block {options.block}")
    if block and options.order not in ("K", "C"):
        raise ValueError(f"order is {options.order!r}, but a blocked result has an order of its own")
    plain = options._replace(order="C" if options.order == "K" else options.order)
    inputs = [piece.logical for piece in pieces]
    output = layout.resolve(adapter, rules.CONCAT, inputs, axis, out and out.logical, plain).output
    return out or dense_tensor(output, block)


def build_join(
    adapter: Adapter, pieces: Sequence[Tensor], axis: int, out: Tensor | None, options: Options, strategy: Strategy
) -> tuple[Tensor, Executable]:
    whole = resolve(adapter, pieces, axis, out, options)
    steps = recipe.join_recipe(adapter, [piece.data.dtype for piece in pieces], whole.data.dtype, options)
    return whole, adapter.prepare(blocked_program(pieces, whole, axis % len(whole.shape), steps, None), strategy)


def build_split(
    adapter: Adapter, pieces: Sequence[Tensor], axis: int, whole: Tensor, requests: Any, scales: Any, strategy: Strategy
) -> Executable:
    steps = recipe.split_recipe(adapter, whole.data.dtype, [piece.data.dtype for piece in pieces], requests, scales)
    wanted = [request != "null" for request in requests]
    return adapter.prepare(blocked_program(pieces, whole, axis % len(whole.shape), steps, wanted), strategy)

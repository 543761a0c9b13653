"""Lowers joins and splits of specs to programs, and has a back end prepare them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from catenate.adapters.adapter import Adapter
from catenate.core import lowering
from catenate.core.moves import Moves
from catenate.core.operands import SKIPPED
from catenate.core.options import Options, Strategy, per_input
from catenate.core.program import Executable, Program, empty_moves
from catenate.core.spec import Spec
from catenate.planning.cache import MOST_CACHED_INPUTS, cached
from catenate.planning.layout import DATA, TRANSFORM, Joint, fit, resolve
from catenate.planning.recipe import Recipe, join_recipe, split_recipe


class Prepared(NamedTuple):
    output: Spec
    executable: Executable


def _lower(joint: Joint, pieces: Sequence[Spec], whole: Spec, recipe: Recipe, split: bool) -> Program:
    from catenate.jit.loader import native

    joint.table[:, TRANSFORM] = recipe.choices
    operand, moves = whole.as_operand(), Moves()
    lowering.size_moves(joint.pieces, joint.seam, operand, moves)
    table = empty_moves(moves.count, moves.capacity)
    moves.address = table.ctypes.data
    native(lowering.lower_many)(joint.pieces, joint.seam, operand, split, moves)
    return Program(table[: moves.count], (*pieces, whole), recipe.transforms, recipe.fill)


def may_cache(adapter: Adapter, specs: Sequence[Spec | None], dtype: Any = None) -> bool:
    dtypes = [dtype, *(spec.dtype for spec in specs if spec)]
    return len(specs) <= MOST_CACHED_INPUTS and all(each is None or adapter.is_cacheable(each) for each in dtypes)


def join_program(
    adapter: Adapter, form: int, inputs: Sequence[Spec], axis: Any, out: Spec | None, options: Options
) -> Program:
    layout = resolve(adapter, form, inputs, axis, out, options)
    recipe = join_recipe(adapter, [spec.dtype for spec in inputs], layout.output.dtype, options)
    return _lower(layout.joint, inputs, layout.output, recipe, split=False)


def build_join(
    adapter: Adapter,
    form: int,
    inputs: Sequence[Spec],
    axis: Any,
    out: Spec | None,
    options: Options,
    strategy: Strategy,
) -> Prepared:
    program = join_program(adapter, form, inputs, axis, out, options)
    return Prepared(program.slots[-1], adapter.prepare(program, strategy))


def prepare_join(
    adapter: Adapter,
    form: int,
    inputs: tuple[Spec, ...],
    axis: Any,
    out: Spec | None,
    options: Options,
    strategy: Strategy,
) -> Prepared:
    keep = may_cache(adapter, (*inputs, out), options.dtype)
    return cached(
        build_join,
        adapter,
        form,
        inputs,
        axis,
        out,
        options,
        strategy,
        distinction=options.exact_numbers,
        keep=keep,
    )


def _build_split(
    adapter: Adapter,
    form: int,
    pieces: Sequence[Spec],
    axis: Any,
    whole: Spec,
    requests: Any,
    options: Options,
    strategy: Strategy,
) -> Executable:
    joint = fit(adapter, form, pieces, axis, options)
    if joint.shape != whole.shape:
        raise AssertionError(f"pieces that join to {joint.shape} cannot be cut from {whole.shape}")
    joint.table[:, DATA] = [SKIPPED if request == "null" else 0 for request in per_input(requests, "req", len(pieces))]
    recipe = split_recipe(
        adapter, whole.dtype, [spec.dtype for spec in pieces], requests, options.scales, options.transforms
    )
    return adapter.prepare(_lower(joint, pieces, whole, recipe, split=True), strategy)


def prepare_split(
    adapter: Adapter,
    form: int,
    pieces: tuple[Spec, ...],
    axis: Any,
    whole: Spec,
    requests: Any,
    options: Options,
    strategy: Strategy,
) -> Executable:
    """The reverse of the join that `form`, `axis` and `options` describe."""
    arguments = adapter, form, pieces, axis, whole, requests, options, strategy
    return cached(
        _build_split, *arguments, distinction=options.exact_numbers, keep=may_cache(adapter, (*pieces, whole))
    )

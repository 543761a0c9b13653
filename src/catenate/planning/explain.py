"""Puts a plan into words."""

from collections.abc import Sequence
from typing import Any

from catenate.core import program as columns
from catenate.core.moves import MOVE_HEADER_WORDS, PLAIN
from catenate.core.program import Program, Report

_MOST_LISTED = 8


def _describe_move(program: Program, move: list[int]) -> str:
    def place(slot: int, offset: int) -> str:
        names = {len(program.slots) - 1: "result", len(program.slots): "fill"}
        return names.get(slot, f"input {slot}") + (f"{offset:+}" if offset else "")

    dims = [move[MOVE_HEADER_WORDS + 3 * k :][:3] for k in range(move[columns.RANK])]
    repeats = "".join(f" x {extent} (strides {source} -> {target})" for extent, source, target in dims)
    transform = move[columns.TRANSFORM]
    run = f"{move[columns.RUN]} {'bytes' if transform == PLAIN else 'elements'}"
    source = place(move[columns.SOURCE_SLOT], move[columns.SOURCE])
    target = place(move[columns.TARGET_SLOT], move[columns.TARGET])
    return f"{source} -> {target}: {run}{repeats}" + (f", {program.transforms[transform - 1]}" if transform else "")


def _listed(lines: list[str], total: int) -> list[str]:
    return [f"  {line}" for line in lines] + [f"  and {total - len(lines):,} more"] * (total > len(lines))


def explanation(
    inputs: Sequence[Any],
    axis: int | None,
    output: Any,
    program: Program,
    report: Report,
    sample_length: int | None,
) -> str:
    lines = [f"concat of {len(inputs):,} inputs on axis {axis} to {output}"]
    lines += _listed([f"input {index}: {spec}" for index, spec in enumerate(inputs[:_MOST_LISTED])], len(inputs))
    if sample_length is not None:
        lines.append(f"lengths are open, so each call chooses its kernels; at length {sample_length} they would be:")
    lines.append(f"moves: {len(program.moves):,}")
    lines += _listed(
        [_describe_move(program, move) for move in program.moves[:_MOST_LISTED].tolist()], len(program.moves)
    )
    return "\n".join([*lines, f"launch: {report.launch}", f"kernel: {report.kernel}", *report.lines])

"""A source whose fastest axis is not the target's, moved in blocks that stay in the first cache."""

from ctypes import addressof

from catenate.backends.cpu.job import Job, source_item, target_item
from catenate.backends.cpu.kernels.copying import stream_runs
from catenate.backends.cpu.kernels.interface import CANNOT, Kernel
from catenate.backends.cpu.kernels.lines import cut
from catenate.backends.cpu.kernels.strided import move_runs
from catenate.backends.cpu.kernels.tiles import TileRows, spread, tile_side, transpose_strip
from catenate.backends.cpu.workspace import STAGING_BYTES, workspace
from catenate.core.moves import PLAIN, Move, run_count
from catenate.core.records import compiled, local

_BLOCK_ROWS = 64
# The last block of an axis takes the remainder too, so it can be almost twice as long.
_BLOCK_ROW_BYTES = STAGING_BYTES // (4 * _BLOCK_ROWS)


@compiled
def _fastest_in_source(move: Move) -> int:
    fastest = 0
    for k in range(1, move.rank):
        if 0 < abs(move.dims[k].source_stride) < abs(move.dims[fastest].source_stride):
            fastest = k
    return fastest


@compiled
def _side(job: Job, move: Move, across: int) -> int:
    """The tile that registers can transpose, or 0."""
    item = move.run * source_item(job, move)
    if abs(move.dims[across].source_stride) != item or move.dims[0].target_stride != move.run * target_item(job, move):
        return 0
    return tile_side(item, min(move.dims[0].extent, move.dims[across].extent))


@compiled
def cost(job: Job, move: Move, count: int) -> int:
    across = _fastest_in_source(move)
    if across == 0 or move.run * source_item(job, move) > _BLOCK_ROW_BYTES // 4:
        return CANNOT
    runs = run_count(move)
    blocks = runs // (min(move.dims[0].extent, _BLOCK_ROWS) * min(move.dims[across].extent, _BLOCK_ROWS))
    side = _side(job, move, across)
    if side:
        return 60 * blocks + 4 * runs // side
    return 40 * blocks + 20 * runs // min(move.dims[0].extent, _BLOCK_ROWS) + runs * (2 + 2 * (move.transform != PLAIN))


@compiled
def _transpose_block(
    item: int,
    side: int,
    target: int,
    source: int,
    rows: int,
    columns: int,
    target_pitch: int,
    source_pitch: int,
) -> None:
    """Fill `rows` rows of the target, each of `columns` elements."""
    targets = local(TileRows)
    sources = local(TileRows)
    if rows < 2 * side:  # one long strip across, in place of many short ones down
        for start in range(0, rows, side):
            row = min(start, rows - side)
            spread(targets, side, target + row * target_pitch, target_pitch)
            spread(sources, side, source + row * item, source_pitch)
            transpose_strip(item, side, targets, sources, columns, item, source_pitch, 4 * side * source_pitch)
        return
    for start in range(0, columns, side):
        column = min(start, columns - side)
        spread(targets, side, target + column * item, target_pitch)
        spread(sources, side, source + column * source_pitch, source_pitch)
        transpose_strip(item, side, targets, sources, rows, target_pitch, item, side * source_pitch)


@compiled
def _move_block(
    job: Job, move: Move, across: int, side: int, target: int, source: int, rows: int, columns: int
) -> None:
    along = move.dims[0]
    target_pitch = move.dims[across].target_stride
    row_stride = move.dims[across].source_stride
    if side == 0:
        for row in range(rows):
            into = target + row * target_pitch
            move_runs(
                job,
                move,
                into,
                source + row * row_stride,
                columns,
                move.run,
                along.target_stride,
                along.source_stride,
            )
        return
    if row_stride < 0:  # a rotation: read forwards, and write the rows from the last to the first
        source += (rows - 1) * row_stride
        target += (rows - 1) * target_pitch
        target_pitch = -target_pitch
    item = abs(row_stride)
    if move.transform == PLAIN and not job.streaming:
        _transpose_block(item, side, target, source, rows, columns, target_pitch, along.source_stride)
        return
    staging = addressof(workspace().staging)
    pitch = columns * item
    _transpose_block(item, side, staging, source, rows, columns, pitch, along.source_stride)
    if move.transform == PLAIN:
        stream_runs(target, staging, rows, pitch, target_pitch, pitch)
    else:
        move_runs(job, move, target, staging, rows, columns * move.run, target_pitch, pitch)


@compiled
def run(job: Job, move: Move, count: int, part: int, parts: int) -> None:
    across = _fastest_in_source(move)
    side = _side(job, move, across)
    block_columns = _BLOCK_ROW_BYTES // (move.run * source_item(job, move)) if side else _BLOCK_ROWS
    along = move.dims[0]
    down = move.dims[across]
    block_rows = _BLOCK_ROWS
    if side and along.extent < block_columns:  # a thin plane gets longer blocks of the same area
        block_rows *= block_columns // along.extent
    elif side and down.extent < block_rows:
        block_columns *= block_rows // down.extent
    column_blocks = max(1, along.extent // block_columns)
    row_blocks = max(1, down.extent // block_rows)
    blocks = run_count(move) // (along.extent * down.extent) * column_blocks * row_blocks
    for block in range(cut(blocks, part, parts, 1), cut(blocks, part + 1, parts, 1)):
        column = block % column_blocks * block_columns
        row = block // column_blocks % row_blocks * block_rows
        source = move.source + column * along.source_stride + row * down.source_stride
        target = move.target + column * along.target_stride + row * down.target_stride
        plane = block // (column_blocks * row_blocks)
        for k in range(1, move.rank):
            dim = move.dims[k]
            if k != across:
                source += plane % dim.extent * dim.source_stride
                target += plane % dim.extent * dim.target_stride
                plane //= dim.extent
        rows = down.extent - row if down.extent - row < 2 * block_rows else block_rows
        columns = along.extent - column if along.extent - column < 2 * block_columns else block_columns
        _move_block(job, move, across, side, target, source, rows, columns)


KERNEL = Kernel("transpose", "narrow runs, and a source whose fastest axis is not the target's", cost, run)

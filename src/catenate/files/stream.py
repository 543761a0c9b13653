"""Moves data between a whole file and its pieces: each tile is read, rearranged by the engine, and written."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from catenate.core import settings
from catenate.files.access import OpenFiles, Runs
from catenate.files.npy import Header, NpyFile
from catenate.files.tiles import MAX_TILE_BYTES, Index, Tile, Tiling, replaced, runs
from catenate.ops.join import concat
from catenate.ops.split import split

Progress = Callable[[int, int], object]  # takes the bytes done and the bytes in all

# Writes to one file take turns in the kernel, so more threads would only wait.
_MOST_THREADS = 4


class _Mover:
    """One thread's buffers, and what it does with a tile."""

    def __init__(self, files: OpenFiles, whole: NpyFile, pieces: Sequence[NpyFile], axis: int, size: int) -> None:
        self._files, self._whole, self._pieces, self._axis = files, whole, pieces, axis
        self._tile, self._parts = (np.empty(size, np.uint8).data for _ in range(2))

    def _places(self, tile: Tile) -> Iterator[tuple[NpyFile, Index, Runs]]:
        """For each part, its file, its shape and where it lies in that file."""
        previous = None
        for piece, start, length in tile.parts:
            file = self._pieces[piece]
            if (file.header, start, length) != previous:
                previous = file.header, start, length
                shape = replaced(tile.shape, self._axis, length)
                place = runs(file.header, replaced(tile.start, self._axis, start), shape)
            yield file, shape, place

    def _is_end_to_end(self, tile: Tile) -> bool:
        """Whether the tile's bytes are those of its parts, one after another. The engine then has nothing to do."""
        if len(tile.parts) > 1 and math.prod(tile.shape[: self._axis]) > 1:
            return False
        headers = (self._pieces[part.piece].header for part in tile.parts)
        return all(header.dtype == self._whole.header.dtype and not header.fortran for header in headers)

    def _transfer_parts(self, tile: Tile, buffer: memoryview, writing: bool) -> Iterator[tuple[Header, Index, int]]:
        position = 0
        for file, shape, place in self._places(tile):
            self._files.transfer(file, place, buffer[position:], writing)
            yield file.header, shape, position
            position += len(place[0]) * place[1]

    def _transfer_whole(self, tile: Tile, writing: bool) -> None:
        self._files.transfer(self._whole, runs(self._whole.header, tile.start, tile.shape), self._tile, writing)

    def _array(self, tile: Tile) -> Any:
        return np.ndarray(tile.shape, self._whole.header.dtype, self._tile)

    def join(self, tile: Tile) -> None:
        if self._is_end_to_end(tile):
            list(self._transfer_parts(tile, self._tile, writing=False))
        else:
            parts = [
                np.ndarray(shape, header.dtype, self._parts, position, None, "F" if header.fortran else "C")
                for header, shape, position in self._transfer_parts(tile, self._parts, writing=False)
            ]
            concat(parts, self._axis, self._array(tile))
        self._transfer_whole(tile, writing=True)

    def split(self, tile: Tile) -> None:
        """The pieces have the whole's dtype and order."""
        self._transfer_whole(tile, writing=False)
        if self._is_end_to_end(tile):
            list(self._transfer_parts(tile, self._tile, writing=True))
        else:
            parts = split(self._array(tile), sizes=[part.length for part in tile.parts], axis=self._axis)
            for (file, _, place), part in zip(self._places(tile), parts):
                self._files.transfer(file, place, part.reshape(-1).view(np.uint8).data, writing=True)


def _seen_from(whole: Header, header: Header) -> Header:
    """The same bytes, with the axes reversed if that puts the whole in C order."""
    order_matters = sum(extent > 1 for extent in header.shape) > 1
    shape = header.shape[::-1] if whole.fortran else header.shape
    return Header(shape, header.dtype, order_matters and header.fortran != whole.fortran)


def _in_threads(work: Callable[[], None], count: int, stop: threading.Event) -> None:
    """Run `work` here and in `count - 1` helpers. When one ends, for whatever reason, `stop` tells the others."""
    with ThreadPoolExecutor(count, "catenate-files") as pool:
        try:
            helpers = [pool.submit(work) for _ in range(count - 1)]
            for helper in helpers:
                helper.add_done_callback(lambda _: stop.set())
            work()
        finally:
            stop.set()
    for helper in helpers:
        helper.result()


def stream(whole: NpyFile, pieces: Sequence[NpyFile], axis: int, joining: bool, progress: Progress | None) -> None:
    """Fill the data of `whole` from `pieces` if `joining`, and otherwise the reverse."""
    total = whole.header.nbytes
    if not total:
        return
    axis = len(whole.header.shape) - 1 - axis if whole.header.fortran else axis
    headers = {each: _seen_from(whole.header, each) for each in {file.header for file in (whole, *pieces)}}
    whole, *pieces = (NpyFile(file.path, headers[file.header], file.offset) for file in (whole, *pieces))
    tiling = Tiling(whole.header, [piece.header for piece in pieces], axis, joining)
    # Between short runs, threads would spend their time handing over the GIL.
    most = 1 if tiling.has_short_runs else min(MAX_TILE_BYTES, total) // tiling.tile_bytes
    threads = max(1, min(most, settings.current().threads, _MOST_THREADS))
    tiles, turn, stop, done = iter(tiling), threading.Lock(), threading.Event(), 0

    def next_tile() -> Tile | None:
        with turn:
            return None if stop.is_set() else next(tiles, None)

    def work() -> None:
        nonlocal done
        with OpenFiles(threads) as files:
            mover = _Mover(files, whole, pieces, axis, tiling.tile_bytes)
            move = mover.join if joining else mover.split
            while tile := next_tile():
                move(tile)
                if progress:
                    with turn:
                        done += math.prod(tile.shape) * whole.header.dtype.itemsize
                        progress(done, total)

    _in_threads(work, threads, stop)

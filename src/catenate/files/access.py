"""Reads and writes of runs of bytes, in any number of files.

Nothing is mapped: mapped pages count as resident, and a mapped file that shrinks kills the process.
"""

import os
import resource
from typing import Self

from catenate.files.npy import NpyFile

Runs = tuple[list[int], int]  # offsets within a file's data, and the size of each


def _read(descriptor: int, file: NpyFile, offset: int, buffer: memoryview) -> None:
    while (count := os.preadv(descriptor, (buffer,), offset)) < len(buffer):
        if not count:
            raise ValueError(f"{file.path!r} shrank while it was being read")
        buffer, offset = buffer[count:], offset + count


def _write(descriptor: int, file: NpyFile, offset: int, buffer: memoryview) -> None:
    while (count := os.pwrite(descriptor, buffer, offset)) < len(buffer):
        buffer, offset = buffer[count:], offset + count


class OpenFiles:
    """One thread's files. Some stay open between visits, up to a share of the process's limit, and the rest do not."""

    def __init__(self, threads: int) -> None:
        self._kept: dict[str, int] = {}
        self._most_kept = resource.getrlimit(resource.RLIMIT_NOFILE)[0] // (4 * threads)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for descriptor in self._kept.values():
            os.close(descriptor)

    def transfer(self, file: NpyFile, runs: Runs, buffer: memoryview, writing: bool) -> None:
        """Move the runs to or from the start of `buffer`, where they lie end to end."""
        (offsets, size), move = runs, _write if writing else _read
        descriptor = self._kept.get(file.path)
        if descriptor is None:
            descriptor = os.open(file.path, os.O_WRONLY if writing else os.O_RDONLY)
            if len(self._kept) < self._most_kept and size * len(offsets) < file.header.nbytes:
                self._kept[file.path] = descriptor
        try:
            position = 0
            for offset in offsets:
                move(descriptor, file, file.offset + offset, buffer[position : position + size])
                position += size
        except OSError as error:
            error.filename = file.path
            raise
        finally:
            if file.path not in self._kept:
                os.close(descriptor)

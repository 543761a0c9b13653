"""Enqueues a program on a CUDA stream.

The table holds the arrays' addresses and travels among a kernel's arguments, so a run makes no copy from host
memory and a graph can capture it. A table that is too long for that is first stored by small launches of its own.
"""

import ctypes
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from catenate.backends.gpu import cuda_devices as devices
from catenate.backends.gpu.dialects import STORED_WORDS
from catenate.backends.gpu.executable import GpuExecutable, alignment_of
from catenate.backends.gpu.keepalive import KeepAlive
from catenate.backends.gpu.nvrtc import checked
from catenate.backends.gpu.records import Variant
from catenate.backends.gpu.schedule import Schedule
from catenate.backends.gpu.traits import GPU_GROUP_SIZE, VECTOR_BYTES, Traits
from catenate.core.options import Strategy
from catenate.core.program import Program
from catenate.core.records import WORD
from catenate.core.spec import Spec

ARGUMENT_WORDS = 496  # with `launch`, within the 4 KiB that every driver passes quickly

_IN_USE = KeepAlive()
_CAPTURED: list[Any] = []  # tables that a graph may use at any later time


class Library(Protocol):
    """What the launcher needs of the library that owns the arrays."""

    def address(self, array: Any) -> int: ...

    def current_stream(self, array: Any) -> int: ...

    def allocate(self, spec: Spec, like: Any) -> Any: ...

    def dtype(self, value: Any) -> Any: ...


class Binding(NamedTuple):
    schedule: Schedule
    functions: list[Any]
    room: Spec | None  # for a table that is too long to be an argument


def _launch(function: Any, groups: int, stream: int, *arguments: bytes) -> None:
    """The driver copies each argument before it returns."""
    pointers = (ctypes.c_char_p * len(arguments))(*arguments)
    launched = devices.driver().cuLaunchKernel(
        function, groups, 1, 1, GPU_GROUP_SIZE, 1, 1, 0, stream, ctypes.addressof(pointers), 0
    )
    checked(launched, "launch a CUDA kernel")


def _store(function: Any, table: bytes, address: int, stream: int) -> None:
    size = STORED_WORDS * WORD
    for start in range(0, len(table), size):
        part = table[start : start + size]
        words = len(part) // WORD
        arguments = part.ljust(size, b"\0"), struct.pack("Q", address + start), struct.pack("I", words)
        _launch(function, -(-words // GPU_GROUP_SIZE), stream, *arguments)


class CudaExecutable(GpuExecutable):
    def __init__(self, program: Program, strategy: Strategy, library: Library) -> None:
        super().__init__(program, strategy)
        self._library = library
        self._stream = None if strategy.queue is None else devices.stream_handle(strategy.queue)
        self._device = devices.device_named(program.slots[-1].device)
        self._bindings: dict[int, Binding] = {}
        if len(program.moves):
            self._bind(VECTOR_BYTES)

    def traits(self) -> Traits:
        return self._device.traits

    def hardware(self) -> str:
        return self._device.identity

    def _bind(self, alignment: int) -> Binding:
        if alignment not in self._bindings:
            schedule = self.schedule(self.traits(), alignment)
            by_value = len(schedule.table) <= ARGUMENT_WORDS
            variant = Variant(schedule.routines, GPU_GROUP_SIZE, ARGUMENT_WORDS * by_value)
            room = Spec(schedule.table.shape, self._library.dtype("int64"), None, self.program.slots[-1].device)
            self._bindings[alignment] = Binding(schedule, self._device.functions(variant), None if by_value else room)
        return self._bindings[alignment]

    def _enqueue(self, binding: Binding, addresses: list[int], room: Any, stream: int) -> None:
        run_moves, *others = binding.functions
        table = binding.schedule.placed(addresses).tobytes()
        if room is None:
            table = table.ljust(ARGUMENT_WORDS * WORD, b"\0")
        else:
            _store(others[0], table, self._library.address(room), stream)
            table = struct.pack("Q", self._library.address(room))
        for launch in binding.schedule.launches:
            _launch(run_moves, launch.groups, stream, table, launch.argument)

    def run(self, arrays: Sequence[Any]) -> None:
        if not len(self.program.moves):
            return
        library, like = self._library, next(array for array in arrays if array is not None)
        addresses = [0 if array is None else library.address(array) for array in arrays]
        binding, current = self._bind(alignment_of(addresses)), library.current_stream(like)
        stream = current if self._stream is None else self._stream
        room = None if binding.room is None else library.allocate(binding.room, like)
        with self._device:
            # The libraries order the use and reuse of memory on their current stream only.
            follows = stream != current and devices.may_follow(stream, current)
            if follows:
                devices.follow(stream, current)
            self._enqueue(binding, addresses, room, stream)
            if stream == current and room is None and not _IN_USE.held:
                return
            if not devices.is_capturing(stream):
                _IN_USE.release_finished()
                if follows:
                    _IN_USE.hold((list(arrays), room), devices.watch(stream))
                return
            if room is not None:
                _CAPTURED.append(room)
            if follows:  # the wait drew the stream into a capture, which cannot end until it has joined again
                devices.follow(current, stream)

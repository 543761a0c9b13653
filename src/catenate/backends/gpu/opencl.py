"""Enqueues a program on PyOpenCL arrays."""

import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

from catenate.backends.gpu import opencl_devices as devices
from catenate.backends.gpu.executable import GpuExecutable, alignment_of
from catenate.backends.gpu.keepalive import KeepAlive
from catenate.backends.gpu.records import Variant
from catenate.backends.gpu.schedule import Launch, Schedule
from catenate.backends.gpu.traits import Traits
from catenate.core import program as columns
from catenate.core.options import Strategy
from catenate.core.program import Program

cl = devices.pyopencl()

_CAPACITIES = (4, 16)  # and the device's limit: every argument costs time, and every capacity a build
_IN_USE = KeepAlive()
_EVENTS_LOCK = threading.Lock()


class Binding(NamedTuple):
    """A schedule made ready for one queue's device, and for arrays at certain offsets in their buffers."""

    queue: Any
    offsets: list[int]
    alignment: int
    kernel: Any
    lock: threading.Lock
    table: Any
    launches: list[Launch]
    variant: Variant


def check_queue(queue: Any) -> Any:
    if not isinstance(queue, cl.CommandQueue):
        raise TypeError(f"queue is of type {type(queue).__name__}, but must be a pyopencl.CommandQueue")
    return queue


def _build(queue: Any, traits: Traits, schedule: Schedule) -> tuple[Variant, Any, threading.Lock]:
    needed, most = max(len(launch.slots) for launch in schedule.launches), traits.most_buffers or 0
    capacity = min(each for each in (*_CAPACITIES, most) if each >= needed)
    variant = Variant(schedule.routines, traits.group_size, capacity)
    return variant, *devices.build(queue.context, queue.device, variant)


def _is_lent(array: Any, queue: Any) -> bool:
    """Whether its memory could be reused before a launch ends. OpenCL itself keeps ordinary buffers."""
    data = array.base_data
    if type(data) is cl.Buffer:
        return data.hostbuf is not None
    in_order = not queue.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
    return not (type(data) is cl.tools.PooledBuffer and array.queue == queue and in_order)


def _markers(targets: Sequence[Any], queue: Any) -> list[Any]:
    """A pool may hand out memory that is still in use, since it counts on the order of the array's own queue."""
    queues = {each.queue for each in targets if type(each.base_data) is not cl.Buffer}
    return [cl.enqueue_marker(own) for own in queues - {queue, None}]


def _supersede(events: list[Any], awaited: dict[int, Any], last: Any) -> None:
    """`last` stands for the events that it waited for. `add_event` could block, and so could dropping a NannyEvent."""
    kept = [each for each in events if each is not last and (id(each) not in awaited or type(each) is not cl.Event)]
    events[:] = [*kept, last]


class OpenCLExecutable(GpuExecutable):
    def __init__(self, program: Program, strategy: Strategy) -> None:
        super().__init__(program, strategy)
        self._targets = sorted(set(program.moves[:, columns.TARGET_SLOT].tolist()))
        self._binding: Binding | None = None
        if strategy.queue is not None and self._targets:
            _build(check_queue(strategy.queue), self.traits(), self.schedule(self.traits()))

    def _device(self) -> Any:
        queue = self.strategy.queue
        return devices.device_named(self.program.slots[-1].device) if queue is None else check_queue(queue).device

    def traits(self) -> Traits:
        return devices.traits_of(self._device())

    def hardware(self) -> str:
        return devices.identity(self._device())

    def _queue(self, arrays: Sequence[Any]) -> Any:
        queue = self.strategy.queue or next((each.queue for each in arrays if each is not None and each.queue), None)
        if queue is None:
            raise ValueError("no array has a queue; use with_queue, or pass queue to plan")
        context = queue.context
        if {each.context for each in arrays if each is not None} != {context}:
            index = next(k for k, each in enumerate(arrays) if each is not None and each.context != context)
            subject = "out" if index in self._targets else f"input {index}"
            raise ValueError(f"{subject} belongs to another OpenCL context than the queue that the call runs on")
        return queue

    def _bind(self, queue: Any, offsets: list[int], alignment: int) -> Binding:
        traits = devices.traits_of(queue.device)
        schedule = self.schedule(traits, alignment)
        variant, kernel, lock = _build(queue, traits, schedule)
        flags = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
        table = cl.Buffer(queue.context, flags, hostbuf=schedule.placed(offsets))
        return Binding(queue, offsets, alignment, kernel, lock, table, schedule.launches, variant)

    def run(self, arrays: Sequence[Any]) -> None:
        queue = self._queue(arrays)
        if not self._targets:
            return
        pending = {id(event): event for each in arrays if each is not None for event in each.events}
        awaited = [*pending.values(), *_markers([arrays[slot] for slot in self._targets], queue)]
        try:
            for other in {event.command_queue for event in awaited} - {queue, None}:
                other.flush()  # or its commands might never start
            last = self._enqueue(queue, arrays, awaited)
            queue.flush()
        except cl.MemoryError as error:  # drivers may put off allocation until a buffer's first use
            raise MemoryError(f"{queue.device.name} has no room for these arrays: {error}") from error
        with _EVENTS_LOCK:
            for slot in self._targets:
                _supersede(arrays[slot].events, pending, last)
        if _IN_USE.held:
            _IN_USE.release_finished()
        if lent := [each.base_data for each in arrays if each is not None and each.size and _is_lent(each, queue)]:
            _IN_USE.hold(lent, lambda: bool(last.command_execution_status <= cl.command_execution_status.COMPLETE))

    def _enqueue(self, queue: Any, arrays: Sequence[Any], events: list[Any]) -> Any:
        offsets = [0 if each is None else each.offset for each in arrays]
        # Buffers start aligned, but shared virtual memory need not.
        unusual = [each.base_data for each in arrays if each is not None and type(each.base_data) is not cl.Buffer]
        alignment = alignment_of({*offsets, *(getattr(data, "svm_ptr", 0) for data in unusual)})
        binding = self._binding
        if binding is None or binding[:3] != (queue, offsets, alignment):
            binding = self._binding = self._bind(queue, offsets, alignment)
        kernel, (_, group_size, capacity) = binding.kernel, binding.variant
        for argument, groups, slots in binding.launches:
            buffers = [arrays[slot].base_data for slot in slots]
            with binding.lock:
                kernel.set_args(binding.table, argument, *buffers, *[None] * (capacity - len(buffers)))
                events = [
                    cl.enqueue_nd_range_kernel(queue, kernel, (groups * group_size,), (group_size,), None, events)
                ]
        return events[0]

"""CUDA devices and streams, through the driver API."""

import functools
from collections.abc import Callable
from typing import Any

from catenate.backends.gpu.nvrtc import bindings, checked, machine_code
from catenate.backends.gpu.records import Variant
from catenate.backends.gpu.traits import Traits

_LEGACY_STREAM = 1  # or 0


@functools.cache
def driver() -> Any:
    api = bindings("driver")
    try:
        checked(api.cuInit(0), "start it")
    except RuntimeError as error:
        raise RuntimeError(f"CUDA needs an NVIDIA GPU and its driver: {error}") from error
    return api


def stream_handle(stream: Any) -> int:
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if type(handle).__name__ == "CUstream":
        return int(handle)
    if type(handle) is not int:
        raise TypeError(f"queue is of type {type(stream).__name__}, but must be a CUDA stream or its handle")
    return handle


def is_capturing(stream: int) -> bool:
    return bool(checked(driver().cuStreamIsCapturing(stream), "query a CUDA stream"))


def may_follow(stream: int, earlier: int) -> bool:
    """A stream that is being captured can wait only within its capture, of which the legacy stream is never part."""
    return not is_capturing(stream) or (earlier > _LEGACY_STREAM and is_capturing(earlier))


def _event_on(stream: int) -> Any:
    api = driver()
    event = checked(api.cuEventCreate(api.CUevent_flags.CU_EVENT_DISABLE_TIMING), "create a CUDA event")
    checked(api.cuEventRecord(event, stream), "record a CUDA event")
    return event


def follow(stream: int, earlier: int) -> None:
    """Make `stream` wait for what `earlier` holds now."""
    event = _event_on(earlier)
    checked(driver().cuStreamWaitEvent(stream, event, 0), "order two CUDA streams")
    driver().cuEventDestroy(event)


def watch(stream: int) -> Callable[[], bool]:
    """Tells whether what `stream` holds now is done. It must not be asked again after it has said so."""
    api, event = driver(), _event_on(stream)

    def is_done() -> bool:
        # In any other mode a query would invalidate the capture of some other stream.
        _, usual = api.cuThreadExchangeStreamCaptureMode(api.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
        done = api.cuEventQuery(event)[0] != api.CUresult.CUDA_ERROR_NOT_READY
        api.cuThreadExchangeStreamCaptureMode(usual)
        if done:
            api.cuEventDestroy(event)
        return bool(done)

    return is_done


class Device:
    """In a `with` block its primary context, which PyTorch and CuPy share, is current."""

    def __init__(self, ordinal: int) -> None:
        api = self._api = driver()
        handle = checked(api.cuDeviceGet(ordinal), f"find device cuda:{ordinal}")
        name = checked(api.cuDeviceGetName(256, handle), "name a CUDA device").partition(b"\0")[0].decode()
        major, minor = (
            checked(api.cuDeviceGetAttribute(attribute, handle), "read a compute capability")
            for attribute in (
                api.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                api.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
            )
        )
        self.traits, self.architecture = Traits(name), 10 * major + minor
        self.identity = f"{name} driver {checked(api.cuDriverGetVersion(), 'read the CUDA version')}"
        self._context = checked(api.cuDevicePrimaryCtxRetain(handle), f"open {name}")
        self._functions: dict[Variant, list[Any]] = {}

    def __enter__(self) -> None:
        checked(self._api.cuCtxPushCurrent(self._context), "enter a CUDA context")

    def __exit__(self, *exception: object) -> None:
        self._api.cuCtxPopCurrent()

    def functions(self, variant: Variant) -> list[Any]:
        """`run_moves`, then `store_table` if there is one. Graphs may hold them, so they are never unloaded."""
        if variant not in self._functions:
            code = machine_code(variant, self.architecture, self.identity)
            with self:
                module = checked(self._api.cuModuleLoadData(code), f"load the kernels on {self.traits.name}")
                names = [b"run_moves"] if variant.capacity else [b"run_moves", b"store_table"]
                found = [checked(self._api.cuModuleGetFunction(module, name), "find a kernel") for name in names]
            self._functions[variant] = found
        return self._functions[variant]


_numbered = functools.cache(Device)


def device_named(name: str) -> Device:
    """Takes "cuda:n", or "cuda" for the current device."""
    number = name.partition(":")[2]
    if not number:
        status, current = driver().cuCtxGetDevice()
        return _numbered(0 if status else int(current))
    if not number.isdecimal():
        raise ValueError(f"device is {name!r}, but must be 'cuda' or 'cuda:' and a number")
    return _numbered(int(number))

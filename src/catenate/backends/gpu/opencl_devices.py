"""Names OpenCL devices, and builds variants for them."""

import contextlib
import functools
import threading
import warnings
from typing import Any

from catenate.backends.gpu import dialects
from catenate.backends.gpu.records import Variant
from catenate.backends.gpu.source import generate
from catenate.backends.gpu.traits import GPU_GROUP_SIZE, Traits
from catenate.core import diskcache

_MOST_BUFFERS = 254  # longer argument lists only slow the build and the launch
_OTHER_ARGUMENT_BYTES = 32  # the table and the aligned `launch`


@functools.cache
def pyopencl() -> Any:
    try:
        import pyopencl.array
    except ImportError as error:
        raise ImportError("OpenCL needs PyOpenCL: in catenate's folder, pip install '.[opencl]'") from error
    return pyopencl


@functools.cache
def _devices() -> list[Any]:
    cl, found = pyopencl(), []
    with contextlib.suppress(cl.Error):
        for platform in cl.get_platforms():
            with contextlib.suppress(cl.Error):
                found += platform.get_devices()
    return found


@functools.lru_cache(16)
def name_of(context: Any) -> str:
    """Gives "opencl:n", where n counts the devices of all platforms."""
    device = context.devices[0]
    while device not in _devices():
        device = device.parent_device
    return f"opencl:{_devices().index(device)}"


def device_named(name: str) -> Any:
    devices, number = _devices(), name.partition(":")[2] or "0"
    if not devices:
        raise RuntimeError("no OpenCL device was found; install a driver, such as Debian's pocl-opencl-icd")
    if not number.isdecimal() or int(number) >= len(devices):
        raise ValueError(f"device is {name!r}, but the OpenCL devices are opencl:0 to opencl:{len(devices) - 1}")
    return devices[int(number)]


@functools.cache
def own_queue(name: str) -> Any:
    """For tuning where the caller gave no queue."""
    cl = pyopencl()
    return cl.CommandQueue(cl.Context([device_named(name)]))


def identity(device: Any) -> str:
    return f"{device.platform.version} {device.name} {device.version} {device.driver_version}"


@functools.cache
def traits_of(device: Any) -> Traits:
    cl = pyopencl()
    if not device.endian_little:
        raise TypeError(f"{device.name} is big-endian, but the kernels need a little-endian device")
    is_cpu = device.type & cl.device_type.CPU and not device.type & cl.device_type.GPU
    most_items = min(device.max_work_group_size, device.max_work_item_sizes[0])
    return Traits(
        device.name,
        1 if is_cpu else min(GPU_GROUP_SIZE, 1 << most_items.bit_length() - 1),
        min((device.max_parameter_size - _OTHER_ARGUMENT_BYTES) // (device.address_bits // 8), _MOST_BUFFERS),
        "cl_khr_fp64" in device.extensions.split(),
        bool(device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT),
    )


def _program(context: Any, device: Any, source: str) -> Any:
    cl = pyopencl()
    options = ["-w", *["-cl-fp32-correctly-rounded-divide-sqrt"] * traits_of(device).divides_exactly]
    key = f"opencl {identity(device)} {options} {source}"
    if binary := diskcache.read(key):
        with contextlib.suppress(cl.Error):
            return cl.Program(context, [device], [binary]).build(options, [device])
    program = cl.Program(context, source).build(options, [device], cache_dir=False)
    diskcache.write(key, bytes(program.binaries[program.devices.index(device)]))
    return program


@functools.lru_cache(256)
def build(context: Any, device: Any, variant: Variant) -> tuple[Any, threading.Lock]:
    """The kernel, and a lock to hold from setting its arguments until it is enqueued."""
    cl = pyopencl()
    with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
        program = _program(context, device, generate(variant, dialects.opencl))
    kernel = cl.Kernel(program, "run_moves")
    most_items = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, device)
    local_bytes = kernel.get_work_group_info(cl.kernel_work_group_info.LOCAL_MEM_SIZE, device)
    if most_items < variant.group_size or local_bytes > device.local_mem_size:
        needs = f"{variant.group_size} work items and {local_bytes:,} bytes of local memory per group"
        raise TypeError(
            f"these kernels need {needs}, but {device.name} allows {most_items} and {device.local_mem_size:,}"
        )
    # Without these, PyOpenCL finds out what `launch` is by raising and catching exceptions.
    kernel.set_scalar_arg_dtypes([None, "V16", *[None] * variant.capacity])
    return kernel, threading.Lock()

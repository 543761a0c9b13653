"""A stand-in for the CUDA driver, for machines without a GPU.

NVIDIA's real bindings load it as `libcuda.so.1`, so they marshal every call as they would for the driver. NVRTC
compiles each variant as usual; what then runs is the same CUDA source, built for the host with g++.
"""

import ctypes
import subprocess
import threading
from collections import defaultdict
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint, c_void_p

INVALID_VALUE, INVALID_DEVICE, INVALID_CONTEXT, NOT_FOUND, NOT_READY, CAPTURE_UNSUPPORTED = 1, 101, 201, 500, 600, 900
CONTEXT = 0xC0

_LOADER = """
static void* (*lookup)(const char*);
extern "C" void set_lookup(void* (*function)(const char*)) { lookup = function; }
extern "C" int cuGetProcAddress_v2(const char* name, void** function, int, unsigned long long, int*) {
    *function = lookup(name);
    return 0;
}
"""

# A kernel has one barrier at most. All threads run up to it, and then again, to the end.
_HOST = """
#include <math.h>
#include <string.h>
struct alignas(16) uint4 { unsigned x, y, z, w; };
static struct { unsigned x; } blockIdx, threadIdx;
static bool waiting, waited;
#define __syncthreads() if (waiting) { waited = true; return; }
#define __global__
#define __device__
#define __grid_constant__
#define __forceinline__ inline
#define __shared__ static
#define __launch_bounds__(...)
#define __align__(n) alignas(n)
#define __float_as_uint(x) __builtin_bit_cast(unsigned, (float)(x))
#define __uint_as_float(x) __builtin_bit_cast(float, (unsigned)(x))
#define __double_as_longlong(x) __builtin_bit_cast(long long, (double)(x))
#define __longlong_as_double(x) __builtin_bit_cast(double, (long long)(x))
#define __umulhi(a, b) (unsigned)((unsigned long long)(a) * (b) >> 32)
#define __umul64hi(a, b) (unsigned long long)((unsigned __int128)(a) * (b) >> 64)
#define __clzll __builtin_clzll
template <class T> T take(const char*& bytes) { T x; memcpy((void*)&x, bytes, sizeof x); bytes += sizeof x; return x; }
struct Grid {
    template <class... A> Grid(void (*kernel)(A...), unsigned blocks, unsigned threads, A... arguments) {
        for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) {
            waiting = true, waited = false;
            for (threadIdx.x = 0; threadIdx.x < threads; threadIdx.x++) kernel(arguments...);
            waiting = false;
            for (threadIdx.x = 0; waited && threadIdx.x < threads; threadIdx.x++) kernel(arguments...);
        }
    }
};
template <class... A> void start(void (*kernel)(A...), unsigned blocks, unsigned threads, const char* bytes) {
    Grid{kernel, blocks, threads, take<A>(bytes)...};
}
template <class... A> void measure(void (*)(A...), size_t* sizes) { ((*sizes++ = sizeof(A)), ...); }
#define EXPORT(kernel) \\
    extern "C" void start_##kernel(unsigned blocks, unsigned threads, const char* bytes) { \\
        start(kernel, blocks, threads, bytes); \\
    } \\
    extern "C" void measure_##kernel(size_t* sizes) { measure(kernel, sizes); }
"""


def _library(source, path, *options):
    flags = ["-std=c++17", "-shared", "-fPIC", "-w", "-ffp-contract=off", "-fno-strict-aliasing", *options]
    subprocess.run(["g++", *flags, "-x", "c++", "-", "-o", path], input=source, text=True, check=True)
    return ctypes.CDLL(str(path))


def entry(*parameters):
    def mark(method):
        method.prototype = ctypes.CFUNCTYPE(c_int, *parameters)
        return method

    return mark


RELAXED = 2


class Driver:
    """Launches run at once, unless their stream is in `graphs` (being captured) or in `stalled`."""

    def __init__(self, folder):
        self.folder, self.sources, self.handles = folder, {}, [None]
        self.launches, self.waits, self.events = [], [], {}
        self.graphs, self.stalled, self.failure, self.capture_mode = {}, {}, 0, 0
        self.contexts = defaultdict(list)
        methods = {name: getattr(self, name) for name in dir(self) if name.startswith("cu")}
        self._entries = {name.encode(): method.prototype(method) for name, method in methods.items()}
        self._lookup = ctypes.CFUNCTYPE(c_void_p, c_char_p)(
            lambda name: ctypes.cast(self._entries.get(name), c_void_p).value
        )
        _library(_LOADER, folder / "libcuda.so.1", "-Wl,-soname,libcuda.so.1").set_lookup(self._lookup)

    def _give(self, result, thing):
        self.handles.append(thing)
        result[0] = len(self.handles) - 1
        return 0

    @property
    def stack(self):
        return self.contexts[threading.get_ident()]

    @entry(c_uint)
    def cuInit(self, flags):
        return 0

    @entry(POINTER(c_int))
    def cuDriverGetVersion(self, version):
        version[0] = 13000
        return 0

    @entry(POINTER(c_int), c_int)
    def cuDeviceGet(self, device, ordinal):
        device[0] = ordinal
        return INVALID_DEVICE if ordinal else 0

    @entry(c_void_p, c_int, c_int)
    def cuDeviceGetName(self, name, length, device):
        ctypes.memmove(name, b"Emulated GPU\0", 13)
        return 0

    @entry(POINTER(c_int), c_int, c_int)
    def cuDeviceGetAttribute(self, value, attribute, device):
        value[0] = {75: 9, 76: 0}[attribute]
        return 0

    @entry(POINTER(c_void_p), c_int)
    def cuDevicePrimaryCtxRetain(self, context, device):
        context[0] = CONTEXT
        return 0

    @entry(POINTER(c_int))
    def cuCtxGetDevice(self, device):
        device[0] = 0
        return 0 if self.stack else INVALID_CONTEXT

    @entry(c_void_p)
    def cuCtxPushCurrent(self, context):
        self.stack.append(context)
        return 0

    @entry(POINTER(c_void_p))
    def cuCtxPopCurrent(self, context):
        context[0] = self.stack.pop()
        return 0

    @entry(POINTER(c_void_p), c_void_p)
    def cuModuleLoadData(self, module, image):
        code, source = self.sources.popitem()
        if self.stack != [CONTEXT] or not code.startswith(b"\x7fELF") or ctypes.string_at(image, len(code)) != code:
            return INVALID_VALUE
        exports = "".join(f"EXPORT({name})" for name in ("run_moves", "store_table") if f"void {name}(" in source)
        return self._give(module, _library(_HOST + source + exports, self.folder / f"{len(self.handles)}.so"))

    @entry(POINTER(c_void_p), c_void_p, c_char_p)
    def cuModuleGetFunction(self, function, module, name):
        library, name, sizes = self.handles[module], name.decode(), (c_size_t * 8)()
        if not hasattr(library, name):
            return NOT_FOUND
        getattr(library, f"measure_{name}")(sizes)
        return self._give(function, (name, getattr(library, f"start_{name}"), [size for size in sizes if size]))

    @entry(c_void_p, *[c_uint] * 7, c_void_p, POINTER(c_void_p), c_void_p)
    def cuLaunchKernel(self, function, x, y, z, threads, block_y, block_z, shared, stream, arguments, extra):
        name, start, sizes = self.handles[function]
        if self.stack != [CONTEXT]:
            return INVALID_CONTEXT
        if self.failure or not x or (y, z, block_y, block_z, shared, extra) != (1, 1, 1, 1, 0, None):
            return self.failure or INVALID_VALUE
        copied = b"".join(ctypes.string_at(arguments[index], size) for index, size in enumerate(sizes))
        self.launches.append((name, stream or 0))
        later = self.graphs.get(stream, self.stalled.get(stream))
        if later is None:
            ctypes.PYFUNCTYPE(None, c_uint, c_uint, c_char_p)(ctypes.cast(start, c_void_p).value)(x, threads, copied)
        else:
            later.append(lambda: start(x, threads, copied))
        return 0

    @entry(c_void_p, POINTER(c_int))
    def cuStreamIsCapturing(self, stream, status):
        status[0] = stream in self.graphs
        return 0

    @entry(POINTER(c_void_p), c_uint)
    def cuEventCreate(self, event, flags):
        return self._give(event, "event") if self.stack else INVALID_CONTEXT

    @entry(c_void_p, c_void_p)
    def cuEventRecord(self, event, stream):
        self.events[event] = stream or 0
        return 0

    @entry(c_void_p, c_void_p, c_uint)
    def cuStreamWaitEvent(self, stream, event, flags):
        self.waits.append((stream, self.events[event]))
        if self.events[event] in self.graphs:
            self.graphs[stream] = self.graphs[self.events[event]]
        return 0

    @entry(POINTER(c_int))
    def cuThreadExchangeStreamCaptureMode(self, mode):
        mode[0], self.capture_mode = self.capture_mode, mode[0]
        return 0

    @entry(c_void_p)
    def cuEventQuery(self, event):
        assert not self.graphs or self.capture_mode == RELAXED, "a query would invalidate the capture"
        return NOT_READY if self.events[event] in self.stalled else 0

    @entry(c_void_p)
    def cuEventDestroy(self, event):
        del self.events[event]
        return 0

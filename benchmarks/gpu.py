"""Times joins on a device against its own libraries: `python benchmarks/gpu.py opencl` or `... cuda`.

Every figure is a median over rounds in which the contenders take turns. A call includes allocating its result and
waiting for the device. The `copy` column compares a bound plan with the device's plain copy of as many bytes.
"""

import argparse
import importlib.util
import itertools
import statistics
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from timing import in_turns

import catenate as ct


class Case(NamedTuple):
    name: str
    shapes: list[tuple[int, ...]]
    axis: int = 0
    dtype: str = "float32"
    stack: bool = False
    view: Callable[[Any], Any] = lambda array: array
    result: str | None = None  # the dtype to convert to
    lengths: int = 1  # calls take turns among this many lengths of the first input


CASES = [
    Case("2 x 16", [(16,)] * 2),
    Case("2 inputs, unseen lengths", [(5016,), (16,)], lengths=5000),
    Case("16 inputs, unseen lengths", [(5016,), *[(16,)] * 15], lengths=5000),
    Case("8 x 4 KiB", [(1024,)] * 8),
    Case("1,000 x 16", [(16,)] * 1000),
    Case("1,000 x 16 KiB", [(4, 1024)] * 1000),
    Case("1,000 ragged", [(1 + k % 37, 8) for k in range(1000)]),
    Case("4 x 256 KiB", [(64, 1024)] * 4),
    Case("4 x 4 MiB", [(1024, 1024)] * 4),
    Case("4 x 32 MiB", [(8192, 1024)] * 4),
    Case("3 odd uint8 lengths", [(1_000_003,), (3_000_001,), (777_777,)], dtype="uint8"),
    Case("stack 3 x 16", [(16,)] * 3, stack=True),
    Case("stack 32 uint8 images", [(224, 224, 3)] * 32, dtype="uint8", stack=True),
    Case("stack 32 float32 images", [(3, 224, 224)] * 32, stack=True),
    Case("stack 1,000 x 256", [(256,)] * 1000, stack=True),
    Case("wide rows, 16 MiB", [(1024, 2048)] * 2, 1),
    Case("wide rows, 128 MiB", [(8192, 2048)] * 2, 1),
    Case("channels", [(32, 64, 28, 28), (32, 128, 28, 28), (32, 32, 28, 28)], 1),
    Case("misaligned float16 rows", [(8192, 1001), (8192, 333)], 1, "float16"),
    Case("narrow, 3 uint8 planes", [(1080, 1920, 1)] * 3, 2, "uint8"),
    Case("narrow, 3 + 1 floats", [(1 << 20, 3), (1 << 20, 1)], 1),
    Case("narrow, 64 columns", [(1 << 16, 1)] * 64, 1),
    Case("every other column", [(2048, 2048)] * 2, view=lambda array: array[:, ::2]),
    Case("transposed", [(2048, 2048)] * 2, view=lambda array: array.T),
    Case("uint8 to float32", [(2048, 1024)] * 2, dtype="uint8", result="float32"),
    Case("float32 to float16", [(2048, 2048)] * 2, result="float16"),
]


class OpenCL:
    backend = "opencl"

    def __init__(self) -> None:
        import pyopencl.array

        self.cl = pyopencl
        self.queue = pyopencl.CommandQueue(pyopencl.create_some_context(interactive=False))
        kind = "CPU" if self.queue.device.type & pyopencl.device_type.CPU else "GPU"
        self.name = f"{self.queue.device.name} (a {kind} device), {self.queue.device.platform.version}"
        self.wait = self.queue.finish

    def upload(self, array: Any) -> Any:
        return self.cl.array.to_device(self.queue, array)

    def download(self, array: Any) -> Any:
        return array.get()

    def copy(self, target: Any, source: Any) -> Any:
        return self.cl.enqueue_copy(self.queue, target.data, source.data)

    def ours(self, case: Case, arrays: list[Any]) -> Callable[[], Any]:
        join = ct.stack if case.stack else ct.concat
        return lambda: join(arrays, case.axis, dtype=case.result, order="C")

    def rivals(self, case: Case, arrays: list[Any]) -> list[Callable[[], Any]]:
        join = self.cl.array.stack if case.stack else self.cl.array.concatenate
        return [] if case.result else [lambda: join(arrays, case.axis)]


class Cuda:
    backend = "cuda"

    def __init__(self) -> None:
        import torch

        self.torch, self.name, self.wait = torch, torch.cuda.get_device_name(), torch.cuda.synchronize

    def upload(self, array: Any) -> Any:
        return self.torch.from_numpy(array).cuda()

    def download(self, array: Any) -> Any:
        return array.cpu().numpy()

    def copy(self, target: Any, source: Any) -> Any:
        return target.copy_(source)

    def ours(self, case: Case, arrays: list[Any]) -> Callable[[], Any]:
        arrays = [array[None] for array in arrays] if case.stack else arrays
        plan = ct.plan(arrays, case.axis, backend="cuda", dtype=case.result, order="C")
        return lambda: plan(arrays)

    def rivals(self, case: Case, arrays: list[Any]) -> list[Callable[[], Any]]:
        torch = self.torch
        join, dtype = torch.stack if case.stack else torch.cat, getattr(torch, case.result or case.dtype)
        found = [lambda: join(arrays, case.axis).to(dtype)]
        if importlib.util.find_spec("cupy"):
            import cupy

            views, its_join = list(map(cupy.from_dlpack, arrays)), cupy.stack if case.stack else cupy.concatenate
            found.append(lambda: its_join(views, case.axis, dtype=case.result))
        return found


def seconds(device: Any, contenders: list[Callable[[], Any]]) -> list[float]:
    awaited = {number: lambda call=call: (call(), device.wait()) for number, call in enumerate(contenders)}
    return list(in_turns(awaited, budget=0.06).values())


def measure(device: Any, case: Case) -> tuple[float, float | None, float]:
    """Seconds for catenate and for the fastest rival that supports the case, and the share of a copy's speed."""
    rng = np.random.default_rng(0)
    hosts = [rng.integers(0, 100, shape, np.uint8).astype(case.dtype) for shape in case.shapes]
    arrays = [case.view(device.upload(host)) for host in hosts]
    expected = (np.stack if case.stack else np.concatenate)(list(map(case.view, hosts)), case.axis, dtype=case.result)
    ours, rivals = device.ours(case, arrays), []
    np.testing.assert_array_equal(device.download(ours()), expected, strict=True)
    for rival in device.rivals(case, arrays):
        try:
            rival()
        except (NotImplementedError, RuntimeError):
            continue
        rivals.append(rival)
    source, target = (device.upload(np.ascontiguousarray(expected)) for _ in range(2))
    pieces = [array.reshape((1, *array.shape)) for array in arrays] if case.stack else arrays
    bound = ct.plan(pieces, case.axis, backend=device.backend).bind(pieces, target)
    if case.lengths > 1:  # more than the caches hold
        lists = [[arrays[0][: 16 + cut], *arrays[1:]] for cut in range(case.lengths)]
        turns = zip(*([device.ours(case, each), *device.rivals(case, each)] for each in lists))
        ours, *rivals = (lambda calls=calls: next(calls)() for calls in map(itertools.cycle, turns))
    own, *others = seconds(device, [ours, *rivals])
    into, copy = seconds(device, [bound, lambda: device.copy(target, source)])
    return own, min(others, default=None), copy / into


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backend", choices=["opencl", "cuda"])
    parser.add_argument("--only", default="", help="run the cases whose name contains this")
    arguments = parser.parse_args()
    device = OpenCL() if arguments.backend == "opencl" else Cuda()
    print(device.name, "| Case | catenate, µs | Rival, µs | Speed-up | Copy |", "|---|--:|--:|--:|--:|", sep="\n")
    ratios = []
    for case in (case for case in CASES if arguments.only in case.name):
        own, rival, share = measure(device, case)
        ratios += [rival / own] if rival else []
        versus = f"{rival * 1e6:,.0f} | {rival / own:.1f}x" if rival else "unsupported |"
        print(f"| {case.name} | {own * 1e6:,.0f} | {versus} | {share:.0%} |", flush=True)
    if ratios:
        print(f"geometric mean {statistics.geometric_mean(ratios):.1f}x, least {min(ratios):.1f}x")


if __name__ == "__main__":
    main()

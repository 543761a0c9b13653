"""Times joins and splits of .npy files beside their peers, and measures peak memory.

    python benchmarks/files.py [--gigabytes 4] [--folder DIR] [--cases NAME ...] [--rivals NAME ...]
    python benchmarks/files.py --commands [--cold] [--gigabytes 4]

The first form leaves out start-up and the final sync on both sides. The second runs the whole command.
Inputs are in the page cache if they fit, unless --uncached is given. The folder needs room for three times the size.
"""

import argparse
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
from numpy.lib.format import open_memmap

import catenate as ct
from catenate.files.split import split_file


class Case(NamedTuple):
    count: int
    shape: tuple[int, ...]  # of a shard; -1 stands for the extent that makes up the size
    axis: int
    dtype: str = "float32"
    stack: bool = False
    to: str | None = None
    orders: str = "C"  # of the shards, in turn
    split: bool = False


CASES = {
    "axis-0": Case(8, (-1, 768), 0),
    "axis-1": Case(8, (-1, 768), 1),
    "middle-axis": Case(8, (-1, 16, 28, 28), 1),
    "narrow": Case(4, (-1, 3), 1),
    "stack-last": Case(3, (-1, 1920), 2, "uint8", stack=True),
    "fortran": Case(8, (-1, 768), 0, orders="F"),
    "mixed-orders": Case(8, (-1, 4096), 1, orders="CF"),
    "to-float16": Case(8, (-1, 768), 0, to="float16"),
    "many-axis-0": Case(4000, (-1, 64), 0),
    "many-axis-1": Case(4000, (-1, 64), 1),
    "many-stack-last": Case(2000, (-1, 64), 2, stack=True),
    "tiny-files": Case(10_000, (4, 16), 0),
    "one-small-file": Case(1, (100, 16), 0),
    "split-axis-0": Case(8, (-1, 768), 0, split=True),
    "split-axis-1": Case(8, (-1, 96), 1, split=True),
    "split-narrow": Case(3, (-1, 1), 1, split=True),
}


def make_inputs(case, size, folder):
    extent = max(1, size // (case.count * abs(math.prod(case.shape)) * np.dtype(case.dtype).itemsize))
    shape = [extent if each < 0 else each for each in case.shape]
    if case.split:
        shape[case.axis] *= case.count
    block = np.random.default_rng(0).integers(0, 250, min(math.prod(shape), 1 << 20)).astype(case.dtype)
    paths = [str(folder / f"{index:05}.npy") for index in range(1 if case.split else case.count)]
    for index, path in enumerate(paths):
        fortran = case.orders[index % len(case.orders)] == "F"
        with open(path, "wb") as file:
            fields = {"descr": block.dtype.str, "fortran_order": fortran, "shape": tuple(shape)}
            np.lib.format.write_array_header_1_0(file, fields)
            for start in range(0, math.prod(shape), block.size):
                file.write(block[: math.prod(shape) - start])
    os.sync()
    return paths


def with_catenate(case, paths, out):
    with mock.patch("os.fsync", lambda descriptor: None):
        if case.split:
            split_file(paths[0], out / "pieces", case.axis, parts=case.count)
        else:
            ct.concat_files(paths, out / "out.npy", case.axis, stack=case.stack, dtype=case.to)


def with_cat(case, paths, out):
    with open(out / "out", "wb") as file:
        subprocess.run(["cat", *paths], stdout=file, check=True)


def with_memmap(case, paths, out):
    first = np.load(paths[0], mmap_mode="r")
    if case.split:
        for index, piece in enumerate(np.array_split(first, case.count, case.axis)):
            open_memmap(out / f"{index}.npy", "w+", piece.dtype, piece.shape)[...] = piece
        return
    shape = list(np.expand_dims(first, case.axis).shape if case.stack else first.shape)
    length = shape[case.axis]
    shape[case.axis] *= case.count
    whole = open_memmap(out / "out.npy", "w+", case.to or case.dtype, tuple(shape), case.orders == "F")
    for index, path in enumerate(paths):
        place = index if case.stack else slice(index * length, (index + 1) * length)
        whole[(slice(None),) * case.axis + (place,)] = np.load(path, mmap_mode="r")


def with_dask(case, paths, out):
    import dask.array as da

    arrays = [da.from_array(np.load(path, mmap_mode="r"), name=False) for path in paths]
    if case.split:
        length = arrays[0].shape[case.axis] // case.count
        before = (slice(None),) * case.axis
        sources = [arrays[0][(*before, slice(k * length, (k + 1) * length))] for k in range(case.count)]
    else:
        sources = [(da.stack if case.stack else da.concatenate)(arrays, case.axis).astype(case.to or case.dtype)]
    targets = [
        open_memmap(out / f"{index}.npy", "w+", each.dtype, each.shape, case.orders == "F")
        for index, each in enumerate(sources)
    ]
    da.store(sources, targets, lock=False)


RIVALS = {"cat": with_cat, "memmap": with_memmap, "dask": with_dask}


def seconds(function, case, paths, folder, uncached=False):
    for path in paths * uncached:
        with open(path, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    with tempfile.TemporaryDirectory(dir=folder) as out:
        start = time.perf_counter()
        function(case, paths, Path(out))
        return time.perf_counter() - start


def compare(case, paths, folder, given):
    contenders = {"catenate": with_catenate} | {name: RIVALS[name] for name in given.rivals}
    seconds(with_catenate, case, paths, folder)  # compiles the kernels, and touches the memory that outputs will take
    rounds = [
        [seconds(each, case, paths, folder, given.uncached) for each in contenders.values()]
        for _ in range(given.repeats)
    ]
    own, *others = map(statistics.median, zip(*rounds))
    ratios = (f"{name} {other:.4f} s ({other / own:.2f}x)" for name, other in zip(given.rivals, others))
    return ", ".join([f"{own:.4f} s", *ratios])


# The process reports its own peak: ru_maxrss would include this one's, which it inherits.
COMMAND = """
import sys
from catenate.cli import main
assert main() == 0
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


def whole_command(case, paths, folder, given):
    def cat_and_sync(case, paths, out):
        with_cat(case, paths, out)
        subprocess.run(["sync", out / "out"], check=True)

    def run(case, paths, out):
        words = ["split", *paths, f"--parts={case.count}"] if case.split else ["join", *paths]
        words += [f"--axis={case.axis}", f"--output={out / 'out'}"]
        words += ["--stack"] * case.stack + [f"--dtype={case.to}"] * bool(case.to)
        environment = os.environ | ({"CATENATE_CACHE_DIR": str(out / "cache")} if given.cold else {})
        peaks.append(int(subprocess.check_output([sys.executable, "-c", COMMAND, *words], env=environment)))

    peaks = []
    seconds(with_catenate, case, paths, folder)  # fills the disk cache of compiled code
    rounds = [
        [seconds(each, case, paths, folder, given.uncached) for each in (run, cat_and_sync)]
        for _ in range(given.repeats)
    ]
    own, peer = map(statistics.median, zip(*rounds))
    return f"{own:.2f} s, peak {max(peaks) * 1024 / 1e6:.0f} MB, cat and sync {peer:.2f} s ({peer / own:.2f}x)"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--gigabytes", type=float, default=4)
    parser.add_argument("--folder", default=tempfile.gettempdir())
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--rivals", nargs="*", choices=RIVALS, default=list(RIVALS))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--uncached", action="store_true", help="read the inputs from the disk each time")
    parser.add_argument("--commands", action="store_true", help="time whole commands, and report their peak memory")
    parser.add_argument("--cold", action="store_true", help="with --commands: start without compiled code on disk")
    given = parser.parse_args()
    size = int(given.gigabytes * 1e9)
    if shutil.disk_usage(given.folder).free < 3 * size:
        parser.error(f"{given.folder} needs {3 * given.gigabytes:g} GB free")
    if "dask" in given.rivals and not given.commands:
        import dask.array  # noqa: F401 - start-up is not timed
    for name in given.cases:
        with tempfile.TemporaryDirectory(dir=given.folder) as folder:
            paths = make_inputs(CASES[name], size, Path(folder))
            report = (whole_command if given.commands else compare)(CASES[name], paths, folder, given)
            print(f"{name:16} {report}", flush=True)


if __name__ == "__main__":
    main()

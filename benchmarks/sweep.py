"""Looks for cliffs against NumPy across row widths, input counts, sizes and layouts.

python benchmarks/sweep.py [widths counts sizes layouts changing random sharing]
"""

import multiprocessing
import os
import sys
import time
from functools import partial

import numpy as np
from timing import seconds
from workloads import WORKLOADS

import catenate as ct


def ones(*shape, dtype="u1"):
    return np.ones(shape, dtype)


def cell(arrays, axis, **options):
    """Output GB/s, and the speed-up over NumPy."""
    own, other = (seconds(lambda m=m: m.concatenate(arrays, axis, **options), 0.004) for m in (ct, np))
    return f"{ct.concat(arrays, axis, **options).nbytes / own / 1e9:6.1f} {other / own:5.1f}x"


def widths():
    counts = (2, 3, 8, 40, 500)
    print(f"{'bytes per row, 4 MB in all':28}" + "".join(f"{count:7} inputs" for count in counts))
    for width in (1, 2, 3, 4, 6, 8, 12, 16, 24, 33, 48, 64, 100, 128, 200, 512, 1000, 4096):
        lists = ([ones(4_000_000 // (width * count), width) for _ in range(count)] for count in counts)
        print(f"{width:28}" + "".join(f" {cell(arrays, 1)}" for arrays in lists))


def counts():
    print(f"{'inputs':10}{'16 floats':>14}{'(8, 2), axis 1':>16}{'strided':>14}")
    for count in (2, 10, 100, 1000, 10_000, 100_000, 1_000_000):
        kinds = [(lambda: ones(16, dtype="f4"), 0), (lambda: ones(8, 2, dtype="f4"), 1), (lambda: ones(32)[::2], 0)]
        print(f"{count:10}" + "".join(f"  {cell([make() for _ in range(count)], axis)}" for make, axis in kinds))


def sizes():
    print(f"{'bytes':12}{'two halves':>14}{'3 + 1 floats':>14}{'96 + 32':>14}")
    for size in (64 << shift for shift in range(0, 25, 2)):
        kinds = [([ones(size // 2) for _ in range(2)], 0)]
        kinds += [([ones(max(1, size // (4 * sum(own))), n, dtype="f4") for n in own], 1) for own in ((3, 1), (96, 32))]
        print(f"{size:12}" + "".join(f" {cell(*kind)}" for kind in kinds))


def layouts():
    views = {
        "transposed": lambda x: x.reshape(1000, -1).T,
        "transposed batches": lambda x: x.reshape(-1, 20, 30).transpose(0, 2, 1),
        "planes to pixels": lambda x: x.reshape(3, 400, -1).transpose(1, 2, 0),
        "pixels to planes": lambda x: x.reshape(400, -1, 3).transpose(2, 0, 1),
        "reversed channels": lambda x: x.reshape(400, -1, 3)[..., ::-1],
        "mirrored pixels": lambda x: x.reshape(400, -1, 3)[:, ::-1],
        "rotated pixels": lambda x: np.rot90(x.reshape(400, -1, 3)),
        "every second": lambda x: x[::2],
        "cropped short rows": lambda x: x.reshape(-1, 10, 12)[:, :7, :5],
        "repeated": lambda x: np.broadcast_to(x[:100_000, None], (100_000, 12)),
    }
    dtypes = ("u1", "f2", "f4", "c16")
    print(f"{'1.2 million elements':22}" + "".join(f"{dtype:>14}" for dtype in (*dtypes, "u1 to f4")))
    for name, view in views.items():
        lists = [[x := view(ones(1_200_000, dtype=dtype)), x[:2].copy()] for dtype in dtypes]
        print(f"{name:22}" + "".join(f" {cell(arrays, 0)}" for arrays in lists), cell(lists[0], 0, dtype="f4"))


def changing():
    rng = np.random.default_rng(0)
    calls = [[ones(2000, width) for width in rng.integers(1, 12, rng.integers(2, 6))] for _ in range(1000)]
    times = []
    for module in (ct, np):
        start = time.perf_counter()
        for arrays in calls:
            module.concatenate(arrays, 1)
        times.append(time.perf_counter() - start)
    print(f"1,000 joins, each with new widths and run once: {times[1] / times[0]:.1f}x")


def _random_input(rng, shape, dtype, order, is_rough):
    steps = rng.choice([1, 1, 1, 2, -1], len(shape)) if is_rough else [1] * len(shape)
    margins = rng.choice([0, 0, 3], len(shape)) * is_rough
    room = ones(*(shape[k] * abs(steps[k]) + margins[k] for k in order), dtype=dtype).transpose(np.argsort(order))
    return room[tuple(slice(None, None, step) for step in steps)][tuple(map(slice, shape))]


def random():
    """Joins of every rank, layout and dtype, from 100 elements to 2 million. The seed is in `SEED`."""
    rng, rows = np.random.default_rng(int(os.environ.get("SEED", 0))), []
    for _ in range(600):
        count, rank = rng.choice([2, 2, 3, 5, 20]), rng.integers(1, 6)
        shape, axis = rng.choice([1, 2, 3, 4, 7, 16, 30, 100], rank), int(rng.integers(rank))
        elements = 10 ** rng.uniform(2, 6.3) / count
        while shape.prod() > elements * 2:
            shape[shape.argmax()] //= 2
        shape[rng.integers(rank)] *= max(1, int(elements / shape.prod()))
        dtype, is_rough = rng.choice(["u1", "f2", "f4", "f4", "f8", "c16"]), rng.random() < 0.3
        shared = rng.permutation(rank) if rng.random() < 0.4 else np.arange(rank)
        orders = [rng.permutation(rank) if rng.random() < 0.15 else shared for _ in range(count)]
        arrays = [_random_input(rng, shape, dtype, order, is_rough) for order in orders]
        wide = "f8" if rng.random() < 0.2 and dtype != "c16" else None
        own, other = (seconds(partial(m.concatenate, arrays, axis, dtype=wide), 0.004) for m in (ct, np))
        strides = dict.fromkeys(x.strides for x in arrays)
        rows.append((other / own, own, f"{count} x {shape} {dtype} to {wide}, axis {axis}, by {list(strides)[:3]}"))
    ratios = np.array([row[0] for row in rows])
    print(f"random joins: geometric mean {np.exp(np.log(ratios).mean()):.2f}x, {(ratios < 0.95).sum()} of 600 lose")
    for ratio, own, name in sorted(rows)[: int(os.environ.get("WORST", 5))]:
        print(f"{ratio:6.2f}x {own * 1e6:9.1f} us  {name}")


def _time_workloads(name):
    """Seconds per call in this process, while another runs the same join."""
    module, times = {"catenate": ct, "numpy": np}[name], []
    for workload in WORKLOADS:
        join, arrays = getattr(module, workload.op), workload.calls()[0]
        _together.wait()
        times.append(seconds(partial(join, arrays, workload.axis), 0.1))
    return times


def sharing():
    global _together
    context, times = multiprocessing.get_context("fork"), {}
    _together = context.Barrier(2)
    for name in ("catenate", "numpy"):
        with context.Pool(2) as pool:
            times[name] = np.mean(pool.map(_time_workloads, [name] * 2, 1), 0)
    ratios = times["numpy"] / times["catenate"]
    worst = f"{ratios.min():.2f}x ({WORKLOADS[ratios.argmin()].name})"
    print(f"two processes at once: geometric mean {np.exp(np.log(ratios).mean()):.2f}x; worst {worst}")


ct.warmup()
SECTIONS = {f.__name__: f for f in (widths, counts, sizes, layouts, changing, random, sharing)}
for section in sys.argv[1:] or SECTIONS:
    SECTIONS[section]()

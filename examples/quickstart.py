"""Joins a few everyday arrays, and prints catenate's time beside NumPy's."""

import timeit
from functools import partial

import numpy as np

import catenate as ct

rng = np.random.default_rng(0)
JOINS = {
    "two short vectors": ([rng.random(16), rng.random(16)], 0),
    "1,000 samples": (list(rng.random((1000, 1, 16))), 0),
    "RGB + alpha, 1080p": ([rng.integers(0, 256, (1080, 1920, n), np.uint8) for n in (3, 1)], 2),
    "two feature maps": ([rng.random((1, 64, 256, 256), np.float32) for _ in range(2)], 1),
}


def microseconds(function):
    timer = timeit.Timer(function)
    calls = max(1, int(0.01 / timer.timeit(1)))
    return min(timer.repeat(5, calls)) / calls * 1e6


print("The first run compiles the kernels, which takes a few seconds.")
print(f"{'microseconds':22}{'NumPy':>10}{'catenate':>10}")
for name, (arrays, axis) in JOINS.items():
    assert np.array_equal(ct.concat(arrays, axis), np.concatenate(arrays, axis))
    theirs, ours = (microseconds(partial(join, arrays, axis)) for join in (np.concatenate, ct.concat))
    print(f"{name:22}{theirs:10.2f}{ours:10.2f}{theirs / ours:8.1f}x")

"""A compact check of every kernel and of the half-precision casts, as a program for a process of its own.

It needs `tests` on the path. It prints the processor that the code was compiled for, and the kernels that ran.
"""

import itertools

import numpy as np
from random_calls import RandomCalls, tiny_caches
from support import assert_same
from test_kernels import cases, check

import catenate as ct
from catenate.jit.target import target


def check_every_kernel(rng):
    kernels = set()
    for arrays, axis in itertools.islice(cases(rng), 0, None, 7):
        for kernel in ct.plan(arrays, axis, order="C").candidates:
            check(rng, arrays, axis, kernel=kernel)
            kernels.add(kernel)
    return kernels


def check_half_precision(rng):
    """Every half, every tie between two of them and its neighbours, and random bits."""
    halves = np.arange(1 << 16, dtype="u2").view("f2")
    for wide in ("f4", "f8"):
        assert_same(ct.concat([halves[:5], halves[5:]], dtype=wide), halves.astype(wide))
        steps = halves[:0x7C01].astype(wide)
        ties = np.append((steps[1:] + steps[:-1]) / 2, np.array(65520, wide))
        bits = np.frombuffer(rng.bytes(80_000), wide)
        x = np.concatenate([ties, -ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), bits])
        assert_same(ct.concat([x[:5], x[5:]], dtype="f2"), x.astype("f2"))


if __name__ == "__main__":
    rng = np.random.default_rng(7)
    kernels = check_every_kernel(rng)
    with tiny_caches():
        check_every_kernel(rng)
        RandomCalls(seed=0).run(2000)
    with np.errstate(all="ignore"):
        check_half_precision(rng)
    print(target().cpu, *sorted(kernels))

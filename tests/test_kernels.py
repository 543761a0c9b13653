"""Every kernel, forced through one suite, between guard bytes and guard pages."""

import numpy as np
import pytest
from support import Guarded, assert_same, fenced, noise, scrambled, values

import catenate as ct
from catenate.backends.cpu.job import LIMITS
from catenate.backends.cpu.kernels.table import NAMES

ROWS = [1, 2, 15, 16, 17, 63, 64, 65, 130, 257, 1031]


def cases(rng):
    """Pairs of inputs and an axis, of every kind that a kernel is made for."""
    for rows in ROWS:
        for dtype in ("u1", "u2", "f4", "f8", "V3", "c16"):

            def make(*shape, dtype=dtype):
                return noise(rng, shape, dtype)

            widths = rng.integers(1, 5, rng.integers(2, 6))
            yield [make(rows), make(rows + 3)], 0
            yield [make(rows, width) for width in widths], 1
            yield [make(rows, width) for width in rng.integers(1, 90, 3)], 1
            yield [make(rows, 1) for _ in range(rng.choice([2, 3, 4, 7, 8, 9, 16, 19, 35]))], 1
            yield [make(2, rows + 1, 1)[:, 1:] for _ in range(rng.integers(2, 5))], 2
            yield [make(2 * rows, rng.integers(2, 5)).T], 0
            yield [make(rows, 5)[:, 1 : 1 + width] for width in widths], 1
            yield [make(rows, 3)[::-1, :2], make(rows, 9)[:, 3:5]], 0
            yield [make(rows, 3)[:, ::-1], np.broadcast_to(make(1, 1), (rows, 1))], 1
            yield [np.broadcast_to(make(3, 1), (3, rows)), make(3, 2)], 1
            yield [make(rng.choice(ROWS[:9]), rows).T, make(rows, 2)], 1
            yield [np.rot90(make(rng.choice(ROWS[:9]), rows)), make(rows, 1)], 1
            yield [make(2, rows, 3).transpose(0, 2, 1), make(1, 3, rows)], 0
            yield [make(3, rows, 2).transpose(2, 1, 0), make(2, rows + 1, 1)[:, 1:]], 2
            yield [scrambled(rng, make(3, rows, 4)) for _ in range(2)], int(rng.integers(3))
        for dtypes in (("u1", "f4"), ("f2", "f8"), ("i2", "c8")):
            yield [values(rng, (rows, 3), dtype) for dtype in dtypes], 1
            yield [values(rng, (2, rows), dtype) for dtype in dtypes], 1
            yield [values(rng, (rows, 20), dtypes[0]).T, values(rng, (20, 1), dtypes[1])], 1
            yield [values(rng, (rows, 5, 3), dtypes[0])[:, :4, ::-1], values(rng, (1, 4, 3), dtypes[1])], 0
            yield [values(rng, (rows, 2, 3), dtypes[0]).transpose(0, 2, 1), values(rng, (rows, 3, 1), dtypes[1])], 2
            yield [values(rng, (rows, 3), dtypes[0])[:, 1], values(rng, (1,), dtypes[1])], 0


def check(rng, arrays, axis, **strategy):
    expected = np.concatenate(arrays, axis)
    plan = ct.plan(arrays, axis, order="C", **strategy)
    guarded = Guarded(expected.shape, expected.dtype, offset=int(rng.choice([0, 0, 1, 4, 16, 63])))
    for at_end in (False, True):
        guarded.out.view("u1").fill(0)
        plan([fenced(x, at_end) for x in arrays], guarded.out)
        assert_same(guarded.out, expected, order=False)
    assert guarded.intact()
    return plan


@pytest.mark.parametrize("launch", ["fused", "per_input"])
@pytest.mark.parametrize("kernel", NAMES)
def test_forced_kernel(engine, rng, kernel, launch):
    served = 0
    for arrays, axis in cases(rng):
        if kernel in ct.plan(arrays, axis, order="C", launch=launch).candidates:
            plan = check(rng, arrays, axis, kernel=kernel, launch=launch)
            assert f"{kernel}: forced for" in plan.explain()
            served += 1
    assert served >= 20 or (launch == "per_input" and kernel in ("interleave", "planes", "columns", "weave"))


@pytest.fixture
def tiny_caches():
    """Brings threads, many tasks and non-temporal stores down to small arrays."""
    with ct.settings(threads=3):
        LIMITS.first_cache, LIMITS.own_cache, LIMITS.last_cache = 256, 1024, 512
        yield


@pytest.mark.parametrize("kernel", [None, *NAMES])
def test_shares_and_streams(engine, tiny_caches, rng, kernel):
    streamed = 0
    for arrays, axis in cases(rng):
        if kernel is None or kernel in ct.plan(arrays, axis, order="C").candidates:
            streamed += "non-temporal" in check(rng, arrays, axis, kernel=kernel).explain()
    assert streamed >= 5


@pytest.mark.parametrize("caches", ["real", "tiny"])
def test_the_same_cases_reversed(engine, rng, request, caches):
    if caches == "tiny":
        request.getfixturevalue("tiny_caches")
    for arrays, axis in cases(rng):
        whole = fenced(np.ascontiguousarray(np.concatenate(arrays, axis)), at_end=True)
        guards = [Guarded(x.shape, whole.dtype, int(rng.choice([0, 16]))) for x in arrays]
        ct.split(whole, sizes=[x.shape[axis] for x in arrays], axis=axis, out=[guard.out for guard in guards])
        for guard, x in zip(guards, arrays):
            assert_same(guard.out, x.astype(whole.dtype), order=False)
            assert guard.intact()


def test_a_converted_input_shares_a_band_with_a_plain_one():
    with ct.settings(threads=2):
        plan = ct.plan([ct.Spec((512, 1500), "u1"), ct.Spec((512, 1500), "f4")], 1)
        assert "in 1 bands" in plan.explain()


def test_every_width_and_tail(engine, rng):
    for width in [*range(1, 140), 255, 256, 257, 511, 512, 513, 1023, 1025, 4095, 4097]:
        check(rng, [noise(rng, (width,), "u1")] * 2, 0)
        check(rng, [noise(rng, (70, width), "u1"), noise(rng, (70, 1), "u1")], 1)


def test_both_sides_of_every_size_threshold(engine, rng):
    for size in (
        64 << 10,
        256 << 10,
        2 * LIMITS.first_cache,
        4 * LIMITS.first_cache,
        LIMITS.own_cache,
        LIMITS.last_cache,
    ):
        for total in (min(size, 64 << 20) - 1, min(size, 64 << 20) + 65):
            data = noise(rng, (total,), "u1")
            check(rng, [data[:1001], data[1001:]], 0)
            rows = data[: total - total % 3].reshape(-1, 3)
            check(rng, [rows[:, :2].copy(), rows[:, 2:].copy()], 1)


@pytest.mark.parametrize(
    ("kernel", "shapes", "axis"),
    [
        ("contiguous", [(5000,)] * 2, 0),
        ("rows", [(50, 30000)] * 2, 1),
        ("weave", [(5000, 300)] * 2, 1),
        ("interleave", [(5000, 3), (5000, 1)], 1),
        ("planes", [(5000, 1)] * 3, 1),
        ("columns", [(5000, 1)] * 64, 1),
    ],
)
def test_the_selector_picks_the_kernel_made_for_the_case(kernel, shapes, axis):
    if kernel in ("interleave", "planes") and ct.jit.target.target().cpu == "x86-64":
        pytest.skip("this processor has no byte permutes")
    assert ct.plan([ct.Spec(shape, "u1") for shape in shapes], axis).kernel == kernel
    assert ct.plan([ct.Spec((300, 300), "f4", (4, 1200))], order="C").kernel == "transpose"
    assert ct.plan([ct.Spec(shapes[0], "u1")], dtype="f4").kernel == "convert"

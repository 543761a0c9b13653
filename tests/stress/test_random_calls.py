"""Seeded random calls against NumPy and PyTorch: thousands in the quick tier, and a million in the slow one."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from random_calls import RandomCalls, tiny_caches

import catenate as ct
from catenate.backends.cpu.job import LIMITS
from catenate.planning.shortcuts import entry_off

CALLS_PER_SEED = 100_000


@pytest.fixture(params=["numpy", "torch"])
def torch(request, hand_overs):
    """That module, or None for NumPy. The test fails if any call leaves the engine."""
    yield pytest.importorskip("torch") if request.param == "torch" else None
    assert hand_overs() == []


def run_every_way(calls, count):
    calls.run(count * 60 // 100)
    with tiny_caches():
        calls.run(count * 38 // 100)
    with entry_off():
        calls.run(count * 2 // 100)


def test_random_calls(torch):
    run_every_way(RandomCalls(0, torch), 10_000)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 6))
def test_a_million_random_calls(torch, seed):
    run_every_way(RandomCalls(seed, torch), CALLS_PER_SEED)


def test_random_calls_where_pool_and_threads_begin(torch):
    with ct.settings(threads=3):
        RandomCalls(0, torch, elements=LIMITS.first_cache).run(200)


@pytest.mark.slow
@pytest.mark.parametrize(("cache", "count"), [("own_cache", 300), ("last_cache", 40)])
def test_random_calls_around_the_size_of_a_cache(torch, cache, count):
    RandomCalls(1, torch, elements=min(getattr(LIMITS, cache), 32 << 20) // 8).run(count)


def test_eight_threads_at_once(torch):
    def run(seed):
        RandomCalls(seed, torch).run(300)
        RandomCalls(seed, torch, elements=100_000).run(15)  # long enough to release the GIL

    with tiny_caches(), ThreadPoolExecutor(8) as pool:
        list(pool.map(run, range(8)))

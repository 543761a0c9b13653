"""Joins that something else disturbs. Each runs in a process of its own, since a failure would be a crash."""

import sys

import pytest
from support import run_python

needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc and relies on RLIMIT_AS")


def test_a_fork_during_a_join():
    source = """
        import os, signal, threading
        x = np.arange(1 << 21)
        expected, stop, outcomes = np.concatenate([x, x]), threading.Event(), []
        ct.concat([x, x])

        def join_until_stopped():
            while not stop.is_set():
                outcomes.append(ct.concat([x, x])[-1] == x[-1])

        thread = threading.Thread(target=join_until_stopped)
        thread.start()
        statuses = []
        for _ in range(12):
            if (child := os.fork()) == 0:
                signal.alarm(60)  # a hang becomes a failure
                right = np.array_equal(ct.concat([x, x]), expected)
                os._exit(0 if right and len(os.listdir("/proc/self/task")) == 3 else 1)
            statuses.append(os.waitpid(child, 0)[1])
        stop.set()
        thread.join()
        print(set(statuses), set(map(bool, outcomes)))
    """
    assert run_python(source, CATENATE_THREADS="3") == "{0} {True}"


@pytest.mark.parametrize("options", ["", "scales=np.array([1, 1])"], ids=["compiled entry", "ordinary path"])
def test_ctrl_c_during_a_large_join(options):
    source = f"""
        import os, signal, sys, threading
        x = np.arange(1 << 22)
        for _ in range(2):  # the second call loads the rest of the code
            ct.concat([x, x], {options})
        references, interrupted = sys.getrefcount(x), 0
        for _ in range(10):
            timer = threading.Timer(0.01, os.kill, (os.getpid(), signal.SIGINT))
            try:
                timer.start()
                while True:
                    ct.concat([x, x], {options})
            except KeyboardInterrupt:
                interrupted += 1
            timer.join()
        right = np.array_equal(ct.concat([x, x], {options}), np.concatenate([x, x]))
        print(interrupted, right, sys.getrefcount(x) - references, np._core.multiarray.get_handler_name())
    """
    assert run_python(source) == "10 True 0 default_allocator"


CAP_MEMORY = """
        import os, resource, sys

        def cap_memory(spare):
            used = int(open("/proc/self/statm").read().split()[0]) * os.sysconf("SC_PAGE_SIZE")
            resource.setrlimit(resource.RLIMIT_AS, (used + spare, resource.RLIM_INFINITY))
"""


@needs_proc
def test_allocation_failure_under_a_memory_cap():
    source = """
        from catenate.planning.shortcuts import entry_off
        x, grown = np.ones(32 << 20, "u1"), ct.Growable()
        grown.append(x[:9])
        calls = [
            lambda x: ct.concat([x] * 4),
            lambda x: ct.stack([x, x], 1, dtype="f4"),
            lambda x: ct.split(x, parts=4, dtype="f4"),
            lambda x: ct.concat([x[:1]] * (len(x) // 16)),  # the tables are what does not fit
            lambda x: grown.append(np.broadcast_to(x[0], 4 * len(x))),
        ]
        for call in calls:  # load the code of both paths, since the compiler would not fit under the cap
            call(x[: 1 << 18])
            with entry_off():
                call(x[: 1 << 18])
        ct.release_memory()
        references, length, failures = sys.getrefcount(x), len(grown), 0
        cap_memory(64 << 20)
        for call in calls:
            try:
                call(x)
            except MemoryError:
                failures += 1
        handler = np._core.multiarray.get_handler_name()
        total = ct.concat([x[:99], x[: 1 << 20]]).sum()
        print(failures, sys.getrefcount(x) - references, len(grown) - length, handler, total)
    """
    assert run_python(CAP_MEMORY + source) == f"5 0 0 default_allocator {99 + (1 << 20)}"


@needs_proc
def test_the_pool_gives_way_and_the_caller_works_alone_under_a_memory_cap():
    source = """
        x = np.ones(50 << 20, "u1")
        with ct.settings(threads=1):
            ct.concat([x[: 40 << 20]])
        cap_memory(16 << 20)  # too little for the result beside the idle block, or for a helper's stack after it
        print(ct.concat([x]).sum())
    """
    assert run_python(CAP_MEMORY + source, CATENATE_THREADS="8", CATENATE_POOL_BYTES=str(1 << 28)) == str(50 << 20)


@pytest.mark.parametrize(
    ("library", "disturb"),
    [("numpy", "arrays[0] = full(1 << 19)"), ("torch", "arrays[0] = full(1 << 19)"), ("numpy", "resize()")],
    ids=["dropped", "tensors dropped", "resized"],
)
def test_inputs_that_another_thread_changes(library, disturb):
    pytest.importorskip(library)
    source = f"""
        import contextlib, threading, {library} as library

        def full(length):
            return library.full((length,), 7.0)

        def resize():  # NumPy refuses while anything but the list holds the array
            with contextlib.suppress(ValueError):
                arrays[0].resize((1 << 19) + (1 << 20) - len(arrays[0]))

        def keep_disturbing():
            while not stop.is_set():
                {disturb}
                stop.wait(1e-5)

        arrays, stop = [full(1 << 19), full(1 << 19)], threading.Event()
        thread = threading.Thread(target=keep_disturbing, daemon=True)
        thread.start()
        results = (ct.concat(arrays, **options) for options in [{{}}, {{"scales": 1}}] * 100)
        print(all((result[: 1 << 19] == 7).all() and (result[-1 << 19 :] == 7).all() for result in results))
        stop.set()
        thread.join()
    """
    # The C library then unmaps what is freed, so that a stale read faults.
    assert run_python(source, MALLOC_MMAP_THRESHOLD_="65536") == "True"


def test_inputs_that_a_garbage_collection_drops():
    source = """
        import gc
        ct.concat([np.ones(1 << 20)] * 2)
        for threshold in range(1, 8):
            arrays = [np.full(1 << 20, 7.0), np.full(1 << 20, 7.0)]
            gc.collect()
            gc.set_threshold(threshold)
            gc.callbacks.append(lambda *_: arrays.__setitem__(0, arrays[1]))
            result = ct.concat(arrays)
            gc.callbacks.clear()
            assert (result == 7).all()
        print(gc.isenabled())
    """
    assert run_python(source, MALLOC_MMAP_THRESHOLD_="65536") == "True"


def test_helpers_do_not_keep_flushing_denormals():
    pytest.importorskip("torch")
    source = """
        import torch
        x = np.full(1 << 22, 1e-40)
        torch.set_flush_denormal(True)
        ct.concat([x, x])  # starts the helpers
        torch.set_flush_denormal(False)
        print(all(ct.concat([x], dtype="f4").all() for _ in range(20)))
    """
    assert run_python(source, CATENATE_THREADS="2") == "True"

"""Joins that something else disturbs. Each runs in a process of its own, since a failure would be a crash."""

import sys

import numpy as np
import pytest
from support import run_python

import catenate as ct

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


def test_gradients_of_inputs_that_a_garbage_collection_drops():
    source = """
        import gc
        grad = np.ones(1 << 21)
        for threshold in range(1, 8):
            inputs = [np.ones(1 << 20), np.ones(1 << 20)]
            ct.concat_grad(grad, inputs)
            spare = [[] for _ in range(200)]  # so that the next list is a new one
            gc.collect()
            gc.set_threshold(threshold)
            gc.callbacks.append(lambda *_: inputs.__setitem__(0, inputs[1]))
            gradients = ct.concat_grad(grad, inputs)
            gc.callbacks.clear()
            assert all((each == 1).all() for each in gradients)
        print("fine")
    """
    assert run_python(source, "-X", "dev") == "fine"


def test_a_join_of_records_runs_no_python_that_could_drop_them_or_lose_ctrl_c():
    arrays, frames = [np.ones(3, "i4, f4") for _ in range(2)], []
    ct.concat(arrays)
    sys.setprofile(lambda frame, event, _: frames.append(frame.f_code.co_name) if event == "call" else None)
    joined = ct.concat(arrays)
    sys.setprofile(None)
    assert (frames, joined.tolist()) == ([], [(1, 1)] * 6)


def test_a_thread_with_a_small_stack():
    source = """
        import threading

        def work():
            x = np.ones((3000, 1000), "u1")
            for arrays in ([x, x], [x.T, x.T], [x.reshape(-1, 1)] * 3, [x.reshape(-1, 4, 5)[..., :3]]):
                for dtype in ("u1", "f4"):
                    assert all(piece.all() for piece in ct.split(ct.concat(arrays, 1, dtype=dtype), parts=3, axis=1))
            print("fine")

        for kibibytes in (128, 64):  # the first also loads the code
            threading.stack_size(kibibytes << 10)
            thread = threading.Thread(target=work)
            thread.start()
            thread.join()
    """
    assert run_python(source, CATENATE_THREADS="2").split() == ["fine"] * 2


def test_helpers_are_gone_at_a_fork_and_come_back():
    source = """
        import os, time
        count, x = lambda: len(os.listdir("/proc/self/task")), np.ones(1 << 22)
        for _ in range(2):
            assert ct.concat([x, x]).all()
            print(count())
            if os.fork() == 0:
                os._exit(0)
            os.wait()
            time.sleep(0.05)
            print(count())
    """
    assert run_python(source, CATENATE_THREADS="3", OPENBLAS_NUM_THREADS="1").split() == ["3", "1"] * 2


def test_a_first_join_of_tensors_in_a_forked_child():
    pytest.importorskip("torch")
    source = """
        import os, signal, torch
        torch.set_num_threads(2)
        x = torch.ones(1 << 21) + 1  # starts threads that the child lacks
        if os.fork() == 0:
            signal.alarm(120)
            os._exit(int(not (ct.concat([x, x]).numpy() == 2).all()))
        print(os.wait()[1])
    """
    assert run_python(source, CATENATE_THREADS="2") == "0"


def test_ctrl_c_while_the_compiler_is_imported(tmp_path):
    source = """
        import signal, sys

        def interrupt(event, details):
            if event == "import" and details[0] == "numba.core.typing.npydecl":
                signal.raise_signal(signal.SIGINT)

        sys.addaudithook(interrupt)
        from catenate.backends.cpu.pool import populate
        from catenate.jit.loader import address
        try:
            address(populate)
        except KeyboardInterrupt:
            print("interrupted", "catenate.jit.frontend" in sys.modules, address(populate) > 0)
    """
    assert run_python(source, CATENATE_CACHE_DIR=str(tmp_path)) == "interrupted True True"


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

"""Memory, threads, settings, start-up and the disk cache."""

import ctypes
import os
import shutil
import sys
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import run_python

import catenate as ct
from catenate.backends.cpu.pool import POOL
from catenate.core import diskcache, machine

MIB = 1 << 20


def resident_bytes():
    with open("/proc/self/statm") as statm:
        return int(statm.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def test_results_are_recycled_but_never_while_in_use(engine):
    x = np.ones(MIB, "u1")
    first = ct.concat([x, x])
    address, view = first.ctypes.data, first[5:]
    del first
    assert not np.shares_memory(ct.concat([x + 1, x + 1]), view) and (view == 1).all()
    del view
    assert ct.concat([x, x]).ctypes.data == address


def test_a_pooled_result_is_an_ordinary_array(engine):
    result = ct.concat([np.arange(MIB)] * 2)
    assert result.flags.owndata and result.base is None
    assert np._core.multiarray.get_handler_name(result) == "catenate"
    assert np._core.multiarray.get_handler_name() == "default_allocator"
    result.resize(3 * MIB, refcheck=False)
    assert result[2 * MIB - 1] == MIB - 1 and not result[2 * MIB :].any()
    result.resize(3, refcheck=False)
    assert result.tolist() == [0, 1, 2]


def test_release_memory_lowers_resident_memory():
    x = np.ones(50 * MIB, "u1")
    with ct.settings(pool_bytes=200 * MIB):
        ct.concat([x, x])
        before = resident_bytes()
        ct.release_memory()
        assert before - resident_bytes() > 95 * MIB


def test_the_pool_keeps_to_its_limit():
    assert ct.settings().pool_bytes <= min(1 << 30, machine.usable_memory() // 16)
    x = np.ones(4 * MIB, "u1")
    with ct.settings(pool_bytes=10 * MIB):
        results = [ct.concat([x[: length * MIB // 4]]) for length in range(1, 17)]
        del results
        assert 5 * MIB < POOL.idle_bytes <= 10 * MIB
        with ct.settings(pool_bytes=0):
            assert POOL.idle_bytes == 0


def test_a_join_makes_no_temporary(engine):
    arrays = [np.ones((1000, 1000), "u1").T, np.ones((1000, 3), "f4")]
    ct.concat(arrays, 1)
    tracemalloc.start()
    size = ct.concat(arrays, 1).nbytes
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert size <= peak < size + 50_000


def test_reference_counts_stay_flat(engine):
    x, large, out, scales = np.ones(4, "f4"), np.ones(MIB, "f4"), np.ones(8, "f4"), [1.5, 2.5]

    def counts():
        for _ in range(50):
            (
                ct.concat([x, x], out=out),
                ct.concat([x, large], scales=scales),
                ct.split(large, parts=2, dtype="f8"),
            )
            ct.split(out, parts=2, out=[x, x.copy()]), ct.validate([x, large], out=out)
        return [sys.getrefcount(thing) for thing in (x, large, out, scales, scales[0], x.dtype, np.dtype("f8"))]

    counts()
    assert counts() == counts()


def test_another_librarys_signatures_for_the_c_api_do_no_harm(engine, monkeypatch):
    monkeypatch.setattr(ctypes.pythonapi.Py_DecRef, "argtypes", [ctypes.py_object])
    result = weakref.ref(ct.concat([np.ones(MIB)]))
    assert result() is None


def test_concurrent_callers(engine):
    def join(number):
        arrays = [np.full((100_000, width), number * 3 + width, "i4") for width in (1, 2)]
        return all(np.array_equal(ct.concat(arrays, 1), np.concatenate(arrays, 1)) for _ in range(10))

    with ct.settings(threads=4), ThreadPoolExecutor(8) as pool:
        assert all(pool.map(join, range(16)))


def test_helpers_start_only_when_allowed():
    source = """
        import os
        x = np.ones(1 << 22)
        before = len(os.listdir("/proc/self/task"))
        ct.concat([x, x])
        print(len(os.listdir("/proc/self/task")) - before)
    """
    assert [run_python(source, CATENATE_THREADS=threads) for threads in "13"] == ["0", "2"]


def test_results_outlive_the_module():
    source = """
        import builtins, sys
        builtins.kept = [ct.concat([np.ones(1 << 20)] * 2)]
        builtins.kept.append(builtins.kept)
        for name in [name for name in sys.modules if name.startswith("catenate")]:
            del sys.modules[name]
        del ct
        print(builtins.kept[0].sum())
    """
    assert run_python(source, "-X", "dev") == "2097152.0"


def test_settings_as_a_call_and_as_a_block():
    before = ct.settings().threads
    with ct.settings(threads=5):
        assert ct.settings().threads == 5
        ct.settings(threads=6)
        assert ct.settings().threads == 6
    assert ct.settings().threads == before
    with pytest.raises(ValueError, match="threads is 0"):
        ct.settings(threads=0, cache_size=1)
    with pytest.raises(TypeError, match="whole number"):
        ct.settings(pool_bytes="1G")
    assert ct.settings().cache_size != 1


def test_settings_from_the_environment():
    environment = {"CATENATE_THREADS": "3", "CATENATE_POOL_BYTES": "0", "CATENATE_CACHE_SIZE": " 7"}
    assert run_python("print(ct.settings())", **environment) == "settings(threads=3, pool_bytes=0, cache_size=7)"
    with pytest.raises(AssertionError, match="CATENATE_THREADS is 'many'"):
        run_python("ct.warmup()", CATENATE_THREADS="many")


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/pod/job",
            {"pod/cpu.max": "50000 100000", "pod/job/cpu.max": "max 100000", "memory.max": "4096"},
        ),
        (
            "2:cpu,cpuacct:/job\n1:memory:/job",
            {
                "cpu,cpuacct/cpu.cfs_quota_us": "100000",
                "cpu,cpuacct/cpu.cfs_period_us": "100000",
                "memory/job/memory.limit_in_bytes": "4096",
            },
        ),
    ],
)
def test_a_containers_quota_is_respected(tmp_path, monkeypatch, membership, files):
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "MEMBERSHIP", tmp_path / "membership")
    assert (machine.usable_cores(), machine.usable_memory()) == (1, 4096)


def test_importing_loads_no_heavy_library():
    heavy = {"numba", "llvmlite", "torch", "jax", "paddle", "scipy", "dask", "pyopencl"}
    assert run_python(f"import sys; print(sys.modules.keys() & {heavy})") == "set()"


def test_the_ordinary_path_serves_where_a_layout_is_unexpected():
    source = """
        from catenate.backends.cpu.entry import cpython
        cpython.layouts_match = lambda: False
        result = ct.concat([np.ones(1 << 16)] * 2)
        print(result.sum(), ct.concat._entry, np._core.multiarray.get_handler_name(result))
    """
    assert run_python(source) == "131072.0 0 default_allocator"


JOIN = """
    import sys
    print(ct.concat([np.ones(2), np.ones(1)]).sum(), "numba" in sys.modules)
"""


def test_a_corrupt_disk_cache_is_rebuilt_by_two_processes_at_once(tmp_path):
    folder = str(shutil.copytree(diskcache.directory(), tmp_path / "cache"))
    assert run_python(JOIN, CATENATE_CACHE_DIR=folder) == "3.0 False"
    for number, path in enumerate(filter(os.path.isfile, (tmp_path / "cache").iterdir())):
        content = path.read_bytes()
        path.write_bytes([b"", content[:-9], content[:99] + b"?" + content[100:] + b"?"][number % 3])
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda _: run_python(JOIN, CATENATE_CACHE_DIR=folder), "ab")) == ["3.0 True"] * 2
    assert run_python(JOIN, CATENATE_CACHE_DIR=folder) == "3.0 False"


def test_a_disk_cache_that_cannot_be_written_is_ignored(tmp_path):
    (tmp_path / "file").touch()  # unlike a mode, this stops root too
    assert run_python(JOIN, CATENATE_CACHE_DIR=str(tmp_path / "file" / "cache"), NUMBA_DISABLE_JIT="1") == "3.0 True"

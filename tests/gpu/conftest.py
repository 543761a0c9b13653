"""CUDA tests run on a GPU where PyTorch finds one, and otherwise on the emulated driver. OpenCL must be there."""

import sys

import emulated_cuda
import emulated_cupy
import pytest
import torch
from gpu_support import CuPy, OpenCL

import catenate as ct
from catenate.backends.gpu import cuda_devices, dialects, opencl_devices
from catenate.backends.gpu.source import generate
from catenate.backends.gpu.traits import GPU_GROUP_SIZE


@pytest.fixture(scope="session")
def opencl():
    return OpenCL()


@pytest.fixture
def with_traits(monkeypatch):
    """A function that makes the OpenCL device pass for another."""
    real = opencl_devices.traits_of

    def change(**changes):
        monkeypatch.setattr(opencl_devices, "traits_of", lambda device: real(device)._replace(**changes))
        ct.cache_clear()

    yield change
    ct.cache_clear()


@pytest.fixture(scope="session")
def _driver(tmp_path_factory):
    return None if torch.cuda.is_available() else emulated_cuda.Driver(tmp_path_factory.mktemp("cuda"))


@pytest.fixture
def cuda(_driver, monkeypatch):
    if _driver is None:
        return CuPy(pytest.importorskip("cupy"))
    real = cuda_devices.machine_code

    def machine_code(variant, *target):
        code = real(variant, *target)
        _driver.sources[code] = generate(variant, dialects.cuda)
        return code

    monkeypatch.setattr(cuda_devices, "machine_code", machine_code)
    monkeypatch.setitem(sys.modules, "cupy", emulated_cupy)
    return CuPy(emulated_cupy)


@pytest.fixture
def driver(_driver, cuda):
    """The emulated driver, for tests of what the launcher asks of it."""
    if _driver is None:
        pytest.skip("the real driver is loaded")
    for record in (_driver.launches, _driver.waits, _driver.graphs, _driver.stalled):
        record.clear()
    yield _driver
    assert _driver.stack == []


@pytest.fixture(params=["opencl", pytest.param("opencl as a gpu", marks=pytest.mark.slow), "cuda"])
def device(request, with_traits, hand_overs):
    """Each way that the source runs. A call that goes to another library fails the test."""
    if request.param == "opencl as a gpu":
        with_traits(group_size=GPU_GROUP_SIZE)
    yield request.getfixturevalue(request.param.split()[0])
    assert hand_overs() == []

"""What is particular to CUDA: who gets a call, streams, graphs and errors."""

import gc
import weakref
from types import SimpleNamespace

import emulated_cupy
import numpy as np
import pytest
import torch
from support import assert_same, noise, values

import catenate as ct
from catenate.adapters.torch import TORCH
from catenate.adapters.torch_cuda import TORCH_CUDA
from catenate.ops import torch_cuda
from catenate.ops.torch import TorchFamily
from catenate.planning.shortcuts import entry_off

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")


@pytest.fixture
def pair(cuda, rng):
    hosts = [values(rng, (4, width), "f4") for width in (2, 3)]
    return hosts, list(map(cuda.upload, hosts))


@pytest.fixture
def to_cuda(request, monkeypatch):
    """Without a GPU, tensors on the CPU pass for CUDA tensors."""
    if torch.cuda.is_available():
        yield torch.Tensor.cuda
        return
    request.getfixturevalue("driver")
    monkeypatch.setattr(TorchFamily, "on_device_of", lambda family, array: torch_cuda.FAMILY)
    monkeypatch.setattr(torch_cuda.FAMILY, "device_test", "is_cpu")
    monkeypatch.setattr(TORCH_CUDA, "spec", lambda array: TORCH.spec(array)._replace(device="cuda:0"))
    monkeypatch.setattr(TORCH_CUDA, "allocate", lambda spec, like: TORCH.allocate(spec._replace(device="cpu"), like))
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: SimpleNamespace(cuda_stream=0))
    with entry_off():  # which would see that they are on the CPU
        yield torch.clone


def test_cupy_arrays_go_to_cupy_unless_a_plan_asks(cuda, pair, hand_overs):
    hosts, arrays = pair
    whole = ct.concat(arrays, 1)
    out = cuda.upload(np.zeros((4, 5), "f4"))
    assert ct.plan(arrays, 1)(arrays, out) is out
    for result in (whole, out):
        assert_same(cuda.download(result), np.concatenate(hosts, 1))
    assert_same(cuda.download(ct.split(whole, sizes=[2, 3], axis=1)[1]), hosts[1])
    assert len(hand_overs()) == 3
    assert all("goes to CuPy" in message and "backend='cuda'" in message for message in hand_overs())
    assert "backend='cuda'" in ct.plan(arrays, 1).explain()
    for call in (ct.concat, ct.plan):
        with pytest.raises(TypeError, match=r"backend='cuda'.* CuPy .* has no scales"):
            call(arrays, 1, scales=2)
    with pytest.raises(TypeError, match="nothing to tune"):
        ct.plan(arrays, 1, tune=True)


def test_tensors_go_to_pytorch_unless_a_plan_asks(to_cuda, hand_overs):
    tensors = [to_cuda(torch.arange(6.0).reshape(2, 3)), to_cuda(torch.ones(2, 1))]
    whole = ct.concat(tensors, 1)
    assert torch.equal(whole, torch.cat(tensors, 1))
    assert torch.equal(ct.split(whole, sizes=[3, 1], axis=1)[0], tensors[0])
    assert len(hand_overs()) == 2
    with pytest.raises(TypeError, match=r"backend='cuda'.* PyTorch .* has no pad"):
        ct.concat(tensors, pad=0)


def test_a_plan_joins_tensors_with_their_layout_and_gradients(to_cuda, hand_overs):
    generator = torch.Generator().manual_seed(1)
    hosts = [torch.randn(2, c, 5, 7, generator=generator).to(memory_format=torch.channels_last) for c in (3, 4)]
    tensors = [to_cuda(hosts[0]).requires_grad_(), to_cuda(hosts[1].bfloat16())]
    plan = ct.plan(tensors, 1, backend="cuda", scales=[2, 1])
    result, expected = plan(tensors), torch.cat([2 * tensors[0], tensors[1]], 1)
    assert torch.equal(result, expected)
    assert result.stride() == expected.stride()
    result.sum().backward()
    assert (tensors[0].grad == 2).all()
    assert torch.equal(plan.backward(result.detach(), tensors)[1], tensors[1])
    assert hand_overs() == []


def test_any_number_of_inputs_is_one_launch(cuda, driver, rng):
    for count, stores in [(2, 0), (100, 0), (1500, 2)]:
        driver.launches.clear()
        cuda.check([noise(rng, (5,), "f4") for _ in range(count)])
        assert [name for name, _ in driver.launches] == ["store_table"] * stores + ["run_moves"]


def test_a_run_goes_to_the_current_stream(cuda, driver, pair, monkeypatch):
    monkeypatch.setattr(emulated_cupy.current, "ptr", 0x70)
    cuda.check(pair[0], 1, launch="per_input")
    assert (driver.launches, driver.waits) == ([("run_moves", 0x70)] * 2, [])


@pytest.mark.parametrize("stream", [0x50, SimpleNamespace(ptr=0x50), SimpleNamespace(cuda_stream=0x50)])
def test_another_stream_follows_the_current_one_and_keeps_its_arrays(cuda, driver, pair, stream):
    (hosts, arrays), work = pair, driver.stalled.setdefault(0x50, [])
    queue = stream if isinstance(stream, int) else type("Stream", (), vars(stream))()
    result, watched = cuda.plan(arrays, 1, queue=queue)(arrays), weakref.ref(arrays.pop())
    assert (driver.launches, driver.waits) == ([("run_moves", 0x50)], [(0x50, 0)])
    cuda.check(hosts, 1)
    gc.collect()
    assert watched() is not None
    work.pop()()
    driver.stalled.clear()
    cuda.check(hosts, 1)
    assert (watched(), driver.events) == (None, {})
    assert_same(cuda.download(result), np.concatenate(hosts, 1))


@pytest.mark.parametrize(("count", "queue"), [(2, None), (300, None), (300, 0x50)])
def test_a_captured_plan_replays_without_its_python_objects(cuda, driver, count, queue, monkeypatch):
    arrays, out = [cuda.upload(np.zeros(3, "f4")) for _ in range(count)], cuda.upload(np.zeros(3 * count, "f4"))
    run = cuda.plan(arrays, queue=queue).bind(arrays, out)
    monkeypatch.setattr(emulated_cupy.current, "ptr", 0x60)
    graph = driver.graphs[0x60] = []
    run()
    assert driver.waits == ([(0x50, 0x60), (0x60, 0x50)] if queue else [])
    del run
    ct.cache_clear()
    gc.collect()
    for turn in (1, 2):
        for index, array in enumerate(arrays):
            array[...] = turn * index
        for launch in graph:
            launch()
        assert cuda.download(out).tolist() == np.repeat(turn * np.arange(count), 3).tolist()


def test_every_call_on_another_stream_rejoins_a_capture(cuda, driver, pair, monkeypatch):
    join = cuda.plan(pair[1], 1, queue=0x50)
    monkeypatch.setattr(emulated_cupy.current, "ptr", 0x60)
    driver.graphs[0x60] = []
    join(pair[1])
    join(pair[1])
    assert driver.waits == [(0x50, 0x60), (0x60, 0x50)] * 2


def test_held_arrays_outlast_the_capture_of_an_unrelated_stream(cuda, driver, pair):
    (hosts, arrays), _ = pair, driver.stalled.setdefault(0x50, [])
    cuda.plan(arrays, 1, queue=0x50)(arrays)
    watched, driver.graphs[0x70] = weakref.ref(arrays.pop()), []
    cuda.check(hosts, 1)
    gc.collect()
    assert watched() is not None
    assert driver.capture_mode == 0


def test_errors_name_their_cause(cuda, driver, pair, monkeypatch):
    with pytest.raises(RuntimeError, match="cannot find device cuda:7: CUDA_ERROR_INVALID_DEVICE"):
        cuda.plan([ct.Spec((1,), "f4", device="cuda:7")])
    with pytest.raises(TypeError, match="must be a CUDA stream"):
        cuda.plan(pair[1], 1, queue="fast")
    monkeypatch.setattr(driver, "failure", 2)
    with pytest.raises(MemoryError, match="cannot launch a CUDA kernel: CUDA_ERROR_OUT_OF_MEMORY"):
        cuda.join(pair[0], 1)


@needs_gpu
@pytest.mark.parametrize("count", [2, 300])
def test_a_bound_plan_in_a_pytorch_graph(count):
    tensors, out = [torch.zeros(5, 3, device="cuda") for _ in range(count)], torch.empty(5, 3 * count, device="cuda")
    run, graph = ct.plan(tensors, 1, backend="cuda").bind(tensors, out), torch.cuda.CUDAGraph()
    run()
    with torch.cuda.graph(graph):
        run()
    for index, tensor in enumerate(tensors):
        tensor.fill_(index)
    graph.replay()
    assert torch.equal(out, torch.cat(tensors, 1))


@needs_gpu
def test_a_plan_on_a_stream_of_its_own():
    stream, tensors = torch.cuda.Stream(), [torch.rand(1 << 24, device="cuda") for _ in range(2)]
    result = ct.plan(tensors, backend="cuda", queue=stream)([tensor + 1 for tensor in tensors])
    stream.synchronize()
    assert torch.equal(result, torch.cat(tensors) + 1)

"""Blocked, quantised and ragged tensors, slots, growing buffers and batches, on a device's storage."""

import numpy as np
import pytest
from support import assert_same, noise, values

import catenate as ct


def in_blocks(x, block):
    padded = np.pad(x, [(0, 0), (0, -x.shape[1] % block), (0, 0), (0, 0)])
    return np.ascontiguousarray(np.moveaxis(padded.reshape(len(x), -1, block, *x.shape[2:]), 2, -1))


@pytest.mark.parametrize("channels", [(24, 24), (32, 1), (16, 32), (5, 0, 14)])
def test_blocked(device, rng, channels):
    hosts = [noise(rng, (2, count, 5, 7), "f4") for count in channels]
    blocks = [16, 8, 16][: len(hosts)]
    tensors = [ct.Blocked(device.upload(in_blocks(x, block)), x.shape[1]) for x, block in zip(hosts, blocks)]
    plan = device.plan(tensors, 1)
    joined = plan(tensors)
    assert_same(device.download(joined.data), in_blocks(np.concatenate(hosts, 1), 16))
    for gradient, host, block in zip(plan.backward(joined, tensors), hosts, blocks, strict=True):
        assert_same(device.download(gradient.data), in_blocks(host, block))
    assert_same(device.download(device.plan(tensors, 1, block=0)(tensors)), np.concatenate(hosts, 1))


def test_quantized(device):
    hosts, parameters = [np.arange(256).astype(dtype) for dtype in ("u1", "i1")], [(0.013, 7), (0.3, -2)]
    tensors = [ct.Quantized(device.upload(host), *pair) for host, pair in zip(hosts, parameters)]
    joined = device.plan(tensors, quantization=(0.11, 5))(tensors)
    reals = [np.float32(scale) * (host.astype("f4") - zero) for host, (scale, zero) in zip(hosts, parameters)]
    expected = (np.rint(np.concatenate(reals) / np.float32(0.11)) + 5).clip(-128, 127)
    assert_same(device.download(joined.data), expected.astype("i1"))


def test_ragged(device, rng):
    hosts = [values(rng, (rows, 2), "f4") for rows in (3, 2)]
    tensors = [ct.Ragged(device.upload(host), [level]) for host, level in zip(hosts, ([0, 1, 3], [0, 2, 2]))]
    joined = device.plan(tensors)(tensors)
    assert_same(device.download(joined.values), np.concatenate(hosts))
    assert joined.offsets[0].tolist() == [0, 1, 3, 5, 5]


def test_the_methods_of_tensors_stay_on_the_device(opencl, rng):
    x = values(rng, (2, 21, 3, 3), "f4")
    blocked = ct.Blocked.from_plain(opencl.upload(x), 8)
    assert_same(blocked.data.get(), in_blocks(x, 8))
    assert_same(ct.split(blocked, sizes=[5, 16], axis=1)[1].to_plain().get(), x[:, 5:].copy())
    assert ct.Quantized(opencl.upload(np.array([1, 5], "u1")), 0.5, 1).dequantize().get().tolist() == [0, 2]
    ragged = ct.Ragged.from_arrays([opencl.upload(np.arange(n)) for n in (1, 3)])
    assert ragged.to_padded(-1).get().tolist() == [[0, -1, -1], [0, 1, 2]]
    assert ct.concat_sequences([ragged, ragged]).values.get().tolist() == [0, 0, 0, 1, 2, 0, 1, 2]


def test_slots_join_without_a_copy(opencl):
    whole, parts = ct.slots([(2, 1), (2, 2)], axis=1, like=opencl.upload(np.zeros(1)))
    for number, part in enumerate(parts):
        ct.concat([opencl.upload(np.full(part.shape, number + 1.0))], out=part)
    view = ct.concat(parts, 1, copy=False)
    assert view.base_data is whole.base_data
    assert view.get().tolist() == [[1, 2, 2]] * 2


def test_a_view_of_cuda_arrays_needs_no_plan(cuda):
    whole = cuda.upload(np.arange(6.0))
    parts = [cuda.cupy.ndarray((3,), "f8", whole.data + offset, (8,)) for offset in (0, 24)]
    assert ct.concat(parts, copy=False).data.ptr == whole.data.ptr
    with pytest.raises(TypeError, match="backend='cuda'"):
        ct.Blocked.from_plain(cuda.upload(np.zeros((1, 3, 2))))


def test_growable(opencl, rng):
    buffer, hosts = ct.Growable(axis=1, pad=0), [values(rng, (2 + k // 5, 1 + k % 3), "f4") for k in range(9)]
    for host in hosts:
        buffer.append(opencl.upload(host))
    expected = np.concatenate([np.pad(host, [(0, 3 - len(host)), (0, 0)]) for host in hosts], 1)
    before = buffer.view()
    buffer.truncate(16)
    buffer.append(opencl.upload(np.full((3, 1), -1, "f4")))
    assert_same(opencl.download(before), expected, order=False)
    buffer.keep_last(5)
    buffer.select([2, 0], axis=0)
    assert_same(opencl.download(buffer.view()), np.insert(expected[[2, 0], 12:16], 4, -1, 1), order=False)


def test_collate(opencl, rng):
    images = [values(rng, (4, 4, 3), "u1") for _ in range(2)]
    samples = [{"image": opencl.upload(x), "labels": opencl.upload(np.arange(k + 1))} for k, x in enumerate(images)]
    fields = {"image": ct.Field(dtype="float32", mean=[1, 2, 3], std=2), "labels": ct.Field(pad=-100)}
    batch = ct.collate(samples, fields=fields)
    assert_same(batch["image"].get(), (np.stack(images) - np.array([1, 2, 3], "f4")) / 2)
    assert batch["labels"].get().tolist() == [[0, -100], [0, 1]]

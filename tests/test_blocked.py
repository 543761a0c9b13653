import numpy as np
import pytest
import torch
from support import Guarded, assert_same, fenced, noise, scrambled, values

import catenate as ct


def in_blocks(x, block):
    """The definition of the layout, in NumPy."""
    padded = np.pad(x, [(0, 0), (0, -x.shape[1] % block)] + [(0, 0)] * (x.ndim - 2))
    groups = padded.reshape(len(x), padded.shape[1] // block, block, *x.shape[2:])
    return np.ascontiguousarray(np.moveaxis(groups, 2, -1))


def blocked(x, block, dirty=False):
    if not block:
        return x
    data = in_blocks(x, block)
    if dirty:
        data[in_blocks(np.ones_like(x), block) == 0] = 99
    return ct.Blocked(data, x.shape[1])


def assert_holds(got, expected, block):
    if block:
        assert (got.channels, got.block, got.shape) == (expected.shape[1], block, expected.shape)
    assert_same(got.data if block else got, in_blocks(expected, block) if block else expected, order=bool(block))


@pytest.mark.parametrize(
    ("channels", "blocks", "spatial"),
    [
        ((48, 31, 16), (16, 16, 16), (5, 7)),
        ((8, 9), (8, 8), (3, 3)),
        ((15, 16), (16, 16), (40, 40)),
        ((8, 2, 3, 0), (8, 0, 16, 8), (3, 4)),
        ((24, 24), (16, 16), (16, 256)),
        ((32, 1), (16, 16), (16, 256)),
        ((32, 16), (16, 16), (2,)),
        ((3, 70), (0, 16), (30, 30)),
        ((20, 41), (3, 5), ()),
    ],
)
def test_channel_seams_forward_and_backward(engine, rng, channels, blocks, spatial):
    plain = [noise(rng, (2, count, *spatial), "f4") for count in channels]
    inputs = [blocked(x, block, dirty=True) for x, block in zip(plain, blocks)]
    block = next(filter(None, blocks))
    joined = ct.concat(inputs, 1)
    assert_holds(joined, np.concatenate(plain, 1), block)
    for piece, gradient, x, own in zip(
        ct.split(joined, sizes=channels, axis=1), ct.concat_grad(joined, inputs, 1), plain, blocks
    ):
        assert_holds(piece, x, block)
        assert_holds(gradient, x, own)


def test_every_axis_block_and_layout(engine, rng):
    for _ in range(150):
        shape = rng.integers(1, 6, rng.integers(2, 5))
        shape[1], axis = rng.integers(0, 40), int(rng.integers(-len(shape), len(shape)))
        plain, inputs = [], []
        for block in [rng.choice([1, 4, 6, 16]), *rng.choice([0, 4, 8, 16], 2)]:
            shape[axis] = rng.integers(0, 20)
            plain.append(values(rng, tuple(shape), rng.choice(["u1", "f4"])))
            x = blocked(plain[-1], block, dirty=True)
            inputs.append(ct.Blocked(fenced(scrambled(rng, x.data), True), x.channels) if block else x)
        expected, block = np.concatenate(plain, axis), int(rng.choice([0, 3, 8, 16]))
        assert_holds(ct.plan(inputs, axis, block=block)(inputs), expected, block)
        if block:
            guarded = Guarded(in_blocks(expected, block).shape, expected.dtype)
            out = ct.Blocked(guarded.out, expected.shape[1])
            assert ct.concat(inputs if rng.random() < 0.5 else plain, axis, out) is out and guarded.intact()
            assert_holds(out, expected, block)


@pytest.mark.parametrize("shape", [(2, 32, 5, 6), (1, 19, 40, 33), (3, 5), (2, 0, 3), (1, 3, 4, 5, 6)])
def test_to_and_from_plain(engine, rng, shape):
    x = scrambled(rng, noise(rng, shape, "f2"))
    assert_holds(ct.Blocked.from_plain(x), x, 16)
    assert_same(ct.Blocked.from_plain(x, block=8).to_plain(), x.copy("C"))


def test_scales_round_and_saturate_and_leave_the_tail_zero(engine, rng):
    plain = [values(rng, (2, count, 4, 4), "u1") for count in (48, 31, 16)]
    got = ct.concat([blocked(x, 16) for x in plain], 1, scales=[1.5, 2.5, 1], shifts=-20, dtype="int8")
    expected = np.concatenate([np.rint(x * scale - 20.0) for x, scale in zip(plain, [1.5, 2.5, 1])], 1)
    assert_holds(got, expected.clip(-128, 127).astype("i1"), 16)


def test_gradient_requests_and_scales(engine, rng):
    plain = [values(rng, (1, count, 3), "f4") for count in (5, 6, 7)]
    inputs = [blocked(x, 4) for x in plain]
    grad = values(rng, (1, 18, 3), "f4")
    out = [blocked(plain[0], 4, dirty=True), None, None]
    got = ct.plan(inputs, 1, scales=[2, 3, 4]).backward(grad, inputs, out, ["add", "null", "write"])
    assert got[0] is out[0] and got[1] is None
    assert_holds(got[0], plain[0] + 2 * grad[:, :5], 4)
    assert_holds(got[2], 4 * grad[:, 11:], 4)


def test_out_may_overlap_an_input(engine, rng):
    x = values(rng, (1, 8, 50), "f4")
    out = blocked(x, 4)
    ct.concat([ct.Blocked(out.data[:, 1:], 4), ct.Blocked(out.data[:, :1], 4)], 1, out)
    assert_holds(out, np.roll(x, 4, 1), 4)


def test_validate_plan_and_explain(engine):
    x = ct.Blocked.from_plain(np.ones((1, 5, 3), "f4"), 4)
    status = ct.validate([x, ct.Spec((None, 2, 3), "f8")], 1)
    assert (status.output.shape, status.output.dtype, status.output.detail.block) == ((1, 7, 3), "f8", 4)
    assert "fill -> result" in ct.plan([x, x], 1).explain()
    assert "input 1 has shape (1, 5, 2)" in ct.validate([x, np.ones((1, 5, 2))], 1).message


def test_bad_input():
    data = np.zeros((1, 2, 3, 8), "f4")
    for channels in (8, 17, -1):
        with pytest.raises(ValueError, match=f"2 blocks of 8, which do not fit {channels} channels"):
            ct.Blocked(data, channels)
    changed = ct.Blocked(data, 16)
    changed.channels = 1000
    with pytest.raises(ValueError, match="input 0 has 2 blocks of 8, which do not fit 1000"):
        ct.concat([changed], 1)
    with pytest.raises(TypeError, match="pad cannot be used with Blocked"):
        ct.concat([ct.Blocked(data, 9)], pad=0)
    with pytest.raises(TypeError, match="x is of type MaskedArray"):
        ct.Blocked.from_plain(np.ma.array(data))
    with pytest.raises(ValueError, match="block is 0"):
        ct.Blocked.from_plain(data, 0)


def test_pytorch_storage_has_gradients():
    x, y = torch.rand(2, 5, 3, 3, dtype=torch.double), torch.rand(2, 6, 3, 3, dtype=torch.double)

    def join(x, y):
        joined = ct.concat([ct.Blocked.from_plain(x, 4), y], 1, scales=[2, 3])
        return joined.data, ct.split(joined, at=[3], axis=1)[1].to_plain()

    data, piece = join(x, y)
    expected = torch.cat([2 * x, 3 * y], 1)
    assert_same(data.numpy(), in_blocks(expected.numpy(), 4))
    assert torch.equal(piece, expected[:, 3:])
    inputs = [x.requires_grad_(), y.requires_grad_()]
    assert torch.equal(join(*inputs)[0], data)
    assert torch.autograd.gradcheck(join, inputs, fast_mode=True)

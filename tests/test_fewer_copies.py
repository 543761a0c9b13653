"""Padding, broadcasting, views and slots."""

import numpy as np
import pytest
import torch
from support import Guarded, assert_same, scrambled, values

import catenate as ct


def test_padding_matches_numpy(engine, rng):
    for _ in range(300):
        rank, stacks = int(rng.integers(1, 4)), bool(rng.integers(2))
        axis = int(rng.integers(rank + stacks))
        arrays = [
            scrambled(rng, values(rng, rng.choice([0, 1, 2, 5, 40], rank), rng.choice(["u1", "f4"]))) for _ in range(3)
        ]
        pad = ct.Pad(200, side=rng.choice(["end", "start"]).item(), multiple_of=int(rng.choice([1, 1, 4])))
        lifted = [np.expand_dims(x, axis) for x in arrays] if stacks else arrays
        room = np.max([x.shape for x in lifted], 0)
        room += -room % pad.multiple_of
        margins = [[0 if k == axis else room[k] - n for k, n in enumerate(x.shape)] for x in lifted]
        widths = [[(0, m) if pad.side == "end" else (m, 0) for m in own] for own in margins]
        expected = np.concatenate([np.pad(x, own, constant_values=200) for x, own in zip(lifted, widths)], axis)
        join, guarded = ct.stack if stacks else ct.concat, Guarded(expected.shape, expected.dtype)
        assert_same(join(arrays, axis, pad=pad), expected, order=False)
        assert_same(join(arrays, axis, guarded.out, pad=pad), expected, order=False)
        assert guarded.intact()


def test_only_the_named_axes_are_padded(engine):
    arrays = [np.ones((1, 2, 3)), np.ones((1, 1, 3))]
    assert ct.concat(arrays, pad=ct.Pad(0, axes=[-2], multiple_of=4)).shape == (2, 4, 3)
    with pytest.raises(ValueError, match="only axis 0 and 2 may differ"):
        ct.concat(arrays, pad=ct.Pad(0, axes=2))
    with pytest.raises(ValueError, match="never padded"):
        ct.concat(arrays, pad=ct.Pad(0, axes=0))


@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy])
def test_a_fill_value_must_fit(engine, convert):
    def fill(dtype, value):
        return ct.stack([convert(np.ones(length, dtype)) for length in (1, 0)], pad=value)[1, 0].item()

    for dtype, value in [
        ("u1", -1),
        ("i1", 128),
        ("i4", 0.5),
        ("i8", np.nan),
        ("f2", 1e9),
        ("?", 2),
        ("f4", 1j),
        ("f4", "1"),
    ]:
        with pytest.raises(ValueError, match="cannot hold"):
            fill(dtype, value)
    assert [fill("f2", 0.1), fill("f4", -np.inf), fill("i8", 2**62 + 1), fill("i1", 3.0)] == [
        np.half(0.1),
        -np.inf,
        2**62 + 1,
        3,
    ]


def test_strings_and_times_are_padded(engine):
    assert ct.stack([np.array(["ab", "c"]), np.array(["de"])], pad="").tolist() == [["ab", "c"], ["de", ""]]
    assert np.isnat(ct.stack([np.zeros(1, "M8[s]"), np.zeros(0, "M8[s]")], pad=np.datetime64("NaT"))[1, 0])
    with pytest.raises(ValueError, match="cannot hold"):
        ct.stack([np.array(["ab"])], pad="abc")


def test_broadcasting_matches_numpy(engine, rng):
    for _ in range(200):
        shape = rng.choice([0, 1, 3, 70], rng.integers(1, 4))
        axis = int(rng.integers(len(shape)))
        shapes = [shape, *(np.where(rng.random(len(shape)) < 0.5, 1, shape) for _ in range(2))]
        arrays = [values(rng, own, "f4") for own in shapes] + [np.float32(5), 2.0]
        lengths = [own[axis] for own in shapes] + [1, 1]
        stretched = [
            np.broadcast_to(np.float32(x), [*shape[:axis], n, *shape[axis + 1 :]]) for x, n in zip(arrays, lengths)
        ]
        assert_same(ct.concat(arrays, axis, broadcast=True), np.concatenate(stretched, axis), order=False)
        assert_same(
            ct.stack(arrays, axis, broadcast=True),
            np.stack(np.broadcast_arrays(*map(np.float32, arrays)), axis),
            order=False,
        )
    with pytest.raises(ValueError, match="input 1 has shape"):
        ct.concat([np.ones((2, 1)), np.ones((3, 1))], 1, broadcast=True)
    with pytest.raises(ValueError, match="input 1 is 300"):
        ct.concat([np.ones(1, "u1"), 300], broadcast=True)


@pytest.mark.parametrize("convert", [np.array, torch.tensor])
def test_neighbours_come_back_as_one_view(engine, convert):
    x = convert(np.arange(60).reshape(3, 4, 5))
    for view, expected in [
        (ct.concat([x[:1], x[1:1], x[1:]], copy=False), x),
        (ct.concat([x[:, 1:2, ::2], x[:, 2:3, ::2]], 1, copy=False), x[:, 1:3, ::2]),
        (ct.stack([x[..., 1], x[..., 2]], -1, copy=None), x[..., 1:3]),
        (ct.stack([x[:2, 0], x[:2, 1]], 1, copy=False), x[:2, :2]),
        (ct.concat([x[0], x[1, :2]], None, copy=False), x.reshape(-1)[:30]),
    ]:
        assert view.tolist() == expected.tolist()
        assert np.shares_memory(np.asarray(view), np.asarray(x))
    for arrays, options in [
        ([x[1:], x[:1]], {}),
        ([x[:1], x[2:]], {}),
        ([x[:1], x[:1]], {}),
        ([x[:1], convert(x.tolist())[1:]], {}),
        ([x[:1], x[1:]], {"scales": 2}),
        ([x[:1], x[1:]], {"dtype": "float32"}),
        ([x[:1], x[1:]], {"order": "F"}),
        ([x[:1], x[1:, :2]], {"pad": 0}),
    ]:
        with pytest.raises(ValueError, match="copy is False, but"):
            ct.concat(arrays, copy=False, **options)
        copied = ct.concat(arrays, copy=None, **options)
        assert copied.tolist() == ct.concat(arrays, **options).tolist()
        assert not np.shares_memory(np.asarray(copied), np.asarray(x))


def test_a_view_needs_one_owner_and_is_no_more_writable_than_its_parts(engine):
    x = np.arange(4)
    tensors = [torch.from_numpy(x[:2]), torch.from_numpy(x[2:])]
    with pytest.raises(ValueError, match="another buffer"):
        ct.concat(tensors, copy=False)
    fixed = x[2:]
    fixed.flags.writeable = False
    view = ct.concat([x[:2], fixed], copy=False)
    assert view.tolist() == [0, 1, 2, 3] and not view.flags.writeable


@pytest.mark.parametrize("like", [None, np.ones(1, "i2"), torch.ones(1)])
def test_producers_write_into_slots(engine, like):
    whole, parts = ct.slots([(2, 1), (2, 0), (2, 3)], axis=-1, like=like)
    assert (type(whole), whole.dtype) == ((np.ndarray, np.float64) if like is None else (type(like), like.dtype))
    for number, part in enumerate(parts):
        part[...] = number
    assert whole.tolist() == ct.concat(parts, 1, copy=False).tolist() == [[0, 2, 2, 2]] * 2
    with pytest.raises((ValueError, RuntimeError), match=r"slots: input 1 has shape \(3, 1\)"):
        ct.slots([(2, 1), (3, 1)], axis=1, like=like)


def test_gradients_flow_through_slots_and_views():
    x = torch.ones(2, requires_grad=True)
    _, parts = ct.slots([(2,), (2,)], like=x)
    parts[0].copy_(2 * x), parts[1].copy_(3 * x)
    ct.concat(parts, copy=False).backward(torch.arange(4.0))
    assert x.grad.tolist() == [6, 11]
    with pytest.raises(ValueError, match="copy is False"):
        ct.concat([x[:1], x.detach()[1:]], copy=False)

import numpy as np
import pytest
from support import assert_same, noise, scrambled, values

import catenate as ct


def random_array(rng, dtype):
    array = noise(rng, tuple(rng.choice([0, 1, 2, 3, 7, 40], rng.integers(1, 4))), dtype)
    return (scrambled(rng, array) if rng.random() < 0.5 else array), int(rng.integers(-array.ndim, array.ndim))


def assert_copies(pieces, views, whole):
    assert type(pieces) is list and len(pieces) == len(views)
    for piece, view in zip(pieces, views):
        assert_same(piece, np.array(view, whole.dtype, order="C"))
        assert piece.flags.owndata and not np.shares_memory(piece, whole)


@pytest.mark.parametrize("dtype", ["u1", "f2", ">f4", "f8", "c16", "S3"])
def test_split_and_unstack_match_numpy(engine, rng, dtype):
    for _ in range(80):
        array, axis = random_array(rng, dtype)
        parts, at = int(rng.integers(1, 9)), sorted(rng.integers(0, array.shape[axis] + 1, 3).tolist())
        assert_copies(ct.split(array, parts=parts, axis=axis), np.array_split(array, parts, axis), array)
        views = np.split(array, at, axis)
        assert_copies(ct.split(array, at=at, dim=axis), views, array)
        assert_copies(ct.split(array, sizes=[view.shape[axis] for view in views], axis=axis), views, array)
        wild = rng.integers(-9, 50, 3)
        assert_copies(ct.split(array, at=wild, axis=axis), np.split(array, wild, axis), array)
        slices = np.moveaxis(array, axis, 0)
        assert_copies(ct.unstack(array, axis), [slices[i, ...] for i in range(len(slices))], array)


def test_split_converts_and_skips(engine):
    x = np.arange(6, dtype="i2").reshape(2, 3)
    assert_same(ct.split(x, parts=3, axis=1, dtype="f4")[2], np.array([[2], [5]], "f4"))
    out = [np.zeros((2, 1), "f8"), None, np.zeros((2, 1), "i2")]
    pieces = ct.split(x, parts=3, axis=1, out=out)
    assert [piece is given for piece, given in zip(pieces, out)] == [True] * 3
    assert (out[0].tolist(), out[2].tolist()) == ([[0], [3]], [[2], [5]])


def test_split_into_views_of_its_own_input(engine):
    x = np.arange(1000)
    ct.split(x, parts=2, out=[x[500:], x[:500]])
    assert_same(x, np.roll(np.arange(1000), 500))


def test_objects_are_split_by_numpy(hand_overs):
    x = np.array([[{}, 1], [None, "a"]], object)
    assert [piece.tolist() for piece in ct.unstack(x, 1)] == [[{}, None], [1, "a"]]
    assert "unstack goes to NumPy" in hand_overs()[0]


def test_gradients_have_their_inputs_shape_layout_and_dtype(engine, rng):
    inputs = [
        np.zeros((3, 2), "f4", "F"),
        np.zeros((3, 0), "f8"),
        np.zeros((3, 4), "u1"),
        ct.Spec((3, None), "c8"),
    ]
    grad = values(rng, (3, 9), "f8")
    expected = [grad[:, :2].astype("f4", "F"), grad[:, :0], grad[:, 2:6].copy(), grad[:, 6:].astype("c8")]
    for got, right in zip(ct.concat_grad(grad, inputs, 1), expected, strict=True):
        assert_same(got, right)
    same = [np.zeros((3, 4), order="F"), np.zeros((3, 5))]
    assert [piece.flags.f_contiguous for piece in ct.concat_grad(grad, same, 1)] == [True, False]


def test_gradient_of_a_flat_join(engine):
    first, second = ct.concat_grad(np.arange(7.0), [np.zeros((2, 3), order="F"), np.zeros(())], None)
    assert_same(first, np.arange(6.0).reshape(2, 3).copy("F"))
    assert second == 6


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "c8", "i4", "u1"])
@pytest.mark.parametrize("widths", [(1, 3, 2), (40, 17, 16)])
def test_requests(engine, rng, dtype, widths):
    inputs = [values(rng, (50, width), dtype) for width in widths]
    grad = values(rng, (50, sum(widths)), dtype)
    slices = np.split(grad, np.cumsum(widths)[:-1], 1)
    out = [scrambled(rng, x) for x in inputs]
    got = ct.concat_grad(grad, inputs, 1, out=out, req=["add", "null", "write"])
    assert got[0] is out[0] and got[1] is None and got[2] is out[2]
    for array, right in zip(out, [inputs[0] + slices[0], inputs[1], slices[2]]):
        assert_same(array, right, order=False)
    out = [x.copy() for x in inputs]
    for array, x, piece in zip(ct.concat_grad(grad, inputs, 1, out=out, req="add"), inputs, slices):
        assert_same(array, x + piece)


def test_an_input_used_twice_gets_both_gradients(engine):
    total = np.zeros((400_000, 2), "f4")
    ct.concat_grad(np.ones((400_000, 6), "f4"), [total] * 3, 1, out=[total] * 3, req="add")
    assert (total == 3).all()

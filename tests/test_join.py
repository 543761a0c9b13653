"""The joining functions against NumPy."""

import collections
import inspect
import pickle

import ml_dtypes
import numpy as np
import pytest
from support import NUMBERS, assert_same, noise, scrambled, values

import catenate as ct

RARE = ["M8[s]", "m8[ns]", "S5", "U3", "V7", "g", "G", "i2,f8", ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn]


def random_inputs(rng, make, dtypes):
    shape = rng.choice([0, 1, 1, 2, 2, 3, 3, 5, 17], rng.integers(1, 5))
    axis = int(rng.integers(-len(shape), len(shape)))
    arrays = []
    for _ in range(rng.integers(1, 6)):
        shape[axis] = rng.choice([0, 1, 2, 3, 9, 33])
        array = make(rng, tuple(shape), dtypes[rng.integers(len(dtypes))])
        arrays.append(scrambled(rng, array) if rng.random() < 0.5 else array)
    return arrays, axis


@pytest.mark.parametrize("dtype", NUMBERS + RARE, ids=str)
def test_concat_moves_every_bit(engine, rng, dtype):
    for _ in range(60):
        arrays, axis = random_inputs(rng, noise, [dtype])
        axis = None if rng.random() < 0.15 else axis
        assert_same(ct.concat(arrays, axis), np.concatenate(arrays, axis))


def test_promotion(engine, rng):
    for _ in range(400):
        arrays, axis = random_inputs(rng, values, [*NUMBERS, ">i2", ">f8"])
        assert_same(ct.concat(arrays, axis), np.concatenate(arrays, axis))


def test_memory_order_follows_the_inputs(engine, rng):
    for _ in range(400):
        arrays, axis = random_inputs(rng, values, ["i2"])
        order = rng.permutation(arrays[0].ndim)
        arrays = [x.transpose(order).copy().transpose(np.argsort(order)) for x in arrays]
        assert_same(ct.concat(arrays, axis), np.concatenate(arrays, axis))
        assert_same(ct.stack(arrays[:1] * 2, axis), np.stack(arrays[:1] * 2, axis))


def outcome(function, *arguments, **keywords):
    try:
        return function(*arguments, **keywords)
    except Exception as error:
        return type(error)


@pytest.mark.parametrize("name", ["concatenate", "stack", "hstack", "vstack", "dstack", "column_stack"])
def test_results_and_exception_classes(engine, rng, name):
    refusals = 0
    for _ in range(500):
        shape = tuple(rng.integers(0, 4, rng.integers(0, 4)))
        arrays = [scrambled(rng, values(rng, shape, "i4")) for _ in range(rng.integers(0, 4))]
        odd = rng.random() < 0.4
        if odd:
            arrays.append(values(rng, tuple(rng.integers(1, 3, rng.integers(0, 4))), "f4"))
        keywords = {}
        if name in ("concatenate", "stack") and not odd:
            keywords["axis"] = int(rng.integers(-4, 4))
        expected, got = (outcome(getattr(module, name), arrays, **keywords) for module in (np, ct))
        if isinstance(expected, type):
            refusals += 1
            assert got is expected
        else:
            assert_same(got, expected)
    assert 50 < refusals < 450


@pytest.mark.parametrize("casting", ["no", "equiv", "safe", "same_kind", "unsafe"])
def test_casting_rules(engine, rng, casting):
    for source in ("?", "u1", "i4", ">i4", "f4", "f8"):
        for dtype in ("?", "i2", "i4", "f2", "f8", "c8"):
            arrays = [values(rng, (3,), source)] * 2
            expected, got = (outcome(m.concatenate, arrays, dtype=dtype, casting=casting) for m in (np, ct))
            assert got is expected if isinstance(expected, type) else assert_same(got, expected) is None


def test_out_of_any_strides(engine, rng):
    for _ in range(200):
        arrays, axis = random_inputs(rng, values, ["u1", "f4"])
        expected = np.concatenate(arrays, axis, dtype="f4")
        out = scrambled(rng, np.zeros_like(expected))
        assert ct.concat(arrays, axis, out) is out
        assert_same(out, expected, order=False)
        assert np.count_nonzero(out.base) == np.count_nonzero(expected)


@pytest.mark.parametrize(
    ("order", "strides"), [("C", (60, 20, 5, 1)), ("F", (1, 4, 12, 48)), ("channels_last", (60, 1, 15, 3))]
)
def test_order(engine, rng, order, strides):
    arrays = [scrambled(rng, values(rng, (2, 3, 4, 5), "u1")) for _ in range(2)]
    result = ct.concat(arrays, order=order)
    assert result.strides == strides
    assert result.flags.owndata
    assert_same(result, np.concatenate(arrays), order=False)


def test_dim_is_another_name_for_axis(engine):
    arrays = [np.eye(2)] * 2
    assert ct.concat(arrays, dim=1).shape == (2, 4)
    assert ct.stack(arrays, dim=-1).shape == (2, 2, 2)
    with pytest.raises(TypeError, match="two names"):
        ct.concat(arrays, axis=1, dim=0)


def test_sequences_and_array_likes(engine, tmp_path):
    block = np.arange(12).reshape(3, 2, 2)
    np.save(tmp_path / "block.npy", block)
    mapped = np.load(tmp_path / "block.npy", mmap_mode="r")
    for arrays in (
        block,
        tuple(block),
        block.tolist(),
        collections.deque(block),
        [mapped, block],
        [range(2), [1.5]],
    ):
        assert_same(ct.concat(arrays), np.concatenate(arrays))


def test_highest_rank(engine):
    arrays = [np.arange(4).reshape((1,) * 62 + (2, 2)).T] * 2
    assert_same(ct.concat(arrays, 40), np.concatenate(arrays, 40))


def test_two_hundred_thousand_inputs(engine, rng):
    block = noise(rng, (200_000, 3), "i2")
    assert_same(ct.stack(list(block)), block)
    assert_same(ct.stack(list(block), 1), block.T.copy())


def test_the_compiled_entry_serves_everyday_calls(entry_only):
    x, pixels = np.ones((3, 4), "f4"), np.ones((3, 4), "u1")
    text, copied = np.array(["ab"]), pickle.loads(pickle.dumps(x))
    plan = ct.plan([x, pixels], 1)
    calls = [
        lambda: ct.concat([x, x.T.copy().T, copied], axis=-1),
        lambda: ct.concat((x, pixels), None, np.empty(24, "f8")),
        lambda: ct.concat([text, np.array(["cd"])]),
        lambda: ct.stack([x, pixels], dim=1, dtype="f8", order="F", scales=[1, 0.5], clip=(0, None)),
        lambda: ct.stack([x, x[:2]], pad=ct.Pad(-1, side="start")),
        lambda: ct.concat([x, x[:1, :1]], 1, broadcast=True),
        lambda: [function([x, x]) for function in (ct.hstack, ct.vstack, ct.dstack, ct.column_stack)],
        lambda: [ct.split(x, at=[1]), ct.split(x, sizes=(1, 3), axis=1, dtype="f8"), ct.unstack(x, 1)],
        lambda: ct.concat_grad(x, [x[:1], x[1:]], out=[np.ones((1, 4)), np.ones((2, 4))], req="add"),
        lambda: [ct.concat([[0], x[0]]), ct.hstack([1.5, x[0]])],
        lambda: plan([x, pixels]),
        plan.bind([x, pixels], np.empty((3, 8), "f4")),
    ]
    first = [repr(call()) for call in calls]
    entry_only()
    assert [repr(call()) for call in calls] == first
    with pytest.raises(AssertionError, match="declined"):
        ct.concat([range(2)])


def test_public_functions_look_like_functions():
    assert ct.concatenate is ct.concat
    assert list(inspect.signature(ct.concat).parameters)[:3] == ["arrays", "axis", "out"]
    assert inspect.isroutine(ct.stack)
    for name in ct.__all__:
        assert pickle.loads(pickle.dumps(getattr(ct, name))) is getattr(ct, name)


class Tagged(np.ndarray):
    __array_priority__ = 5


@pytest.mark.parametrize(
    ("arrays", "reason"),
    [
        ([np.array([{}, None]), np.array([1])], "holds references"),
        ([np.array(["a"], "T"), np.array(["b" * 40], "T")], "holds references"),
        ([np.ones(2).view(Tagged), np.ones(1)], "subclass"),
        ([np.array(["a"]), np.array(["bcd"])], "no kernel converts"),
        ([np.array([1], "M8[s]"), np.array([1], "M8[ms]")], "no kernel converts"),
    ],
)
def test_what_goes_to_numpy_says_why(hand_overs, arrays, reason):
    got, expected = ct.concat(arrays), np.concatenate(arrays)
    assert (type(got), got.dtype, got.tolist()) == (type(expected), expected.dtype, expected.tolist())
    [line] = hand_overs()
    assert line.startswith("concat goes to NumPy") and reason in line


def test_a_hand_over_keeps_the_promises_on_out_and_order():
    x = np.arange(4).astype(object)
    assert ct.concat([x[2:], x[:2]], out=x).tolist() == [2, 3, 0, 1]
    assert ct.stack([x, x], order="F").flags.f_contiguous
    out = np.zeros(2)
    with pytest.raises(ValueError, match="could not convert"):
        ct.concat([np.array(["1"]), np.array(["x"])], out=out, casting="unsafe")
    assert not out.any()


def test_dtype_metadata_stays_with_its_own_call(engine):
    plain, tagged = np.ones(2, "i4"), np.ones(2, np.dtype("i4", metadata={"unit": "m"}))
    for x in (plain, tagged, plain):
        assert ct.concat([x, x], order="C").dtype.metadata == np.concatenate([x, x]).dtype.metadata
        assert ct.concat([plain], dtype=x.dtype).dtype.metadata == x.dtype.metadata


@pytest.mark.parametrize("name", ["concatenate", "stack", "hstack", "vstack", "dstack", "column_stack"])
def test_masks_are_kept(engine, name):
    arrays = [np.ma.array([[1, 2], [3, 4]], mask=[[0, 1], [0, 0]], fill_value=9), np.eye(2, dtype=int)]
    got, expected = getattr(ct, name)(arrays), getattr(np.ma, name)(arrays)
    assert_same(got.data, expected.data)
    assert_same(got.mask, expected.mask)
    assert got.fill_value == 9


def test_masks_and_out(engine):
    x = np.ma.array([1, 2], mask=[0, 1])
    out = np.ma.masked_all(4, int).harden_mask()
    assert ct.concat([x, x], out=out).tolist() == [1, None, 1, None]
    assert [piece.tolist() for piece in ct.split(out, sizes=[1, 3])] == [[1], [None, 1, None]]
    with pytest.raises(TypeError, match="must be a masked array"):
        ct.concat([x, x], out=np.empty(4, int))

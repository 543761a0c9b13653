"""Calls that the compiled entry serves by a detour or a hook give what the oracle does, with no trip through Python."""

import itertools
import pickle

import numpy as np
import pytest
import scipy.sparse
import torch
from support import assert_same, noise, scrambled, values

import catenate as ct
from catenate.planning.shortcuts import entry_off


@pytest.fixture
def compiled(entry_only, monkeypatch):
    """A function that makes a call until it is connected, and then once more with the ordinary path shut."""

    def run(call):
        for _ in range(3):
            call()
        entry_only()
        result = call()
        monkeypatch.undo()
        return result

    return run


@pytest.fixture(params=[np, torch], ids=["numpy", "torch"])
def xp(request):
    return request.param


def assert_all_same(got, expected):
    for piece, own in zip(got, expected, strict=True):
        assert piece is None if own is None else np.asarray(piece).tolist() == np.asarray(own).tolist()
        assert own is None or (type(piece), piece.dtype) == (type(own), own.dtype)


def test_spellings_of_numbers(compiled, xp):
    x = xp.arange(12.0).reshape(3, 4)
    assert_all_same([compiled(lambda: ct.concat([x, x], np.int64(-1)))], [xp.hstack([x, x])])
    scaled = compiled(lambda: ct.concat([x, x], scales=xp.asarray([2, 0.5]), clip=np.array([1, 9])))
    assert_all_same([scaled], [xp.vstack([2 * x, x / 2]).clip(1, 9)])
    for cuts in ({"at": xp.asarray([1, 3])}, {"at": range(1, 4, 2)}, {"sizes": list(np.array([1, 2, 1], "i4"))}):
        assert_all_same(compiled(lambda cuts=cuts: ct.split(x, axis=1, **cuts)), [x[:, :1], x[:, 1:3], x[:, 3:]])
    with pytest.raises(TypeError, match="must be an integer"):
        ct.split(x, sizes=np.array([1.0, 2.0]))
    with pytest.raises(TypeError, match="must hold real numbers"):
        ct.concat([x, x], scales=np.array([1, 2], "M8[ns]"))


def test_spellings_of_numpy_inputs(compiled, rng):
    x = values(rng, (2, 3), "f4")
    for name, arrays in [
        ("concatenate", np.stack([x, x + 1])),
        ("concatenate", [x.view(np.memmap), [[1, 2, 3]]]),
        ("hstack", (np.int8(1), x[0], 2.5)),
        ("stack", [np.float16(1), np.float32(2)]),
    ]:
        assert_same(compiled(lambda n=name, a=arrays: getattr(ct, n)(a)), np.asarray(getattr(np, name)(arrays)))
    assert_all_same(compiled(lambda: ct.unstack(x.view(np.memmap))), list(x))


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float64"])
@pytest.mark.parametrize("scalar", [1, 1.0, 0.1, 0.0])
def test_a_broadcast_scalar_promotes_as_in_arithmetic(compiled, xp, dtype, scalar):
    x = xp.ones((2, 2), dtype=getattr(xp, dtype))
    got = compiled(lambda: ct.concat([x, scalar], 1, broadcast=True))
    assert_all_same([got], [xp.hstack([x + 0 * scalar, 0 * x[:, :1] + scalar])])


def test_a_remembered_scalar_is_never_a_stale_one(xp):
    x = xp.ones((1, 1))
    for zero in (0.0, 0.0, 0.0, -0.0, 0.0):
        assert str(float(ct.concat([x, zero], 1, broadcast=True)[0, 1])) == str(zero)
    whole = torch.ones((1, 1), dtype=torch.int32)
    for default in (torch.float32, torch.float32, torch.float64, torch.float32):
        torch.set_default_dtype(default)
        assert ct.concat([whole, 0.1], 1, broadcast=True).dtype == default


def test_views(compiled, xp):
    whole = xp.arange(24.0).reshape(4, 6)
    for join, parts, axis, expected in [
        (ct.concat, [whole[:, 1:2], whole[:, 2:5]], 1, whole[:, 1:5]),
        (ct.stack, [whole[1], whole[2]], 1, whole[1:3].T),
    ]:
        view = compiled(lambda j=join, p=parts, a=axis: j(p, a, copy=False))
        assert np.asarray(view).__array_interface__ == np.asarray(expected).__array_interface__
    for parts in ([whole[2:], whole[:2]], [whole[:1], whole[1:2] + 0], [whole[:1] + 0, whole[:1] + 1]):
        copy = compiled(lambda parts=parts: ct.concat(parts, copy=None))
        assert_all_same([copy], [xp.vstack(parts)])
        assert not np.shares_memory(copy, whole)
    plan = ct.plan([whole[:2]] * 2, copy=False)
    assert np.shares_memory(compiled(lambda: plan([whole[:2], whole[2:]])), whole)


def test_a_view_keeps_its_buffer_and_its_protection(compiled):
    whole = np.arange(1 << 17)
    parts = [whole[:5], whole[5:]]
    parts[1].flags.writeable = False
    view = compiled(lambda: ct.concat(parts, copy=False))
    assert view.base is whole
    assert not view.flags.writeable
    with pytest.raises(ValueError, match="input 1 has other extents"):  # the empty input stands for padding
        ct.concat([whole[:4].reshape(2, 2), np.empty((2, 0), int)], pad=0, copy=False)


def test_the_entry_finds_the_views_that_python_does(rng, xp):
    def outcome(parts, axis):
        try:
            return np.asarray(ct.concat(parts, axis, copy=False)).__array_interface__
        except ValueError as error:
            return str(error)

    views = 0
    for _ in range(500):
        whole = xp.asarray(noise(rng, (5, 4, 3), "i2"))
        whole = (scrambled(rng, whole) if xp is np else whole.swapaxes(*rng.integers(3, size=2)))[
            :, :: rng.integers(1, 3)
        ]
        axis = int(rng.integers(3))
        cuts = np.sort(rng.integers(0, whole.shape[axis] + 1, 4)).tolist()
        parts = [
            whole[(slice(None),) * axis + (slice(a + (rng.random() < 0.1), b),)] for a, b in itertools.pairwise(cuts)
        ]
        with entry_off():
            expected = outcome(parts, axis)
        assert outcome(parts, axis) == expected
        if isinstance(expected, dict):
            views += 1
            assert ct.concat(parts, axis, copy=False).tolist() == xp.concatenate(parts, axis).tolist()
    assert 200 < views < 490


@pytest.mark.parametrize("options", [{}, {"scales": 2}])
def test_an_out_that_is_the_inputs(compiled, xp, options):
    def swap():
        whole = xp.arange(12.0).reshape(2, 6)
        assert ct.concat([whole[:, 4:], whole[:, :4]], 1, whole, **options) is whole
        return whole

    assert compiled(swap).tolist() == (np.roll(np.arange(12).reshape(2, 6), 2, 1) * options.get("scales", 1)).tolist()


def test_an_empty_out_keeps_its_storage(compiled):
    x, out = torch.rand(2, 3, 4, 5).to(memory_format=torch.channels_last), torch.empty(999, dtype=torch.float64)
    address = out.data_ptr()
    assert compiled(lambda: ct.concat([x, x], 1, out.resize_(0))) is out
    expected = torch.cat([x, x], 1, out=torch.empty(0, dtype=torch.float64))
    assert (out.data_ptr(), out.stride(), out.tolist()) == (address, expected.stride(), expected.tolist())


@pytest.mark.parametrize("dtypes", [("O", "i4"), ("T", "T"), ("U2", "U5"), ("M8[s]", "M8[ms]")])
def test_dtypes_that_numpy_joins(compiled, dtypes):
    arrays = [np.arange(3).astype(dtype) for dtype in dtypes]
    for name in ("concatenate", "stack", "column_stack"):
        assert_all_same([compiled(lambda name=name: getattr(ct, name)(arrays))], [getattr(np, name)(arrays)])
    masked = ct.concat([arrays[0], np.ma.array(arrays[1], mask=[0, 1, 0])])
    assert masked.mask.nonzero()[0].tolist() == [4]


def test_records_are_served_only_where_numpy_keeps_their_dtype(rng, entry_only):
    packed = [np.dtype("i1, f8"), np.dtype("i1, f8, u2", align=True), np.dtype([("a", "i1, c8", 2), ("b", "U3")])]
    others = [
        np.dtype("i1, >f8"),
        np.dtype([("a", [("b", ">i2")], 2)]),
        np.dtype({"names": ["a", "b"], "formats": ["i1", "i1"], "offsets": [1, 0]}),
        np.dtype({"names": ["a"], "formats": ["i2"], "itemsize": 4}),
        np.dtype({"names": ["a", "b"], "formats": ["i1", "f8"], "offsets": [0, 16], "aligned": True}),
        np.dtype([(("title", "a"), "i2")]),
    ]
    for dtypes in (others, packed):
        for dtype in dtypes:
            x = np.ones(3, dtype)
            got, expected = ct.concat([x, x]), np.concatenate([x, x])
            assert (got.dtype, got.dtype.itemsize) == (expected.dtype, expected.dtype.itemsize)
            assert (got == expected).all()
        entry_only()


def test_pieces_that_are_skipped_given_or_new(compiled, xp):
    whole = xp.arange(12.0).reshape(2, 6)
    views = [whole[:, :1], whole[:, 1:3], whole[:, 3:]]
    first, last = xp.zeros_like(views[0]), xp.zeros((3, 2), dtype=xp.float16).T
    wanted = [views[0], None, xp.asarray(views[2], dtype=xp.float16)]
    assert_all_same(compiled(lambda: ct.split(whole, at=[1, 3], axis=1, out=[first, None, last])), wanted)
    assert_all_same([first, None, last], wanted)
    for inputs in (views, [ct.Spec(x.shape, x.dtype) for x in views]):
        got = compiled(
            lambda x=inputs: ct.concat_grad(whole, x, 1, out=[None, first, last], req=["write", "null", "write"])
        )
        assert_all_same(got, wanted)
        assert got[0] is not first
        assert got[2] is last
    assert_all_same(compiled(lambda: ct.concat_grad(whole, [*views[:2], last], 1))[2:], wanted[2:])
    compiled(lambda: ct.concat_grad(whole, views, 1, out=[first, None, last], req=("add", "null", "write")))
    assert_all_same([first, last], [5 * views[0], wanted[2]])  # there were four calls
    assert compiled(lambda: ct.concat_grad(whole, views, 1, req="null")) == [None] * 3
    assert ct.concat_grad(whole, [xp.asarray(x, dtype=xp.int32) for x in views], 1)[0].dtype == whole.dtype
    with pytest.raises((ValueError, RuntimeError), match="grad has shape"):
        ct.concat_grad(whole, [ct.Spec((2, 7), whole.dtype)], 1)


def test_backward_of_a_plan(compiled, xp):
    inputs, grad = [xp.ones((1, 3)), xp.ones((2, 2))], xp.arange(9.0).reshape(3, 3)
    plan = ct.plan(inputs, scales=[2, 3], pad=ct.Pad(0, side="start"))
    assert_all_same(compiled(lambda: plan.backward(grad, inputs)), [2 * grad[:1], 3 * grad[1:, 1:]])
    with pytest.raises(ValueError, match="but the plan is for shape"):
        plan.backward(grad, inputs[::-1])
    assert_all_same(pickle.loads(pickle.dumps(plan.backward))(grad, inputs), plan.backward(grad, inputs))


@pytest.mark.parametrize("rows", [3, 300_000], ids=["handed over", "on the engine"])
def test_tensors_that_need_gradients(compiled, rows):
    x = torch.randn(rows, 3, generator=torch.Generator().manual_seed(0)).requires_grad_()
    for ours, usual in [
        (lambda: [ct.concat([x, x], -1)], [torch.cat([x, x], 1)]),
        (lambda: [ct.stack([x, x], 2, clip=(0, None), scales=[1, 2])], [torch.stack([x, 2 * x], 2).relu()]),
        (lambda: [ct.concat([x, 1.0], 1, broadcast=True)], [torch.cat([x, torch.ones(rows, 1)], 1)]),
        (lambda: [ct.hstack([x, x])], [torch.cat([x, x], 1)]),
        (lambda: ct.split(x, parts=2, axis=-1), x.split([2, 1], 1)),
        (lambda: ct.unstack(x, -1), x.unbind(1)),
    ]:
        got = compiled(ours)
        assert all(map(torch.equal, got, usual))
        assert all(y.is_contiguous() for y in got)
        gradients = [torch.autograd.grad(sum((y * y).sum() for y in ys), x)[0] for ys in (got, usual)]
        torch.testing.assert_close(*gradients)


def test_tensor_types(compiled, rng):
    x = values(rng, (2, 5, 3), "u1")
    masked = np.ma.array(x, mask=x > 50, fill_value=9)
    got, expected = compiled(lambda: ct.stack([masked, np.ma.array(x)], 1)), np.ma.stack([masked, np.ma.array(x)], 1)
    assert (got.tolist(), got.fill_value) == (expected.tolist(), 9)
    blocked = ct.Blocked.from_plain(x, 4)
    joined = compiled(lambda: ct.concat([blocked, blocked], 1))
    assert_same(joined.to_plain(), np.hstack([x, x]))
    joined.data[...] = 1
    assert compiled(lambda: ct.concat([blocked, blocked], 1, joined)) is joined
    assert_same(joined.data, ct.Blocked.from_plain(np.hstack([x, x]), 4).data)
    quantized = compiled(lambda: ct.stack([ct.Quantized(x, 2.0, 0), ct.Quantized(x, 1.0, 0)]))
    assert (quantized.scale, quantized.data.tolist()) == (2, np.stack([x, np.rint(x / 2)]).tolist())
    ragged = ct.Ragged(x, [[0, 0, 2]])
    assert compiled(lambda: ct.concat([ragged, ragged])).offsets[0].tolist() == [0, 0, 2, 2, 4]
    rows = [scipy.sparse.csr_array(x[0]), scipy.sparse.csr_array(x[1, :2] / 2)]
    assert_same(compiled(lambda: ct.concat(rows)).toarray(), scipy.sparse.vstack(rows).toarray())


def test_a_replay_is_only_for_arrays_that_are_alike(rng, xp):
    field = {(): ct.Field(dtype="float32", mean=[[1], [2], [3]], std=[[2], [4], [8]])}
    for _ in range(40):
        dtype = rng.choice(["u1", "i2"])
        samples = [values(rng, (3, 4), dtype).copy(rng.choice(list("CCCF"))) for _ in range(2)]
        batch = ct.collate(list(map(xp.asarray, samples)), fields=field)
        assert batch.tolist() == ((np.stack(samples) - np.float32([[1], [2], [3]])) / [[2], [4], [8]]).tolist()
        x = values(rng, (1, 7, 2), dtype)
        blocked = ct.Blocked.from_plain(xp.asarray(x), 4)
        blocked.data = xp.asarray(np.asarray(blocked.data).copy(rng.choice(list("CCF"))))
        cut = int(rng.integers(2, 4))
        pieces = ct.split(blocked, at=[cut], axis=1)
        assert_all_same([piece.to_plain() for piece in pieces], list(map(xp.asarray, np.split(x, [cut], 1))))
        assert_all_same([ct.concat(pieces, 1).to_plain()], [xp.asarray(x)])


def test_rearrangements_have_gradients_of_any_order(monkeypatch):
    for module in ("blocked", "sequences"):
        monkeypatch.setattr(f"catenate.ops.{module}.gathered", None)
    x = torch.randn(5, 3, 2, dtype=torch.float64, requires_grad=True)

    def blocked(x):
        joined = ct.concat([ct.Blocked.from_plain(x, 2), 2 * x], 1)
        return [piece.data for piece in ct.split(joined, sizes=[1, 5], axis=1)]

    def ragged(x):
        both = [ct.Ragged(x, [[0, 3, 3, 5]]), ct.Ragged(x[1:] * 2, [[0, 1, 4, 4]])]
        return ct.concat_sequences(both).to_padded(7)

    for function in (blocked, ragged):
        assert torch.autograd.gradcheck(lambda x, f=function: tuple(f(x)), x)
        assert torch.autograd.gradgradcheck(lambda x, f=function: tuple(f(x)), x, fast_mode=True)

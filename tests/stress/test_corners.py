"""Rare combinations of options, dtypes and sizes."""

import ml_dtypes
import numpy as np
import pytest
from support import assert_same

import catenate as ct


@pytest.mark.parametrize("length", [2, 1 << 20], ids=["small", "large"])
def test_the_gradient_of_a_fused_relu_is_relus_at_any_size(length):
    torch = pytest.importorskip("torch")
    x = torch.tensor([-1.0, 0.0, 1.0]).repeat(length).requires_grad_()
    [got] = torch.autograd.grad(ct.concat([x, x], clip=(0, None)).sum(), x)
    [expected] = torch.autograd.grad(torch.cat([x, x]).relu().sum(), x)
    assert torch.equal(got, expected)


def test_a_plan_with_a_dtype_takes_an_out_of_that_dtype(engine):
    pixels = [np.array([0, 64], "u1"), np.array([128], "u1")]
    plan = ct.plan(pixels, dtype="f4", scales=1 / 256)
    for run in [lambda out: plan(pixels, out)] * 2 + [lambda out: plan.bind(pixels, out)()]:
        assert_same(run(np.zeros(3, "f4")), np.array([0, 0.25, 0.5], "f4"))
        with pytest.raises((TypeError, ValueError), match="dtype"):
            run(np.zeros(3, "f8"))


def test_an_append_that_was_looked_up_early_is_compiled_too(entry_only):
    grown = ct.Growable()
    append = grown.append
    grown.reserve(4)
    append(np.array([1]))
    entry_only()
    append(np.array([2, 3]))
    assert grown.view().tolist() == [1, 2, 3]


@pytest.mark.parametrize("dtype", [np.dtype("u1,f4", align=True), ml_dtypes.float8_e5m2, "T"], ids=str)
def test_a_view_where_possible_serves_any_dtype(dtype):
    x = np.arange(3).astype(dtype)
    joined = ct.concat([x[:1], x[1:]], copy=None)
    assert (joined.dtype, joined.tolist()) == (x.dtype, x.tolist())


def test_strings_of_unlike_widths_are_padded():
    joined = ct.stack([np.array(["a", "bb"]), np.array(["ccc"])], pad="")
    assert_same(joined, np.array([["a", "bb"], ["ccc", ""]]))


def test_a_scale_past_exact_arithmetic_is_a_value_error():
    with pytest.raises(ValueError, match="127 bits"):
        ct.concat([np.ones(1, "i8")], scales=2**70)


def test_a_gradient_refuses_inputs_of_another_library():
    torch = pytest.importorskip("torch")
    with pytest.raises(TypeError):
        ct.concat_grad(torch.ones(2), [np.ones(1), np.ones(1)])


@pytest.mark.parametrize("options", [{"pad": 0}, {"broadcast": True}], ids=str)
def test_a_size_that_wraps_around_a_word_is_refused(engine, options):
    tall, wide = (np.broadcast_to(np.uint8(0), shape) for shape in [(1 << 32, 1), (1, (1 << 32) - 1)])
    with pytest.raises(ValueError, match=r"2\*\*63"):
        ct.concat([tall, wide], 1, **options)

"""Inputs modelled on public bug reports against other libraries."""

import numpy as np
import pytest
from support import Guarded, assert_same, noise, run_python

import catenate as ct


def test_out_overlaps_an_input(engine):
    x = np.arange(4)
    assert ct.concat([x[2:], x[:2]], out=x).tolist() == [2, 3, 0, 1]
    square = np.arange(250_000).reshape(500, 500)
    expected = np.concatenate([square.T[:, 100:], square[::-1, :100]], 1)
    assert_same(ct.concat([square.T[:, 100:], square[::-1, :100]], 1, square), expected, order=False)


def test_out_is_also_a_misshapen_input(engine):
    z, r = np.empty(0), np.ones((4, 6))
    with pytest.raises(ValueError, match="input 1 has shape"):
        ct.concat([z, r], out=z)
    assert z.shape == (0,)


def test_channels_last_in_channels_last_out(engine, rng):
    x = noise(rng, (2, 4, 5, 3), "f4").transpose(0, 3, 1, 2)
    for axis in range(4):
        assert ct.concat([x, x], axis).transpose(0, 2, 3, 1).flags.c_contiguous


def test_an_empty_input_forward_and_backward(engine, rng):
    arrays = [np.empty((0, 64), "f4"), noise(rng, (128, 64), "f4")]
    assert_same(ct.concat(arrays), arrays[1])
    for got, expected in zip(ct.concat_grad(arrays[1], arrays), arrays, strict=True):
        assert_same(got, expected)


def test_a_mask_is_not_lost(engine):
    x = np.ma.array([1, 2, 3], mask=[0, 1, 0])
    assert ct.concat([x, x]).tolist() == [1, None, 3] * 2


def test_byte_order(engine):
    x = np.array([1, 258], ">i2")
    assert_same(ct.concat([x, x]), np.array([1, 258] * 2, "i2"))
    assert_same(ct.concat([x, x], dtype=">i2"), np.array([1, 258] * 2, ">i2"))


def test_piece_count(engine):
    assert [len(piece) for piece in ct.split(np.arange(11), parts=5)] == [3, 2, 2, 2, 2]


def test_a_large_join_in_a_forked_child():
    source = """
        import os
        x = np.arange(1 << 22)
        ct.concat([x, x])
        if os.fork() == 0:
            right = np.array_equal(ct.concat([x, x]), np.tile(x, 2))
            os._exit(len(os.listdir("/proc/self/task")) if right else 0)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert run_python(source, CATENATE_THREADS="2") == "2"


@pytest.mark.slow
def test_offsets_past_two_to_the_31_elements(engine, rng):
    column, row = noise(rng, (32769, 1), "i1"), noise(rng, (32768,), "i1")
    arrays = [column + row, column - row]
    guarded = Guarded((32769, 65536), "i1")
    ct.concat(arrays, 1, guarded.out)
    assert guarded.intact()
    assert np.array_equal(guarded.out[:, :32768], arrays[0]) and np.array_equal(guarded.out[:, 32768:], arrays[1])


@pytest.mark.slow
def test_offsets_past_four_gibibytes(engine, rng):
    block = rng.random((8192 + 32, 5632), "f4")
    arrays = [block[None, start : start + 8192] for start in range(32)]
    result = ct.stack(arrays)
    assert result.nbytes > 1 << 32
    assert all(np.array_equal(got, expected) for got, expected in zip(result, arrays, strict=True))

"""Converting copies against NumPy's `astype`, and fused arithmetic against its definition."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from support import NUMBERS, assert_same, noise, scrambled, values

import catenate as ct

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def samples(rng, source, target):
    """Every pattern of a small type; otherwise random bits and the ties of the narrower floats."""
    source = np.dtype(source)
    if source.itemsize <= 2 and source.kind != "b":
        x = np.arange(256**source.itemsize).astype(f"u{source.itemsize}").view(source)
    else:
        halves = np.arange(0x7C01, dtype="u2").view("f2").astype("f8")
        ties = (halves[1:] + halves[:-1]) / 2
        near = np.concatenate(
            [
                ties,
                -ties,
                np.nextafter(ties, 0),
                np.nextafter(ties, np.inf),
                [65520, 2**30 + 2**22 + 1, 2.0**63],
            ]
        )
        x = np.concatenate([noise(rng, (20_001,), source), near.astype(source)], dtype=source)
    if np.dtype(target).kind in "iu" and source.kind not in "iub":  # past the range, C defines nothing
        wide, limits = x.astype("f8"), np.iinfo(target)
        x = x[(wide > limits.min - 1) & (wide < limits.max + 1)]
    return x


@pytest.mark.parametrize("source", [*NUMBERS, ml_dtypes.bfloat16, ">f4", ">i8", ">c8"], ids=str)
def test_casts_are_bit_exact(engine, rng, source):
    for target in [*NUMBERS, ml_dtypes.bfloat16, ">i2", ">f8"]:
        if np.dtype(source).kind == "c" and np.dtype(target).kind != "c":
            continue
        x = samples(rng, source, target)
        expected = x.astype(target)
        if ml_dtypes.bfloat16 in (source, target):  # its NaNs have no agreed payload
            x, expected = x[x == x], expected[x == x]
        assert_same(ct.concat([x[:5], x[5:]], dtype=target, casting="unsafe"), expected)


def test_dropping_an_imaginary_part_warns_as_numpy_does():
    with pytest.warns(np.exceptions.ComplexWarning):
        assert ct.concat([np.array([1 + 2j])], dtype="f4", casting="unsafe").tolist() == [1]


def by_definition(x, dtype, scale, shift, low, high):
    dtype = np.dtype(dtype)
    numbers = [number for number in (scale, shift, low, high) if number is not None]
    if x.dtype.kind in "iu" and dtype.kind in "iu" and all(number == int(number) for number in numbers):
        y = (
            np.clip(x.astype(object) * int(scale) + int(shift), low, high)
            if low or high
            else x.astype(object) * int(scale) + int(shift)
        )
    else:
        wide = any(each == "f8" or (each.kind in "iu" and each.itemsize >= 4) for each in (x.dtype, dtype))
        work = np.float64 if wide else np.float32
        y = x.astype(work) * work(scale) + work(shift)
        y = y if low is None else np.where(y < work(low), work(low), y)
        y = y if high is None else np.where(y > work(high), work(high), y)
        if dtype.kind == "f":
            return y.astype(dtype)
        y = np.array([int(value) for value in np.rint(np.nan_to_num(y))], object)
    return np.clip(y, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


@pytest.mark.parametrize("source", ["u1", "i1", "i2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"])
def test_arithmetic_follows_its_definition(engine, rng, source):
    x = np.concatenate([noise(rng, (300,), source), np.arange(99).astype(source)])
    factors = [
        (0.5, 0.0, None, None),
        (1 / 3, -7.25, -3.5, 1e9),
        (-3, 2**40 + 1, None, None),
        (2.0, -5, -1, 100),
    ]
    for dtype, (scale, shift, low, high) in itertools.product(
        ["u1", "i1", "i4", "u4", "i8", "u8", "f2", "f4", "f8"], factors
    ):
        got = ct.concat([x[:7], x[7:]], dtype=dtype, scales=scale, shifts=shift, clip=(low, high))
        np.testing.assert_array_equal(got, by_definition(x, dtype, scale, shift, low, high), strict=True)


def test_each_input_has_its_own_factors(engine, rng):
    arrays = [scrambled(rng, values(rng, (70, width), dtype)) for width, dtype in [(3, "u1"), (40, "f4"), (1, "u1")]]
    expected = np.concatenate([x.astype("f4") * s + t for x, s, t in zip(arrays, [0.5, 2, 0.5], [1, 0, 1])], 1)
    for scales in ([0.5, 2, 0.5], np.array([0.5, 2, 0.5])):
        assert_same(ct.concat(arrays, 1, scales=scales, shifts=(1, 0, 1)), expected, order=False)


def test_complex_numbers_scale_and_shift(engine):
    assert ct.concat([np.array([1 + 2j]), np.array([3.0])], scales=2, shifts=1).tolist() == [3 + 4j, 7]
    with pytest.raises(TypeError, match="clip needs real numbers"):
        ct.concat([np.array([1j])], clip=(0, 1))


def test_the_sign_of_a_zero_option_is_not_confused_in_a_cache(engine):
    for zero in (0.0, -0.0, 0.0):
        assert_same(ct.concat([np.ones(1)], scales=zero), np.array([zero]))
        assert_same(ct.stack([np.ones(1), np.ones(0)], pad=zero), np.array([[1], [zero]]))


def test_pixels_never_silently_become_zeros(engine):
    with pytest.raises(TypeError, match="pass dtype or out"):
        ct.concat([np.ones(3, "u1")], scales=1 / 255)


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_float8_is_scaled_in_float32(library):
    if library == "torch":
        torch = pytest.importorskip("torch")
        x = torch.tensor([1.5, -2], dtype=torch.float8_e4m3fn)
    else:
        x = np.array([1.5, -2], ml_dtypes.float8_e4m3fn)
    assert ct.concat([x, x], dtype="float32", scales=[0.25, 1000]).tolist() == [0.375, -0.5, 1500, -2000]
    narrow = ct.concat([x], scales=2.1)
    assert (narrow.dtype, narrow.tolist()) == (x.dtype, [3.25, -4])

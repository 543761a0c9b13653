"""Joins and their gradients against MXNet 1.9.1 and Paddle, on the shapes that oneDNN's tests use.

MXNet needs an old NumPy, so `MXNET_PYTHON` names an interpreter of its own.
"""

import functools
import os
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from support import assert_same, noise

import catenate as ct

pytestmark = pytest.mark.slow


class Case(NamedTuple):
    shapes: list[tuple[int, ...]]
    axis: int
    blocks: list[int]  # 0 for plain
    scales: list[float] | None = None


def images(*channels):
    return [(2, count, 5, 7) for count in channels]


CASES = {
    "48+31+16": Case(images(48, 31, 16), 1, [16, 16, 16]),
    "48+31+16 scaled": Case(images(48, 31, 16), 1, [16, 16, 16], [1.5, 2.5, 1.5]),
    "8+9": Case(images(8, 9), 1, [8, 8]),
    "15+16": Case(images(15, 16), 1, [16, 16]),
    "8+2+3+0": Case(images(8, 2, 3, 0), 1, [8, 0, 16, 8]),
    "empty first": Case(images(0, 5, 0, 4), 1, [8, 8, 8, 8]),
    "empty batch": Case([(2, 9, 5, 7), (0, 9, 5, 7), (1, 9, 5, 7)], 0, [8, 8, 8]),
    "30 on axis 0": Case([(512, 128)] * 30, 0, [16] * 30),
    "30 on axis 1": Case([(512, 128)] * 30, 1, [16] * 30),
    "height": Case([(2, 9, 3, 7), (2, 9, 4, 7)], 2, [8, 16]),
    "width": Case([(2, 9, 5, 1), (2, 9, 5, 6)], 3, [8, 0]),
}
QUANTIZED_KINDS = {"int8": ["i1"], "uint8": ["u1"], "mixed": ["u1", "i1"]}


@functools.cache
def float_data(name):
    """The inputs, the same after scaling (neither framework's concat takes scales), and a gradient."""
    case, rng = CASES[name], np.random.default_rng(3)
    arrays = [rng.standard_normal(shape, "f4") for shape in case.shapes]
    scaled = [x * np.float32(scale) for x, scale in zip(arrays, case.scales)] if case.scales else arrays
    return arrays, scaled, rng.standard_normal(np.concatenate(arrays, case.axis).shape, "f4")


@functools.cache
def quantized_data(name, kind):
    """The inputs, and a (low, high) for each. The empty ones have no say in the result's dtype or range."""
    rng, dtypes = np.random.default_rng(4), QUANTIZED_KINDS[kind]
    arrays = [noise(rng, shape, dtypes[index % len(dtypes)]) for index, shape in enumerate(CASES[name].shapes)]
    arrays = [x if x.size else x.view(dtypes[0]) for x in arrays]
    ranges = [rng.uniform(0.5, 9, 2) * (-1 if x.dtype == "i1" else 0, 1) if x.size else (0, 0.1) for x in arrays]
    return arrays, np.array(ranges, "f4")


@pytest.fixture(scope="module")
def mxnet(tmp_path_factory):
    """A function from the name of a request to MXNet's results, which one process has made beforehand."""
    if "MXNET_PYTHON" not in os.environ:
        pytest.skip("MXNET_PYTHON does not name an interpreter with MXNet")
    requests = {}

    def request(name, arrays, **fields):
        fields |= {"count": len(arrays)} | {f"input.{index}": x for index, x in enumerate(arrays)}
        requests.update({f"{name}.{field}": value for field, value in fields.items()})

    for name, case in CASES.items():
        _, scaled, grad = float_data(name)
        request(name, scaled, axis=case.axis, grad=grad)
        for kind in QUANTIZED_KINDS:
            arrays, ranges = quantized_data(name, kind)
            kept = [index for index, x in enumerate(arrays) if x.size]  # MXNet's quantised join fails on empty inputs
            request(f"{name} {kind}", [arrays[index] for index in kept], axis=case.axis, ranges=ranges[kept])
    folder = tmp_path_factory.mktemp("mxnet")
    np.savez(folder / "requests.npz", **requests)
    oracle = Path(__file__).with_name("mxnet_oracle.py")
    subprocess.run([os.environ["MXNET_PYTHON"], oracle, folder / "requests.npz", folder / "answers.npz"], check=True)
    answers = dict(np.load(folder / "answers.npz"))
    return lambda name: [x for key, x in answers.items() if key.startswith(f"{name}.")]


def paddle_results(name):
    paddle = pytest.importorskip("paddle")
    _, scaled, grad = float_data(name)
    inputs = [paddle.to_tensor(x, stop_gradient=False) for x in scaled]
    joined = paddle.concat(inputs, CASES[name].axis)
    return [x.numpy() for x in (joined, *paddle.grad(joined, inputs, paddle.to_tensor(grad)))]


@pytest.fixture(params=["mxnet", "paddle"])
def framework(request):
    """A function from the name of a case to the framework's join and then each of its gradients."""
    return request.getfixturevalue("mxnet") if request.param == "mxnet" else paddle_results


def blocked_data(x, block):
    """nChw16c and its kin, by definition."""
    padded = np.pad(x, [(0, 0), (0, -x.shape[1] % block), *[(0, 0)] * (x.ndim - 2)])
    return np.moveaxis(padded.reshape(len(x), padded.shape[1] // block, block, *x.shape[2:]), 2, -1).copy()


def laid_out(x, block):
    return ct.Blocked(blocked_data(x, block), x.shape[1]) if block else x


def assert_holds(got, expected, block):
    assert got.shape == expected.shape
    assert_same(got.data if block else got, blocked_data(expected, block) if block else expected)


@pytest.mark.parametrize("layout", ["plain", "blocked"])
@pytest.mark.parametrize("name", CASES)
def test_join_and_gradient(engine, framework, name, layout):
    case, (arrays, _, grad), (joined, *gradients) = CASES[name], float_data(name), framework(name)
    blocks = case.blocks if layout == "blocked" else [0] * len(arrays)
    inputs, grad = list(map(laid_out, arrays, blocks)), laid_out(grad, blocks[0])
    assert_holds(ct.concat(inputs, case.axis, scales=case.scales), joined, blocks[0])
    for got, expected, block in zip(ct.concat_grad(grad, inputs, case.axis), gradients, blocks, strict=True):
        assert_holds(got, expected, block)


@pytest.mark.parametrize("kind", QUANTIZED_KINDS)
@pytest.mark.parametrize("name", CASES)
def test_a_quantized_join_is_within_one_step_of_mxnets(engine, mxnet, name, kind):
    arrays, ranges = quantized_data(name, kind)
    inputs = [ct.Quantized.from_range(x, *bounds) for x, bounds in zip(arrays, ranges)]
    data, [low], [high] = mxnet(f"{name} {kind}")
    step = max(-low, high) / (np.iinfo(data.dtype).max + 0.5)

    joined = ct.concat(inputs, CASES[name].axis)
    assert (joined.dtype, joined.shape, joined.zero_point) == (data.dtype, data.shape, 0)
    assert np.abs(joined.data.astype(int) - data).max() <= 1
    assert joined.scale == pytest.approx(step, rel=1 / 127)  # so that the ranges are within a step too

    out = ct.Quantized.from_range(np.empty_like(data), low, high)
    assert np.abs(ct.concat(inputs, CASES[name].axis, out).data.astype(int) - data).max() <= 1

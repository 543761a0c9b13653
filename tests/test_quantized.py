import numpy as np
import onnxruntime
import pytest
import torch
from onnx import helper, numpy_helper
from support import assert_same, noise, scrambled

import catenate as ct


def qlinear_concat_session(inputs, axis, scale, zero_point):
    dtype = inputs[0].dtype
    constants = {"scale": np.float32(scale), "zero": dtype.type(zero_point)}
    names = ["scale", "zero"]
    for i, x in enumerate(inputs):
        constants |= {f"scale{i}": np.float32(x.scale), f"zero{i}": dtype.type(x.zero_point)}
        names += [f"x{i}", f"scale{i}", f"zero{i}"]
    kind = helper.np_dtype_to_tensor_dtype(dtype)
    graph = helper.make_graph(
        [helper.make_node("QLinearConcat", names, ["y"], domain="com.microsoft", axis=axis)],
        "join",
        [helper.make_tensor_value_info(f"x{i}", kind, x.shape) for i, x in enumerate(inputs)],
        [helper.make_tensor_value_info("y", kind, None)],
        [numpy_helper.from_array(np.array(value), name) for name, value in constants.items()],
    )
    versions = [helper.make_opsetid("", 13), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=versions, ir_version=8)
    onnxruntime.disable_telemetry_events()
    runtime = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    feed = {f"x{i}": np.ascontiguousarray(x.data) for i, x in enumerate(inputs)}
    return lambda: runtime.run(None, feed)[0]


def random_parameters(rng, dtype):
    scale = rng.choice([0.5, 0.25, 1.0, 0.1, float(rng.uniform(0.001, 2))])
    return float(scale), int(rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1))


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_equal_to_onnx_runtime_bit_for_bit(engine, rng, dtype):
    every_value = np.arange(256).astype(dtype).reshape(64, 4)
    for _ in range(60):
        inputs = [ct.Quantized(scrambled(rng, every_value), *random_parameters(rng, dtype)) for _ in range(3)]
        axis, chosen = int(rng.integers(2)), random_parameters(rng, dtype)
        for got in (ct.concat(inputs, axis), ct.plan(inputs, axis, quantization=chosen)(inputs)):
            assert_same(got.data, qlinear_concat_session(inputs, axis, got.scale, got.zero_point)(), order=False)
        assert (got.scale, got.zero_point) == chosen
        out = ct.Quantized(np.empty_like(got.data), *chosen)
        assert ct.concat(inputs, axis, out) is out
        assert_same(out.data, got.data)


def test_equal_parameters_are_a_plain_copy(engine, rng):
    x = ct.Quantized(noise(rng, (9, 3), "i1"), 0.1, -7)
    joined = ct.stack([x, x], 1)
    assert (joined.scale, joined.zero_point) == (0.1, -7)
    assert_same(joined.data, np.stack([x.data] * 2, 1))
    assert ct.plan([x, x]).kernel == "contiguous"


def test_the_inferred_range_covers_every_input(engine, rng):
    for _ in range(300):
        dtypes = rng.choice(["int8", "uint8"], 3)
        inputs = [ct.Quantized(np.arange(256).astype(dtype), *random_parameters(rng, dtype)) for dtype in dtypes]
        if rng.random() < 0.3:
            inputs = [ct.Quantized.from_range(x.data, -x.scale, 2 * x.scale) for x in inputs]
        joined, real = (
            ct.concat(inputs),
            np.concatenate([x.scale * (x.data.astype(int) - x.zero_point) for x in inputs]),
        )
        assert joined.dtype == ("int8" if "int8" in dtypes else "uint8")
        assert np.abs(joined.dequantize() - real).max() <= joined.scale * 0.5001
        assert joined.scale <= 2.01 * np.abs(real).max() / 254


def test_a_small_value_survives_beside_a_large_one(engine):
    inputs = [ct.Quantized(np.array([100], "u1"), scale, 0) for scale in (0.01, 1)]
    assert ct.concat(inputs).dequantize().tolist() == [1, 100]


def test_from_range_is_mxnets_form():
    assert ct.Quantized.from_range(np.zeros(1, "i1"), -3, 2).scale == 3 / 127.5
    assert ct.Quantized.from_range(np.zeros(1, "u1"), 0, 2).scale == 2 / 255.5


def test_split_gradient_validate_and_padding(engine):
    x = ct.Quantized(torch.tensor([[10, 20, 30]], dtype=torch.uint8), 0.5, 10)
    assert [piece.dequantize().tolist() for piece in ct.split(x, at=[1], axis=1)] == [[[0]], [[5, 10]]]
    out = [ct.Quantized(torch.empty(1, 3, dtype=torch.int8), 1, 0)]
    assert ct.split(x, parts=1, out=out)[0].data.tolist() == [[0, 5, 10]]
    assert ct.concat_grad(ct.concat([x, x]), [x, x])[1].zero_point == 10
    assert ct.concat_grad(torch.ones(2, 3), [x, x])[1].tolist() == [[1, 1, 1]]
    assert ct.concat([x, ct.Quantized(x.data[:, :1], 0.5, 10)], pad=0).dequantize().tolist() == [[0, 5, 10], [0, 0, 0]]
    assert ct.validate([x, out[0]]).output.dtype == torch.int8
    assert "divide" in ct.plan([x, out[0]]).explain()


@pytest.mark.parametrize(
    ("dtype", "scale", "zero_point", "message"),
    [
        ("u1", 0, 0, "scale is 0"),
        ("u1", -1.0, 0, "positive and finite"),
        ("u1", float("nan"), 0, "positive and finite"),
        ("u1", 1e39, 0, "positive and finite"),
        ("u1", 1, -1, "zero_point is -1, which is outside the range of uint8"),
        ("i1", 1, 128, "outside the range of int8"),
        ("i1", 1, 0.5, "must be an integer"),
        ("i2", 1, 0, "must be int8 or uint8"),
    ],
)
def test_bad_parameters(dtype, scale, zero_point, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ct.Quantized(np.zeros(1, dtype), scale, zero_point)


def test_bad_joins():
    x = ct.Quantized(np.zeros(1, "u1"), 1, 0)
    with pytest.raises(TypeError, match="input 1 is a NumPy array"):
        ct.concat([x, x.data])
    with pytest.raises(TypeError, match="out is of type ndarray"):
        ct.concat([x], out=x.data)
    with pytest.raises(TypeError, match="scales cannot be used"):
        ct.concat([x], scales=2)

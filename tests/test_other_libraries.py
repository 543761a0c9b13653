"""JAX, Paddle, SciPy and the Array API."""

import itertools

import array_api_strict
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from support import values

import catenate as ct

CALLS = [
    lambda a, b: ct.concat([a, b], 1),
    lambda a, b: ct.concat([a, b], None),
    lambda a, b: ct.stack([a, b], -1),
    lambda a, b: ct.concat([a, b], scales=[0.5, 2], shifts=1, clip=(3, 90)),
    lambda a, b: ct.concat([a, b], scales=2.5, dtype="uint8"),
    lambda a, b: ct.stack([a, b[:1, :2]], pad=-1),
    lambda a, b: ct.concat([a, b[:1, :], 1.5], 1, broadcast=True),
    lambda a, b: ct.split(a, sizes=[1, 2], axis=1)[1],
    lambda a, b: ct.unstack(a, 1)[2],
    lambda a, b: ct.concat_grad(a, [b[:, :1], b[:, 1:]], 1)[1],
]


def library(name):
    if name == "paddle":
        return pytest.importorskip("paddle").to_tensor
    return jnp.asarray if name == "jax" else array_api_strict.asarray


@pytest.mark.parametrize("name", ["jax", "paddle", "array api"])
def test_results_come_back_in_their_own_type(rng, name):
    convert, arrays = library(name), values(rng, (2, 4, 3), "f4")
    for call in CALLS:
        got = call(*map(convert, arrays))
        assert type(got) is type(convert(arrays))
        np.testing.assert_array_equal(np.from_dlpack(got), call(*arrays), strict=True)
    with pytest.raises(TypeError, match="input 1 is a NumPy array"):
        ct.concat([convert(arrays), arrays])


@pytest.mark.parametrize("name", ["jax", "paddle"])
def test_large_joins_run_on_the_engine(engine, rng, name):
    convert, arrays = library(name), values(rng, (2, 1_000_000, 2), "f4")
    result = ct.concat(list(map(convert, arrays)), 1)
    pieces = ct.split(result, parts=2, axis=1)
    assert type(result) is type(pieces[0]) is type(convert(arrays))
    np.testing.assert_array_equal(np.from_dlpack(result + 1), np.concatenate(arrays, 1) + 1)
    np.testing.assert_array_equal(np.from_dlpack(pieces[1]), arrays[1])


def test_jax_under_jit_and_grad(rng):
    arrays = values(rng, (2, 4, 3), "f4")
    for call in CALLS:
        np.testing.assert_array_equal(jax.jit(call)(*arrays), call(*arrays), strict=True)
    gradient = jax.grad(lambda x: (ct.concat([x, x], scales=[1, 2]) * jnp.arange(4.0)).sum())(jnp.ones(2))
    assert gradient.tolist() == [4, 7]


@pytest.mark.filterwarnings("ignore")
def test_jax_arrays_on_a_mesh_can_change_their_rank():
    mesh = jax.sharding.Mesh(jax.devices("cpu")[:1], "d")
    x = jax.device_put(jnp.ones((4, 1 << 20)), jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec(None, "d")))
    assert ct.concat([x, x], None).sum() == 8 << 20
    assert ct.stack([x, x]).sharding == jnp.stack([x, x]).sharding


def test_paddle_with_gradients_and_a_static_graph():
    paddle = pytest.importorskip("paddle")
    x = paddle.ones([1 << 20])
    x.stop_gradient = False
    ct.concat([x, 2 * x]).sum().backward()
    assert (x.grad == 3).all()

    def join(x):
        return ct.stack([x, x + 1], 1)

    for full_graph, length in itertools.product((True, False), (2, 1 << 20)):
        compiled = paddle.jit.to_static(join, full_graph=full_graph)
        assert [compiled(paddle.ones([length]) * n)[-1].tolist() for n in (0, 5)] == [[0, 1], [5, 6]]


def sparse_blocks(kind, shapes):
    return [
        kind(scipy.sparse.random_array(shape, density=0.3, rng=seed, dtype=["f4", "f8"][seed % 2]))
        for seed, shape in enumerate(shapes)
    ]


@pytest.mark.parametrize("kind", [scipy.sparse.csr_array, scipy.sparse.csr_matrix])
def test_csr_rows_are_joined_on_the_engine(engine, kind):
    blocks = sparse_blocks(kind, [(5, 9), (0, 9), (30, 9)])
    got, expected = ct.concat(blocks), scipy.sparse.vstack(blocks)
    got.check_format()
    assert (type(got), got.dtype) == (kind, expected.dtype)
    np.testing.assert_array_equal(got.toarray(), expected.toarray())


def test_other_sparse_joins_and_splits():
    blocks = sparse_blocks(scipy.sparse.csr_array, [(4, 2), (4, 7)])
    joined = ct.concat(blocks, -1)
    assert joined.format == "csr"
    for pieces in (ct.split(joined, at=[2], axis=1), ct.concat_grad(joined, blocks, 1)):
        for piece, block in zip(pieces, blocks, strict=True):
            np.testing.assert_array_equal(piece.toarray(), block.toarray())
    with pytest.raises(ValueError, match=r"input 1 has shape \(4, 7\)"):
        ct.concat(blocks)
    with pytest.raises(TypeError, match="scales cannot be used"):
        ct.concat(blocks, 1, scales=2)

"""PyTorch's autograd, and the arrays of other libraries."""

from functools import partial

import torch

import catenate as ct
from features.inputs import NUMPY, TORCH


def autograd(lib, rows):
    if lib is not TORCH:
        return
    other = torch.rand(256, 256)
    for shapes in [[(rows, 48)] * 3, [(rows, 256)] * 3, [(20 * rows, 2)] * 3]:
        leaves = [torch.rand(shape, requires_grad=True) for shape in shapes]
        plain, grad = [x.detach() for x in leaves], torch.cat(leaves, 1).detach()
        name = f"rows of {shapes[0][1]}"
        for label, use in {
            "forward": lambda join: join(leaves, 1),  # noqa: B023 - used at once
            "forward + backward": lambda join: torch.autograd.grad(join(leaves, 1), leaves, grad),  # noqa: B023
            "after another operator": lambda join: (other.sin(), join(plain, 1)),  # noqa: B023
        }.items():
            yield f"{label}, {name}", partial(use, ct.concat), partial(use, torch.cat)
        yield (
            f"join + ReLU, {name}",
            partial(ct.concat, leaves, 1, clip=(0, None)),
            lambda x=leaves: torch.cat(x, 1).relu_(),
        )
        backward = partial(torch.autograd.grad, inputs=leaves, grad_outputs=grad)
        yield (
            f"the same + backward, {name}",
            lambda x=leaves, backward=backward: backward(ct.concat(x, 1, clip=(0, None))),
            lambda x=leaves, backward=backward: backward(torch.cat(x, 1).relu_()),
        )
        whole, sizes = grad.clone().requires_grad_(), [shape[1] for shape in shapes]
        yield f"split, {name}", partial(ct.split, whole, sizes=sizes, axis=1), partial(lib.cut, whole, sizes, 1)


def libraries(lib, rows):
    if lib is not NUMPY:
        return
    import jax.numpy as jnp
    import paddle
    import scipy.sparse

    for shape in [(rows, 48), (rows, 400)]:
        own = [jnp.asarray(lib.array(*shape)) for _ in range(3)]
        yield (
            f"JAX, rows of {shape[1]}",
            lambda x=own: ct.concat(x, 1).block_until_ready(),
            lambda x=own: jnp.concatenate(x, 1).block_until_ready(),
        )
        own = [paddle.to_tensor(lib.array(*shape)) for _ in range(3)]
        yield f"Paddle, rows of {shape[1]}", partial(ct.concat, own, 1), partial(paddle.concat, own, 1)
    blocks = [scipy.sparse.random_array((rows, 500), density=0.05, format="csr", rng=seed) for seed in range(4)]
    yield "CSR rows", lambda: ct.concat(blocks).data, lambda: scipy.sparse.vstack(blocks).data

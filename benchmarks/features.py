"""Times each feature, small and large, beside what a user would write otherwise.

python benchmarks/features.py [options kinds batches autograd libraries]
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import torch
from timing import compare
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import default_collate

import catenate as ct

sys.path.append(str(Path(__file__).parents[1] / "tests"))  # for the ONNX Runtime graph
rng = np.random.default_rng(0)


def array(*shape, dtype="f4"):
    return rng.integers(0, 100, shape).astype(dtype)


def tensors(arrays):
    return [torch.from_numpy(x) for x in arrays]


def options(size, rows):
    pixels, floats = [array(rows, 48, dtype="u1") for _ in range(3)], [array(rows, 48) - 50 for _ in range(3)]
    as_pixels, as_floats, scale = tensors(pixels), tensors(floats), np.float32(1 / 255)
    compare(
        f"uint8 to scaled float32, {size}",
        lambda: ct.concat(pixels, 1, dtype="float32", scales=1 / 255),
        numpy=lambda: np.concatenate(pixels, 1) * scale,
        torch=lambda: torch.cat(as_pixels, 1) * (1 / 255),
    )
    compare(
        f"join + ReLU, {size}",
        lambda: ct.concat(floats, 1, clip=(0, None)),
        numpy=lambda: np.maximum(y := np.concatenate(floats, 1), 0, out=y),
        torch=lambda: torch.cat(as_floats, 1).relu_(),
    )
    for name, keywords in [
        ("dtype=float64", {"dtype": "f8"}),
        ("dtype=float16", {"dtype": "f2"}),
        ("axis=None", {"axis": None}),
    ]:
        compare(
            f"{name}, {size}",
            lambda k=keywords: ct.concat(floats, **k),
            numpy=lambda k=keywords: np.concatenate(floats, **k),
        )
    compare(
        f"order=F, {size}",
        lambda: ct.concat(floats, order="F"),
        numpy=lambda: np.asfortranarray(np.concatenate(floats)),
    )
    compare(
        f"broadcast a bias column, {size}",
        lambda: ct.concat([floats[0], 1.0], 1, broadcast=True),
        numpy=lambda: np.concatenate([floats[0], np.ones((rows, 1), "f4")], 1),
    )
    columns, listed = [x[:, 0].copy() for x in floats], [x[:1000, 0].tolist() for x in floats]
    for name in ("hstack", "vstack", "dstack", "column_stack"):
        compare(f"{name}, {size}", partial(getattr(ct, name), columns), numpy=partial(getattr(np, name), columns))
    compare(f"Python lists, {size}", lambda: ct.concat(listed), numpy=lambda: np.concatenate(listed))
    masked = [np.ma.masked_less(x, 0) for x in floats]
    compare(f"masked arrays, {size}", lambda: ct.concat(masked), numpy=lambda: np.ma.concatenate(masked))
    plan, whole = ct.plan(floats, 1), np.concatenate(floats, 1)
    compare(f"a plan, {size}", lambda: plan(floats), numpy=lambda: np.concatenate(floats, 1))
    compare(f"a bound plan, {size}", plan.bind(floats, whole.copy()), numpy=lambda: np.concatenate(floats, 1, whole))
    compare(
        f"plan.backward, {size}",
        lambda: plan.backward(whole, floats),
        numpy=lambda: [x.copy() for x in np.hsplit(whole, 3)],
    )
    sums = [x.copy() for x in floats]
    compare(
        f"concat_grad with add, {size}",
        lambda: ct.concat_grad(whole, floats, 1, out=sums, req="add"),
        check=False,
        numpy=lambda: [np.add(x, whole[:, 48 * i : 48 * i + 48], out=x) for i, x in enumerate(sums)],
    )
    halves = np.split(whole, 2)
    compare(f"copy=False, {size}", lambda: ct.concat(halves, copy=False), numpy=lambda: np.concatenate(halves))


def in_blocks(x):
    padded = torch.nn.functional.pad(x, (0, 0, 0, 0, 0, -x.shape[1] % 16)) if x.shape[1] % 16 else x
    return padded.unflatten(1, (-1, 16)).permute(0, 1, 3, 4, 2).contiguous()


def as_plain(x):
    return x.data.permute(0, 1, 4, 2, 3).flatten(1, 2)[:, : x.channels]


def kinds(size, rows):
    from test_quantized import qlinear_concat_session

    inputs = [ct.Quantized(array(rows, 192, dtype="u1"), scale, 3) for scale in (0.1, 0.2, 0.3)]
    plan, peer = ct.plan(inputs, 1), qlinear_concat_session(inputs, 1, 0.3, 3)
    compare(f"requantising join, {size}", lambda: ct.concat(inputs, 1).data, onnxruntime=peer)
    compare(f"requantising join by a plan, {size}", lambda: plan(inputs).data, onnxruntime=peer)
    side, batch = (4, 1) if size == "small" else (56, 8)
    aligned, odd = ([torch.from_numpy(array(batch, c, side, side)) for c in own] for own in ((64, 32), (56, 35)))
    blocked, odd_blocked = ([ct.Blocked.from_plain(x) for x in own] for own in (aligned, odd))
    compare(
        f"blocked, aligned seams, {size}",
        lambda: ct.concat(blocked, 1),
        check=False,
        plain=lambda: ct.concat(aligned, 1),
    )
    compare(
        f"blocked, misaligned seams, {size}",
        lambda: ct.concat(odd_blocked, 1).data,
        permute=lambda: in_blocks(torch.cat([as_plain(x) for x in odd_blocked], 1)),
    )
    for name, x, own in [("full blocks", aligned[0], blocked[0]), ("a tail", odd[0], odd_blocked[0])]:
        compare(
            f"from_plain, {name}, {size}", lambda x=x: ct.Blocked.from_plain(x).data, permute=lambda x=x: in_blocks(x)
        )
        compare(f"to_plain, {name}, {size}", own.to_plain, permute=lambda own=own: as_plain(own).contiguous())

    count = 20 if size == "small" else 20_000
    lists = [[array(n, 4) for n in rng.integers(1, 31, count)] for _ in range(2)]
    raggeds, as_tensors = [ct.Ragged.from_arrays(each) for each in lists], tensors(lists[0])
    cuts = [x.offsets[0].tolist() for x in raggeds]

    def interleave():
        return np.concatenate([x.values[own[i] : own[i + 1]] for i in range(count) for x, own in zip(raggeds, cuts)])

    def pad():
        padded, own = np.zeros((count, max(map(len, lists[0])), 4), "f4"), cuts[0]
        for i in range(count):
            padded[i, : own[i + 1] - own[i]] = raggeds[0].values[own[i] : own[i + 1]]
        return padded

    compare(f"concat_sequences, {count:,}", lambda: ct.concat_sequences(raggeds).values, numpy=interleave)
    compare(f"to_padded, {count:,}", raggeds[0].to_padded, numpy=pad)
    compare(f"to_padded, {count:,}", raggeds[0].to_padded, pad_sequence=lambda: pad_sequence(as_tensors, True))


def batches(size, rows):
    count = 8 if size == "small" else 256
    tokens = tensors([array(n, dtype="i8") for n in rng.integers(1, 513, count)])
    compare(
        f"padding {count} sequences", lambda: ct.stack(tokens, pad=0), pad_sequence=lambda: pad_sequence(tokens, True)
    )
    samples = [{"x": array(16), "mask": array(16, dtype="?"), "y": i, "weight": 0.5} for i in range(count)]
    as_tensors = [{key: torch.as_tensor(value) for key, value in sample.items()} for sample in samples]
    for name, own in [("arrays", samples), ("tensors", as_tensors)]:
        compare(
            f"collating {count} dicts of {name}",
            lambda own=own: ct.collate(own, to="torch"),
            default_collate=lambda own=own: default_collate(own),
        )

    def appending(row, container):
        for _ in range(count * 40):
            container.append(row)
        return container

    for row, join in [(array(1, 16), np.concatenate), (torch.ones(1, 16), torch.cat)]:
        compare(
            f"appending {count * 40:,} rows of {type(row).__name__}",
            lambda row=row: appending(row, ct.Growable()).view(),
            list_and_join=lambda row=row, join=join: join(appending(row, [])),
        )


def autograd(size, rows):
    other = torch.rand(256, 256)
    for shapes in {
        "small": [[(4, 8)] * 2, [(64, 256)] * 4],
        "large": [[(512, 1024)] * 3, [(2048, 1024)] * 3, [(4096, 2048)] * 2, [(400_000, 2)] * 3],
    }[size]:
        leaves = [torch.rand(shape, requires_grad=True) for shape in shapes]
        plain, grad = [x.detach() for x in leaves], torch.cat(leaves, 1).detach()
        name = f"{len(shapes)} x {shapes[0]}"
        for label, use in {
            "forward": lambda join: join(leaves, 1),  # noqa: B023 - used at once
            "forward + backward": lambda join: torch.autograd.grad(join(leaves, 1), leaves, grad),  # noqa: B023
            "after another operator": lambda join: (other.sin(), join(plain, 1)),  # noqa: B023
        }.items():
            compare(f"{label}, {name}", lambda use=use: use(ct.concat), torch=lambda use=use: use(torch.cat))
        sizes = [shape[1] for shape in shapes]
        whole = grad.clone().requires_grad_()
        compare(
            f"split with gradients, {name}",
            lambda w=whole, s=sizes: ct.split(w, sizes=s, axis=1),
            torch=lambda w=whole, s=sizes: torch.split_with_sizes_copy(w, s, 1),
        )


def libraries(size, rows):
    import jax.numpy as jnp
    import paddle
    import scipy.sparse

    for shape in [(rows, 48), (rows * 8, 48)]:
        for_jax, for_paddle = (
            [convert(array(*shape)) for _ in range(3)] for convert in (jnp.asarray, paddle.to_tensor)
        )
        compare(
            f"JAX, 3 x {shape}",
            lambda x=for_jax: ct.concat(x, 1).block_until_ready(),
            jax=lambda x=for_jax: jnp.concatenate(x, 1).block_until_ready(),
        )
        compare(
            f"Paddle, 3 x {shape}",
            lambda x=for_paddle: ct.concat(x, 1),
            paddle=lambda x=for_paddle: paddle.concat(x, 1),
        )
    blocks = [scipy.sparse.random_array((rows, 500), density=0.05, format="csr", rng=seed) for seed in range(4)]
    compare(f"CSR rows, {size}", lambda: ct.concat(blocks).data, scipy=lambda: scipy.sparse.vstack(blocks).data)


SECTIONS = {f.__name__: f for f in (options, kinds, batches, autograd, libraries)}
for section in sys.argv[1:] or SECTIONS:
    for size, rows in (("small", 4), ("large", 20_000)):
        SECTIONS[section](size, rows)

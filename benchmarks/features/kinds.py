"""Blocked, quantised and ragged tensors."""

from functools import partial

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

import catenate as ct
from features.inputs import NUMPY, TORCH, rng


def in_blocks(x):
    padded = torch.nn.functional.pad(x, (0, 0, 0, 0, 0, -x.shape[1] % 16)) if x.shape[1] % 16 else x
    return padded.unflatten(1, (-1, 16)).permute(0, 1, 3, 4, 2).contiguous()


def as_plain(x):
    return x.data.permute(0, 1, 4, 2, 3).flatten(1, 2)[:, : x.channels]


def blocked(lib, rows):
    if lib is not TORCH:
        return
    shape = (1, 4, 4) if rows < 100 else (rows // 2500 + 1, 56, 56)
    aligned, odd = ([lib.array(shape[0], c, *shape[1:]) for c in own] for own in ((64, 32), (56, 35)))
    even, uneven = ([ct.Blocked.from_plain(x) for x in own] for own in (aligned, odd))
    permuted = lambda: in_blocks(torch.cat([as_plain(x) for x in uneven], 1))  # noqa: E731
    yield "blocked, aligned seams", lambda: ct.concat(even, 1).data, lambda: torch.cat([x.data for x in even], 1)
    yield "blocked, misaligned seams", lambda: ct.concat(uneven, 1).data, permuted
    plan, whole = ct.plan(uneven, 1), ct.concat(uneven, 1)
    yield "blocked, by a plan", lambda: plan(uneven).data, permuted
    yield "blocked, into out", lambda: ct.concat(uneven, 1, whole).data, permuted
    pieces = lambda: [in_blocks(x) for x in as_plain(whole).split([56, 35], 1)]  # noqa: E731
    yield "blocked, split", lambda: [x.data for x in ct.split(whole, sizes=[56, 35], axis=1)], pieces
    yield "blocked, concat_grad", lambda: [x.data for x in ct.concat_grad(whole, uneven, 1)], pieces
    for name, x, own in [("full blocks", aligned[0], even[0]), ("a tail", odd[0], uneven[0])]:
        yield f"from_plain, {name}", lambda x=x: ct.Blocked.from_plain(x).data, partial(in_blocks, x)
        yield f"to_plain, {name}", own.to_plain, lambda own=own: as_plain(own).contiguous()
    leaf = odd[0].clone().requires_grad_()
    backward = partial(torch.autograd.grad, inputs=leaf, grad_outputs=uneven[0].data)
    yield (
        "from_plain, forward and backward",
        lambda: backward(ct.Blocked.from_plain(leaf).data),
        lambda: backward(in_blocks(leaf)),
    )


def quantized(lib, rows):
    from test_quantized import qlinear_concat_session

    inputs = [ct.Quantized(lib.array(rows, 192, dtype="u1"), scale, 3) for scale in (0.1, 0.2, 0.3)]
    if lib is NUMPY:
        plan, onnxruntime = ct.plan(inputs, 1), qlinear_concat_session(inputs, 1, 0.3, 3)
        whole = plan(inputs)
        yield "requantising, beside ONNX Runtime", lambda: ct.concat(inputs, 1).data, onnxruntime
        yield "the same by a plan", lambda: plan(inputs).data, onnxruntime
        yield "the same into out", lambda: ct.concat(inputs, 1, whole).data, onnxruntime
    first = inputs[0]
    yield "dequantize", first.dequantize, lambda: (lib.cast(first.data, lib.module.float32) - 3) * 0.1
    alike = [ct.Quantized(x.data, 0.1, 3) for x in inputs]
    yield (
        "quantised alike",
        lambda: ct.concat(alike, 1),
        lambda: ct.Quantized(lib.join([x.data for x in alike], 1), 0.1, 3),
    )
    yield (
        "quantised, split",
        lambda: ct.split(first, parts=2, axis=1),
        lambda: [ct.Quantized(x, 0.1, 3) for x in lib.cut(first.data, [96, 96], 1)],
    )


def ragged(lib, rows):
    count = max(rows, 20)
    lists = [[lib.array(n, 4) for n in rng.integers(1, 31, count)] for _ in range(2)]
    raggeds, join = [ct.Ragged.from_arrays(each) for each in lists], lib.join
    first, second = raggeds
    cuts = [x.offsets[0].tolist() for x in raggeds]

    def interleave(values):
        return join([x[own[i] : own[i + 1]] for i in range(count) for x, own in zip(values, cuts)])

    def pad():
        padded, own = np.zeros((count, max(map(len, lists[0])), 4), "f4"), cuts[0]
        for i in range(count):
            padded[i, : own[i + 1] - own[i]] = first.values[own[i] : own[i + 1]]
        return padded

    def merge():
        [own], [other] = first.offsets, second.offsets
        return ct.Ragged(join([first.values, second.values]), [np.concatenate([own, other[1:] + own[-1]])])

    def cut():
        [own], half = first.offsets, count // 2
        middle = int(own[half])
        values = lib.cut(first.values, [middle, len(first.values) - middle], 0)
        return [ct.Ragged(values[0], [own[: half + 1]]), ct.Ragged(values[1], [own[half:] - middle])]

    yield (
        "concat_sequences",
        lambda: ct.concat_sequences(raggeds).values,
        lambda: interleave([first.values, second.values]),
    )
    yield "to_padded", first.to_padded, pad if lib is NUMPY else lambda: pad_sequence(lists[0], True)
    yield (
        "from_arrays",
        lambda: ct.Ragged.from_arrays(lists[0]),
        lambda: ct.Ragged(join(lists[0]), [np.cumsum([0, *map(len, lists[0])])]),
    )
    yield "ragged, on axis 0", lambda: ct.concat(raggeds), merge
    yield "ragged, split", lambda: ct.split(first, sizes=[count // 2, count - count // 2]), cut
    if lib is TORCH:
        leaf, lengths = first.values.clone().requires_grad_(), list(map(len, lists[0]))
        tracked = ct.Ragged(leaf, first.offsets)
        backward = partial(torch.autograd.grad, inputs=leaf, grad_outputs=first.to_padded())
        if count < 1000:  # the backward pass of pad_sequence is quadratic
            yield (
                "to_padded, forward and backward",
                lambda: backward(tracked.to_padded()),
                lambda: backward(pad_sequence(leaf.split(lengths), True)),
            )
        mask = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
        yield (
            "the same, beside a mask",
            lambda: backward(tracked.to_padded()),
            lambda: backward(leaf.new_zeros(*mask.shape, 4).index_put_([mask], leaf)),
        )

"""`collate` and `Growable`."""

from functools import partial

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import default_collate

import catenate as ct
from features.inputs import NUMPY, TORCH, rng


def collate(lib, rows):
    count = min(max(rows, 8), 256)
    scalar = torch.as_tensor if lib is TORCH else lambda number: number
    samples = [
        {"x": lib.array(16), "mask": lib.array(16, dtype="?"), "y": scalar(i), "weight": scalar(0.5)}
        for i in range(count)
    ]
    yield "dicts", lambda: ct.collate(samples, to="torch"), lambda: default_collate(samples)
    pairs = [(lib.array(3, 8, 8, dtype="u1"), i) for i in range(count)]
    yield "pairs", lambda: ct.collate(pairs, to="torch"), lambda: default_collate(pairs)
    mean, std = torch.tensor([1.0, 2.0, 3.0]).view(3, 1, 1), torch.tensor([2.0, 4.0, 8.0]).view(3, 1, 1)
    fields = {0: ct.Field(dtype="float32", mean=mean, std=std)}

    def normalise():
        images, labels = default_collate(pairs)
        return images.float().sub_(mean).div_(std), labels

    yield "pairs, normalised", lambda: ct.collate(pairs, to="torch", fields=fields), normalise
    tokens = [lib.array(n, dtype="i8") for n in rng.integers(1, 513, count)]
    padded = (
        (lambda: pad_sequence(tokens, True))
        if lib is TORCH
        else lambda: pad_sequence(list(map(torch.from_numpy, tokens)), True)
    )
    yield "stack of sequences with pad", lambda: ct.stack(tokens, pad=0), padded
    padding, ragged = {(): ct.Field(pad=0)}, {(): ct.Field(ragged=True)}
    yield "sequences, padded", lambda: ct.collate(tokens, to="torch", fields=padding), padded
    yield (
        "sequences, ragged",
        lambda: ct.collate(tokens, fields=ragged),
        lambda: ct.Ragged(lib.join(tokens), [np.cumsum([0, *map(len, tokens)])]),
    )


def growable(lib, rows):
    count, row = min(80 * rows, 10_240), lib.array(1, 16)

    def appended(container):
        for _ in range(count):
            container.append(row)
        return container

    yield "appends, beside a list and one join", lambda: appended(ct.Growable()).view(), lambda: lib.join(appended([]))

    def by_hand():
        buffer = lib.module.empty((1, 16), dtype=row.dtype)
        for length in range(count):
            if length == len(buffer):
                buffer = lib.join([buffer, buffer])
            buffer[length : length + 1] = row
        return buffer[:count]

    yield "appends, beside doubling by hand", lambda: appended(ct.Growable()).view(), by_hand
    cache, step, beams = lib.array(4, rows, 48), lib.array(4, 1, 48), lib.adopt(np.array([1, 0, 3, 2]))
    window, searched = ct.Growable(1), ct.Growable(1)
    window.append(cache)
    searched.append(cache)

    def slide():
        window.append(step)
        window.keep_last(rows)
        return window.view()[:0]

    yield "a sliding window", slide, lambda: lib.join([cache[:, 1:], step], 1)[:0]
    take = np.take if lib is NUMPY else lambda x, indices, axis: x.index_select(axis, indices)
    held = [cache]
    yield "select", partial(searched.select, beams, 0), lambda: held.append(take(held.pop(), beams, 0))

"""Seeded inputs, and the libraries whose arrays they can be."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

rng = np.random.default_rng(0)


class Library(NamedTuple):
    """The functions that a user of one library would reach for."""

    name: str
    module: object
    adopt: Callable
    join: Callable
    copy: Callable
    cut: Callable  # into copies: (array, sizes, axis)
    cast: Callable

    def array(self, *shape, dtype="f4"):
        return self.adopt(rng.integers(0, 100, shape).astype(dtype))


def _cut(array, sizes, axis):
    pieces, start = [], 0
    for size in sizes:
        pieces.append(array[(slice(None),) * axis + (slice(start, start + size),)].copy())
        start += size
    return pieces


NUMPY = Library("numpy", np, np.asarray, np.concatenate, np.ndarray.copy, _cut, np.ndarray.astype)
TORCH = Library("torch", torch, torch.from_numpy, torch.cat, torch.clone, torch.split_with_sizes_copy, torch.Tensor.to)

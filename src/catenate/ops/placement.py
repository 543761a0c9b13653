"""Uninitialised CPU tensors in particular kinds of memory."""

from typing import Any

import numpy as np

from catenate.adapters.numpy import NUMPY
from catenate.core.spec import Spec

WORTH_POOLING = 1 << 20


def _dtype(torch: Any, spec: Spec) -> Any:
    return spec.dtype if isinstance(spec.dtype, torch.dtype) else torch.from_numpy(np.empty(0, spec.dtype)).dtype


def pinned(torch: Any, spec: Spec) -> Any:
    return torch.empty_strided(
        spec.shape, spec.element_strides, dtype=_dtype(torch, spec), device="cpu", pin_memory=True
    )


def shared(torch: Any, spec: Spec) -> Any:
    from catenate.backends.cpu.pool import populate
    from catenate.jit.loader import native

    storage = torch.UntypedStorage._new_shared(spec.nbytes)
    native(populate, holds_gil=False)(storage.data_ptr(), spec.nbytes)
    return torch.empty(0, dtype=_dtype(torch, spec), device="cpu").set_(storage, 0, spec.shape, spec.element_strides)


def pooled(torch: Any, spec: Spec) -> Any:
    """PyTorch's allocator would map new pages again and again."""
    memory = NUMPY.allocate(Spec((spec.nbytes,), np.uint8), None)
    return torch.from_numpy(memory).view(spec.dtype).as_strided(spec.shape, spec.element_strides)

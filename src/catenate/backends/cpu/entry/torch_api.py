"""All that the compiled entry assumes of PyTorch.

Shapes, allocation and threads go through its stable C interface. What that leaves out comes from a few exported
C++ functions, and from the dispatch keys of a tensor, whose place is found by probing. If anything is missing
there is no library, and tensors take the ordinary path.
"""

import ctypes
from collections.abc import Callable
from ctypes import c_int64
from typing import Annotated, Any

from catenate.backends.cpu.entry import cpython
from catenate.backends.cpu.entry.cpython import (
    Object,
)
from catenate.core.records import (
    Int32,
    Record,
    Words,
    inlined,
    keep_forever,
    local,
    record,
    words_at,
)
from catenate.jit.declare import indirect, shared

DTYPE_CODES = 64
_PROBED_WORDS = 24

_SYMBOLS = {
    "get_dim": "aoti_torch_get_dim",
    "get_sizes": "aoti_torch_get_sizes",
    "get_strides": "aoti_torch_get_strides",
    "get_dtype": "aoti_torch_get_dtype",
    "get_storage_size": "aoti_torch_get_storage_size",
    "get_storage_offset": "aoti_torch_get_storage_offset",
    "get_const_data": "torch_get_const_data_ptr",
    "get_mutable_data": "torch_get_mutable_data_ptr",
    "empty_strided": "aoti_torch_empty_strided",
    "delete_tensor": "aoti_torch_delete_tensor_object",
    "grad_is_enabled": "aoti_torch_grad_mode_is_enabled",
    "get_num_threads": "torch_get_num_threads",
    "parallel_for": "torch_parallel_for",
    "requires_grad": "_ZNK3c1010TensorImpl13requires_gradEv",
    "bump_version": "_ZN5torch8autograd4impl12bump_versionERKN2at6TensorE",
    "dispatch_mode_count": "_ZN3c104impl20TorchDispatchModeTLS9stack_lenEv",
    "has_function_mode": "_ZN2at4impl27torch_function_mode_enabledEv",
    "tracing_state": "_ZN5torch3jit6tracer15getTracingStateEv",
    "wrap": "_Z16THPVariable_WrapRKN2at10TensorBaseE",
}


@record
class Torch(Record):
    get_dim: int
    get_sizes: int
    get_strides: int
    get_dtype: int
    get_storage_size: int
    get_storage_offset: int
    get_const_data: int
    get_mutable_data: int
    empty_strided: int
    delete_tensor: int
    grad_is_enabled: int
    get_num_threads: int
    parallel_for: int
    requires_grad: int
    bump_version: int
    dispatch_mode_count: int
    has_function_mode: int
    tracing_state: int
    wrap: int
    tensor_type: int
    parameter_type: int
    as_strided: int  # Python functions of a tensor, a shape and strides
    resize: int
    keys_word: int  # where a TensorImpl keeps its dispatch keys, its storage and its version counter
    storage_word: int
    version_word: int
    plain_keys: int  # those of a dense CPU tensor with no lazy bit and no wrapper
    inference_keys: int
    forward_ad: int  # the globals of that module, and the name of its level
    level_name: int
    dtypes: Annotated[Words, DTYPE_CODES]  # objects, by code
    items: Annotated[Words, DTYPE_CODES]


TORCH = shared(Torch)
HANDLE = ctypes.sizeof(Object)  # a tensor object holds its `at::Tensor` right after the header


@indirect
def _query(function: int, handle: int, answer: Words) -> Int32: ...
@indirect
def ask(function: int, handle: int) -> int: ...
@indirect
def empty_strided(
    function: int, rank: int, shape: Words, strides: Words, dtype: Int32, device: Int32, index: Int32, handle: Words
) -> Int32: ...


Answer = c_int64 * 1


@inlined
def get(function: int, handle: int) -> int:
    answer = local(Answer)
    answer[0] = 0
    _query(function, handle, answer)
    return answer[0]


@inlined
def is_true(function: int, handle: int) -> bool:
    return ask(function, handle) & 0xFF != 0


def _probe(torch: Any) -> bool:
    def handle(tensor: Any) -> int:
        return id(tensor) + HANDLE

    def place(samples: list[Any], is_sought: Callable[..., bool]) -> int:
        """The first word of a TensorImpl whose values in the samples are the ones sought, or 0."""
        rows = [words_at(sample._cdata) for sample in samples]
        return next((word for word in range(_PROBED_WORDS) if is_sought(*(row[word] for row in rows))), 0)

    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch(), torch.inference_mode(False):
        plain = torch.zeros(1, dtype=torch.cfloat, device="cpu")
        with torch.inference_mode():
            inferred = plain.clone()
        samples = [plain, inferred, plain.conj()]
        keys = [c_int64(torch._C._dispatch_keys(sample).raw_repr()).value for sample in samples]
        storages = [sample.untyped_storage()._cdata for sample in samples]
        TORCH.keys_word = place(samples, lambda *found: list(found) == keys)
        TORCH.storage_word = place(samples, lambda *found: list(found) == storages)
        TORCH.version_word = place(samples, lambda own, none, of_view: own == of_view != 0 and none == 0)
        if (
            not (TORCH.keys_word and TORCH.storage_word and TORCH.version_word)
            or words_at(handle(plain))[0] != plain._cdata
        ):
            return False
        TORCH.plain_keys, TORCH.inference_keys = keys[:2]
        get_dtype = ctypes.CFUNCTYPE(ctypes.c_int32, c_int64, ctypes.POINTER(ctypes.c_int32))(TORCH.get_dtype)
        for name, dtype in list(vars(torch).items()):
            if isinstance(dtype, torch.dtype) and name.startswith(
                ("bool", "int", "uint", "float", "bfloat", "complex")
            ):
                sample, code = torch.zeros(16, dtype=torch.uint8, device="cpu").view(dtype), ctypes.c_int32()
                get_dtype(handle(sample), code)
                TORCH.dtypes[code.value], TORCH.items[code.value] = id(dtype), dtype.itemsize
    return True


def load_api(torch: Any) -> bool:
    """Fill `TORCH`. False if anything is missing."""
    if not cpython.layouts_match():
        return False
    try:
        symbols = ctypes.CDLL(torch._C.__file__)
        for field, symbol in _SYMBOLS.items():
            setattr(TORCH, field, ctypes.cast(symbols[symbol], ctypes.c_void_p).value)
        forward_ad = vars(torch.autograd.forward_ad)
        if type(forward_ad.get("_current_level")) is not int or not _probe(torch):
            return False
    except AttributeError:
        return False
    TORCH.tensor_type, TORCH.parameter_type = id(torch.Tensor), id(torch.nn.Parameter)
    TORCH.forward_ad, TORCH.level_name = id(keep_forever(forward_ad)), id(keep_forever("_current_level"))
    return True

"""All that the compiled entry assumes of PyTorch.

Shapes, allocation and threads go through its stable C interface. What that leaves out comes from a few exported
C++ functions, and from the dispatch keys of a tensor, whose place is found by probing. If anything is missing
there is no library, and tensors take the ordinary path.
"""

import ctypes
from collections.abc import Callable
from ctypes import addressof, c_int64
from functools import cache
from typing import Annotated, Any

from catenate.backends.cpu.entry import cpython
from catenate.backends.cpu.entry.cpython import (
    BUILTINS,
    Object,
    Py_DecRef,
    PyDict_GetItem,
    PyErr_SetNone,
    PyObject_Vectorcall,
    as_index,
    new_reference,
    tuple_of,
    type_of,
)
from catenate.backends.cpu.entry.library import DECLINED, ONE, SEVERAL, UNSURE, Library
from catenate.backends.cpu.job import Job
from catenate.backends.cpu.pool import HUGE_PAGE, adopt
from catenate.core.operands import (
    Extents,
    Operand,
    Operands,
    element_count,
    end_address,
    get_axes,
    is_dense,
    operand_at,
    set_axes,
)
from catenate.core.records import (
    Int32,
    Record,
    Words,
    compiled,
    inlined,
    keep_forever,
    local,
    record,
    unit,
    words_at,
)
from catenate.core.rules import LIKE_TORCH
from catenate.jit import loader
from catenate.jit.declare import address_of, indirect, shared

_DTYPE_CODES = 64
_CPU = 0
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
    dtypes: Annotated[Words, _DTYPE_CODES]  # objects, by code
    items: Annotated[Words, _DTYPE_CODES]


TORCH = shared(Torch)
_HANDLE = ctypes.sizeof(Object)  # a tensor object holds its `at::Tensor` right after the header


@indirect
def _query(function: int, handle: int, answer: Words) -> Int32: ...
@indirect
def _ask(function: int, handle: int) -> int: ...
@indirect
def _empty_strided(
    function: int, rank: int, shape: Words, strides: Words, dtype: Int32, device: Int32, index: Int32, handle: Words
) -> Int32: ...


Answer = c_int64 * 1
Triple = c_int64 * 3


@inlined
def _get(function: int, handle: int) -> int:
    answer = local(Answer)
    answer[0] = 0
    _query(function, handle, answer)
    return answer[0]


@inlined
def _is_true(function: int, handle: int) -> bool:
    return _ask(function, handle) & 0xFF != 0


@compiled
def _is_watched() -> bool:
    """Whether a tracer, a mode or forward differentiation would miss a raw write."""
    return (
        _ask(TORCH.dispatch_mode_count, 0) != 0
        or _is_true(TORCH.has_function_mode, 0)
        or words_at(_ask(TORCH.tracing_state, 0))[0] != 0
        or as_index(PyDict_GetItem(TORCH.forward_ad, TORCH.level_name)) >= 0
    )


@compiled
def _repeats_elements(operand: Operand) -> bool:
    for k in range(operand.rank):  # noqa: SIM110 - generators do not compile
        if operand.axes[k].stride == 0 and operand.axes[k].extent > 1:
            return True
    return False


@inlined
def _leaves_storage(operand: Operand, handle: int) -> bool:
    """A storage can be shrunk under its tensors, or refuse to give its address."""
    reach = _get(TORCH.get_storage_offset, handle) * operand.item + end_address(operand) - operand.data
    return (operand.data == 0 or reach > _get(TORCH.get_storage_size, handle)) and element_count(operand) > 0


@compiled
def _describe(arrays: Words, table: Operands, writable: bool) -> int:
    if _is_watched():
        return DECLINED
    tracks = _is_true(TORCH.grad_is_enabled, 0)
    largest = 0
    table.dense = True
    table.uniform = True
    table.tracked = False
    for index in range(table.count):
        if type_of(arrays[index]) != TORCH.tensor_type and type_of(arrays[index]) != TORCH.parameter_type:
            return DECLINED
        handle = arrays[index] + _HANDLE
        implementation = words_at(handle)[0]
        keys = words_at(implementation)[TORCH.keys_word]
        if keys != TORCH.plain_keys and (writable or keys != TORCH.inference_keys):
            return DECLINED
        if writable and words_at(implementation)[TORCH.version_word] == 0:  # PyTorch would throw on the write
            return DECLINED
        table.tracked |= tracks and _is_true(TORCH.requires_grad, implementation)
        code = _get(TORCH.get_dtype, handle) & _DTYPE_CODES - 1
        rank = _get(TORCH.get_dim, handle)
        operand = operand_at(table, index)
        operand.data = _get(TORCH.get_mutable_data if writable else TORCH.get_const_data, handle)
        operand.owner = arrays[index]
        operand.dtype = TORCH.dtypes[code]
        operand.item = TORCH.items[code]
        operand.transform = 0
        if operand.item == 0:
            return DECLINED
        if table.dtype == 0:
            table.dtype = operand.dtype
        table.uniform &= operand.dtype == table.dtype
        largest = max(largest, rank)
        if rank <= table.capacity:
            shape = words_at(_get(TORCH.get_sizes, handle))
            set_axes(operand, rank, shape, words_at(_get(TORCH.get_strides, handle)), operand.item)
            table.dense &= is_dense(operand)
            if _leaves_storage(operand, handle):
                PyErr_SetNone(BUILTINS.exception_type)  # so that the call goes to Python, and not on to PyTorch
                return DECLINED
            if writable and _repeats_elements(operand):
                return DECLINED
    return DECLINED if writable and table.tracked else largest


@compiled
def _allocate(operand: Operand) -> int:
    shape = local(Extents)
    strides = local(Extents)
    get_axes(operand, shape, strides, operand.item)
    code = 0
    while code < _DTYPE_CODES - 1 and TORCH.dtypes[code] != operand.dtype:
        code += 1
    handle = local(Answer)
    if TORCH.dtypes[code] != operand.dtype:
        return 0
    if _empty_strided(TORCH.empty_strided, operand.rank, shape, strides, code, _CPU, -1, handle):
        return 0
    operand.data = _get(TORCH.get_mutable_data, handle[0])
    tensor = _ask(TORCH.wrap, handle[0])
    _ask(TORCH.delete_tensor, handle[0])
    size = element_count(operand) * operand.item
    if size >= HUGE_PAGE:
        adopt(operand.data, size)
    return tensor


@compiled
def _count_owners(pieces: Operands) -> int:
    first = 0
    for index in range(pieces.count):
        piece = operand_at(pieces, index)
        storage = words_at(words_at(piece.owner + _HANDLE)[0])[TORCH.storage_word]
        if element_count(piece) == 0 or (first and storage != first):
            return SEVERAL if element_count(piece) else UNSURE
        first = storage
    return ONE


@compiled
def _call_with_axes(function: int, tensor: int, operand: Operand) -> int:
    values = local(Triple)
    values[0] = new_reference(tensor)
    shape = local(Extents)
    strides = local(Extents)
    get_axes(operand, shape, strides, operand.item)
    values[1] = tuple_of(shape, operand.rank)
    values[2] = tuple_of(strides, operand.rank) if values[1] else 0
    result = PyObject_Vectorcall(function, addressof(values), 3, 0) if values[2] else 0
    for index in range(3):
        Py_DecRef(values[index])
    return result


@compiled
def _view(pieces: Operands, operand: Operand) -> int:
    return _call_with_axes(TORCH.as_strided, operand_at(pieces, 0).owner, operand)


@compiled
def _resize(tensor: int, operand: Operand) -> bool:
    result = _call_with_axes(TORCH.resize, tensor, operand)
    Py_DecRef(result)
    return result != 0


@compiled
def _written(tensor: int) -> None:
    _ask(TORCH.bump_version, tensor + _HANDLE)


@compiled
def _share_threads(job: Job) -> None:
    """PyTorch's threads spin after each operator, so a helper of our own would only fight them for a core."""
    count = local(Answer)
    count[0] = 0
    _ask(TORCH.get_num_threads, addressof(count))
    job.threads = min(job.threads, max(1, count[0]))
    job.foreign_team = TORCH.parallel_for


@unit
def _fill_in(library: Library) -> None:
    library.describe = address_of(_describe)
    library.allocate = address_of(_allocate)
    library.count_owners = address_of(_count_owners)
    library.make_view = address_of(_view)
    library.resize = address_of(_resize)
    library.written = address_of(_written)
    library.share_threads = address_of(_share_threads)


def _probe(torch: Any) -> bool:
    def handle(tensor: Any) -> int:
        return id(tensor) + _HANDLE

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


@cache
def library(resize: Callable[..., None]) -> Library | None:
    import torch

    if not cpython.layouts_match():
        return None
    try:
        symbols = ctypes.CDLL(torch._C.__file__)
        for field, symbol in _SYMBOLS.items():
            setattr(TORCH, field, ctypes.cast(symbols[symbol], ctypes.c_void_p).value)
        forward_ad = vars(torch.autograd.forward_ad)
        if type(forward_ad.get("_current_level")) is not int or not _probe(torch):
            return None
    except AttributeError:
        return None
    TORCH.tensor_type, TORCH.parameter_type = id(torch.Tensor), id(torch.nn.Parameter)
    TORCH.forward_ad, TORCH.level_name = id(keep_forever(forward_ad)), id(keep_forever("_current_level"))
    result = Library(
        array_type=TORCH.tensor_type,
        other_type=TORCH.parameter_type,
        memory_order=LIKE_TORCH,
        runs_python=True,
        takes_anything=True,
    )
    joins = torch.cat, torch.stack, None, torch.hstack, torch.vstack, torch.dstack, torch.column_stack
    result.joins[:] = [id(join) if join else 0 for join in keep_forever(joins)]
    TORCH.as_strided, TORCH.resize = map(id, keep_forever((torch.Tensor.as_strided, resize)))
    loader.native(_fill_in)(result)
    return result

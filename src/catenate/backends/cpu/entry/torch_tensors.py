"""PyTorch as a `Library` of the compiled entry."""

from collections.abc import Callable
from ctypes import addressof, c_int64
from functools import cache

from catenate.backends.cpu.entry.cpython import (
    BUILTINS,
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
from catenate.backends.cpu.entry.torch_api import (
    DTYPE_CODES,
    HANDLE,
    TORCH,
    Answer,
    ask,
    empty_strided,
    get,
    is_true,
    load_api,
)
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
    Words,
    compiled,
    inlined,
    keep_forever,
    local,
    unit,
    words_at,
)
from catenate.core.rules import LIKE_TORCH
from catenate.jit import loader
from catenate.jit.declare import address_of

_CPU = 0
Triple = c_int64 * 3


@compiled
def _is_watched() -> bool:
    """Whether a tracer, a mode or forward differentiation would miss a raw write."""
    return (
        ask(TORCH.dispatch_mode_count, 0) != 0
        or is_true(TORCH.has_function_mode, 0)
        or words_at(ask(TORCH.tracing_state, 0))[0] != 0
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
    reach = get(TORCH.get_storage_offset, handle) * operand.item + end_address(operand) - operand.data
    return (operand.data == 0 or reach > get(TORCH.get_storage_size, handle)) and element_count(operand) > 0


@compiled
def _describe(arrays: Words, table: Operands, writable: bool) -> int:
    if _is_watched():
        return DECLINED
    tracks = is_true(TORCH.grad_is_enabled, 0)
    largest = 0
    table.dense = True
    table.uniform = True
    table.tracked = False
    for index in range(table.count):
        if type_of(arrays[index]) != TORCH.tensor_type and type_of(arrays[index]) != TORCH.parameter_type:
            return DECLINED
        handle = arrays[index] + HANDLE
        implementation = words_at(handle)[0]
        keys = words_at(implementation)[TORCH.keys_word]
        if keys != TORCH.plain_keys and (writable or keys != TORCH.inference_keys):
            return DECLINED
        if writable and words_at(implementation)[TORCH.version_word] == 0:  # PyTorch would throw on the write
            return DECLINED
        table.tracked |= tracks and is_true(TORCH.requires_grad, implementation)
        code = get(TORCH.get_dtype, handle) & DTYPE_CODES - 1
        rank = get(TORCH.get_dim, handle)
        operand = operand_at(table, index)
        operand.data = get(TORCH.get_mutable_data if writable else TORCH.get_const_data, handle)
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
            shape = words_at(get(TORCH.get_sizes, handle))
            set_axes(operand, rank, shape, words_at(get(TORCH.get_strides, handle)), operand.item)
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
    while code < DTYPE_CODES - 1 and TORCH.dtypes[code] != operand.dtype:
        code += 1
    handle = local(Answer)
    if TORCH.dtypes[code] != operand.dtype:
        return 0
    if empty_strided(TORCH.empty_strided, operand.rank, shape, strides, code, _CPU, -1, handle):
        return 0
    operand.data = get(TORCH.get_mutable_data, handle[0])
    tensor = ask(TORCH.wrap, handle[0])
    ask(TORCH.delete_tensor, handle[0])
    size = element_count(operand) * operand.item
    if size >= HUGE_PAGE:
        adopt(operand.data, size)
    return tensor


@compiled
def _count_owners(pieces: Operands) -> int:
    first = 0
    for index in range(pieces.count):
        piece = operand_at(pieces, index)
        storage = words_at(words_at(piece.owner + HANDLE)[0])[TORCH.storage_word]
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
    ask(TORCH.bump_version, tensor + HANDLE)


@compiled
def _share_threads(job: Job) -> None:
    """PyTorch's threads spin after each operator, so a helper of our own would only fight them for a core."""
    count = local(Answer)
    count[0] = 0
    ask(TORCH.get_num_threads, addressof(count))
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


@cache
def library(resize: Callable[..., None]) -> Library | None:
    import torch

    if not load_api(torch):
        return None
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

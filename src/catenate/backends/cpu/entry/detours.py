"""Ways round what stopped the entry, where going through Python would cost more than the call's own work.

They are compiled only once a call has been declined. Each returns the result, or 0 to go on in Python.
"""

from ctypes import addressof, sizeof

from catenate.backends.cpu.entry.arguments import (
    ARRAYS,
    COPY,
    DTYPE,
    OUT,
    SLOT_COUNT,
    Arguments,
    Signature,
    has_options,
)
from catenate.backends.cpu.entry.call import (
    MISSHAPEN_OUT,
    OVERLAP,
    TRACKED,
    UNREAD,
    UNSERVED,
    Call,
    begin_call,
    end_call,
    library_of,
)
from catenate.backends.cpu.entry.cpython import (
    BUILTINS,
    Py_DecRef,
    PyErr_Occurred,
    PyTuple_New,
    is_sequence,
    items_of,
    length_of,
)
from catenate.backends.cpu.entry.hand_over import join_by_kind, join_by_library, join_tracked, split_tracked
from catenate.backends.cpu.entry.join import describe_inputs, try_join
from catenate.backends.cpu.entry.library import LIBRARIES, ONE, SEVERAL, count_owners, make_view, resize
from catenate.backends.cpu.entry.numpy_dtypes import hold_references
from catenate.backends.cpu.entry.respelling import release, respell
from catenate.backends.cpu.entry.split import try_split
from catenate.backends.cpu.job import ANY_KERNEL, ANY_LAUNCH
from catenate.backends.cpu.system import memcpy
from catenate.core.operands import element_count, operand_at
from catenate.core.records import Words, compiled, local, unit
from catenate.core.rules import CONCAT, FINE, added_axis, arrange, join_shape
from catenate.core.views import ODD_GAP, fit_view

_SIGNATURE_BYTES = sizeof(Signature)


@compiled
def _start_over(call: Call) -> None:
    end_call(call)
    begin_call(call)


@compiled
def _join_again(call: Call, signature: Signature, arguments: Words) -> int:
    _start_over(call)
    return try_join(call, signature, arguments)


@compiled
def _join_as_view(call: Call, signature: Signature, arguments: Words) -> int:
    """`copy` is False or None."""
    pieces, whole = call.pieces, call.whole
    _start_over(call)
    if arguments[OUT] or has_options(arguments) or not describe_inputs(call, signature, arguments):
        return 0
    if not pieces.uniform or pieces.tracked or join_shape(pieces, call.seam, whole) != FINE:
        return 0
    whole.dtype, whole.item = pieces.dtype, operand_at(pieces, 0).item
    verdict = fit_view(pieces, call.seam, whole)
    fits = (verdict == FINE) | (verdict == ODD_GAP)
    owners = count_owners(library_of(call).count_owners, pieces) if fits else SEVERAL
    if owners == ONE and verdict == FINE:
        return make_view(library_of(call).make_view, pieces, whole)
    if owners != SEVERAL or arguments[COPY] != BUILTINS.none:
        return 0
    arguments[COPY] = 0
    return _join_again(call, signature, arguments)


@compiled
def _join_by_way_of_a_copy(call: Call, signature: Signature, arguments: Words) -> int:
    out = arguments[OUT]
    arguments[OUT], arguments[DTYPE] = 0, call.whole.dtype
    if call.recipe == 0 and call.pieces.uniform:
        arguments[DTYPE] = 0
    apart = _join_again(call, signature, arguments)
    arrays = PyTuple_New(1) if apart else 0
    if arrays == 0:
        Py_DecRef(apart)
        return 0
    items_of(arrays)[0] = apart
    copying = local(Signature)
    memcpy(addressof(copying), addressof(signature), _SIGNATURE_BYTES)
    copying.form, copying.kernel, copying.expected.count = CONCAT, ANY_KERNEL, 0
    for slot in range(SLOT_COUNT):
        arguments[slot] = arrays if slot == ARRAYS else out if slot == OUT else 0
    result = _join_again(call, copying, arguments)
    Py_DecRef(arrays)
    return result


@compiled
def _join_into_empty(call: Call, signature: Signature, arguments: Words) -> int:
    """PyTorch resizes an empty `out` that is not an input."""
    joined, function = call.joined, library_of(call).resize
    if function == 0 or element_count(call.whole):
        return 0
    for index in range(call.pieces.count):
        if operand_at(call.pieces, index).owner == arguments[OUT]:
            return 0
    joined.item = call.whole.item
    arrange(joined, call.pieces, call.memory_order, added_axis(call.seam))
    return _join_again(call, signature, arguments) if resize(function, arguments[OUT], joined) else 0


@compiled
def _join_elsewhere(function: int, call: Call, signature: Signature, arguments: Words) -> int:
    arrays = arguments[ARRAYS]
    if call.obstacle == TRACKED:
        is_free = signature.kernel == ANY_KERNEL and signature.launch == ANY_LAUNCH
        return join_tracked(call, arguments) if is_free else 0
    if signature.expected.count or not is_sequence(arrays) or length_of(arrays) == 0:
        return 0
    if call.library == 0:
        return join_by_kind(function, signature.form, arguments)
    if library_of(call).takes_anything or call.obstacle == UNSERVED or hold_references(arrays):
        return join_by_library(call, arguments)
    return 0


@unit
def detour_join(function: int, call: Call, signature: Signature, arguments: Words) -> int:
    if LIBRARIES.off or PyErr_Occurred():
        return 0
    made = local(Arguments)
    is_respelled = respell(arguments, signature.form, made, call.obstacle == UNREAD)
    result = _join_again(call, signature, arguments) if is_respelled else 0
    if result == 0 and not PyErr_Occurred() and arguments[COPY]:
        result = _join_as_view(call, signature, arguments)
    if result == 0 and not PyErr_Occurred() and arguments[COPY] == 0:
        if call.obstacle == OVERLAP:
            result = _join_by_way_of_a_copy(call, signature, arguments)
        elif call.obstacle == MISSHAPEN_OUT:
            result = _join_into_empty(call, signature, arguments)
        else:
            result = _join_elsewhere(function, call, signature, arguments)
    release(made)
    return result


@unit
def detour_split(function: int, call: Call, signature: Signature, arguments: Words) -> int:
    if LIBRARIES.off or PyErr_Occurred():
        return 0
    made = local(Arguments)
    result = 0
    if respell(arguments, signature.form, made, call.obstacle == UNREAD):
        _start_over(call)
        result = try_split(call, signature, arguments)
    if result == 0 and not PyErr_Occurred() and call.obstacle == TRACKED:
        result = split_tracked(call, arguments)
    release(made)
    return result

"""Passes a call that the entry will not run straight to the arrays' library or to a hook.

Each function returns the result, or 0 to go on in Python, which words errors and log lines.
"""

import logging
from ctypes import addressof, c_int64

from catenate.backends.cpu.entry.arguments import ARRAYS, AXIS, OUT, axis_of, has_options
from catenate.backends.cpu.entry.call import Call, library_of, scratch
from catenate.backends.cpu.entry.cpython import (
    BUILTINS,
    NOT_AN_INDEX,
    Py_DecRef,
    PyDict_GetItem,
    PyLong_FromSsize_t,
    PyObject_Vectorcall,
    all_of_type,
    items_of,
    tuple_of,
    type_of,
)
from catenate.backends.cpu.entry.respelling import call_with
from catenate.core import hooks
from catenate.core.errors import logger
from catenate.core.operands import element_count, operand_at
from catenate.core.records import WORD, Record, Words, compiled, keep_forever, local, record, words_at
from catenate.core.rules import FLAT, STACK, outer_count, repays_python
from catenate.jit.declare import shared

Four = c_int64 * 4


@record
class Helpers(Record):
    usual_joins: int
    tracked_joins: int
    tracked_splits: int
    is_enabled_for: int
    debug_level: int


_HELPERS = (
    *(hooks.USUAL_JOINS, hooks.TRACKED_JOINS, hooks.TRACKED_SPLITS),
    *(logger().isEnabledFor, logging.DEBUG),
)
HELPERS = shared(Helpers)
Helpers.__init__(HELPERS, *map(id, keep_forever(_HELPERS)))


@compiled
def _is_logged() -> bool:
    answer = call_with(HELPERS.is_enabled_for, HELPERS.debug_level, 0)
    Py_DecRef(answer)
    return answer != BUILTINS.false


@compiled
def _ask_hook(table: int, kind: int, first: int, second: int, third: int, fourth: int) -> int:
    hook = PyDict_GetItem(table, kind)
    values = local(Four)
    values[0], values[1], values[2], values[3] = first, second, third, fourth
    result = PyObject_Vectorcall(hook, addressof(values), 4, 0) if hook else 0
    if result == BUILTINS.none:
        Py_DecRef(result)
        return 0
    return result


@compiled
def _axis_or_zero(arguments: Words) -> int:
    return arguments[AXIS] if arguments[AXIS] else BUILTINS.zero


@compiled
def join_by_library(call: Call, arguments: Words) -> int:
    function = library_of(call).joins[call.seam.form]
    if function == 0 or arguments[OUT] or has_options(arguments) or _is_logged():
        return 0
    return call_with(function, arguments[ARRAYS], arguments[AXIS])


@compiled
def join_by_kind(function: int, form: int, arguments: Words) -> int:
    arrays = arguments[ARRAYS]
    if form > STACK or has_options(arguments) or axis_of(arguments) == NOT_AN_INDEX:
        return 0
    kind = type_of(items_of(arrays)[0])
    if not all_of_type(arrays, kind):
        return 0
    out = arguments[OUT] if arguments[OUT] else BUILTINS.none
    return _ask_hook(HELPERS.usual_joins, kind, function, arrays, _axis_or_zero(arguments), out)


@compiled
def join_tracked(call: Call, arguments: Words) -> int:
    form, size = call.seam.form, element_count(call.joined) * call.whole.item
    repays = repays_python(size, call.pieces.count, outer_count(call.joined, call.seam.axis))
    if form > FLAT or not (repays or has_options(arguments)):
        return join_by_library(call, arguments)
    if arguments[OUT]:
        return 0
    options = items_of(call.recipe)[1] if call.recipe else BUILTINS.none
    number = PyLong_FromSsize_t(form)  # too small to need memory
    kind = library_of(call).array_type
    result = _ask_hook(HELPERS.tracked_joins, kind, number, arguments[ARRAYS], _axis_or_zero(arguments), options)
    Py_DecRef(number)
    return result


@compiled
def split_tracked(call: Call, arguments: Words) -> int:
    whole, pieces, axis = call.whole, call.pieces, call.seam.axis
    size = element_count(whole) * whole.item
    repays = repays_python(size, pieces.count, outer_count(whole, axis))
    if size == 0 or arguments[OUT] or has_options(arguments) or (not repays and _is_logged()):
        return 0
    count = 0 if call.seam.form == STACK else pieces.count
    numbers = scratch(call, count * WORD)
    for index in range(count if numbers else 0):
        words_at(numbers)[index] = operand_at(pieces, index).axes[axis].extent
    lengths = tuple_of(words_at(numbers), count) if numbers else 0
    kind, worth = library_of(call).array_type, BUILTINS.true if repays else BUILTINS.false
    result = (
        _ask_hook(HELPERS.tracked_splits, kind, arguments[ARRAYS], _axis_or_zero(arguments), lengths, worth)
        if lengths
        else 0
    )
    Py_DecRef(lengths)
    return result

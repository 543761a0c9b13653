"""Passes a plain join straight to the arrays' own library, where a detour through Python would cost too much."""

import logging
from ctypes import addressof, c_int64

from catenate.backends.cpu.entry.arguments import ARRAYS, AXIS, OUT, Signature, has_options
from catenate.backends.cpu.entry.call import Call, library_of
from catenate.backends.cpu.entry.cpython import BUILTINS, Py_DecRef, PyErr_Occurred, PyObject_Vectorcall
from catenate.core.records import Record, Words, keep_forever, local, record, unit
from catenate.core.rules import CONCAT, STACK
from catenate.jit.declare import shared

Pair = c_int64 * 2


@record
class Logger(Record):
    is_enabled_for: int
    debug_level: int


LOGGER = shared(Logger)
LOGGER.is_enabled_for = id(keep_forever(logging.getLogger("catenate").isEnabledFor))
LOGGER.debug_level = id(logging.DEBUG)


@unit
def hand_over(call: Call, signature: Signature, arguments: Words) -> int:
    """The library's result, or 0 to go on in Python, which words errors and log lines."""
    if call.library == 0 or call.needs_python or signature.expected.count or PyErr_Occurred():
        return 0
    library = library_of(call)
    function = library.concat if call.seam.form == CONCAT else library.stack if call.seam.form == STACK else 0
    if function == 0 or arguments[OUT] or has_options(arguments):
        return 0
    values = local(Pair)
    values[0] = LOGGER.debug_level
    is_logged = PyObject_Vectorcall(LOGGER.is_enabled_for, addressof(values), 1, 0)
    Py_DecRef(is_logged)
    if is_logged != BUILTINS.false:
        return 0
    values[0] = arguments[ARRAYS]
    values[1] = arguments[AXIS]
    return PyObject_Vectorcall(function, addressof(values), 2 if arguments[AXIS] else 1, 0)

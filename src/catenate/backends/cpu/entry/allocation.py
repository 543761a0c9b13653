"""Lets Python allocate a result as the compiled entry does, from the pool."""

from typing import Any

from catenate.backends.cpu.entry.cpython import BUILTINS, PyErr_Clear, new_reference
from catenate.backends.cpu.entry.library import Library, allocate
from catenate.core.operands import Operand
from catenate.core.records import unit
from catenate.core.spec import Spec
from catenate.jit.loader import native, take_reference


@unit
def _allocate_or_none(library: Library, operand: Operand) -> int:
    array = allocate(library.allocate, operand)
    PyErr_Clear()
    return array if array else new_reference(BUILTINS.none)


def allocate_through(library: Library, spec: Spec) -> Any:
    """None after a failure, which the library's own allocator words better."""
    operand = spec.as_operand()
    operand.dtype = id(spec.dtype)
    return take_reference(native(_allocate_or_none)(library, operand))

"""What the compiled entry needs of an array library, and the libraries that it knows so far."""

from ctypes import Array
from typing import Annotated

from catenate.core.operands import Operand, Operands
from catenate.core.records import Record, Words, inlined, record
from catenate.jit.declare import indirect, shared

DECLINED = -1


@record
class Library(Record):
    array_type: int
    describe: int  # the addresses of functions with the signatures below
    allocate: int
    memory_order: int
    recipes: int  # a Python callable: see `recipes.py`
    runs_python: bool  # whether allocating may run Python code, which could drop an input


@indirect
def describe(function: int, arrays: Words, table: Operands, writable: bool) -> int:
    """Fill a row per array, and return the largest rank or DECLINED.

    Rows get their axes only if those fit. `table.dtype` is the dtype to compare with, or 0 for the first row's.
    """


@indirect
def allocate(function: int, operand: Operand) -> int:
    """A new array with the operand's dtype and axes, which sets `operand.data`; or 0 with an exception."""


@record
class Libraries(Record):
    count: int
    rows: Annotated[Array[Library], 8]


LIBRARIES = shared(Libraries)


@inlined
def library_number(array_type: int) -> int:
    for number in range(LIBRARIES.count):
        if LIBRARIES.rows[number].array_type == array_type:
            return number
    return DECLINED

"""What the compiled entry needs of an array library, and the libraries that it knows so far."""

from ctypes import Array
from typing import Annotated

from catenate.backends.cpu.job import Job
from catenate.core.operands import Operand, Operands
from catenate.core.records import Record, Words, record
from catenate.jit.declare import indirect, shared

DECLINED = -1


@record
class Library(Record):
    array_type: int
    other_type: int
    describe: int  # the addresses of functions with the signatures below
    allocate: int
    written: int  # these two may be 0
    share_threads: int
    concat: int  # the library's own functions, where a declined call is best passed straight to them; or 0
    stack: int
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


@indirect
def written(function: int, array: int) -> None:
    """Tell the library that an array of the caller's has changed."""


@indirect
def share_threads(function: int, job: Job) -> None:
    """Make a job keep to the library's threads."""


@record
class Libraries(Record):
    count: int
    off: bool
    rows: Annotated[Array[Library], 8]


LIBRARIES = shared(Libraries)

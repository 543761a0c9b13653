"""What the compiled entry needs of an array library, and the libraries that it knows so far."""

from ctypes import Array
from typing import Annotated

from catenate.backends.cpu.job import Job
from catenate.core.operands import Operand, Operands
from catenate.core.records import Record, Words, record
from catenate.core.rules import SPLIT
from catenate.jit.declare import indirect, shared

DECLINED = -1
ONE, SEVERAL, UNSURE = range(3)


@record
class Library(Record):
    array_type: int
    other_type: int
    describe: int  # the addresses of functions with the signatures below
    allocate: int
    written: int  # these two may be 0
    share_threads: int
    count_owners: int
    make_view: int
    resize: int  # may be 0
    joins: Annotated[Words, SPLIT]  # by form, the library's own function or 0
    takes_anything: bool  # whether those give the right answer for every list that the entry declines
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


@indirect
def count_owners(function: int, pieces: Operands) -> int:
    """How many buffers the pieces lie in: ONE, SEVERAL or UNSURE."""


@indirect
def make_view(function: int, pieces: Operands, operand: Operand) -> int:
    """A new view of the pieces' one buffer, as `operand` says; or 0."""


@indirect
def resize(function: int, array: int, operand: Operand) -> bool:
    """Give an empty array the operand's axes."""


@record
class Libraries(Record):
    count: int
    off: bool
    rows: Annotated[Array[Library], 8]


LIBRARIES = shared(Libraries)

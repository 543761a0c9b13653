"""C structs, and the few ways to reach them, for functions that run both as Python and as machine code.

A function marked `@compiled` keeps to integers, records and calls to other marked functions. It is
still an ordinary function, so the rules can run without a compiler.
"""

import ctypes
import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, TypeAlias, TypeVar, get_args, get_origin

Record = ctypes.Structure
Int8: TypeAlias = Annotated[int, ctypes.c_int8]
Int32: TypeAlias = Annotated[int, ctypes.c_int32]
Words: TypeAlias = ctypes.Array[ctypes.c_int64]
Bytes: TypeAlias = ctypes.Array[ctypes.c_int8]

WORD = 8

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


def c_type(annotation: Any) -> Any:
    """The ctypes type of a field, parameter or result. `Annotated[Words, n]` is n words held in place."""
    if get_origin(annotation) is Annotated:
        base, detail = get_args(annotation)
        return get_args(base)[0] * detail if isinstance(detail, int) else detail
    if get_origin(annotation) is ctypes.Array:
        return ctypes.POINTER(get_args(annotation)[0])
    return ctypes.c_int64 if annotation in (int, bool) else annotation


def record(cls: type[T]) -> type[T]:
    """Lay out a `Record` from its annotations."""
    fields = [(name, c_type(annotation)) for name, annotation in inspect.get_annotations(cls).items()]
    cls._fields_ = fields  # type: ignore[attr-defined]
    return cls


def offset_of(kind: type, field: str) -> int:
    return int(getattr(kind, field).offset)


def at(kind: type[T], address: int) -> T:
    """The record that lies at `address`."""
    return kind.from_address(address)  # type: ignore[attr-defined,no-any-return]


def local(kind: type[T]) -> T:
    """A record or array on the stack. In compiled code it starts uninitialised."""
    return kind()


_UNBOUNDED_WORDS = ctypes.c_int64 * (1 << 40)


def words_at(address: int) -> Words:
    return at(_UNBOUNDED_WORDS, address)


@functools.cache
def python_api(name: str, result: Any, *parameters: Any) -> Any:
    """A C function with a signature of our own. Other libraries set theirs on the attributes of `pythonapi`."""
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


def keep_forever(thing: T) -> T:
    """Never free an object that machine code points into, not even as the interpreter exits."""
    python_api("Py_IncRef", None, ctypes.py_object)(thing)
    return thing


def compiled(function: F) -> F:
    """Compiled code may call this function."""
    function.linkage = "internal"  # type: ignore[attr-defined]
    return function


def inlined(function: F) -> F:
    """Like `compiled`, and always copied into its caller."""
    function.linkage = "inline"  # type: ignore[attr-defined]
    return function


def unit(function: F) -> F:
    """Like `compiled`, but built, cached and loaded on its own, and callable from Python by address."""
    function.linkage = "unit"  # type: ignore[attr-defined]
    return function

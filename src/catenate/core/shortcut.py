"""Callables whose calls can be redirected to machine code, with no Python frame in between.

CPython calls an object through the function pointer at its type's `__vectorcalloffset__`, and through
`__call__` while that pointer is null. Tracers such as `torch.compile` read `__call__`, so they see Python.
"""

import ctypes
import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from catenate.core.records import WORD, F, keep_forever, python_api

C = TypeVar("C", bound=type)

_SSIZE_MEMBER, _READ_ONLY, _MEMBERS_SLOT = 19, 1, 72
_FLAGS_WORD, _HAS_VECTORCALL = 21, 1 << 11


class _Member(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("type", ctypes.c_int),
        ("offset", ctypes.c_ssize_t),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


class _Slot(ctypes.Structure):
    _fields_ = (("slot", ctypes.c_int), ("value", ctypes.c_void_p))


class _TypeSpec(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("size", ctypes.c_int),
        ("item_size", ctypes.c_int),
        ("flags", ctypes.c_uint),
        ("slots", ctypes.POINTER(_Slot)),
    )


class Redirectable:
    """`_entry` is the address of the machine code, or 0, and `_context` an address for it to read."""

    _entry: int
    _context: int


def redirectable(base: C) -> C:
    """Give the instances of a `Redirectable` class their two pointers."""
    start = base.__basicsize__
    members = (_Member * 4)(
        _Member(b"__vectorcalloffset__", _SSIZE_MEMBER, start, _READ_ONLY, None),
        _Member(b"_entry", _SSIZE_MEMBER, start, 0, None),
        _Member(b"_context", _SSIZE_MEMBER, start + WORD, 0, None),
    )
    slots = (_Slot * 2)(_Slot(_MEMBERS_SLOT, ctypes.addressof(keep_forever(members))))
    name = f"{base.__module__}.{base.__name__}".encode()
    spec = keep_forever(_TypeSpec(name, start + 2 * WORD, 0, 0, slots))
    derive = python_api("PyType_FromSpecWithBases", ctypes.py_object, ctypes.POINTER(_TypeSpec), ctypes.py_object)
    derived = derive(spec, (base,))
    # A debug build refuses the flag in a spec that inherits its `__call__`.
    flags = ctypes.c_ulong.from_address(id(derived) + _FLAGS_WORD * WORD)
    if flags.value == derived.__flags__:
        flags.value |= _HAS_VECTORCALL
    derived.__doc__ = base.__doc__
    return cast(C, derived)


@redirectable
class Function(Redirectable):
    """A public function."""

    __wrapped__: Callable[..., Any]
    __name__: str

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.__wrapped__(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> "Function":
        """With this, `help` and `inspect` take it for a routine."""
        return self

    def __reduce__(self) -> Any:
        owner = getattr(self.__wrapped__, "__self__", None)
        return self.__name__ if owner is None else (getattr, (owner, self.__name__))

    def __repr__(self) -> str:
        return f"<function catenate.{self.__name__}>"


def public(function: F) -> F:
    return cast(F, Function(function))

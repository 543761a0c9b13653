"""Process-wide settings, and their defaults from the environment."""

import operator
import os
from collections.abc import Callable
from functools import cache
from typing import NamedTuple, Self

FIRST_PROCESS = os.getpid()  # any other is a fork of it
SMALLEST_POOLED = 64 << 10  # the C library recycles smaller blocks well
MAX_THREADS = 64

# A copy saturates the memory bus long before it has used every core of a large machine.
_MOST_DEFAULT_THREADS = 16


class Values(NamedTuple):
    threads: int
    pool_bytes: int
    cache_size: int


_RANGES = {"threads": (1, MAX_THREADS), "pool_bytes": (0, 1 << 62), "cache_size": (0, 1 << 30)}
_chosen: dict[str, int] = {}
_followers: list[Callable[[Values], None]] = []


def _checked(name: str, value: int, origin: str) -> int:
    low, high = _RANGES[name]
    if not low <= value <= high:
        raise ValueError(f"{origin} is {value}, but must lie between {low} and {high}")
    return value


def _from_environment(name: str, default: int) -> int:
    variable = f"CATENATE_{name.upper()}"
    text = os.environ.get(variable, "").strip()
    if text and not text.removeprefix("-").isdecimal():
        raise ValueError(f"{variable} is {text!r}, but must be a whole number")
    return _checked(name, int(text), variable) if text else default


@cache
def _defaults() -> Values:
    from catenate.core import machine

    return Values(
        _from_environment("threads", min(machine.usable_cores(), _MOST_DEFAULT_THREADS)),
        _from_environment("pool_bytes", min(1 << 30, machine.usable_memory() // 16)),
        _from_environment("cache_size", 1024),
    )


def current() -> Values:
    return _defaults()._replace(**_chosen)


def follow(follower: Callable[[Values], None]) -> None:
    """Call `follower` now and after every change."""
    follower(current())
    _followers.append(follower)


def _choose(changes: dict[str, int]) -> None:
    _chosen.update(changes)
    for follower in _followers:
        follower(current())


class settings:
    """Change process-wide settings: for good when called, or until the end of a `with` block.

    `threads` is the most that one call uses, `pool_bytes` the most idle memory kept for later results, and
    `cache_size` the most plans kept. The values in force are attributes.

    >>> with ct.settings(threads=1) as chosen:
    ...     chosen.threads
    1
    """

    def __init__(
        self, *, threads: int | None = None, pool_bytes: int | None = None, cache_size: int | None = None
    ) -> None:
        given = {"threads": threads, "pool_bytes": pool_bytes, "cache_size": cache_size}
        changes = {}
        for name, value in given.items():
            if value is None:
                continue
            if not hasattr(value, "__index__"):
                raise TypeError(f"settings: {name} is {value!r}, but must be a whole number")
            changes[name] = _checked(name, operator.index(value), f"settings: {name}")
        self._previous = {name: getattr(current(), name) for name in changes}
        _choose(changes)
        self.threads, self.pool_bytes, self.cache_size = current()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        _choose(self._previous)

    def __repr__(self) -> str:
        return f"settings(threads={self.threads}, pool_bytes={self.pool_bytes}, cache_size={self.cache_size})"

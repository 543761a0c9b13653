"""The bounded cache of plans. Keys hold specs and options, never arrays."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from catenate.core import settings

T = TypeVar("T")

# A plan's memory grows with its inputs, so the plans of very long lists are not kept.
MOST_CACHED_INPUTS = 4096


def _build(build: Callable[..., T], distinction: Any, *arguments: Any) -> T:
    return build(*arguments)


_cached: Any = None


def _resize(values: settings.Values) -> None:
    global _cached
    if _cached is None or _cached.cache_info().maxsize != values.cache_size:
        _cached = functools.lru_cache(values.cache_size)(_build)


def _cache() -> Any:
    if _cached is None:
        settings.follow(_resize)
    return _cached


def cached(build: Callable[..., T], *arguments: Any, distinction: Any = None, keep: bool = True) -> T:
    """`build(*arguments)`, or what it gave for equal arguments and an equal `distinction`."""
    return _cache()(build, distinction, *arguments) if keep else build(*arguments)


def cache_info() -> Any:
    """The plan cache's `hits`, `misses`, `maxsize` and `currsize`.

    Calls that the compiled entry serves need no plan, and are not counted.

    >>> ct.cache_clear()
    >>> plans = [ct.plan([ct.Spec((4, 2), "int8")] * 2) for _ in range(3)]
    >>> ct.cache_info().hits
    2
    """
    return _cache().cache_info()


def cache_clear() -> None:
    """Forget all cached plans and reset the counts. Plans that are in use keep working.

    >>> ct.cache_clear()
    >>> ct.cache_info().currsize
    0
    """
    _cache().cache_clear()

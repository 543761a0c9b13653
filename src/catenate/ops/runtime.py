"""Loading code early, and giving memory back."""

import sys

from catenate.ops.join import concat, stack
from catenate.ops.split import split


def warmup() -> None:
    """Load the compiled code now and not on the first call, compiling it if the disk cache lacks it.

    >>> ct.warmup()
    """
    for _ in range(2):  # the entry declines lists and ranges, which loads its detours
        stack(split(concat([[0], [0]]), at=range(1, 2)))


def release_memory() -> None:
    """Give the idle memory of the result pool back to the system.

    >>> ct.release_memory()
    """
    if pool := sys.modules.get("catenate.backends.cpu.pool"):
        pool.shrink(0)

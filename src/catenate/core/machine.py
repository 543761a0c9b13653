"""What this process may use of the machine: cores, memory and caches."""

import math
import os
import resource
from collections.abc import Iterator
from functools import cache
from pathlib import Path

CGROUPS = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")
CPUS = Path("/sys/devices/system/cpu")

_TYPICAL_CACHES = {1: 32 << 10, 2: 1 << 20, 3: 16 << 20}


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []


def _numbers(*paths: Path) -> list[int]:
    """The limits in control files, without the ones that say "max" or -1."""
    return [int(word) for path in paths for word in _words(path) if word.isdigit()]


def _control_groups() -> Iterator[Path]:
    """The folders whose limits bind this process, in either version of the hierarchy."""
    for line in _words(MEMBERSHIP):
        controllers, _, name = line.partition(":")[2].partition(":")
        group = Path(name.lstrip("/"))
        for folder in (group, *group.parents):
            yield CGROUPS / controllers / folder


def usable_cores() -> int:
    """The cores in the affinity mask, less what a container's quota withholds."""
    counts = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for group in _control_groups():
        match _numbers(group / "cpu.max", group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us"):
            case [quota, period]:
                counts.append(math.ceil(quota / period))
    return min(counts)


def usable_memory() -> int:
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for group in _control_groups():
        limits += _numbers(group / "memory.max", group / "memory.limit_in_bytes")
    limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return min(limit for limit in limits if limit > 0)


@cache
def cache_bytes() -> dict[int, int]:
    """The size of the data cache at each level, as one core sees it."""
    sizes = {}
    for folder in CPUS.glob("cpu0/cache/index*"):
        match _words(folder / "type") + _words(folder / "level") + _words(folder / "size"):
            case ["Data" | "Unified", level, size]:
                sizes[int(level)] = int(size.removesuffix("K")) << 10
    return _TYPICAL_CACHES | sizes

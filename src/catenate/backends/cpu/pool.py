"""Recycled memory for results and tables. Callers hold the GIL, which is all the locking it has.

Blocks are cut from mappings that ask for huge pages, and come in eight sizes per doubling so that a result a
little larger than the last still finds one. Idle blocks beyond the limit go back to the system, oldest first.
"""

import mmap as flags
import sys
from ctypes import Array, addressof, c_int8
from typing import Annotated

from catenate.backends.cpu.job import LIMITS
from catenate.backends.cpu.system import LINE, bit_length, madvise, mincore, mmap, munmap
from catenate.core import settings
from catenate.core.records import Record, at, compiled, inlined, local, offset_of, record, unit
from catenate.core.settings import SMALLEST_POOLED
from catenate.jit.declare import shared
from catenate.jit.loader import native

_HEADER = LINE
_PAGE = flags.PAGESIZE
HUGE_PAGE = 2 << 20
_USUAL_MAPPING = 64 << 20  # address space only, so that neighbours share the huge page between them
_LARGEST = 1 << 56
_PROTECTION = flags.PROT_READ | flags.PROT_WRITE
_MAPPING = flags.MAP_PRIVATE | flags.MAP_ANONYMOUS
_POPULATE = 23 if sys.platform == "linux" else flags.MADV_WILLNEED  # MADV_POPULATE_WRITE, which Python lacks
_ASK_FOR_HUGE_PAGES = getattr(flags, "MADV_HUGEPAGE", flags.MADV_NORMAL)


@record
class Link(Record):
    """A member or the head of a circular list. A head that is all zero is empty."""

    newer: int
    older: int


@record
class Block(Record):
    by_size: Link
    by_age: Link
    size: int  # with this header


_AGE_LINK_OFFSET = offset_of(Block, "by_age")


@record
class Pool(Record):
    idle_bytes: int
    untouched: int  # the last block handed out, if its pages are new
    last_adopted: int
    cold: int  # the last block adopted, if it is old but not the one that was written last
    spare: int  # what is left of the last mapping
    spare_end: int
    by_age: Link
    by_size: Annotated[Array[Link], 8 * 64]


POOL = shared(Pool)


@compiled
def _push(head: Link, link: Link) -> None:
    link.newer = addressof(head)
    link.older = head.older if head.older else addressof(head)
    at(Link, link.older).newer = addressof(link)
    head.older = addressof(link)


@compiled
def _withdraw(block: Block) -> None:
    at(Link, block.by_size.newer).older = block.by_size.older
    at(Link, block.by_size.older).newer = block.by_size.newer
    at(Link, block.by_age.newer).older = block.by_age.older
    at(Link, block.by_age.older).newer = block.by_age.newer
    POOL.idle_bytes -= block.size


@inlined
def _size_class(size: int) -> int:
    shift = bit_length(size) - 4
    return 8 * shift + (size >> shift) - 8


@compiled
def _drop_spare() -> None:
    if POOL.spare < POOL.spare_end:
        munmap(POOL.spare, POOL.spare_end - POOL.spare)
    POOL.spare = POOL.spare_end


@compiled
def _carve(size: int, least_mapping: int) -> int:
    if POOL.spare + size > POOL.spare_end:
        _drop_spare()
        length = max(least_mapping, size + (-size & HUGE_PAGE - 1))
        start = mmap(0, length + HUGE_PAGE, _PROTECTION, _MAPPING, -1, 0)
        if start == -1:
            return 0
        lead = -start & HUGE_PAGE - 1
        if lead:
            munmap(start, lead)
        munmap(start + lead + length, HUGE_PAGE - lead)
        madvise(start + lead, length, _ASK_FOR_HUGE_PAGES)
        POOL.spare = start + lead
        POOL.spare_end = POOL.spare + length
    POOL.spare += size
    return POOL.spare - size


@unit
def trim(limit: int) -> None:
    """Give back idle blocks until at most `limit` bytes are left."""
    while POOL.idle_bytes > limit:
        block = at(Block, POOL.by_age.newer - _AGE_LINK_OFFSET)
        _withdraw(block)
        munmap(addressof(block), block.size)
    if limit == 0:
        _drop_spare()


@unit
def take(size: int) -> int:
    """The address of `size` bytes that start on a cache line, or 0."""
    if size < 0 or size > _LARGEST:
        return 0
    size = max(size, SMALLEST_POOLED) + _HEADER
    size += -size & max(_PAGE, 1 << bit_length(size) - 4) - 1
    head = POOL.by_size[_size_class(size)]
    if head.older != 0 and head.older != addressof(head):
        address = head.older
        _withdraw(at(Block, address))
        POOL.untouched = 0
        return address + _HEADER
    address = _carve(size, _USUAL_MAPPING)
    if address == 0:
        trim(0)
        address = _carve(size, 0)
    if address == 0:
        return 0
    at(Block, address).size = size
    POOL.untouched = address + _HEADER
    return address + _HEADER


Residence = c_int8 * 1


@compiled
def adopt(address: int, size: int) -> None:
    """Ask for huge pages under a large block that another allocator has just mapped."""
    residence = local(Residence)
    middle = address + size // 2 & -_PAGE
    if mincore(middle, _PAGE, addressof(residence)) == 0 and not residence[0] & 1:
        madvise(address + _PAGE & -_PAGE, size - _PAGE, _ASK_FOR_HUGE_PAGES)
        POOL.untouched = address
    elif address != POOL.last_adopted:
        POOL.cold = address
    POOL.last_adopted = address


@unit
def populate(address: int, size: int) -> None:
    """Fault in new pages with one call, which for small pages is far quicker than one by one."""
    madvise(address & -_PAGE, size + (address & _PAGE - 1), _POPULATE)


@inlined
def capacity(address: int) -> int:
    return at(Block, address - _HEADER).size - _HEADER


@unit
def give_back(address: int) -> None:
    block = at(Block, address - _HEADER)
    if block.size > LIMITS.pool_bytes:
        munmap(addressof(block), block.size)
        return
    _push(POOL.by_size[_size_class(block.size)], block.by_size)
    _push(POOL.by_age, block.by_age)
    POOL.idle_bytes += block.size
    trim(LIMITS.pool_bytes)


def shrink(limit: int) -> None:
    if POOL.spare_end:  # otherwise nothing was ever taken, and there is no need to load code
        native(trim)(limit)


settings.follow(lambda values: shrink(values.pool_bytes))

"""Memory that each thread keeps for its kernels, so that they need little of its stack."""

import ctypes
from ctypes import addressof, sizeof
from typing import Annotated

from catenate.backends.cpu.system import LINE, aligned_alloc, free, pthread_getspecific, pthread_setspecific
from catenate.core.records import Bytes, Record, T, at, compiled, inlined, python_api, record
from catenate.jit.declare import shared

STAGING_BYTES = 64 << 10
CONVERTING_BYTES = 8 << 10
TABLE_BYTES = 16 << 10


@record
class Workspace(Record):
    staging: Annotated[Bytes, STAGING_BYTES]  # where a kernel puts together what it then streams out
    packed: Annotated[Bytes, CONVERTING_BYTES]  # narrow runs, before and after their conversion
    converted: Annotated[Bytes, CONVERTING_BYTES]
    tables: Annotated[Bytes, TABLE_BYTES]  # of the kernel that is running
    work: Annotated[Bytes, TABLE_BYTES]  # of the job that this thread leads


_WORKSPACE_BYTES = sizeof(Workspace)


@record
class WorkspaceKey(Record):
    number: int


KEY = shared(WorkspaceKey)
if python_api("pthread_key_create", ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(
    addressof(KEY), ctypes.pythonapi["free"]
):
    raise MemoryError("the process has no thread-local key left")


def fitting_a_table(kind: type[T]) -> type[T]:
    assert sizeof(kind) <= TABLE_BYTES, f"{kind} would overrun the workspace"  # type: ignore[arg-type]
    return kind


@compiled
def claim_workspace() -> bool:
    """Make sure that this thread has one. It is freed when the thread ends."""
    if pthread_getspecific(KEY.number):
        return True
    address = aligned_alloc(LINE, _WORKSPACE_BYTES)
    if address and pthread_setspecific(KEY.number, address):
        free(address)
        return False
    return address != 0


@inlined
def workspace() -> Workspace:
    return at(Workspace, pthread_getspecific(KEY.number))

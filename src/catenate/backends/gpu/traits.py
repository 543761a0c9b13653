"""What the selector and the generated source need to know of a device."""

from typing import NamedTuple

VECTOR_BYTES = 16  # the widest access of one work item
TILE_BYTES = 16 << 10  # of local memory, before its padding
GPU_GROUP_SIZE = 256


class Traits(NamedTuple):
    name: str
    group_size: int = GPU_GROUP_SIZE  # a power of two
    most_buffers: int | None = None  # per launch; None where a table can hold pointers
    has_doubles: bool = True
    divides_exactly: bool = True  # in float32

    @property
    def is_serial(self) -> bool:
        """A CPU does best with one work item per group, which runs plain loops."""
        return self.group_size == 1

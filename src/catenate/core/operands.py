"""Arrays as the rules and the lowering see them: rows of one integer table."""

from ctypes import Array, addressof, c_int64
from typing import Annotated

from catenate.core.records import WORD, Record, Words, at, compiled, inlined, local, record

MAX_RANK = 64
UNKNOWN = -1  # an extent that a Spec leaves open
SKIPPED = -1  # the address of a piece that nobody wants

Extents = c_int64 * MAX_RANK  # a word per axis

_MOST_PAIRED = 256


@record
class Axis(Record):
    extent: int
    stride: int  # in bytes


@record
class Operand(Record):
    data: int
    owner: int  # the array object, in the compiled entry
    dtype: int  # the dtype object, in the compiled entry
    item: int  # bytes per element
    transform: int  # as in `Move`
    rank: int
    axes: Annotated[Array[Axis], MAX_RANK]


@record
class Operands(Record):
    """A table whose rows are cut short after `capacity` axes."""

    address: int
    count: int
    capacity: int
    dense: bool  # every row is known to be C-contiguous
    dtype: int  # in the compiled entry, the dtype of every row if they are `uniform`
    uniform: bool
    tracked: bool  # in the compiled entry, whether any row needs a gradient


OPERAND_HEADER_WORDS = 6


@inlined
def operand_bytes(capacity: int) -> int:
    return WORD * (OPERAND_HEADER_WORDS + 2 * capacity)


@inlined
def operand_at(table: Operands, index: int) -> Operand:
    return at(Operand, table.address + index * operand_bytes(table.capacity))


@inlined
def table_of(table: Operands, operand: Operand) -> None:
    """Make `table` hold just `operand`."""
    table.address = addressof(operand)
    table.count = 1
    table.capacity = MAX_RANK
    table.dense = False


@inlined
def set_axes(operand: Operand, rank: int, shape: Words, strides: Words, stride_unit: int) -> None:
    operand.rank = rank
    if rank == 1:  # long lists are mostly of vectors, for which a loop costs more than its body
        operand.axes[0].extent = shape[0]
        operand.axes[0].stride = strides[0] * stride_unit
        return
    for k in range(rank):
        operand.axes[k].extent = shape[k]
        operand.axes[k].stride = strides[k] * stride_unit


@inlined
def get_axes(operand: Operand, shape: Words, strides: Words, stride_unit: int) -> None:
    for k in range(operand.rank):
        shape[k] = operand.axes[k].extent
        strides[k] = operand.axes[k].stride // stride_unit


@inlined
def element_count(operand: Operand) -> int:
    if operand.rank == 1:
        return operand.axes[0].extent
    count = 1
    for k in range(operand.rank):
        count *= operand.axes[k].extent
    return count


@inlined
def is_dense(operand: Operand) -> bool:
    """Whether the elements lie in C order with no gaps."""
    expected = operand.item
    for k in range(operand.rank - 1, -1, -1):
        axis = operand.axes[k]
        if axis.stride != expected and axis.extent > 1:
            return False
        expected *= axis.extent
    return True


@inlined
def same_shape(operand: Operand, other: Operand) -> bool:
    """Whether the extents agree, wherever `other` knows its own."""
    if operand.rank != other.rank:
        return False
    for k in range(operand.rank):
        extent = other.axes[k].extent
        if extent != operand.axes[k].extent and extent != UNKNOWN:
            return False
    return True


@compiled
def lowest_address(operand: Operand) -> int:
    address = operand.data
    for k in range(operand.rank):
        address += min(0, (operand.axes[k].extent - 1) * operand.axes[k].stride)
    return address


@compiled
def end_address(operand: Operand) -> int:
    address = operand.data + operand.item
    for k in range(operand.rank):
        address += max(0, (operand.axes[k].extent - 1) * operand.axes[k].stride)
    return address


@compiled
def may_overlap(pieces: Operands, whole: Operand) -> bool:
    """Whether any piece reaches into the range of addresses that `whole` spans."""
    low = lowest_address(whole)
    end = end_address(whole)
    for index in range(pieces.count):
        piece = operand_at(pieces, index)
        if lowest_address(piece) < end and end_address(piece) > low and element_count(piece) > 0:
            return True
    return False


@compiled
def are_apart(pieces: Operands) -> bool:
    """Whether no two pieces can overlap. False too where there are more than pairs can check quickly."""
    if pieces.count > _MOST_PAIRED:
        return False
    earlier = local(Operands)
    earlier.address = pieces.address
    earlier.capacity = pieces.capacity
    for index in range(1, pieces.count):
        earlier.count = index
        if may_overlap(earlier, operand_at(pieces, index)):
            return False
    return True


@inlined
def insert_axis(operand: Operand, position: int) -> None:
    for k in range(operand.rank, position, -1):
        operand.axes[k].extent = operand.axes[k - 1].extent
        operand.axes[k].stride = operand.axes[k - 1].stride
    operand.axes[position].extent = 1
    operand.axes[position].stride = operand.item
    operand.rank += 1

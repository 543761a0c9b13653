"""Which of NumPy's dtypes the compiled entry serves, and which are the same."""

from catenate.backends.cpu.entry.cpython import (
    PyDict_GetItem,
    all_of_type,
    as_index,
    items_of,
    length_of,
    type_of,
)
from catenate.backends.cpu.entry.numpy_api import (
    ALIGNED_STRUCT,
    FIRST_FLEXIBLE,
    FIRST_NEW_STYLE,
    HALF,
    HOLDS_REFERENCES,
    NUMPY,
    SWAPPED,
    VOID,
    Array,
    Dtype,
    equivalent_types,
)
from catenate.core.records import (
    at,
    compiled,
    inlined,
    words_at,
)


@inlined
def has_metadata(thing: int) -> bool:
    """Whether any object is a dtype that has metadata, which equality overlooks."""
    return type_of(type_of(thing)) == NUMPY.dtype_metaclass and at(Dtype, thing).metadata != 0


@compiled
def is_servable(address: int, is_nested: bool) -> bool:
    """Whether elements are just bytes, and the dtype is one that a join would keep apart from its byte order.

    NumPy's own test of that runs Python code, which could drop the inputs.
    """
    dtype = at(Dtype, address)
    if dtype.flags & HOLDS_REFERENCES or dtype.metadata or dtype.item == 0:
        return False
    if dtype.number != VOID:
        return 0 <= dtype.number < FIRST_NEW_STYLE and not (is_nested and dtype.byte_order == SWAPPED)
    if dtype.subarray:
        return is_servable(words_at(dtype.subarray)[0], True)
    end = 0 if dtype.names else dtype.item
    for index in range(length_of(dtype.names) if dtype.names else 0):
        field = PyDict_GetItem(dtype.fields, items_of(dtype.names)[index])  # a dtype, an offset and perhaps a title
        if field == 0 or length_of(field) != 2 or not is_servable(items_of(field)[0], True):
            return False
        member = at(Dtype, items_of(field)[0])
        end += -end % member.alignment if dtype.flags & ALIGNED_STRUCT else 0
        if as_index(items_of(field)[1]) != end:
            return False
        end += member.item
    return end + -end % dtype.alignment == dtype.item


@compiled
def hold_references(arrays: int) -> bool:
    """Whether a list has only plain NumPy arrays, and some hold objects or strings of any length."""
    flags = 0
    for index in range(length_of(arrays) if all_of_type(arrays, NUMPY.array_type) else 0):
        flags |= at(Dtype, at(Array, items_of(arrays)[index]).dtype).flags
    return flags & HOLDS_REFERENCES != 0


@compiled
def is_same(address: int, other_address: int) -> bool:
    dtype = at(Dtype, address)
    other = at(Dtype, other_address)
    if dtype.number != other.number or dtype.byte_order != other.byte_order:
        return False
    if dtype.number < FIRST_FLEXIBLE or dtype.number == HALF:
        return True
    return equivalent_types(NUMPY.equivalent_types, address, other_address) != 0

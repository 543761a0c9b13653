"""Sorts the arguments of a Python call into numbered slots."""

import sys
from ctypes import addressof, c_int64
from typing import Annotated

from catenate.backends.cpu.entry.cpython import ARGUMENT_COUNT_MASK, BUILTINS, as_index, items_of, length_of
from catenate.backends.cpu.kernels.copying import copy_block
from catenate.core.operands import Operands
from catenate.core.options import REQUESTS
from catenate.core.records import WORD, Record, Words, compiled, inlined, keep_forever, record, words_at
from catenate.core.spec import Spec
from catenate.jit.declare import shared

NAMES = (
    *("arrays", "axis", "out", "dim", "copy", "sizes", "at", "parts", "inputs"),
    *("dtype", "casting", "order", "scales", "shifts", "clip", "pad", "broadcast", "req", "transforms"),
)
ARRAYS, AXIS, OUT, DIM, COPY, SIZES, AT, PARTS, INPUTS = range(9)
DTYPE, CASTING, ORDER, SCALES, SHIFTS, CLIP, PAD, BROADCAST, REQ, TRANSFORMS = range(9, 19)
SLOT_COUNT = len(NAMES)
FIRST_OPTION = DTYPE  # from here on, the slots that a recipe depends on
Arguments = c_int64 * SLOT_COUNT  # an object, or 0 where none was given

_MAY_BE_NONE = sum(1 << slot for slot in (OUT, DIM, SIZES, AT, PARTS, DTYPE, SCALES, SHIFTS, CLIP, PAD, TRANSFORMS))


@record
class Signature(Record):
    """What one callable accepts, and what it has fixed already."""

    fallback: int  # the Python callable that takes declined calls
    form: int
    keywords: int  # a bit per slot
    positional_count: int
    positional_slots: Annotated[Words, 4]
    presets: Annotated[Words, SLOT_COUNT]
    kernel: int
    launch: int
    state: int  # the `Room` of an append, or the `Recording` of a replay
    expected: Operands  # what a plan was made for; otherwise empty


@record
class Keywords(Record):
    names: Annotated[Words, SLOT_COUNT]
    write: int
    add: int
    null: int
    spec_type: int


KEYWORDS = shared(Keywords)
KEYWORDS.names[:] = [id(keep_forever(sys.intern(name))) for name in NAMES]
KEYWORDS.write, KEYWORDS.add, KEYWORDS.null = (id(keep_forever(sys.intern(name))) for name in REQUESTS)
KEYWORDS.spec_type = id(keep_forever(Spec))


@compiled
def _parse_keywords(signature: Signature, values: int, names: int, arguments: Words) -> bool:
    for index in range(length_of(names)):
        slot = 0
        while slot < SLOT_COUNT and KEYWORDS.names[slot] != items_of(names)[index]:
            slot += 1
        if not signature.keywords >> slot & 1 or arguments[slot]:
            return False
        arguments[slot] = words_at(values)[index]
    for slot in range(SLOT_COUNT):
        if arguments[slot] == BUILTINS.none and _MAY_BE_NONE >> slot & 1:
            arguments[slot] = 0
    if arguments[DIM]:
        if arguments[AXIS]:
            return False
        arguments[AXIS] = arguments[DIM]
    if arguments[COPY] == BUILTINS.true:
        arguments[COPY] = 0
    return arguments[COPY] == 0 or arguments[COPY] == BUILTINS.false or arguments[COPY] == BUILTINS.none


@inlined
def parse(signature: Signature, values: Words, count: int, names: int, arguments: Words) -> bool:
    count &= ARGUMENT_COUNT_MASK
    if count > signature.positional_count:
        return False
    copy_block(addressof(arguments), addressof(signature.presets), SLOT_COUNT * WORD)
    for index in range(count):
        arguments[signature.positional_slots[index]] = values[index]
    if names and not _parse_keywords(signature, addressof(values) + count * WORD, names, arguments):
        return False
    if arguments[OUT] == BUILTINS.none:
        arguments[OUT] = 0
    return arguments[ARRAYS] != 0


@inlined
def is_request(thing: int) -> bool:
    return (thing == KEYWORDS.write) | (thing == KEYWORDS.add) | (thing == KEYWORDS.null)


@inlined
def axis_of(arguments: Words) -> int:
    return as_index(arguments[AXIS]) if arguments[AXIS] else 0


@inlined
def has_options(arguments: Words) -> bool:
    given = 0
    for slot in range(FIRST_OPTION, SLOT_COUNT):
        given |= arguments[slot]
    return given != 0

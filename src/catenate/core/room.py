"""The state of a growing buffer, where both Python and the compiled entry can reach it."""

from catenate.core.records import Record, record


@record
class Room(Record):
    buffer: int  # the array object, or 0 while appending must go through Python
    axis: int
    start: int  # the contents lie between these two on that axis
    end: int

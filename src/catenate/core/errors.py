"""Why a call cannot go ahead. Adapters turn a refusal into the exception that their library would raise."""

import functools
from enum import Enum, auto
from typing import Any


class Cause(Enum):
    NO_INPUTS = auto()
    AXIS = auto()
    SHAPE = auto()
    CAST = auto()
    DEVICE = auto()
    READ_ONLY = auto()


class Refusal(ValueError):
    """A call that the inputs' own library refuses too."""

    def __init__(self, cause: Cause, message: str) -> None:
        super().__init__(message)
        self.cause = cause


class Unserved(TypeError):
    """A sound call that only the inputs' own library can carry out."""


@functools.cache
def logger() -> Any:
    import logging

    return logging.getLogger("catenate")


def log_hand_over(operation: str, library: str, reason: object) -> None:
    logger().debug("%s goes to %s: %s", operation, library, reason)

"""Why a call cannot go ahead. Adapters turn a refusal into the exception that their library would raise."""

from enum import Enum, auto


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


def log_hand_over(operation: str, library: str, reason: object) -> None:
    import logging

    logging.getLogger("catenate").debug("%s goes to %s: %s", operation, library, reason)

"""Holds arrays whose memory a device may still be using."""

import threading
from collections.abc import Callable
from typing import Any


class KeepAlive:
    def __init__(self) -> None:
        self.held: list[tuple[Callable[[], bool], Any]] = []
        self._lock = threading.Lock()

    def hold(self, things: Any, is_done: Callable[[], bool]) -> None:
        with self._lock:
            self.held.append((is_done, things))

    def release_finished(self) -> None:
        """Oldest first, up to one that is still running, so that a long queue costs a call nothing."""
        with self._lock:
            while self.held and self.held[0][0]():
                del self.held[0]

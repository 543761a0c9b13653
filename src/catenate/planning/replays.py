"""Programs that ran lately, which the compiled entry runs again on arrays that it finds to be alike."""

import ctypes
from collections.abc import Callable
from typing import Any

from catenate.adapters.adapter import Adapter
from catenate.core import rules
from catenate.core.options import ANY_STRATEGY
from catenate.core.program import Executable, as_moves

_MOST_RECENT = 256

# Takes a list of the sources, and the only target or None. Gives a list of the targets, or None if it declines.
Replay = Callable[[list[Any], Any], list[Any] | None]


def _declining(sources: list[Any], out: Any) -> None:
    return None


class Replays(dict[Any, tuple[Replay, Any]]):
    """A replay and a note of the caller's, by a key that is quick to make. The entry checks what the key leaves out."""

    def __missing__(self, key: Any) -> tuple[Replay, Any]:
        return _declining, None

    def is_repeat(self, key: Any) -> bool:
        """Whether this key was met lately, as from now on it will have been."""
        if key in self:
            return True
        self._keep(key, _declining, None)
        return False

    def _keep(self, key: Any, replay: Replay, note: Any) -> None:
        if len(self) >= _MOST_RECENT:
            self.clear()
        self[key] = replay, note

    def remember(self, key: Any, adapter: Adapter, executable: Executable, note: Any, splits: bool = False) -> None:
        """The program's last slot is its whole."""
        if adapter.backend != "cpu" or getattr(self[key][0], "executable", None) is executable:
            return
        from catenate.backends.cpu.entry.replay import Recording
        from catenate.backends.cpu.executable import CpuExecutable
        from catenate.planning import shortcuts

        *pieces, whole = executable.program.slots
        if not isinstance(executable, CpuExecutable) or executable.strategy != ANY_STRATEGY or not pieces:
            return
        job = executable.new_job(as_moves(executable.program.moves))
        table, targets = shortcuts.typed_operands(pieces if splits else [whole])
        firsts = (len(pieces), 0) if splits else (0, len(pieces))
        recording = Recording(
            job.moves, job.size, job.converters, ctypes.addressof(executable.constants), targets, *firsts
        )
        shortcuts.admit(adapter)
        replay = shortcuts.private_entry(rules.REPLAY, [whole] if splits else pieces, recording)
        vars(replay).update(executable=executable, table=table)
        self._keep(key, replay, note)

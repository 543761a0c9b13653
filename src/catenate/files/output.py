"""Makes outputs appear whole or not at all: they are built in a scratch folder nearby, synced, and renamed."""

import errno
import fcntl
import os
import re
import shutil
import stat
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

_LOCK, _DRAFT, _OLD = "lock", "draft", "old"


def _refusal(code: int, path: str, cause: str | None = None) -> OSError:
    return OSError(code, cause or os.strerror(code), path)


def _sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _sync_names(folder: str) -> None:
    with suppress(OSError):  # a folder may be unreadable, and some file systems cannot sync one
        _sync(folder)


def _remove_abandoned(folder: str, prefix: str) -> None:
    """Remove the scratch folders of killed runs. A live run takes its lock before it starts a draft."""
    for name in os.listdir(folder):
        if name.startswith(prefix) and os.path.exists(os.path.join(folder, name, _DRAFT)):
            with suppress(OSError), open(os.path.join(folder, name, _LOCK), "r+b") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(os.path.join(folder, name))


@contextmanager
def _scratch(folder: str, target: str, given: str) -> Iterator[str]:
    """A private folder within `folder`. An OSError about a file in it names the path that the user gave."""
    if not os.path.isdir(folder):
        raise _refusal(errno.ENOENT, given, "The folder to hold it does not exist")
    prefix = f".catenate-{zlib.crc32(os.fsencode(os.path.basename(target))):08x}-"
    with suppress(OSError):
        _remove_abandoned(folder, prefix)
    try:
        with (
            tempfile.TemporaryDirectory(".partial", prefix, folder, ignore_cleanup_errors=True) as scratch,
            open(os.path.join(scratch, _LOCK), "xb") as lock,
        ):
            with suppress(OSError):  # on a file system without locks, nothing counts as abandoned
                fcntl.flock(lock, fcntl.LOCK_EX)
            yield scratch
    except OSError as error:
        if error.errno and (error.filename is None or prefix in str(error.filename)):
            raise _refusal(error.errno, given, error.strerror) from None
        raise


def _replaced_file(path: str, overwrite: bool) -> os.stat_result | None:
    """The status of what `path` holds now, if that may be replaced."""
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return None
    if stat.S_ISDIR(status.st_mode):
        raise _refusal(errno.EISDIR, path)
    if not stat.S_ISREG(status.st_mode):
        raise ValueError(f"{path!r} is a pipe or a device, but the output must be a regular file")
    if not overwrite:
        raise _refusal(errno.EEXIST, path, "File exists, and is replaced only with --force or overwrite=True")
    return status


@contextmanager
def new_file(path: str, overwrite: bool) -> Iterator[str]:
    """Yields where to build a file, which becomes `path` if all goes well. A link at `path` is written through."""
    if not os.path.basename(path):
        raise ValueError(f"the output is {path!r}, but must name a file")
    _replaced_file(path, overwrite)
    target = os.path.realpath(path)
    with _scratch(os.path.dirname(target), target, path) as scratch:
        draft = os.path.join(scratch, _DRAFT)
        yield draft
        _sync(draft)
        if old := _replaced_file(path, overwrite):
            for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
                with suppress(OSError):  # only a member may set the group, and only root the owner
                    os.chown(draft, owner, group)
            with suppress(OSError):  # FAT has no modes
                os.chmod(draft, stat.S_IMODE(old.st_mode))
        os.replace(draft, target)
    _sync_names(os.path.dirname(target))


def _earlier_files(folder: str, family: re.Pattern[str], overwrite: bool) -> list[str]:
    names = sorted(filter(family.fullmatch, os.listdir(folder)))
    for name in names:
        _replaced_file(os.path.join(folder, name), overwrite)
    return names


def _rename_all(renames: Sequence[tuple[str, str]]) -> None:
    """All of them, or after an error or an interrupt none."""
    started = 0
    try:
        for source, target in renames:
            started += 1
            os.rename(source, target)
    except BaseException:
        for source, target in reversed(renames[:started]):
            if not os.path.lexists(source):
                os.rename(target, source)
        raise


@contextmanager
def new_files(folder: str, family: re.Pattern[str], overwrite: bool) -> Iterator[str]:
    """Yields a folder in which to build files. If all goes well, they become all that match `family` in `folder`."""
    if not folder:
        raise ValueError("the output is '', but must name a folder")
    target = os.path.realpath(folder)
    exists = os.path.exists(target)
    if exists:
        _earlier_files(folder, family, overwrite)
    home = target if exists else os.path.dirname(target)
    with _scratch(home, target, folder) as scratch:
        draft, old = os.path.join(scratch, _DRAFT), os.path.join(scratch, _OLD)
        os.mkdir(draft)
        yield draft
        names = sorted(os.listdir(draft))
        for name in names:
            _sync(os.path.join(draft, name))
        if os.path.exists(target):
            os.mkdir(old)
            moves = [(target, old, name) for name in _earlier_files(folder, family, overwrite)]
            moves += [(draft, target, name) for name in names]
            _rename_all([(os.path.join(source, name), os.path.join(to, name)) for source, to, name in moves])
        else:
            os.rename(draft, target)
    for changed in {target, home}:
        _sync_names(changed)

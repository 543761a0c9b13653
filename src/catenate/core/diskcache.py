"""Disposable files keyed by content. Whatever cannot be read or written is simply a miss."""

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path

import platformdirs

_CHECKSUM_BYTES = 32


def directory() -> Path:
    return Path(os.environ.get("CATENATE_CACHE_DIR") or platformdirs.user_cache_dir("catenate")).expanduser()


def _path(key: str) -> Path:
    return directory() / hashlib.sha256(key.encode()).hexdigest()


def _checksum(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()


def read(key: str) -> bytes | None:
    try:
        content = _path(key).read_bytes()
    except OSError:
        return None
    checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    return payload if checksum == _checksum(key, payload) else None


def write(key: str, payload: bytes) -> None:
    """Store `payload` under a temporary name and rename it, so that readers see all of it or none."""
    path = _path(key)
    with contextlib.suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, path.name)
            draft.write_bytes(_checksum(key, payload) + payload)
            draft.replace(path)

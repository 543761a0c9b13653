"""What the tests of files share. They run in an empty working folder."""

import io
import os
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest

from catenate.files import tiles


def shrink_tiles(monkeypatch, size, short_run=0):
    """Make small arrays take many tiles."""
    monkeypatch.setattr(tiles, "TILE_BYTES", size)
    monkeypatch.setattr(tiles, "MAX_TILE_BYTES", 4 * size)
    monkeypatch.setattr(tiles, "SHORT_RUN_BYTES", short_run)


def saved(array, version=None):
    """The bytes that NumPy writes."""
    stream = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # about newer versions
        np.lib.format.write_array(stream, array, version)
    return stream.getvalue()


def save_all(arrays, version=None):
    paths = [f"in {index} é.npy" for index in range(len(arrays))]
    for path, array in zip(paths, arrays):
        with open(path, "wb") as file:
            file.write(saved(array, version))
    return paths


def snapshot():
    """Every name below the working folder, with the bytes of the regular files."""
    return {str(path): path.read_bytes() if path.is_file() else None for path in Path().rglob("*")}


def start_command(*words, before="", **options):
    """Start the command line in a new interpreter, after running the source `before`."""
    source = f"import os, sys\n{before}\nfrom catenate.cli import main\nsys.exit(main())"
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", source, *map(os.fspath, words)], **streams | options)


def run_command(*words, **options):
    """The exit status, the output and the errors."""
    with start_command(*words, **options) as process:
        output, errors = process.communicate(timeout=120)
    return process.returncode, output, errors


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

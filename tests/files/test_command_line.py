import os
import subprocess
import sys
import termios
from pathlib import Path

import numpy as np
import pytest
from file_support import empty_folder, run_command, save_all, saved  # noqa: F401
from support import run_python, values

import catenate as ct
from catenate.cli import main


def test_join_takes_every_option(rng, capsys):
    arrays = [values(rng, (4, 3), "f8") for _ in range(3)]
    Path("out.npy").touch()
    words = ["join", *save_all(arrays), "-o", "out.npy", "--axis", "-1", "--stack", "--dtype", "float32", "--force"]
    assert main(words) == 0
    assert Path("out.npy").read_bytes() == saved(np.stack(arrays, -1, dtype="float32"))
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(("cut", "sections"), [("--sizes=3,0,22", [3, 3]), ("--parts=12", 12)])
def test_the_names_of_pieces_sort_in_order(rng, cut, sections):
    array = values(rng, (2, 25), "i4")
    assert main(["split", *save_all([array]), cut, "--axis=1", "-o", "pieces/"]) == 0
    pieces = [np.load(path).tolist() for path in sorted(Path("pieces").iterdir())]
    assert pieces == [piece.tolist() for piece in np.array_split(array, sections, 1)]


def test_explain(capsys):
    assert main(["explain", "32x64x28x28", "32x128x28x28", "--axis", "1", "--dtype", "uint8"]) == 0
    output = capsys.readouterr().out
    assert "Spec(shape=(32, 192, 28, 28), dtype=uint8)" in output and "kernel: " in output
    assert main(["explain", "2x3", "2x4"]) == 1
    assert capsys.readouterr().err.startswith("catenate explain: input 1 has shape (2, 4)")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "required"),
        ("explain 2by3", "'2by3' is not a list"),
        ("join a -o b --dtype=wide", "'wide' is not a NumPy dtype"),
        ("split a -o b", "--sizes --parts"),
        ("split a -o b --sizes=3,-1", "'3,-1' is not a list"),
    ],
)
def test_misuse(capsys, words, cause):
    with pytest.raises(SystemExit, match="2"):
        main(words.split())
    assert cause in capsys.readouterr().err


def test_version():
    printed = subprocess.check_output([sys.executable, "-m", "catenate", "--version"], text=True)
    assert printed == f"catenate {ct.__version__}\n"


@pytest.mark.parametrize("words", [["--help"], ["join", "--help"], ["join", "a.npy", "a.npy", "-o", "out.npy"]])
def test_help_and_plain_joins_do_not_load_the_compiler(words):
    np.save("a.npy", np.arange(3))
    before = "sys.modules.update(numba=None, llvmlite=None)"
    status, output, errors = run_command(*words, before=before)
    assert (status, errors) == (0, "")
    assert output.startswith("usage: catenate") or np.load("out.npy").tolist() == [0, 1, 2] * 2


def test_importing_the_package_loads_nothing_for_files():
    source = "import sys; print([name for name in sys.modules if name.startswith(('catenate.files.', 'tqdm', 'dask'))])"
    assert run_python(source) == "[]"


def test_a_terminal_gets_a_progress_bar():
    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    status, _, _ = run_command("join", *save_all([np.arange(9)]), "-o", "out.npy", stderr=terminal)
    os.close(terminal)
    with open(screen, "rb") as shown:
        assert status == 0 and b"100%" in shown.readline()


def test_a_closed_pipe_ends_the_command_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    status, _, errors = run_command("explain", "2x3", "2x3", stdout=writer)
    os.close(writer)
    assert (status, errors) == (141, "")

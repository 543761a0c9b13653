"""Bad input and bad luck change nothing."""

import errno
import io
import os
import pickle
import signal
import stat
from pathlib import Path

import numpy as np
import pytest
from file_support import empty_folder, run_command, saved, shrink_tiles, snapshot, start_command  # noqa: F401

import catenate as ct
from catenate.cli import main
from catenate.files.join import join_files

GOOD = np.arange(6.0).reshape(2, 3)
TWICE = saved(np.concatenate([GOOD, GOOD]))


class Trap:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


def claiming(shape, descr="<f8"):
    stream = io.BytesIO()
    np.lib.format.write_array_header_1_0(stream, {"descr": descr, "fortran_order": False, "shape": shape})
    return stream.getvalue() + bytes(48)


def archive():
    stream = io.BytesIO()
    np.savez(stream, GOOD)
    return stream.getvalue()


@pytest.fixture(autouse=True)
def _good_input(empty_folder):  # noqa: F811
    np.save("good.npy", GOOD)


def assert_refused(capsys, words, *fragments):
    before = snapshot()
    assert main(words) == 1
    output, errors = capsys.readouterr()
    assert output == "" and errors.count("\n") == 1
    assert all(fragment in errors for fragment in fragments), errors
    assert snapshot() == before


UNREADABLE = {
    "cut data": (saved(GOOD)[:-1], "truncated"),
    "cut header": (saved(GOOD)[:50], "truncated"),
    "cut length": (saved(GOOD)[:9], "truncated"),
    "no bytes": (b"", "truncated"),
    "huge claim": (claiming((10**15, 3)), "truncated"),
    "negative extent": (claiming((-2, 3)), "damaged header"),
    "unknown dtype": (claiming((2, 3), "<x9"), "damaged header"),
    "garbled header": (saved(GOOD).replace(b"{", b"("), "damaged header"),
    "huge header": (b"\x93NUMPY\x02\x00\xff\xff\xff\xff", "at most 1,048,576"),
    "future version": (b"\x93NUMPY\x09\x00" + bytes(99), "version 9.0"),
    "npz": (archive(), ".npz"),
    "text": (b"1,2,3\n", "not a .npy file"),
    "pickle": (pickle.dumps(Trap()), "pickle"),
    "objects": (saved(np.array([[Trap()] * 3])), "pickle"),
    "object field": (saved(np.zeros(2, [("a", "O")])), "pickle"),
}


@pytest.mark.parametrize("name", UNREADABLE)
def test_unreadable_inputs(capsys, name):
    content, cause = UNREADABLE[name]
    Path("bad.npy").write_bytes(content)
    assert_refused(capsys, ["join", "good.npy", "bad.npy", "-o", "good.npy", "--force"], "'bad.npy'", cause)
    assert_refused(capsys, ["split", "bad.npy", "--parts=2", "-o", "d"], "'bad.npy'", cause)
    with pytest.raises(ValueError, match=r"^concat_files: 'bad\.npy'"):
        ct.concat_files(["good.npy", "bad.npy"], "out.npy")


@pytest.mark.parametrize(
    ("array", "options", "cause"),
    [
        (np.zeros((2, 4)), [], "'bad.npy' has shape (2, 4), but 'good.npy' has shape (2, 3)"),
        (np.zeros(3), [], "'bad.npy' has shape (3,)"),
        (np.zeros((1, 3)), ["--stack"], "'bad.npy' has shape (1, 3)"),
        (np.zeros((2, 3), "M8[s]"), [], "'bad.npy' has dtype datetime64[s]"),
        (np.zeros((2, 3), "c8"), ["--dtype=f4"], "'bad.npy' has dtype complex64"),
        (GOOD, ["--axis=2"], "axis 2 is out of bounds: 'good.npy'"),
        (GOOD, ["--dtype=O"], "pickled"),
    ],
)
def test_inputs_that_do_not_fit(capsys, array, options, cause):
    np.save("bad.npy", array)
    assert_refused(capsys, ["join", "good.npy", "bad.npy", "-o", "out.npy", *options], cause)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("join good.npy missing -o out", "'missing': No such file"),
        ("join good.npy folder -o out", "'folder' is a folder"),
        ("join good.npy pipe -o out", "'pipe' is a pipe"),
        ("join good.npy -o good.npy", "'good.npy': File exists"),
        ("join good.npy -o folder --force", "'folder': Is a directory"),
        ("join good.npy -o pipe --force", "'pipe' is a pipe"),
        ("join good.npy -o missing/out", "'missing/out': The folder"),
        ("join good.npy -o missing/", "must name a file"),
        ("split good.npy --parts=2 -o good.npy --force", "'good.npy': Not a directory"),
        ("split good.npy --parts=0 -o d", "at least 1"),
        ("split good.npy --parts=99999999 -o d", "at most 1,000,000"),
        ("split good.npy --sizes=1,2 -o d", "'good.npy': sizes add up to 3"),
        ("split good.npy --parts=2 --axis=-3 -o d", "'good.npy': axis -3"),
    ],
)
def test_bad_paths_and_cuts(capsys, words, cause):
    os.mkdir("folder")
    os.mkfifo("pipe")
    assert_refused(capsys, words.split(), cause)


@pytest.mark.parametrize(
    ("paths", "options", "error"),
    [
        ([], {}, ValueError),
        ("good.npy", {}, TypeError),
        ([GOOD], {}, TypeError),
        (["good.npy"], {"axis": 1.0}, TypeError),
        (["good.npy"], {"axis": 5}, np.exceptions.AxisError),
        (["good.npy"], {"dtype": "int32"}, TypeError),
    ],
)
def test_bad_arguments(paths, options, error):
    with pytest.raises(error, match=r"^concat_files: "):
        ct.concat_files(paths, "out.npy", **options)
    assert os.listdir() == ["good.npy"]


def test_a_dtype_that_would_load_as_another_is_refused():
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    with pytest.raises(TypeError, match="cannot describe"):
        ct.concat_files(["good.npy"], "out.npy", dtype=bfloat16)


def test_the_output_may_be_an_input_and_keeps_its_mode():
    os.chmod("good.npy", 0o640)
    ct.concat_files(["good.npy", "good.npy"], "good.npy", overwrite=True)
    assert snapshot() == {"good.npy": TWICE}
    assert stat.S_IMODE(os.stat("good.npy").st_mode) == 0o640


def test_new_outputs_follow_the_umask():
    previous = os.umask(0o027)
    try:
        ct.concat_files(["good.npy"], "out.npy")
        assert main(["split", "good.npy", "--parts=1", "-o", "d"]) == 0
    finally:
        os.umask(previous)
    modes = [stat.S_IMODE(os.stat(path).st_mode) for path in ("out.npy", "d", "d/good.part-0.npy")]
    assert modes == [0o640, 0o750, 0o640]


def test_a_link_is_written_through():
    os.mkdir("elsewhere")
    os.symlink("elsewhere/real.npy", "link.npy")
    ct.concat_files(["good.npy"], "link.npy")
    ct.concat_files(["link.npy", "good.npy"], "link.npy", overwrite=True)
    assert os.path.islink("link.npy") and Path("elsewhere/real.npy").read_bytes() == TWICE


def test_the_longest_file_name():
    ct.concat_files(["good.npy"] * 2, "x" * 255)
    assert Path("x" * 255).read_bytes() == TWICE


def join_with_meddling(monkeypatch, meddle):
    shrink_tiles(monkeypatch, 16)
    join_files(["good.npy"], "out.npy", 0, stack=False, dtype=None, overwrite=False, progress=lambda *_: meddle())


@pytest.mark.parametrize(
    ("meddle", "cause"),
    [
        (lambda: os.truncate("good.npy", 130), "shrank"),
        (lambda: os.utime("good.npy", (0, 0)), "changed"),
        (lambda: np.save("new.npy", GOOD + 1) or os.rename("new.npy", "good.npy"), "changed"),
    ],
)
def test_an_input_that_changes_meanwhile(monkeypatch, meddle, cause):
    with pytest.raises(ValueError, match=f"'good.npy' {cause}"):
        join_with_meddling(monkeypatch, meddle)
    assert os.listdir() == ["good.npy"]


def test_an_output_that_appears_meanwhile_is_kept(monkeypatch):
    with pytest.raises(FileExistsError):
        join_with_meddling(monkeypatch, lambda: Path("out.npy").write_bytes(b"theirs"))
    assert snapshot() == {"good.npy": saved(GOOD), "out.npy": b"theirs"}


@pytest.mark.parametrize("step", ["posix_fallocate", "pwrite", "fsync"])
def test_a_full_disk(capsys, monkeypatch, step):
    def fail(*arguments):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    shrink_tiles(monkeypatch, 16)
    monkeypatch.setattr(os, step, fail)
    assert_refused(capsys, ["join", "good.npy", "good.npy", "-o", "good.npy", "--force"], "'good.npy': No space")
    assert_refused(capsys, ["split", "good.npy", "--parts=2", "-o", "d"], "'d': No space")


def test_a_limit_on_file_size():
    before = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200)); sys.dont_write_bytecode = True"
    status, _, errors = run_command("join", "good.npy", "good.npy", "-o", "out.npy", before=before)
    assert (status, errors, os.listdir()) == (1, "catenate join: 'out.npy': File too large\n", ["good.npy"])


PAUSE_AFTER_A_WRITE = """
import signal, time
for number in (signal.SIGTERM, signal.SIGHUP):
    signal.signal(number, signal.SIG_DFL)
signal.signal(signal.SIGINT, signal.default_int_handler)
write = os.pwrite
os.pwrite = lambda *given: (write(*given), print("written", flush=True), time.sleep(100))
"""
COMMANDS = [["join", "good.npy", "good.npy", "-o", "out"], ["split", "good.npy", "--parts=2", "-o", "out"]]


@pytest.mark.parametrize("words", COMMANDS, ids=["join", "split"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_nothing_behind(words, number):
    with start_command(*words, before=PAUSE_AFTER_A_WRITE) as process:
        process.stdout.readline()
        process.send_signal(number)
        assert "Traceback" not in process.stderr.read()
    assert (process.returncode, os.listdir()) == (128 + number, ["good.npy"])


@pytest.mark.parametrize("words", COMMANDS, ids=["join", "split"])
def test_the_next_run_clears_up_after_a_kill(words):
    with start_command(*words, before=PAUSE_AFTER_A_WRITE) as process:
        process.stdout.readline()
        process.kill()
    assert len(os.listdir()) == 2 and not os.path.exists("out")
    assert main(words) == 0
    assert sorted(os.listdir()) == ["good.npy", "out"]


def test_a_live_run_keeps_its_scratch_folder():
    with start_command(*COMMANDS[0], before=PAUSE_AFTER_A_WRITE) as process:
        process.stdout.readline()
        before = snapshot()
        status, after = main(COMMANDS[0]), snapshot()
        process.kill()
    assert (status, after) == (0, before | {"out": TWICE})


def test_earlier_pieces_are_replaced_only_on_request_and_all_together(capsys):
    assert main(["split", "good.npy", "--parts=11", "-o", "d"]) == 0
    Path("d/good-1.npy").write_bytes(b"not a piece")
    assert_refused(capsys, ["split", "good.npy", "--parts=2", "-o", "d"], "'d/good.part-00.npy': File exists")
    assert main(["split", "good.npy", "--parts=2", "-o", "d", "--force"]) == 0
    assert sorted(os.listdir("d")) == ["good-1.npy", "good.part-0.npy", "good.part-1.npy"]


@pytest.mark.parametrize("failing", range(5))
def test_a_failed_rename_puts_earlier_pieces_back(capsys, monkeypatch, failing):
    assert main(["split", "good.npy", "--parts=2", "-o", "."]) == 0
    rename, turns = os.rename, iter(range(100))

    def flaky(source, target):
        if next(turns) == failing:
            raise OSError(errno.EIO, os.strerror(errno.EIO), source)
        rename(source, target)

    monkeypatch.setattr(os, "rename", flaky)
    assert_refused(capsys, ["split", "good.npy", "--parts=3", "--axis=1", "-o", ".", "--force"], "Input/output error")

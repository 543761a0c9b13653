"""Outputs are byte for byte what NumPy saves."""

import os
from pathlib import Path

import numpy as np
import pytest
from file_support import empty_folder, run_command, save_all, saved, shrink_tiles  # noqa: F401
from support import noise, values

import catenate as ct
from catenate.files import stream, tiles
from catenate.files.npy import Header
from catenate.files.split import split_file


def assert_joins(arrays, axis=0, stack=False, dtype=None, version=None):
    ct.concat_files(save_all(arrays, version), "out.npy", axis, stack=stack, dtype=dtype, overwrite=True)
    expected = (np.stack if stack else np.concatenate)(arrays, axis, dtype=dtype)
    assert Path("out.npy").read_bytes() == saved(expected)


def random_shape(rng, least_rank):
    return [
        int(rng.choice([0, 1, 2, 3, 7, 12], p=[0.02, 0.18, 0.2, 0.2, 0.2, 0.2]))
        for _ in range(rng.integers(least_rank, 5))
    ]


@pytest.fixture(autouse=True)
def _no_sync(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


@pytest.mark.parametrize("tile_bytes", [16, 200, 1 << 20])
@pytest.mark.parametrize("stack", [False, True])
def test_random_joins(rng, monkeypatch, hand_overs, stack, tile_bytes):
    for _ in range(120):
        shrink_tiles(monkeypatch, tile_bytes, rng.choice([0, 64]))
        shape, orders = random_shape(rng, 1 - stack), rng.choice(["C", "F", "CF"])
        axis = int(rng.integers(-len(shape) - stack, len(shape) + stack))
        dtypes = [["u1"], ["f4"], ["f4", "u1", ">f4"]][rng.integers(3)]
        arrays = []
        for _ in range(rng.integers(1, 5)):
            if not stack:
                shape[axis] = rng.choice([0, 1, 2, 5, 11])
            arrays.append(values(rng, shape, rng.choice(dtypes)).copy(rng.choice(list(orders))))
        assert_joins(arrays, axis, stack)
    assert hand_overs() == []


@pytest.mark.parametrize("tile_bytes", [16, 200, 1 << 20])
def test_random_splits(rng, monkeypatch, hand_overs, tile_bytes):
    for turn in range(100):
        shrink_tiles(monkeypatch, tile_bytes, rng.choice([0, 64]))
        array = noise(rng, random_shape(rng, 1), rng.choice(["u1", ">f4", "M8[s]"])).copy(rng.choice(["C", "F"]))
        axis = int(rng.integers(-array.ndim, array.ndim))
        cuts = np.sort(rng.integers(0, array.shape[axis] + 1, rng.integers(0, 4)))
        split_file(*save_all([array]), f"{turn}", axis, sizes=np.diff([0, *cuts, array.shape[axis]]).tolist())
        order = "F" if np.isfortran(array) else "C"
        expected = [saved(piece.copy(order)) for piece in np.split(array, cuts, axis)]
        assert [path.read_bytes() for path in sorted(Path(f"{turn}").iterdir())] == expected
    assert hand_overs() == []


@pytest.mark.parametrize(("axis", "uses_engine"), [(0, False), (1, True)])
def test_tiles_go_through_the_engine_unless_they_lie_end_to_end(rng, monkeypatch, hand_overs, axis, uses_engine):
    sizes = []
    monkeypatch.setattr(stream, "concat", lambda *given: sizes.append(ct.concat(*given).nbytes))
    assert_joins([noise(rng, (100_000, 7), "f4") for _ in range(3)], axis)
    assert sum(sizes) == uses_engine * 3 * 100_000 * 7 * 4
    assert max(sizes, default=0) <= tiles.TILE_BYTES
    assert hand_overs() == []


@pytest.mark.parametrize(
    ("shape", "count", "axis", "fortran"),
    [((10**9, 3), 4, 1, False), ((10**5, 10**5), 2, 0, True), ((10**7, 1), 5000, 1, False), ((2, 10**11), 2, 0, False)],
)
def test_tiles_of_huge_files_are_bounded_and_have_long_runs(shape, count, axis, fortran):
    piece = Header(shape, np.dtype("f4"), fortran)
    whole = Header(tiles.replaced(shape, axis, shape[axis] * count), piece.dtype, False)
    tile = next(iter(tiles.Tiling(whole, [piece] * count, axis, joining=True)))
    assert 4 * np.prod(tile.shape) <= tiles.MAX_TILE_BYTES
    assert tiles.runs(whole, tile.start, tile.shape)[1] >= 4096
    assert tiles.runs(piece, tile.start, tiles.replaced(tile.shape, axis, tile.parts[0].length))[1] >= 4096


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(
    "dtype",
    [
        *["?", ">i2", "f2", ">f8", "c16", "g", "S5", "U3", ">U3", "M8[ns]", "m8[D]", "V7"],
        [("a", "u1"), ("b", "f8", (2,))],
        [("a", ">i4"), ("nested", [("é", "S3")])],
        [("温度", "f4"), ("é\\", "i2")],
        [(f"a_field_with_a_long_name_{index}", "u1") for index in range(2000)],
    ],
    ids=lambda dtype: str(dtype)[:20],
)
def test_dtypes_and_the_headers_they_need(rng, monkeypatch, dtype, axis):
    shrink_tiles(monkeypatch, 64)
    dtype = np.dtype(dtype)
    make = values if dtype.char == "g" else noise
    assert_joins([make(rng, (3, 2), dtype), make(rng, (3, 2), dtype)], axis)


def test_fields_with_gaps_between_them(rng):
    dtype = np.dtype([("a", "u1"), ("b", "i8")], align=True)
    paths = save_all([noise(rng, (3, 2), dtype), noise(rng, (3, 4), dtype)])
    ct.concat_files(paths, "out.npy", 1)
    arrays = list(map(np.load, paths))
    np.testing.assert_array_equal(np.load("out.npy"), np.concatenate(arrays, 1), strict=True)


def test_elements_of_no_bytes():
    assert_joins([np.zeros((2, 3), []), np.zeros((2, 1), [])], 1)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_header_versions(rng, version):
    assert_joins([noise(rng, (4, 3), "f4"), noise(rng, (2, 3), "f4")], version=version)


@pytest.mark.parametrize(
    ("sources", "dtype"),
    [
        (["f8", "f4"], "f2"),
        (["u1", "i8"], None),
        (["f4", "f4"], ">f4"),
        (["U2", "U5"], None),
        (["i2", "i2"], "U"),
        (["M8[D]", "M8[s]"], None),
    ],
)
def test_conversions(rng, monkeypatch, sources, dtype):
    shrink_tiles(monkeypatch, 256)
    assert_joins([values(rng, (9, 5), source) for source in sources], 1, dtype=dtype)


def test_inputs_keep_their_order_and_may_repeat():
    first, second = map(Path, save_all([np.array([1]), np.array([2, 3])]))
    os.symlink(first, "link")
    ct.concat_files(iter([second, "link", second]), Path("no suffix"))
    assert np.load("no suffix").tolist() == [2, 3, 1, 2, 3]


def test_trailing_bytes_are_left_out_with_a_warning():
    Path("a.npy").write_bytes(saved(np.arange(3)) + b"more")
    with pytest.warns(UserWarning, match="'a.npy' has 4 bytes after its array"):
        ct.concat_files(["a.npy", "a.npy"], "out.npy")
    assert Path("out.npy").read_bytes() == saved(np.array([0, 1, 2, 0, 1, 2]))


def test_partial_reads_and_writes_are_continued(rng, monkeypatch):
    preadv, pwrite = os.preadv, os.pwrite
    monkeypatch.setattr(os, "preadv", lambda file, buffers, offset: preadv(file, [buffers[0][:7]], offset))
    monkeypatch.setattr(os, "pwrite", lambda file, buffer, offset: pwrite(file, buffer[:5], offset))
    assert_joins([noise(rng, (4, 9), "f4")] * 2, 1)


def test_more_files_than_may_be_open(rng):
    array = noise(rng, (40, 150), "f4")
    before = """
import resource
from catenate.files import tiles
resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))
tiles.TILE_BYTES = tiles.MAX_TILE_BYTES = 4096
"""
    assert run_command("split", *save_all([array]), "--axis=1", "--parts=150", "-o", "d", before=before) == (0, "", "")
    assert run_command("join", *sorted(Path("d").iterdir()), "--axis=1", "-o", "out.npy", before=before) == (0, "", "")
    assert Path("out.npy").read_bytes() == saved(array)


def test_no_descriptor_is_left_open(rng, monkeypatch):
    shrink_tiles(monkeypatch, 64)
    arrays = [noise(rng, (50, 3), "f4")] * 4
    assert_joins(arrays, 1)
    before = os.listdir("/dev/fd")
    assert_joins(arrays, 1)
    assert os.listdir("/dev/fd") == before


@pytest.mark.slow
@pytest.mark.parametrize("axis", [0, 1])
def test_offsets_past_32_bits(rng, axis):
    shape = (2**21 + 1, 1024)
    rows = [0, 2**20, shape[0] - 1]
    marks = noise(rng, (2, len(rows), shape[1]), "u1")
    for path, mark in zip("ab", marks):
        np.lib.format.open_memmap(path, "w+", "u1", shape)[rows] = mark
    ct.concat_files(["a", "b"], "out", axis)
    for half, mark in zip(np.split(np.load("out", mmap_mode="r"), 2, axis), marks):
        np.testing.assert_array_equal(half[rows], mark)
        assert np.count_nonzero(half) == np.count_nonzero(mark)
    os.remove("out")

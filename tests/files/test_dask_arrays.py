import os
import sys

import numpy as np
import pytest
from support import assert_same, values

import catenate as ct

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")


def refuse(*graph, **options):
    raise AssertionError("an array was computed")


@pytest.fixture(autouse=True)
def _lazy():
    """Nothing may be computed without naming a scheduler."""
    with dask.config.set(scheduler=refuse):
        yield


def chunked(rng, array):
    return da.from_array(array, chunks=tuple(int(size) for size in rng.integers(2, 6, array.ndim)))


def check(lazy, expected):
    assert isinstance(lazy, da.Array)
    assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    blocks = dask.compute(*lazy.to_delayed().flat, scheduler="sync")
    for index, block in zip(np.ndindex(lazy.numblocks), blocks):
        assert block.shape == tuple(sizes[k] for sizes, k in zip(lazy.chunks, index))
        assert block.dtype == lazy.dtype
    assert_same(np.asarray(lazy.compute(scheduler="sync")), expected, order=False)


@pytest.mark.parametrize("dtype", [None, "f8"])
@pytest.mark.parametrize(
    ("name", "axis"), [("concatenate", 0), ("concatenate", -1), ("concatenate", None), ("stack", 0), ("stack", -1)]
)
def test_joins(rng, name, axis, dtype):
    first, second = values(rng, (6, 7), "u1"), values(rng, (6, 7), "f4")
    lazy = getattr(ct, name)([first, chunked(rng, second)], axis, dtype=dtype)
    check(lazy, getattr(np, name)([first, second], axis, dtype=dtype))


@pytest.mark.parametrize("shape", [(5,), (5, 4)])
@pytest.mark.parametrize("name", ["hstack", "vstack", "dstack", "column_stack"])
def test_numpy_spellings(rng, name, shape):
    arrays = [values(rng, shape, "f4") for _ in range(2)]
    options = {"dtype": "f8"} if name in ("hstack", "vstack") else {}
    check(getattr(ct, name)([chunked(rng, each) for each in arrays], **options), getattr(np, name)(arrays, **options))


@pytest.mark.parametrize("shape", [(), (6, 7)])
def test_arithmetic_runs_on_the_engine(rng, hand_overs, shape):
    arrays = [values(rng, shape, "u1") for _ in range(2)]
    lazy = ct.stack([chunked(rng, each) for each in arrays], dtype="i1", scales=[0.5, 3], shifts=-9, clip=(0, None))
    scaled = np.stack([arrays[0] * 0.5, arrays[1] * 3.0]) - 9
    check(lazy, np.rint(scaled).clip(0, 127).astype("i1"))
    assert hand_overs() == []


@pytest.mark.parametrize("side", ["end", "start"])
@pytest.mark.parametrize("stack", [False, True])
def test_padding(rng, hand_overs, stack, side):
    for _ in range(12):
        rank, multiple = rng.integers(1, 4), int(rng.choice([1, 4]))
        axis = int(rng.integers(rank + stack))
        arrays = [values(rng, rng.choice([0, 1, 3, 6, 9, 9], rank), "u1") for _ in range(3)]
        pad = ct.Pad(-1, side=side, multiple_of=multiple)
        join = ct.stack if stack else ct.concat
        lazy = join([chunked(rng, each) for each in arrays], axis, pad=pad, dtype="f4", scales=2)
        lifted = [np.expand_dims(each, axis) if stack else each for each in arrays]
        extents = -(-np.max([each.shape for each in lifted], 0) // multiple) * multiple
        grown = []
        for each in lifted:
            gaps = [0 if k == axis else gap for k, gap in enumerate(extents - each.shape)]
            widths = [(0, gap) if side == "end" else (gap, 0) for gap in gaps]
            grown.append(np.pad(each.astype("f4") * 2, widths, constant_values=-1))
        check(lazy, np.concatenate(grown, axis))
    assert hand_overs() == []


def test_padding_keeps_chunks_small():
    lazy = ct.stack([da.ones(3), da.ones(10**9, chunks=10**7)], pad=0)
    assert lazy.chunks == ((1, 1), (10**7,) * 100)


def test_broadcast(rng):
    wide, row = values(rng, (6, 3), "f4"), values(rng, (1, 2), "f4")
    expected = np.concatenate([wide, np.ones((6, 1), "f4"), row.repeat(6, 0)], 1)
    check(ct.concat([chunked(rng, wide), 1.0, row], 1, broadcast=True), expected)
    expected = np.stack([wide, np.full((6, 3), 2, "f4")], 1)
    check(ct.stack([chunked(rng, wide), 2], 1, broadcast=True), expected)


def test_masked_chunks_keep_their_masks():
    lazy = da.from_array(np.ma.array([1.0, 2.0, 3.0], mask=[0, 1, 0]), chunks=2)
    result = ct.stack([lazy, da.ones(6, chunks=2)], pad=0, scales=2).compute(scheduler="sync")
    assert result.tolist() == [[2, None, 6, 0, 0, 0], [2] * 6]


def test_splits(rng):
    array = values(rng, (4, 9), "f4")
    lazy = chunked(rng, array)
    inputs = [ct.Spec((4, 2), "f8"), da.ones((4, 7), dtype="f4")]
    for pieces, expected in [
        (ct.split(lazy, parts=4, axis=-1), np.array_split(array, 4, 1)),
        (ct.split(lazy, sizes=[1, 0, 3], dtype="f8"), np.split(array.astype("f8"), [1, 1])),
        (ct.split(lazy, at=[5, 2], axis=1), np.split(array, [5, 2], 1)),
        (ct.unstack(lazy, 1), list(array.T)),
        (ct.concat_grad(lazy, inputs, -1), [array[:, :2].astype("f8"), array[:, 2:]]),
    ]:
        for piece, wanted in zip(pieces, expected, strict=True):
            check(piece, wanted)


def test_unknown_chunk_sizes():
    lazy = da.arange(6.0, chunks=2)
    unknown = lazy[lazy > 2]
    assert ct.concat([unknown, lazy[:1]], scales=2).compute(scheduler="sync").tolist() == [6, 8, 10, 0]
    assert ct.validate([unknown, lazy]).output == ct.Spec([None], "f8")
    for call in (lambda: ct.stack([unknown, lazy], pad=0), lambda: ct.split(unknown, parts=2)):
        with pytest.raises(ValueError, match="compute_chunk_sizes"):
            call()


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"out": np.zeros((4, 3))}, TypeError, "dask.array.store"),
        ({"copy": False}, ValueError, "no buffer"),
        ({"scales": 0.5}, TypeError, "pass dtype"),
        ({"pad": -1}, ValueError, "cannot hold"),
        ({"scales": [1, 2, 3]}, ValueError, "3 entries"),
        ({"scales": 2, "dtype": "U9"}, TypeError, "has no scales"),
        ({"dtype": "?"}, TypeError, "cannot be cast"),
    ],
)
def test_refusals_come_before_any_work(options, error, cause):
    with pytest.raises(error, match=cause):
        ct.concat([da.ones((2, 3), dtype="u1")] * 2, **options)


def test_from_shards_to_a_chunked_store_on_worker_processes(rng, tmp_path):
    distributed, zarr = pytest.importorskip("distributed"), pytest.importorskip("zarr")
    arrays, shards = [values(rng, (20, width), "u1") for width in (8, 5, 7, 8)], []
    for index, array in enumerate(arrays):
        np.save(path := tmp_path / f"{index}.npy", array)
        shards.append(da.from_delayed(dask.delayed(np.load)(path), array.shape, array.dtype))
    lazy = ct.concat(shards, dtype="f4", scales=0.5, pad=-1)
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0", "dashboard": False},
    }
    with (
        dask.config.set(scheduler=None),
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **loopback) as cluster,
        distributed.Client(cluster) as client,
    ):
        lazy.rechunk((16, 8)).to_zarr(str(tmp_path / "all.zarr"))
        workers = dict(client.run(lambda: (os.getpid(), "catenate.backends.cpu.execute" in sys.modules)).values())
    assert len(workers) == 2 and os.getpid() not in workers and any(workers.values())
    expected = [np.pad(each * np.float32(0.5), [(0, 0), (0, 8 - each.shape[1])], constant_values=-1) for each in arrays]
    assert_same(zarr.open_array(tmp_path / "all.zarr")[...], np.concatenate(expected))

"""Every kernel and launch mode against NumPy."""

import numpy as np
import pytest
from support import assert_same, noise, scrambled, values

import catenate as ct
from catenate.core.moves import MOVE_HEADER_WORDS
from catenate.core.options import Options, Strategy
from catenate.core.program import Program
from catenate.ops.families import family_of
from catenate.ops.split import run_gradient


def random_pieces(rng, dtype):
    rank = rng.integers(1, 5)
    shape, axis = rng.choice([1, 2, 3, 5, 16, 33][: 7 - rank], rank), int(rng.integers(rank))
    lengths = rng.choice([0, 1, 2, 7, 40], rng.integers(1, 4))
    return [noise(rng, (*shape[:axis], n, *shape[axis + 1 :]), dtype) for n in lengths], axis


@pytest.mark.parametrize("kernel", ["rows", "strided"])
@pytest.mark.parametrize("launch", ["fused", "per_input"])
def test_any_axis_and_any_strides(device, rng, kernel, launch):
    for dtype in ["u1", "f2", "f4", "i8", "c16", "V3"] * 6:
        hosts, axis = random_pieces(rng, dtype)
        hosts = [scrambled(rng, host) if rng.random() < 0.6 else host for host in hosts]
        device.check(hosts, axis, kernel=kernel, launch=launch)


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4"])
def test_rows_at_every_alignment_write_nothing_else(device, rng, dtype):
    for start, length in enumerate([1, 15, 16, 17, 63, 64, 65, 127, 200, 1025, 4099, 20_001, 140_001, 31, 32, 33]):
        hosts = [noise(rng, (3, length + 20), dtype)[:, skip : skip + length] for skip in (0, start, 5)]
        room = noise(rng, (3, 3 * length + 20), dtype)
        arrays, whole = list(map(device.upload, hosts)), device.upload(room)
        spec = ct.Spec((3, 3 * length), dtype, room.strides)
        out = family_of(arrays).adapter.view(whole, spec, start * room.itemsize)
        assert device.plan(arrays, 1, kernel="rows")(arrays, out) is out
        room[:, start : start + 3 * length] = np.concatenate(hosts, 1)
        assert_same(device.download(whole), room)


@pytest.mark.parametrize("dtype", ["u1", "f4", "c16"])
def test_tiles(device, rng, dtype):
    for shape, axes in [
        ((130, 257), (1, 0)),
        ((128, 64), (1, 0)),
        ((2, 3, 6000), (0, 2, 1)),
        ((2, 6000, 3), (0, 2, 1)),
    ]:
        hosts = [noise(rng, shape, dtype).transpose(axes) for _ in range(2)]
        device.check([hosts[0], hosts[1][..., ::-1]], 0, order="C", kernel="tiles")


@pytest.mark.parametrize(
    ("dtype", "widths"),
    [("u1", [1, 1, 1]), ("u1", [3, 1, 100]), ("f4", [3, 1]), ("f4", [1] * 150), ("f4", [4, 8, 4])],
    ids=["planes", "odd", "alpha", "columns", "vectors"],
)
def test_narrow_rows_join_and_split(device, rng, dtype, widths):
    for rows in (2, 6001 // len(widths) * 3):
        hosts = [noise(rng, (rows, width), dtype) for width in widths]
        hosts[1] = noise(rng, (rows, 2 * widths[1]), dtype)[:, widths[1] :]
        device.check(hosts, 1, kernel="interleave", order="C")
        whole = device.upload(np.concatenate(hosts, 1))
        specs = [ct.Spec(host.shape, dtype) for host in hosts]
        pieces = run_split(device, whole, specs, "deinterleave")
        for piece, host in zip(pieces, hosts, strict=True):
            assert_same(device.download(piece), host, order=False)


def run_split(device, whole, specs, kernel, out=None, req="write", scales=None):
    """A gradient with a forced kernel, which the public functions leave to the selector."""

    strategy = Strategy(kernel, backend=device.backend)
    return run_gradient(whole, specs, 1, None, out, req, Options(scales=scales), strategy)


def test_every_kernel_converts(device, rng):
    narrow = [values(rng, (1500, width), "u1") for width in (3, 1, 2)]
    turned = [values(rng, (width, 90), "u1").T for width in (70, 2, 33)]
    for kernel, hosts in {"interleave": narrow, "tiles": turned, "rows": turned, "strided": narrow}.items():
        expected = np.concatenate([host * np.float32(scale) for host, scale in zip(hosts, (0.5, 3, -1))], 1)
        got = device.join(hosts, 1, kernel=kernel, dtype="f4", scales=(0.5, 3, -1), order="C")
        assert_same(got, expected, order=False)


@pytest.mark.parametrize("kernel", ["deinterleave", "tiles", "rows", "strided"])
def test_every_kernel_accumulates(device, rng, kernel):
    grad, order = values(rng, (700, 41), "f4"), "F" if kernel == "tiles" else "C"
    olds = [np.asarray(values(rng, (700, width), "f2"), order=order) for width in (3, 2, 36)]
    outs = list(map(device.upload, olds))
    run_split(device, device.upload(grad), outs, kernel, outs, "add", scales=2)
    for out, old, part in zip(outs, olds, np.split(grad, [3, 5], 1)):
        assert_same(device.download(out), (old + 2 * part).astype("f2"), order=False)


def test_the_selector_suits_kernels_to_a_gpu(cuda, rng):
    def chosen(shapes, axis, view=lambda host: host):
        return cuda.plan([cuda.upload(view(np.zeros(shape, "f4"))) for shape in shapes], axis, order="C").kernel

    assert chosen([(500,), (3,)], 0) == chosen([(9, 500), (9, 77)], 1) == "rows"
    assert chosen([(500, 3), (500, 1)], 1) == "interleave"
    assert chosen([(70, 70)] * 2, 0, np.transpose) == "tiles"
    assert chosen([(70, 70)] * 2, 0, lambda host: host[:, ::2]) == "strided"


@pytest.mark.parametrize("launch", ["fused", "per_input"])
def test_long_lists(device, rng, launch):
    device.check([noise(rng, (2, 1 + index % 37), "u2") for index in range(1300)], 1, launch=launch)
    device.check([noise(rng, (9000,), "u2") for _ in range(130)], 0, launch=launch)


def test_one_launch_mixes_kernels_dtypes_and_fills(device, rng):
    hosts = [values(rng, (70, 50), "u1"), values(rng, (40, 60), "f4").T, values(rng, (2, 1), "f4")]
    arrays = list(map(device.upload, hosts))
    plan = device.plan(arrays, 1, pad=-1.5, order="C")
    padded = [np.pad(host.astype("f4"), [(0, 70 - len(host)), (0, 0)], constant_values=-1.5) for host in hosts]
    assert_same(device.download(plan(arrays)), np.concatenate(padded, 1), order=False)
    assert "launches: 1\n" in plan.explain()
    for gradient, host in zip(plan.backward(plan(arrays), arrays), hosts, strict=True):
        assert_same(device.download(gradient), host.astype("f4"), order=False)


def test_broadcast(device, rng):
    x, row = values(rng, (5, 3), "f4"), values(rng, (1, 2), "f4")
    expected = np.concatenate([x, np.broadcast_to(row, (5, 2))], 1)
    assert_same(device.join([x, row], 1, broadcast=True), expected, order=False)


def test_an_out_that_overlaps_an_input(device):
    whole = device.upload(np.arange(4.0))
    halves = [family_of([whole]).adapter.view(whole, ct.Spec((2,), "f8"), offset) for offset in (16, 0)]
    device.plan(halves)(halves, whole)
    assert device.download(whole).tolist() == [2, 3, 0, 1]


def test_known_faults(device, rng):
    device.check([noise(rng, (1, 180, 10, 10), "f2") for _ in range(4)], 1)
    for order in "CF":
        device.check([np.asarray(noise(rng, (2, 2), "f4"), order=order) for _ in range(2)], 1)
    device.check([np.zeros((0, 64), "f4"), noise(rng, (128, 64), "f4")])
    device.check([np.zeros((0, 64), "f4")] * 2)


def run_program(device, moves, hosts, constants=b"", **strategy):
    arrays = list(map(device.upload, hosts))
    table = np.array([[*move, *[0] * (MOVE_HEADER_WORDS + 3 - len(move))] for move in moves], np.int64)
    adapter = family_of(arrays).adapter
    program = Program(table, tuple(map(adapter.spec, arrays)), (), constants)
    adapter.prepare(program, Strategy(backend=device.backend, **strategy)).run(arrays)
    return [device.download(array).tolist() for array in arrays]


def test_moves_between_any_slots(device):
    hosts = [np.arange(8, dtype="u1") + 10 * slot for slot in range(3)]
    moves = [
        [3, 0, 2, 0, 0, 1, 0, 1, 4, -1, 1],  # reversed
        [4, 0, 0, 1, 0, 3, 0, 0],
        [4, 6, 2, 2, 0, 2, 0, 0],  # within one slot
        [1, 4, 3, 1, 0, 2, 0, 1, 2, 0, 2],  # from the constants
    ]
    assert run_program(device, moves, hosts, b"abc") == [
        [23, 22, 21, 20, 4, 5, 6, 7],
        [4, 5, 6, 13, *b"bcbc"],
        [20, 21, 22, 23, 24, 25, 24, 25],
    ]


def test_moves_in_order_see_each_other(device):
    moves = [[4 * k, 4 * k + 4, 0, 0, 0, 4, 0, 0] for k in range(5)]
    assert run_program(device, moves, [np.arange(6, dtype="i4") + 7], in_order=True) == [[7] * 6]


def test_tuning_keeps_the_answer(device, rng, tmp_path, monkeypatch):
    monkeypatch.setenv("CATENATE_CACHE_DIR", str(tmp_path))
    device.check([noise(rng, (30, 1), "u1") for _ in range(3)], 1, tune=True)
    assert any(b'"launch"' in path.read_bytes()[:200] for path in tmp_path.iterdir())


@pytest.mark.slow
def test_offsets_past_32_bits(device):
    piece = np.resize(np.arange(251, dtype="i1"), (32769, 32768))
    result = device.join([piece, piece[::-1]] * 2, 1)
    for index, part in enumerate(np.split(result, 4, 1)):
        assert np.array_equal(part, piece[::-1] if index % 2 else piece)

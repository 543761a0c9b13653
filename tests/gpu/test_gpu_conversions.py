"""Conversions against NumPy where it defines them, and against the CPU back end bit for bit everywhere."""

import ml_dtypes
import numpy as np
import pytest
from support import NUMBERS, assert_same, noise, values
from test_casts import by_definition, samples

import catenate as ct
from catenate.core.options import Strategy
from catenate.core.program import Program
from catenate.core.transforms import ELEMENTS, FLOAT32, with_steps
from catenate.ops.families import family_of

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

DTYPES = [np.dtype(each) for each in [*NUMBERS, ml_dtypes.bfloat16, ">i2", ">f8", ">c8"]]


@pytest.fixture(params=["opencl", "cuda"])
def dialect(request):
    """A conversion is the same function whatever the size of a group."""
    return request.getfixturevalue(request.param)


def awkward(rng, dtype):
    """Ties, limits, NaN payloads and values past every range."""
    x = samples(rng, dtype, "f8")
    limits = np.array([2.0**bits + step for bits in (7, 8, 15, 16, 31, 32, 63, 64) for step in (-1, -0.5, 0)])
    edges = np.concatenate([limits, -limits, [0.5, 1.5, 2.5, -0.5, -0.0, np.inf, -np.inf, np.nan]]).astype(dtype)
    return np.concatenate([rng.choice(x, 6000) if x.size > 6000 else x, edges], dtype=dtype)


def each_target(targets, **quick):
    """A build takes seconds, so each dialect has a share of the targets, and the slow tier has the rest."""
    cases = [
        pytest.param(name, np.dtype(target), marks=() if target in own else pytest.mark.slow, id=f"{name}-{target}")
        for name, own in quick.items()
        for target in targets
    ]
    return pytest.mark.parametrize(("dialect", "target"), cases, indirect=["dialect"])


@each_target(DTYPES, opencl=["?", "i1", "u8", "f2", "f8"], cuda=["u4", ml_dtypes.bfloat16, ">c8"])
def test_casts(dialect, rng, target):
    hosts = [awkward(rng, source) for source in DTYPES if source.kind != "c" or target.kind == "c"]
    got = dialect.join(hosts, dtype=target, casting="unsafe")
    assert_same(got, ct.concat(hosts, dtype=target, casting="unsafe"))
    hosts = [values(rng, (99,), host.dtype) for host in hosts]
    expected = np.concatenate([host.astype(target) for host in hosts], dtype=target)
    assert_same(dialect.join(hosts, dtype=target, casting="unsafe"), expected)


def test_every_half_and_every_tie(dialect, rng):
    for source, target in [("f2", "f4"), ("f4", "f2"), ("f8", "f2")]:
        x = samples(rng, source, target)
        assert_same(dialect.join([x], dtype=target), x.astype(target))


@each_target(["u1", "i4", "i8", "u8", "f2", "f4"], opencl=["u1", "i8", "f4"], cuda=["u8", "f2"])
def test_arithmetic(dialect, rng, target):
    factors = [(0.5, 0.0), (1 / 3, -7.25), (-3, 2**40 + 1), (2, -5)]
    cases = [(awkward(rng, np.dtype(each))[-500:], *pair) for each in ("i1", "i8", "u8", "f4") for pair in factors]
    hosts, scales, shifts = zip(*cases)
    options = {"dtype": target, "scales": scales, "shifts": shifts, "clip": (-(2**62), 2**64)}
    got = dialect.join(hosts, **options)
    assert_same(got, ct.concat(hosts, **options))
    expected = [by_definition(x, target, scale, shift, *options["clip"]) for x, scale, shift in cases]
    np.testing.assert_array_equal(got, np.concatenate(expected), strict=True)


def test_complex_arithmetic_and_new_nans(dialect):
    hosts = [np.array([1 + 2j, complex(np.inf, 1)], "c8"), np.array([3, np.inf], "f4")]
    assert dialect.join([host[:1] for host in hosts], scales=2, shifts=1).tolist() == [3 + 4j, 7]
    assert_same(dialect.join(hosts, scales=0, shifts=1), ct.concat(hosts, scales=0, shifts=1))


def test_accumulation_into_each_kind(dialect, rng):
    grad = values(rng, (4 * 50,), "i2")
    olds = [values(rng, (50,), dtype) for dtype in ("i1", "i8", "f2", "c8")]
    outs = list(map(dialect.upload, olds))
    dialect.plan(outs).backward(dialect.upload(grad), outs, outs, "add")
    for out, old, part in zip(outs, olds, np.split(grad, 4)):
        assert_same(dialect.download(out), (old + part).astype(old.dtype))


def test_requantisation_steps(dialect):
    x, steps = np.arange(256, dtype="u1"), [("subtract", 3), ("multiply", 0.37), ("divide", 0.11), ("round", 0)]
    transform = with_steps(ELEMENTS["uint8"], ELEMENTS["int8"], FLOAT32, [*steps, ("add", -100)])
    arrays = [dialect.upload(x), dialect.upload(np.zeros(256, "i1"))]
    adapter = family_of(arrays).adapter
    program = Program(np.array([[0, 0, 0, 1, 1, 256, 0, 0]]), tuple(map(adapter.spec, arrays)), (transform,))
    adapter.prepare(program, Strategy(backend=dialect.backend)).run(arrays)
    expected = np.rint((x - np.float32(3)) * np.float32(0.37) / np.float32(0.11)) - 100
    assert_same(dialect.download(arrays[1]), expected.clip(-128, 127).astype("i1"))


def test_misaligned_elements(device, rng):
    records = np.zeros(300, [("flag", "u1"), ("value", "f8")])
    records["value"] = rng.random(300)
    shifted = noise(rng, (2401,), "u1")[1:].view("i4")
    expected = np.concatenate([records["value"], shifted], dtype="f4")
    assert_same(device.join([records["value"], shifted], dtype="f4"), expected)

"""Bad input gets an error that names the cause, and `out` is left as it was."""

import itertools

import numpy as np
import pytest

import catenate as ct

X = np.ones((2, 2), "f4")
HUGE = np.broadcast_to(np.int8(1), (2**62,))


@pytest.mark.parametrize(
    ("arrays", "keywords", "error", "message"),
    [
        ([], {}, ValueError, "no inputs"),
        (None, {}, TypeError, "NoneType"),
        (iter([X]), {}, TypeError, "must be a sequence"),
        ([X, None], {}, ValueError, "input 1 is None"),
        ([X, X[0]], {}, ValueError, r"input 1 has shape \(2,\), but input 0 has shape \(2, 2\)"),
        (
            [X, X, np.ones((3, 2))],
            {"axis": 1},
            ValueError,
            r"input 2 has shape \(3, 2\), but input 0 has shape \(2, 2\); only axis 1 may differ",
        ),
        ([X, X], {"axis": 2}, np.exceptions.AxisError, "axis 2 is out of bounds: input 0 has 2 axes"),
        ([X, X], {"axis": -3}, np.exceptions.AxisError, "axis -3"),
        ([X, X], {"axis": 2**70}, np.exceptions.AxisError, "out of bounds"),
        ([X, X], {"axis": 1.0}, TypeError, "axis is 1.0"),
        ([X, X], {"axis": 1}, ValueError, r"out has shape \(4, 2\), but the inputs join to shape \(2, 4\)"),
        ([X, X * 1j], {}, TypeError, "input 1 has dtype complex64, which cannot be cast to float32"),
        ([X, X.astype("f2")], {"casting": "no"}, TypeError, "input 1 has dtype float16.*'no'"),
        ([X, X], {"casting": "never"}, ValueError, "casting is 'never'"),
        ([X, X], {"order": None}, TypeError, "order is None"),
        ([X, X], {"order": "Z"}, ValueError, "order is 'Z'"),
        ([X, X], {"dtype": "f4"}, TypeError, "out and dtype"),
        ([X, X], {"scales": [1, 2, 3]}, ValueError, "scales has 3 entries, but there are 2 inputs"),
        ([X, X], {"scales": "2"}, TypeError, "real numbers"),
        ([X, X], {"clip": (2, 1)}, ValueError, "low must not exceed high"),
        ([X, X], {"pad": 0, "broadcast": True}, ValueError, "cannot be used together"),
    ],
)
def test_refusals(engine, arrays, keywords, error, message):
    out = np.zeros((4, 2), "f4")
    with pytest.raises(error, match=f"^concat: .*{message}") as raised:
        ct.concat(arrays, out=out, **keywords)
    assert raised.type is error
    assert not out.any()
    status = ct.validate(arrays, out=out, **keywords)
    assert not status and status.message == str(raised.value)


def test_an_out_that_cannot_be_written(engine):
    out = np.zeros((4, 2), "f4")
    out.flags.writeable = False
    with pytest.raises(ValueError, match="out is read-only"):
        ct.concat([X, X], out=out)
    with pytest.raises(TypeError, match="out is of type list"):
        ct.concat([X, X], out=[])
    with pytest.raises(ValueError, match=r"out\[1\] is read-only"):
        ct.split(np.ones((8, 2), "f4"), parts=2, out=[first := out.copy(), out])
    assert not out.any() and not first.any()


def test_sizes_that_overflow_or_cannot_be_allocated(engine):
    with pytest.raises(ValueError, match=r"input 1 has shape \(4611686018427387904,\), which takes the result past"):
        ct.concat([HUGE] * 4)
    with pytest.raises(ValueError, match="no array can pass"):
        ct.stack([HUGE] * 4)
    with pytest.raises(ValueError, match="no array can pass"):
        ct.concat([HUGE], dtype="f8")
    with pytest.raises(MemoryError, match=r"shape \(1125899906842624,\)"):
        ct.concat([HUGE[: 2**50]])
    with pytest.raises(ValueError, match="at most 67108864 are supported"):
        ct.unstack(HUGE)
    assert ct.concat([np.empty((0, 2**40))] * 2, 1).shape == (0, 2**41)


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({}, TypeError, "exactly one of"),
        ({"parts": 2, "at": [1]}, TypeError, "exactly one of"),
        ({"parts": 0}, ValueError, "parts is 0"),
        ({"at": 2}, TypeError, "for a count, use parts"),
        ({"sizes": [1, 2]}, ValueError, "add up to 3, but the axis has extent 2"),
        ({"sizes": [3, -1]}, ValueError, r"sizes\[1\] is -1"),
        ({"parts": 2, "axis": 2}, np.exceptions.AxisError, "axis 2"),
        ({"parts": 2, "out": [None]}, ValueError, "out has 1 entries, but there are 2"),
        ({"parts": 1, "out": [np.ones(4)]}, ValueError, r"out\[0\] has shape \(4,\)"),
        ({"parts": 2, "dtype": "i4"}, TypeError, "cannot be cast"),
    ],
)
def test_split_refusals(engine, keywords, error, message):
    with pytest.raises(error, match=f"^split: .*{message}"):
        ct.split(X, **keywords)


def test_gradient_refusals(engine):
    with pytest.raises(ValueError, match=r"grad has shape \(2, 2\), but the inputs join to shape \(4, 2\)"):
        ct.concat_grad(X, [X, X])
    with pytest.raises(ValueError, match="no array to add to"):
        ct.concat_grad(X, [X], req="add")
    with pytest.raises(ValueError, match="req is 'sum'"):
        ct.concat_grad(X, [X], req="sum")


JUNK = [
    None,
    True,
    -1,
    2**63,
    -(2**63),
    1.5,
    "x",
    b"",
    (),
    [],
    [[]],
    [None],
    [2**70],
    {},
    object(),
    X,
    [X],
    np.ones(()),
    int,
]


def test_no_argument_crashes_the_interpreter():
    names = {
        ct.concat: (
            "arrays",
            "axis",
            "out",
            "dtype",
            "casting",
            "order",
            "scales",
            "clip",
            "pad",
            "broadcast",
            "copy",
        ),
        ct.stack: ("arrays", "dim", "out", "shifts", "pad"),
        ct.split: ("array", "sizes", "at", "parts", "axis", "out", "dtype"),
        ct.concat_grad: ("grad", "inputs", "axis", "out", "req"),
    }
    sound = {"arrays": [X, X], "array": X, "grad": X, "inputs": [X], "parts": 1}
    refused = 0
    for function, keywords in names.items():
        for name, junk in itertools.product(keywords, JUNK):
            given = {key: value for key, value in sound.items() if key in keywords} | {name: junk}
            if name in ("sizes", "at"):
                del given["parts"]
            try:
                function(given.pop(keywords[0]), **given)
            except (ValueError, TypeError, OverflowError):
                refused += 1
    assert refused > 350
    assert (X == 1).all()

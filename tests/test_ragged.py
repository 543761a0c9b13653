import itertools
import pickle

import numpy as np
import pytest
import torch
from support import assert_same, scrambled, values

import catenate as ct


def nested(x):
    """A Ragged as lists."""
    items = x.values.tolist()
    for level in reversed(x.offsets):
        items = [items[start:end] for start, end in itertools.pairwise(level)]
    return items


def random_ragged(rng, count, levels, dtype="f4"):
    offsets = []
    for _ in range(levels):
        offsets.append([0, *np.cumsum(rng.integers(0, 4, count)).tolist()])
        count = offsets[-1][-1]
    return ct.Ragged(scrambled(rng, values(rng, (count, 2), dtype)), offsets)


def test_levels_merge_as_in_paddle(engine):
    joined = ct.concat([ct.Ragged(np.arange(3), [[0, 2], [0, 1, 3]]), ct.Ragged(np.arange(2), [[0, 1], [0, 2]])])
    assert [level.tolist() for level in joined.offsets] == [[0, 2, 3], [0, 1, 3, 5]]
    assert joined.values.tolist() == [0, 1, 2, 0, 1]


@pytest.mark.parametrize("levels", [1, 2, 3])
def test_against_lists(engine, rng, levels):
    for _ in range(40):
        count = int(rng.integers(0, 6))
        inputs = [random_ragged(rng, count, levels, dtype) for dtype in ("f4", "u1", "f4")]
        lists = list(map(nested, inputs))
        joined = ct.concat(inputs)
        assert nested(joined) == [item for each in lists for item in each]
        assert list(map(nested, ct.split(joined, parts=3))) == lists
        assert list(map(nested, ct.concat_grad(joined, inputs))) == lists
        assert list(map(nested, ct.concat_grad(joined.values, inputs))) == lists
        assert nested(ct.concat_sequences(inputs)) == [a + b + c for a, b, c in zip(*lists)]
        assert nested(pickle.loads(pickle.dumps(joined))) == nested(joined)


def test_other_axes_need_equal_offsets(engine, rng):
    x = random_ragged(rng, 5, 2)
    joined = ct.concat([x, x], -1, scales=[1, 2])
    assert_same(joined.values, np.concatenate([x.values, 2 * x.values], 1), order=False)
    assert nested(ct.split(joined, parts=2, axis=1)[0]) == nested(x)
    with pytest.raises(ValueError, match="input 1 has other offsets"):
        ct.concat([ct.Ragged(np.ones((2, 1)), [[0, cut, 2]]) for cut in (0, 1)], 1)


@pytest.mark.parametrize(("lengths", "width"), [([3, 0, 5, 1], 2), ([0, 0], 3), ([9000, 1, 4097], 3), ([2], 0)])
def test_from_arrays_and_to_padded(engine, rng, lengths, width):
    arrays = [values(rng, (length, width), "i2") for length in lengths]
    expected = np.full((len(arrays), max(lengths), width), -3, "i2")
    for row, x in zip(expected, arrays):
        row[: len(x)] = x
    assert_same(ct.Ragged.from_arrays(arrays).to_padded(-3), expected)


def test_nested_lists_give_levels(engine):
    x = ct.Ragged.from_arrays([[np.array([1]), np.array([2, 3])], [], [np.array([4])]])
    assert nested(x) == [[[1], [2, 3]], [], [[4]]]
    assert x.to_padded(0).tolist() == [[[1, 0], [2, 3]], [[0, 0], [0, 0]], [[4, 0], [0, 0]]]
    assert nested(ct.Ragged.from_arrays([[1, 2], [3]])) == [[1, 2], [3]]


def test_out_validate_and_plan(engine):
    x = ct.Ragged(np.arange(3.0), [[0, 1, 3]])
    out = ct.Ragged(np.empty(6), [[0, 6]])
    plan = ct.plan([x, x])
    assert plan([x, x], out) is out and nested(out) == nested(x) * 2
    assert ct.validate([x, x]).output.shape == (6,) and "contiguous" in plan.explain()
    assert "2 levels" in ct.validate([x, ct.Ragged(x.values, [[0, 1], [0, 3]])]).message


@pytest.mark.parametrize(
    ("offsets", "message"),
    [
        ([[0, 3, 2, 4]], "falls from 3 to 2"),
        ([[0, 3]], "ends at 3, but there are 4 rows"),
        ([[1, 4]], "must start at 0"),
        ([[0, 3], [0, 1, 4]], "ends at 3, but there are 2 sequences"),
        ([[0.0, 4.0]], "integers"),
        ([0, 4], "list of levels"),
        ([], "list of levels"),
        ([np.array([0, 2**63 + 1, 4], "u8")], "falls"),
    ],
)
def test_bad_offsets_are_refused_then_and_later(offsets, message):
    with pytest.raises(ValueError, match=message):
        ct.Ragged(np.arange(4), offsets)
    x = ct.Ragged(np.arange(4), [[0, 4]])
    x.offsets = offsets
    for use in (lambda: x.to_padded(0), lambda: ct.concat([x]), lambda: ct.concat_sequences([x])):
        with pytest.raises(ValueError, match=message):
            use()


def test_bad_joins():
    x = ct.Ragged(np.arange(4), [[0, 4]])
    with pytest.raises(ValueError, match="input 1 has 2 sequences, but input 0 has 1"):
        ct.concat_sequences([x, ct.Ragged(x.values, [[0, 1, 4]])])
    with pytest.raises(TypeError, match="input 1 is a NumPy array"):
        ct.concat([x, x.values])
    with pytest.raises(ValueError, match="cannot hold"):
        x.to_padded(0.5)
    x.values = x.values[:1]
    with pytest.raises(ValueError, match="there are 1 rows"):
        x.to_padded(0)


def test_pytorch_storage_has_gradients():
    arrays = [torch.rand(length, 2, dtype=torch.double) for length in (2, 0, 3)]

    def pad(*arrays):
        x = ct.Ragged.from_arrays(arrays)
        return ct.concat_sequences([x, x]).to_padded(-1)

    expected = torch.nn.utils.rnn.pad_sequence([torch.cat([x, x]) for x in arrays], True, -1)
    assert torch.equal(pad(*arrays), expected)
    assert torch.equal(pad(*(x.requires_grad_() for x in arrays)), expected)
    assert torch.autograd.gradcheck(pad, arrays)

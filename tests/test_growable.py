import copy
import gc
import pickle
import weakref

import numpy as np
import pytest
import torch
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import catenate as ct
from catenate.ops import growable

LEAST_BYTES = 64


@pytest.fixture(autouse=True)
def _small_buffers(monkeypatch):
    """So that a few rows outgrow the first room."""
    monkeypatch.setattr(growable, "_LEAST_BYTES", LEAST_BYTES)


class AgainstAList(RuleBasedStateMachine):
    @initialize(axis=st.sampled_from([0, 1, -1]), convert=st.sampled_from([np.asarray, torch.from_numpy]))
    def start(self, axis, convert):
        self.buffer, self.axis, self.convert = ct.Growable(axis, pad=-1), axis, convert
        self.rows, self.width, self.reserved, self.counter, self.views = [], None, 0, 0, []

    @rule(
        length=st.integers(0, 9),
        width=st.sampled_from([1, 2, 2, 2, 2, 3]),
        dtype=st.sampled_from(["i2", "i2", "i2", "i4"]),
    )
    def append(self, length, width, dtype):
        block = (self.counter + np.arange(length * width, dtype=dtype)).reshape(length, width)
        self.counter += block.size
        self.buffer.append(self.convert(block.T if self.axis else block))
        self.width = max(self.width or 0, width)
        self.rows = [row + [-1] * (self.width - len(row)) for row in self.rows + block.tolist()]
        block[...] = 0

    @precondition(lambda self: self.width)
    @rule()
    def fail_to_append(self):
        with pytest.raises((ValueError, RuntimeError, IndexError)):
            self.buffer.append(self.convert(np.ones((1, 1, 1))))

    @rule(n=st.integers(0, 30))
    def truncate(self, n):
        self.buffer.truncate(n)
        self.rows = self.rows[:n]

    @rule(n=st.integers(0, 30))
    def keep_last(self, n):
        self.buffer.keep_last(n)
        self.rows = self.rows[max(0, len(self.rows) - n) :]

    @rule(n=st.integers(0, 50))
    def reserve(self, n):
        self.buffer.reserve(n)
        self.reserved = n

    @precondition(lambda self: self.rows)
    @rule(data=st.data(), along=st.booleans())
    def select(self, data, along):
        extent = len(self.rows) if along else self.width
        indices = data.draw(st.lists(st.integers(-extent, extent - 1), min_size=1, max_size=5))
        self.buffer.select(indices, self.axis if along else int(self.axis == 0))
        self.rows = [self.rows[i] for i in indices] if along else [[row[i] for i in indices] for row in self.rows]
        self.width = self.width if along else len(indices)

    @precondition(lambda self: self.width)
    @rule(forget=st.booleans())
    def hand_out_a_view(self, forget):
        view = self.buffer.view()[:]
        self.views = [] if forget else [*self.views, (view, view.tolist())]

    @invariant()
    def agrees(self):
        assert len(self.buffer) == len(self.rows)
        assert all(view.tolist() == shown for view, shown in self.views)
        if self.width:
            view = self.buffer.view()
            assert (view.T if self.axis else view).tolist() == self.rows
            held = self.buffer._store.buffer
            assert held.shape[self.axis] <= max(2 * len(self.rows), self.reserved) or held.nbytes <= LEAST_BYTES


AgainstAList.TestCase.settings = settings(settings.get_profile("seeded"), max_examples=150, stateful_step_count=30)


def test_against_a_list(engine):
    AgainstAList.TestCase().runTest()


def test_appends_are_amortised_and_compiled(entry_only):
    buffer, row, addresses = ct.Growable(), np.ones((1, 4), "f4"), []
    for _ in range(1025):
        buffer.append(row)
        addresses.append(buffer.view().ctypes.data)
    assert np.count_nonzero(np.diff(addresses)) <= 11
    entry_only()
    buffer.append(2 * row)
    assert buffer.view()[-2:, 0].tolist() == [1, 2]


def test_a_sliding_window_is_amortised_even_with_its_length_reserved(engine):
    buffer, moves = ct.Growable(), 0
    buffer.reserve(100)
    buffer.append(np.arange(100))
    for number in range(100, 600):
        before = buffer.view().base
        buffer.keep_last(99)
        buffer.append(np.array([number]))
        moves += buffer.view().base is not before
    assert buffer.view().tolist() == list(range(500, 600)) and moves <= 10


def test_truncating_copies_only_while_a_view_is_alive(engine):
    for row in (np.ones((4, 2)), torch.ones(4, 2)):
        buffer = ct.Growable()
        buffer.append(row)
        address = np.asarray(buffer.view()).ctypes.data
        buffer.truncate(3)
        buffer.append(2 * row[:1])
        assert np.asarray(view := buffer.view()).ctypes.data == address
        buffer.truncate(3)
        buffer.append(3 * row[:1])
        assert (view[3, 0], buffer.view()[3, 0]) == (2, 3)


def test_refusals_change_nothing(engine):
    buffer = ct.Growable()
    with pytest.raises(ValueError, match="nothing has been appended"):
        buffer.view()
    buffer.append(np.ones((1, 2)))
    for call, error, message in [
        (
            lambda: buffer.append(np.ones((1, 3))),
            ValueError,
            r"the array has shape \(1, 3\), but the buffer has shape \(1, 2\)",
        ),
        (lambda: buffer.append(torch.ones(1, 2)), TypeError, "PyTorch"),
        (lambda: buffer.append(np.ma.ones((1, 2))), TypeError, "MaskedArray"),
        (lambda: buffer.append(np.broadcast_to(1.0, (2**50, 2))), MemoryError, "allocate"),
        (lambda: buffer.reserve(2**62), ValueError, "no array can pass"),
        (lambda: buffer.truncate(-1), ValueError, "negative"),
        (lambda: buffer.select([1], 0), IndexError, "index 1 is out of bounds"),
    ]:
        with pytest.raises(error, match=message):
            call()
        assert buffer.view().tolist() == [[1, 1]]


def test_gradients_are_refused_and_saved_views_stay_valid(engine):
    buffer, query = ct.Growable(pad=0), torch.ones(2, requires_grad=True)
    buffer.reserve(9)
    buffer.append(torch.ones(1, 2))
    with pytest.raises(ValueError, match="needs gradients"):
        buffer.append(query[None])
    score = (buffer.view() @ query).sum()
    buffer.append(torch.ones(1, 1))
    score.backward()
    assert query.grad.tolist() == [1, 1]


def test_copies_are_independent_and_memory_goes_at_once():
    buffer = ct.Growable()
    buffer.append(np.arange(2))
    other = copy.deepcopy(buffer)
    other.append(np.arange(1))
    assert (len(buffer), other.view().tolist()) == (2, [0, 1, 0])
    gc.disable()
    memory = weakref.ref(buffer.view().base)
    del buffer
    gc.enable()
    assert memory() is None


def test_a_large_buffer_of_tensors_keeps_its_views():
    rows, buffer = torch.arange(1 << 19).reshape(-1, 2), ct.Growable()
    buffer.append(rows)
    buffer.append(rows[:1])
    view = buffer.view()
    buffer.truncate(len(rows))
    buffer.append(rows[1:2])
    assert (view[-1].tolist(), buffer.view()[-1].tolist()) == ([0, 1], [2, 3])
    assert torch.equal(pickle.loads(pickle.dumps(buffer)).view()[:-1], rows)

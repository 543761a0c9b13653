import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import assert_same, run_python, scrambled, values

import catenate as ct
from catenate import Spec


def test_unknown_extents_are_inferred():
    status = ct.validate([Spec((None, 2, None), "i1"), Spec((4, 3, None), "f2")], 1, Spec((None, None, 7), "f4"))
    assert status and status.message == ""
    assert status.output == Spec((4, 5, 7), "f4")
    assert status.inputs == [Spec((4, 2, 7), "i1"), Spec((4, 3, 7), "f2")]


def test_one_unknown_length_is_the_remainder():
    inputs = [Spec((2,), "f4"), Spec((None,), "f4")]
    assert ct.validate(inputs).output.shape == (None,)
    assert ct.validate(inputs, out=Spec((9,), "f4")).inputs[1].shape == (7,)
    assert ct.validate([*inputs, inputs[1]], out=Spec((9,), "f4")).inputs[1].shape == (None,)
    assert "take 2 already" in ct.validate(inputs, out=Spec((1,), "f4")).message


def test_a_conflict_names_the_inputs_that_disagree():
    status = ct.validate([Spec((1, None), "f4"), Spec((1, 3), "f4"), Spec((1, 4), "f4")])
    assert "input 2 has shape (1, 4), but input 1 has shape (1, 3)" in status.message
    assert "device" in ct.validate([Spec((1,), "f4"), Spec((1,), "f4", device="other")]).message
    assert "colour is not an option" in ct.validate([Spec((1,), "f4")], colour=1).message


def test_validate_needs_no_compiler():
    source = """
        import sys
        print(ct.validate([ct.Spec((2**40, 3), "f4")] * 2).output.shape, "llvmlite" in sys.modules)
    """
    assert run_python(source) == "(2199023255552, 3) False"


@pytest.mark.parametrize("shape", [(-1,), (2**63,), (1,) * 65])
def test_a_spec_refuses_impossible_shapes(shape):
    with pytest.raises(ValueError, match="Spec: shape"):
        Spec(shape, "f4")


def test_a_plan_serves_any_strides_and_open_lengths(engine, rng):
    plan = ct.plan([Spec((4, None), "u1"), Spec((4, None), "f4")], 1)
    assert plan.kernel is None and "lengths are open" in plan.explain()
    for lengths in rng.integers(0, 50, (20, 2)):
        arrays = [scrambled(rng, values(rng, (4, n), dtype)) for n, dtype in zip(lengths, ["u1", "f4"])]
        assert_same(plan(arrays), np.concatenate(arrays, 1))


def test_a_plan_refuses_other_inputs(engine):
    x = np.ones((2, 3), "f4")
    plan = ct.plan([x, x])
    plan([x, x])
    for arrays, message in [
        ([x], "1 inputs"),
        ([x, x[:1]], r"input 1 has shape \(1, 3\)"),
        ([x, x.astype("f8")], "dtype float64"),
    ]:
        with pytest.raises(ValueError, match=message):
            plan(arrays)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"kernel": "magic"}, "kernel is 'magic'"),
        ({"kernel": "transpose"}, "cannot serve"),
        ({"launch": "later"}, "launch is 'later'"),
        ({"backend": "cuda"}, "live on 'cpu'"),
    ],
)
def test_choices_that_cannot_be_met(keywords, message):
    with pytest.raises(ValueError, match=message):
        ct.plan([np.ones(3)] * 2, **keywords)


def test_a_bound_plan_reads_its_arrays_afresh(engine):
    x, out = np.zeros(3), np.empty(6)
    run = ct.plan([x, x], scales=[1, 2]).bind([x, x], out)
    x += 1
    assert run() is out and out.tolist() == [1, 1, 1, 2, 2, 2]
    x.resize(100_000, refcheck=False)
    with pytest.raises(ValueError, match="input 0 has shape"):
        run()
    x.resize(3, refcheck=False)
    out.resize(2, refcheck=False)
    with pytest.raises(ValueError, match="out has shape"):
        run()


def test_backward_goes_through_scales_and_padding(engine):
    inputs = [np.zeros((1, 2)), np.zeros((1, 3))]
    plan = ct.plan(inputs, scales=[2, 3], shifts=5, pad=ct.Pad(0, side="start"))
    grad = np.arange(6.0).reshape(2, 3)
    assert [piece.tolist() for piece in plan.backward(grad, inputs)] == [[[2, 4]], [[9, 12, 15]]]
    out = [np.ones((1, 2)), None]
    assert plan.backward(grad, inputs, out, ["add", "null"])[0].tolist() == [[3, 5]]
    for options in ({"clip": (0, 1)}, {"broadcast": True}):
        with pytest.raises(ValueError, match="cannot go through"):
            ct.plan(inputs[:1], **options).backward(inputs[0], inputs[:1])


def test_explain_tells_the_whole_choice():
    plan = ct.plan([Spec((500, 100), "f4")] * 2, 1, launch="per_input")
    text = plan.explain()
    for part in (
        "input 1 -> result+400: 400 bytes x 500",
        "kernel: rows",
        "strided: lost",
        "fill: cannot serve",
        "per_input",
        "threads:",
        "constants:",
    ):
        assert part in text
    assert plan.kernel in plan.candidates


def test_the_cache_is_bounded_and_counts():
    with ct.settings(cache_size=3):
        for length in (1, 2, 3, 1, 4, 1, 2):
            ct.plan([Spec((length,), "f4")])
        info = ct.cache_info()
        assert (info.hits, info.misses, info.currsize, info.maxsize) == (2, 5, 3, 3)
        ct.cache_clear()
        assert ct.cache_info().currsize == 0
    assert ct.cache_info().maxsize == 1024


def test_plans_pickle_into_another_process():
    plan = ct.plan([Spec((None, 1), "u1")] * 2, 1, kernel="interleave", pad=7)
    source = f"""
        import pickle
        plan = pickle.loads({pickle.dumps(plan)!r})
        print(plan.kernel, plan([np.ones((1, 1), "u1"), np.ones((2, 1), "u1")]).tolist())
    """
    assert run_python(source) == "interleave [[1, 1], [7, 1]]"


def test_plans_are_shared_between_threads(engine):
    plan = ct.plan([Spec((None, 2), "i8")] * 2, 1)

    def join(number):
        x = np.full((number * 3000, 2), number)
        return np.array_equal(plan([x, -x]), np.concatenate([x, -x], 1))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(join, range(40)))


def test_tuning_spares_the_arrays_and_is_remembered(engine, rng, tmp_path, monkeypatch):
    monkeypatch.setenv("CATENATE_CACHE_DIR", str(tmp_path))
    arrays = [values(rng, (3001, 1), "u1") for _ in range(3)]
    expected = np.concatenate(arrays, 1)
    ct.cache_clear()
    plan = ct.plan(arrays, 1, tune=True)
    assert_same(plan(arrays), expected)
    ct.cache_clear()
    monkeypatch.delattr("catenate.planning.tuner._race")
    assert ct.plan(arrays, 1, tune=True).kernel == plan.kernel


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("c8", {"clip": (0, 1)}),
        ("i8", {"scales": 2**100}),
        ("U3", {"scales": 2}),
        ("O", {"pad": 0}),
        ("O", {"broadcast": True}),
    ],
)
def test_validate_refuses_the_options_that_a_dtype_rules_out(dtype, options):
    arrays = [np.ones((2, 2), dtype)]
    with pytest.raises((TypeError, ValueError)) as refusal:
        ct.concat(arrays, **options)
    assert ct.validate(arrays, **options).message == str(refusal.value)

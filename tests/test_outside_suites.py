"""The join tests that ship inside NumPy and ONNX, run from the installed packages."""

import importlib
import inspect
import warnings

import numpy as np
import pytest
from support import assert_same

import catenate as ct

FUNCTIONS = ("concatenate", "stack", "hstack", "vstack", "dstack", "column_stack")
SUITES = {
    "numpy._core.tests.test_shape_base": ("TestConcatenate", "TestHstack", "TestVstack", "test_stack"),
    "numpy.lib.tests.test_shape_base": ("TestColumnStack", "TestDstack"),
}
# These are about NumPy's own objects, or about a limit of its own that takes 16 GiB to reach.
NOT_ABOUT_JOINING = ("test_operator_concat", "test_huge_list_error")


def numpy_tests():
    for module_name, prefixes in SUITES.items():
        module = importlib.import_module(module_name)
        for name, thing in vars(module).items():
            if name.startswith(prefixes):
                members = inspect.getmembers(thing()) if inspect.isclass(thing) else [(name, thing)]
                for label, test in members:
                    if label.startswith("test_") and label not in NOT_ABOUT_JOINING:
                        yield pytest.param(module, test, id=f"{name}.{label}")


def parameter_sets(test):
    sets = [{}]
    for mark in getattr(test, "pytestmark", []):
        if mark.name == "parametrize":
            names = mark.args[0].replace(",", " ").split() if isinstance(mark.args[0], str) else mark.args[0]
            rows = [dict(zip(names, row if len(names) > 1 else [row])) for row in mark.args[1]]
            sets = [earlier | row for earlier in sets for row in rows]
    return sets


class StandIn:
    """A module with some names replaced."""

    def __init__(self, module, **replaced):
        self.module = module
        vars(self).update(replaced)

    def __getattr__(self, name):
        return getattr(self.module, name)


@pytest.mark.parametrize(("module", "test"), list(numpy_tests()))
def test_numpy_suite(module, test, monkeypatch):
    calls = []

    def counted(name):
        return lambda *arguments, **keywords: calls.append(name) or getattr(ct, name)(*arguments, **keywords)

    ours = {name: counted(name) for name in FUNCTIONS}
    any_wording = {
        "np": StandIn(np, **ours),
        "pytest": StandIn(pytest, raises=lambda error, match=None: pytest.raises(error)),
        "assert_raises_regex": lambda error, _, *call, **keywords: np.testing.assert_raises(error, *call, **keywords),
    }
    for name, value in (ours | any_wording).items():
        monkeypatch.setattr(module, name, value, raising=False)
    for parameters in parameter_sets(test):
        test(**parameters)
    assert calls


@pytest.fixture(scope="module")
def onnx_cases():
    from onnx.backend.test.case import node

    with warnings.catch_warnings(action="ignore"):
        for name in ("concat", "split"):
            importlib.import_module(f"{node.__name__}.{name}")
    return [(case.model.graph.node[0], *data) for case in node._NodeTestCases for data in case.data_sets]


def attributes(node):
    return {attribute.name: attribute.i for attribute in node.attribute}


def test_onnx_concat(engine, onnx_cases):
    cases = [case for case in onnx_cases if case[0].op_type == "Concat"]
    assert len(cases) >= 12
    for node, inputs, [expected] in cases:
        assert_same(ct.concat(inputs, attributes(node)["axis"]), expected)


def test_onnx_split(engine, onnx_cases):
    cases = [case for case in onnx_cases if case[0].op_type == "Split"]
    assert len(cases) >= 14
    for node, [array, *given], expected in cases:
        axis = attributes(node).get("axis", 0)
        # Unlike `parts`, ONNX makes every piece but the last as long as it can.
        step = -(-array.shape[axis] // len(expected))
        cuts = {"sizes": given[0]} if given else {"at": [step * index for index in range(1, len(expected))]}
        for got, right in zip(ct.split(array, axis=axis, **cuts), expected, strict=True):
            assert_same(got, right, order=False)

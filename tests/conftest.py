import logging
import os
import shutil

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import catenate as ct
from catenate.planning.shortcuts import entry_off

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")

# In CI, or when they are asked for by name, the GPU tests fail without their system packages.
collect_ignore = [] if os.environ.get("CI") or shutil.which("oclgrind") else ["gpu"]


def pytest_report_header():
    return "tests/gpu is left out: install pocl-opencl-icd, oclgrind and g++" if collect_ignore else None


@pytest.fixture(scope="session", autouse=True)
def _loaded():
    ct.warmup()


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture
def hand_overs(caplog):
    """A function that lists the calls that have left the engine."""
    caplog.set_level(logging.DEBUG, "catenate")
    return lambda: [record.getMessage() for record in caplog.get_records("call") if record.name == "catenate"]


@pytest.fixture(params=["entry on", "entry off"])
def engine(request, hand_overs):
    """Runs a test with the compiled entry on and off, and fails it if any call goes to another library."""
    if request.param == "entry on":
        yield
    else:
        with entry_off():
            yield
    assert hand_overs() == []


@pytest.fixture
def entry_only(monkeypatch):
    """A function after which any call that the compiled entry declines fails."""

    def fail(*arguments):
        raise AssertionError("the compiled entry declined")

    def start():
        for name in ("join.family_for", "split.family_of", "plan.family_of", "growable.storage_family"):
            monkeypatch.setattr(f"catenate.ops.{name}", fail)

    return start

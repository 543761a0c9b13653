"""The kernels, compiled for older processors than this one."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from catenate.backends.cpu.kernels.table import NAMES
from catenate.jit.target import PROCESSORS, target

HERE = Path(__file__).parent


@pytest.mark.parametrize(
    "processor", [pytest.param(name, marks=() if name == "haswell" else pytest.mark.slow) for name in PROCESSORS]
)
def test_every_kernel_and_the_half_precision_casts(processor):
    if not (target().is_x86 and PROCESSORS[processor] <= target().features):
        pytest.skip(f"this machine cannot stand in for {processor}")
    path = os.pathsep.join(filter(None, [str(HERE.parent), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"CATENATE_CPU": processor, "PYTHONPATH": path}
    done = subprocess.run([sys.executable, HERE / "check_kernels.py"], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.split() == [processor, *sorted(NAMES)]

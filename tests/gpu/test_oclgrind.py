"""The kernels, in a GPU's groups, under a simulator that checks every access, alignment and race."""

import os
import subprocess
import sys
from pathlib import Path

_PROGRAM = """
import numpy as np
from gpu_support import OpenCL
from support import assert_same, noise, scrambled, values
from test_gpu_kernels import random_pieces, run_split

device, rng = OpenCL(), np.random.default_rng(3)
print(device.plan([device.upload(np.zeros(1))]).explain())
for dtype in ["u1", "f2", "f4", "c16"] * 3:
    hosts, axis = random_pieces(rng, dtype)
    for kernel in ("rows", "strided"):
        device.check([scrambled(rng, host) for host in hosts], axis, kernel=kernel)
for dtype, options in [("u1", {}), ("f4", {}), ("u1", {"dtype": "f2", "scales": 1})]:
    for kernel, hosts in {
        "rows": [values(rng, (2, width), dtype) for width in (16_400, 77, 1)],
        "tiles": [values(rng, (width, 131), dtype).T for width in (130, 3)],
        "interleave": [values(rng, (2800, width), dtype) for width in (3, 1, 2)],
    }.items():
        expected = np.concatenate(hosts, 1, dtype=options.get("dtype"))
        assert_same(device.join(hosts, 1, kernel=kernel, order="C", **options), expected, order=False)
    outs = list(map(device.upload, hosts))
    run_split(device, device.upload(expected.astype(dtype)), outs, "deinterleave", outs, "add")
    assert all((device.download(out) == 2 * host).all() for out, host in zip(outs, hosts))
assert device.join([np.ones((1, 2)), np.ones((2, 1))], 1, pad=5).tolist() == [[1, 1, 1], [5, 5, 1]]
assert device.join([np.ones(41, "u1")[1:].view("u4")], dtype="u1", casting="unsafe").tolist() == [1] * 10
device.check([noise(rng, (3,), "u1") for _ in range(140)])
"""


def test_oclgrind_reports_nothing(tmp_path):
    log, here = tmp_path / "log", Path(__file__).parent
    path = os.pathsep.join([str(here), str(here.parent), *sys.path])
    # Its optimiser turns vectors into 128-bit integers, which it then cannot run.
    command = ["oclgrind", "--data-races", "--uniform-writes", "--build-options", "-cl-opt-disable", "--log", log]
    environment = os.environ | {"PYTHONPATH": path, "CATENATE_CACHE_DIR": str(tmp_path / "cache")}
    done = subprocess.run(
        [*command, sys.executable, "-c", _PROGRAM], env=environment, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    assert "device: Oclgrind Simulator\nconstants: GROUP_SIZE=256" in done.stdout
    assert log.read_text() == ""
    assert "Oclgrind" not in done.stderr

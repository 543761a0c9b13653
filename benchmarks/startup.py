"""Times the import and the first call in new processes, with a warm disk cache and with none."""

import os
import statistics
import subprocess
import sys
import tempfile

PROGRAM = """
import time
import numpy as np
start = time.perf_counter()
import catenate as ct
imported = time.perf_counter()
ct.concat([np.ones(2), np.ones(2)])
print(imported - start, time.perf_counter() - imported)
"""

with tempfile.TemporaryDirectory() as folder:
    environment = os.environ | {"CATENATE_CACHE_DIR": folder}
    outputs = [subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment) for _ in range(8)]
cold, *warm = (list(map(float, output.split())) for output in outputs)
importing, calling = map(statistics.median, zip(*warm))
print(f"import, after NumPy: {importing * 1e3:.0f} ms")
print(f"first call: {calling:.2f} s with a warm disk cache, {cold[1]:.1f} s with none")

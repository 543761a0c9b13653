"""Times every function and option, on three sizes of arrays and tensors, beside what a user would write otherwise.

python benchmarks/feature_table.py [SECTION ...]
"""

import sys
from collections import defaultdict
from pathlib import Path

from features.batches import collate, growable
from features.inputs import NUMPY, TORCH
from features.joins import options, plans, spellings, splits
from features.kinds import blocked, quantized, ragged
from features.libraries import autograd, libraries
from timing import check_alike, in_turns

sys.path.append(str(Path(__file__).parents[1] / "tests"))  # for the ONNX Runtime graph

SECTIONS = (options, spellings, splits, plans, blocked, quantized, ragged, collate, growable, autograd, libraries)
ROWS = (4, 500, 20_000)  # for most cases, 2 KB, 300 KB and 11 MB

print(f"{'microseconds, and the speed-up':56}" + "".join(f"{f'{rows:,} rows':>19}" for rows in ROWS))
for section in SECTIONS:
    for library in (NUMPY, TORCH) if section.__name__ in (sys.argv[1:] or [section.__name__]) else ():
        lines = defaultdict(str)
        for rows in ROWS:
            for name, ours, usual in section(library, rows):
                check_alike(name, ours(), usual())
                times = in_turns({"ours": ours, "usual": usual}, 0.01)
                lines[name] += f"{times['ours'] * 1e6:11.2f}{times['usual'] / times['ours']:7.2f}x"
        for name, cells in lines.items():
            print(f"{library.name:6}{name:50}{cells}", flush=True)

"""Python functions that the compiled entry calls directly, by the exact type of the arrays.

A hook that raises or returns None leaves the call to the ordinary path.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

Hooks = dict[type, Callable[..., Any]]

# (function, arrays, axis, out): a `concat` or `stack` with no option, of things that all have this type.
USUAL_JOINS: Hooks = {}
# (array): its numbers as a list, where it is given as `sizes`, `scales` or the like.
NUMBERS: Hooks = {np.ndarray: lambda array: array.tolist() if array.dtype.kind in "iuf" else None, range: list}
# (value, dtype): a Python number as an array of no axes, to broadcast beside arrays of this dtype.
SCALARS: Hooks = {}
# (form, arrays, axis, options): a sound join of tensors that need gradients.
TRACKED_JOINS: Hooks = {}
# (whole, axis, lengths, repays): a sound split of such a tensor, or with no lengths an `unstack`.
TRACKED_SPLITS: Hooks = {}

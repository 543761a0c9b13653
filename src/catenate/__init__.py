"""Join and split tensors fast, with exactly the right answers."""

from catenate.core.options import Pad
from catenate.core.settings import settings
from catenate.core.spec import Spec
from catenate.files import concat_files
from catenate.ops.join import column_stack, concat, dstack, hstack, stack, vstack
from catenate.ops.plan import plan, validate
from catenate.ops.runtime import release_memory, warmup
from catenate.ops.split import concat_grad, split, unstack
from catenate.planning.cache import cache_clear, cache_info

__version__ = "0.1.0"

concatenate = concat

__all__ = [
    "Pad",
    "Spec",
    "cache_clear",
    "cache_info",
    "column_stack",
    "concat",
    "concat_files",
    "concat_grad",
    "concatenate",
    "dstack",
    "hstack",
    "plan",
    "release_memory",
    "settings",
    "split",
    "stack",
    "unstack",
    "validate",
    "vstack",
    "warmup",
]

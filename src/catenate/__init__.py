"""Join and split tensors fast, with exactly the right answers."""

import importlib
from typing import TYPE_CHECKING, Any

from catenate.core.options import Pad
from catenate.core.settings import settings
from catenate.core.spec import Spec
from catenate.ops.join import column_stack, concat, dstack, hstack, stack, vstack
from catenate.ops.plan import plan
from catenate.ops.runtime import release_memory, warmup
from catenate.ops.split import concat_grad, split, unstack
from catenate.ops.validate import validate
from catenate.planning.cache import cache_clear, cache_info

if TYPE_CHECKING:
    from catenate.files import concat_files
    from catenate.ops.batches import Field
    from catenate.ops.blocked import Blocked
    from catenate.ops.collate import collate
    from catenate.ops.growable import Growable
    from catenate.ops.quantized import Quantized
    from catenate.ops.ragged import Ragged, concat_sequences
    from catenate.ops.slots import slots

__version__ = "0.1.0"

concatenate = concat

__all__ = [
    "Blocked",
    "Field",
    "Growable",
    "Pad",
    "Quantized",
    "Ragged",
    "Spec",
    "cache_clear",
    "cache_info",
    "collate",
    "column_stack",
    "concat",
    "concat_files",
    "concat_grad",
    "concat_sequences",
    "concatenate",
    "dstack",
    "hstack",
    "plan",
    "release_memory",
    "settings",
    "slots",
    "split",
    "stack",
    "unstack",
    "validate",
    "vstack",
    "warmup",
]

# These load on first use, which keeps `import catenate` quick.
_MODULES = {
    "Blocked": "ops.blocked",
    "Field": "ops.batches",
    "Growable": "ops.growable",
    "Quantized": "ops.quantized",
    "Ragged": "ops.ragged",
    "collate": "ops.collate",
    "concat_files": "files",
    "concat_sequences": "ops.ragged",
    "slots": "ops.slots",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'catenate' has no attribute {name!r}")
    globals()[name] = value = getattr(importlib.import_module(f"catenate.{_MODULES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__

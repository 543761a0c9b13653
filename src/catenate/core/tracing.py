"""Whether this code is being traced and not run."""

import sys


def is_torch_compiling() -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and bool(torch.compiler.is_compiling())

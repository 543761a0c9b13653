"""The processor that code is compiled for.

`CATENATE_CPU` names another one in LLVM's terms, such as `haswell`, whose features this one must have.
"""

import os
from functools import cache
from typing import NamedTuple

from llvmlite import binding

# What LLVM's processor names imply, for the features that kernels ask about.
_SSE = {"ssse3"}
_AVX2 = _SSE | {"avx2", "f16c"}
_AVX512 = _AVX2 | {"avx512f", "avx512bw"}
PROCESSORS = {
    "x86-64": set(),
    "nehalem": _SSE,
    "haswell": _AVX2,
    "skylake-avx512": _AVX512,
    "icelake-server": _AVX512 | {"avx512vbmi"},
}


class Target(NamedTuple):
    triple: str
    cpu: str
    features: frozenset[str]

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def is_arm(self) -> bool:
        return self.triple.startswith(("aarch64", "arm64"))

    @property
    def vector_bytes(self) -> int:
        return 64 if "avx512bw" in self.features else 32 if "avx2" in self.features else 16


@cache
def _host_features() -> dict[str, bool]:
    return dict(binding.get_host_cpu_features())


@cache
def target() -> Target:
    present = frozenset(name for name, has in _host_features().items() if has)
    name = os.environ.get("CATENATE_CPU")
    if not name:
        return Target(binding.get_process_triple(), binding.get_host_cpu_name(), present)
    allowed = [known for known, needs in PROCESSORS.items() if needs | {"sse2"} <= present]
    if name not in allowed:
        raise ValueError(f"CATENATE_CPU is {name!r}, but this machine can only stand in for {allowed}")
    return Target(binding.get_process_triple(), name, frozenset(PROCESSORS[name]))


def target_machine() -> binding.TargetMachine:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    chosen = target()
    # A hypervisor may hide features that the processor's name implies, so the absent ones are named too.
    absent = [f"-{name}" for name, has in _host_features().items() if not has]
    return binding.Target.from_triple(chosen.triple).create_target_machine(
        cpu=chosen.cpu,
        features=",".join(absent + [f"+{name}" for name in sorted(chosen.features)]),
        opt=2,
        reloc="static" if chosen.is_x86 else "default",
        codemodel="jitdefault",
        jit=True,
    )

"""NVRTC compiles every kernel and conversion. The tests of results compile each variant that they use, too."""

import re

import pytest

from catenate.backends.gpu import dialects, nvrtc
from catenate.backends.gpu.cuda import ARGUMENT_WORDS
from catenate.backends.gpu.records import Routine, Variant, copying
from catenate.backends.gpu.selector import KERNELS
from catenate.backends.gpu.source import generate
from catenate.backends.gpu.traits import GPU_GROUP_SIZE
from catenate.core.transforms import ELEMENTS, FLOAT32, Conversion, accumulation, arithmetic


def compiled(routines, architecture=90, output="CUBIN", capacity=ARGUMENT_WORDS):
    source = generate(Variant(tuple(routines), GPU_GROUP_SIZE, capacity), dialects.cuda)
    return nvrtc.compile_source(source, architecture, output)


@pytest.mark.parametrize("kernel", KERNELS)
def test_every_kernel_compiles_for_every_width(kernel):
    by_size = [ELEMENTS[name] for name in ("uint8", "float16", "float32", "int64", "complex128")]
    conversions = [copying(element.size) for element in by_size]
    conversions += [arithmetic(by_size[0], by_size[4], 2, 1, None, None).conversion]
    conversions += [arithmetic(by_size[3], by_size[0], 2**40, 1, 0, 9).conversion]
    conversions += [accumulation(by_size[2], by_size[1]).conversion]
    for architecture, capacity in [(75, 0), (90, ARGUMENT_WORDS)]:
        routines = [Routine(kernel, conversion) for conversion in conversions]
        assert compiled(routines, architecture, capacity=capacity).startswith(b"\x7fELF")


def test_every_cast_compiles():
    for target in ELEMENTS.values():
        sources = [each for each in ELEMENTS.values() if each.kind != "complex" or target.kind == "complex"]
        assert compiled(Routine("strided", Conversion(each, target)) for each in sources).startswith(b"\x7fELF")


@pytest.mark.parametrize("kernel", ["rows", "tiles", "interleave", "deinterleave"])
def test_accesses_are_vectors_and_arithmetic_is_not_fused(kernel):
    conversion = arithmetic(FLOAT32, FLOAT32, 2, 1, None, None).conversion
    assembly = compiled([Routine(kernel, conversion)], output="PTX").decode()
    for access in ("ld", "st"):
        assert re.search(rf"\b{access}(\.global)?\.(v4\.[ub]32|v2\.[ub]64)", assembly)
    assert "mul.rn.f32" in assembly
    assert "fma." not in assembly
    assert ".local" not in assembly, "the table or a vector was copied to a thread's slow memory"


@pytest.mark.parametrize("name", ["float64", "complex64", "complex128"])
def test_misaligned_elements_are_read_and_written_as_bytes(name):
    element = ELEMENTS[name]
    for conversion in (Conversion(element, ELEMENTS["complex64"]), accumulation(element, element).conversion):
        assembly = compiled([Routine("strided", conversion, aligned=False)], output="PTX").decode()
        # The loop's accesses to the arrays lie between its first byte read and its last byte written.
        accesses = re.findall(r"\b(ld|st)\.(?!param)[\w.]*?[ubf](\d+)\b", assembly)
        last_store = max(index for index, (kind, _) in enumerate(accesses) if kind == "st")
        loop = accesses[accesses.index(("ld", "8")) : last_store + 1]
        assert {bits for _, bits in loop} == {"8"}
        assert loop.count(("ld", "8")) >= element.size * (1 + conversion.accumulates)


def test_a_failed_compilation_shows_the_log():
    with pytest.raises(RuntimeError, match=r"sm_12.*invalid value"):
        compiled([Routine("rows", copying(1))], 12)

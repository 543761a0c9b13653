"""Puts together the source of one variant."""

from collections.abc import Callable

from catenate.backends.gpu import casts, kernels
from catenate.backends.gpu.conversions import converter, storage, uses_doubles
from catenate.backends.gpu.records import RECORDS, Routine, Variant
from catenate.backends.gpu.traits import TILE_BYTES, VECTOR_BYTES
from catenate.core.transforms import Conversion

_UNROLLING = """
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")
#define FEW_COPIES _Pragma("unroll 2")
"""
_PADDED_TILE_VECTORS = TILE_BYTES // VECTOR_BYTES * 9 // 8


def lanes_of(conversion: Conversion) -> int:
    """The elements per vector access."""
    return VECTOR_BYTES // max(conversion.source.size, conversion.target.size)


def _transfers(name: str, convert: str, routine: Routine, serial: bool) -> str:
    """A tiled kernel's `load` and `store`. The tile holds elements of the side that does not convert."""
    source, target = routine.conversion.source, routine.conversion.target
    converting = kernels.CONVERTING_TRANSFER[routine.kernel]
    text = ""
    for transfer, memory, to, of in [("load", source, "*cell", "*element"), ("store", target, "*element", "*cell")]:
        text += (kernels.SERIAL_TRANSFER if serial else kernels.TRANSFER).substitute(
            name=f"{name}_{transfer}",
            convert=convert,
            Memory=storage(memory),
            Cell=storage(target if converting == "load" else source),
            Vector=f"u{8 * VECTOR_BYTES}",
            lanes=VECTOR_BYTES // memory.size,
            exchange=f"{to} = {convert}({of}, {to}, constants)" if transfer == converting else f"{to} = {of}",
            stores=int(transfer == "store"),
        )
    return text


def _routine(name: str, convert: str, routine: Routine, serial: bool) -> str:
    source, target, lanes = routine.conversion.source, routine.conversion.target, lanes_of(routine.conversion)
    transfers = _transfers(name, convert, routine, serial) if routine.kernel in kernels.CONVERTING_TRANSFER else ""
    return transfers + kernels.template(routine.kernel, serial, source.kind == "bits").substitute(
        name=name,
        convert=convert,
        Source=storage(source),
        Target=storage(target),
        SourceVector=f"u{8 * lanes * source.size}",
        TargetVector=f"u{8 * lanes * target.size}",
        lanes=lanes,
        packed="" if routine.aligned else "__attribute__((packed))",
    )


def generate(variant: Variant, dialect: Callable[[Variant], str]) -> str:
    conversions = dict.fromkeys(routine.conversion for routine in variant.routines)
    names = {conversion: f"convert{number}" for number, conversion in enumerate(conversions)}
    tiled = any(routine.kernel in kernels.CONVERTING_TRANSFER for routine in variant.routines)
    routines = {f"{routine.kernel}{number}": routine for number, routine in enumerate(variant.routines)}
    cases = [
        f"        case {number}: {name}(place, move, table, group, tile PASS_BUFFERS); break;"
        for number, name in enumerate(routines)
    ]
    return "".join(
        [
            f"#define GROUP_SIZE {variant.group_size}",
            dialect(variant),
            _UNROLLING,
            RECORDS,
            kernels.COMMON,
            kernels.TILING * tiled,
            casts.SINGLE_HELPERS * any(conversion.source.kind != "bits" for conversion in conversions),
            casts.DOUBLE_HELPERS * any(map(uses_doubles, conversions)),
            *(converter(name, conversion) for conversion, name in names.items()),
            *(_routine(name, names[each.conversion], each, variant.group_size == 1) for name, each in routines.items()),
            kernels.ENTRY.substitute(tile_vectors=_PADDED_TILE_VECTORS if tiled else 1, cases="\n".join(cases)),
        ]
    )

"""One block of bytes."""

from catenate.backends.cpu.job import Job
from catenate.backends.cpu.kernels.copying import copy_bytes, stream_bytes
from catenate.backends.cpu.kernels.interface import CANNOT, Kernel
from catenate.backends.cpu.kernels.lines import cut
from catenate.backends.cpu.system import LINE
from catenate.core.moves import PLAIN, Move
from catenate.core.records import compiled, inlined


@inlined
def is_block(move: Move) -> bool:
    return move.rank == 0 and move.transform == PLAIN


@inlined
def cost(job: Job, move: Move, count: int) -> int:
    return 1 + move.run // LINE if is_block(move) else CANNOT


@compiled
def run(job: Job, move: Move, count: int, part: int, parts: int) -> None:
    # Cuts fall on cache lines of the target, so that no two threads share one.
    lead = move.target & LINE - 1
    begin = max(0, cut(lead + move.run, part, parts, LINE) - lead)
    size = max(0, cut(lead + move.run, part + 1, parts, LINE) - lead) - begin
    if job.streaming:
        stream_bytes(move.target + begin, move.source + begin, size)
    else:
        copy_bytes(move.target + begin, move.source + begin, size)


KERNEL = Kernel("contiguous", "a plain copy of one block", cost, run)

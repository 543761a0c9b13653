"""Splits a .npy file."""

import os
import re
from collections.abc import Sequence

from catenate.files import PathName, npy, output
from catenate.files.stream import Progress, stream
from catenate.files.tiles import replaced
from catenate.ops import numpy
from catenate.ops.split import locate_axis, piece_lengths

MAX_PIECES = 1_000_000


def split_file(
    path: PathName,
    folder: PathName,
    axis: int,
    *,
    sizes: Sequence[int] | None = None,
    parts: int | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> None:
    """Cut `NAME.npy` into `NAME.part-0.npy` and so on in `folder`, with its dtype and order."""
    (whole,) = npy.inspect([path])
    if (count := parts or len(sizes or ())) > MAX_PIECES:
        raise ValueError(f"there would be {count:,} pieces, but at most {MAX_PIECES:,} files are supported")
    try:
        axis, extent = locate_axis(numpy.FAMILY, whole.header.spec, axis, None)
        lengths = piece_lengths(extent, sizes, parts)
    except ValueError as error:
        raise ValueError(f"{whole.path!r}: {error}") from None
    headers = [whole.header._replace(shape=replaced(whole.header.shape, axis, length)) for length in lengths]
    stem, digits = os.path.basename(whole.path).removesuffix(".npy"), len(str(len(lengths) - 1))
    family = re.compile(re.escape(stem) + r"\.part-[0-9]+\.npy")
    with output.new_files(os.fsdecode(folder), family, overwrite) as draft:
        pieces = [
            npy.create(os.path.join(draft, f"{stem}.part-{index:0{digits}}.npy"), header)
            for index, header in enumerate(headers)
        ]
        stream(whole, pieces, axis, joining=False, progress=progress)
        npy.check_unchanged([whole])

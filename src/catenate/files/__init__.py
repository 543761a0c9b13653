"""Joins and splits of .npy files that need not fit in memory. The modules here load on first use."""

from collections.abc import Iterable
from os import PathLike
from typing import Any, SupportsIndex

from catenate.ops.families import worded

PathName = str | PathLike[str]


def concat_files(
    paths: Iterable[PathName],
    out: PathName,
    axis: SupportsIndex = 0,
    *,
    stack: bool = False,
    dtype: Any = None,
    overwrite: bool = False,
) -> None:
    """Join .npy files into the file `out`, a few megabytes at a time.

    `out` holds what `np.save` would write for `np.concatenate` of the loaded files, or for `np.stack` with `stack`.
    It appears whole or not at all. It replaces a file only with `overwrite`, and may then be one of the inputs.

    >>> np.save("left.npy", [[1], [2]])
    >>> np.save("right.npy", [[3], [4]])
    >>> ct.concat_files(["left.npy", "right.npy"], "both.npy", axis=1)
    >>> np.load("both.npy")
    array([[1, 3],
           [2, 4]])
    """
    from catenate.files.join import join_files

    try:
        join_files(paths, out, axis, stack=stack, dtype=dtype, overwrite=overwrite)
    except (ValueError, TypeError) as error:
        raise worded(error, "concat_files", None) from error.__cause__

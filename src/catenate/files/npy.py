"""The headers of .npy files: checking those of inputs, and starting outputs."""

import io
import math
import os
import stat
import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple

from numpy.lib import format as npy_format

from catenate.core.spec import Spec, c_strides
from catenate.files import PathName

MAX_HEADER_BYTES = 1 << 20

_LENGTH_BYTES = {(1, 0): 2, (2, 0): 4, (3, 0): 4}  # by version, the size of the field that holds the header's length
_ZIP_MAGIC = b"PK"
_PICKLE_MAGIC = b"\x80"


class Header(NamedTuple):
    shape: tuple[int, ...]
    dtype: Any
    fortran: bool

    @property
    def nbytes(self) -> int:
        return int(math.prod(self.shape) * self.dtype.itemsize)

    @property
    def spec(self) -> Spec:
        strides = c_strides(self.shape[::-1], self.dtype.itemsize)[::-1] if self.fortran else None
        return Spec.of(self.shape, self.dtype, strides, "cpu")


class NpyFile(NamedTuple):
    path: str
    header: Header
    offset: int  # of the first element
    stamp: tuple[int, ...] = ()  # of an input, when its header was read


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns


def _header_bytes(descriptor: int) -> bytes:
    """All that comes before the first element."""
    start = os.pread(descriptor, 256, 0)
    if start.startswith(_ZIP_MAGIC):
        raise ValueError("is a zip archive such as .npz, not a .npy file; unzip it and use the files inside")
    if start.startswith(_PICKLE_MAGIC):
        raise ValueError("is a pickle, not a .npy file; pickled data is never loaded")
    if not npy_format.MAGIC_PREFIX.startswith(start[: len(npy_format.MAGIC_PREFIX)]):
        raise ValueError("is not a .npy file: it does not start with NumPy's magic string")
    end = npy_format.MAGIC_LEN
    if len(start) >= end:
        major, minor = start[end - 2 : end]
        if (major, minor) not in _LENGTH_BYTES:
            raise ValueError(f"has format version {major}.{minor}, but only 1.0, 2.0 and 3.0 exist")
        text_start = end + _LENGTH_BYTES[major, minor]
        end = text_start + int.from_bytes(start[end:text_start], "little")
    if end > MAX_HEADER_BYTES:
        raise ValueError(f"claims a header of {end:,} bytes, but at most {MAX_HEADER_BYTES:,} are supported")
    header = start[:end] if end <= len(start) else os.pread(descriptor, end, 0)
    if len(header) < end:
        raise ValueError(f"is truncated: it ends inside its header, after {len(header):,} bytes")
    return header


def _parse(raw: bytes) -> Header:
    stream = io.BytesIO(raw)
    try:
        version = npy_format.read_magic(stream)
        if version == (3, 0):
            # NumPy has no public reader for 3.0, which is 2.0 in UTF-8. Escapes spell the same Python literal.
            text = stream.read()[_LENGTH_BYTES[version] :].decode().encode("ascii", "backslashreplace")
            stream = io.BytesIO(len(text).to_bytes(_LENGTH_BYTES[version], "little") + text)
        read = npy_format.read_array_header_1_0 if version == (1, 0) else npy_format.read_array_header_2_0
        shape, fortran, dtype = read(stream, max_header_size=len(stream.getvalue()))
        spec = Spec(shape, dtype)
    except Exception as error:  # the parser of Python literals has many ways to fail
        raise ValueError(f"has a damaged header: {str(error).removeprefix('Spec: ')[:200]}") from None
    if dtype.hasobject:
        raise ValueError("holds pickled Python objects, which are never loaded")
    if dtype.subdtype is not None:
        raise ValueError(f"has a damaged header: dtype {dtype} has a shape of its own")
    return Header(spec.shape, dtype, fortran)


def _inspect(path: str, parsed: dict[bytes, Header]) -> NpyFile:
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # opening a pipe must not wait for a writer
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a pipe or a device"
            raise ValueError(f"is {kind}, but must be a regular .npy file")
        raw = _header_bytes(descriptor)
    finally:
        os.close(descriptor)
    header = parsed.get(raw) or parsed.setdefault(raw, _parse(raw))
    needed, held = header.nbytes, status.st_size - len(raw)
    if held < needed:
        claim = f"shape {header.shape} and dtype {header.dtype}, or {needed:,} bytes of data"
        raise ValueError(f"is truncated: its header claims {claim}, but it holds {held:,}")
    if held > needed:
        warnings.warn(f"{path!r} has {held - needed:,} bytes after its array, which are left out", stacklevel=5)
    return NpyFile(path, header, len(raw), _stamp(status))


def inspect(paths: Iterable[PathName]) -> list[NpyFile]:
    """Check that each path is a complete .npy file of plain data, without reading that data."""
    files = []
    parsed: dict[bytes, Header] = {}  # shards mostly share one header
    for path in map(os.fsdecode, paths):
        try:
            files.append(_inspect(path, parsed))
        except ValueError as error:
            raise ValueError(f"{path!r} {error}") from None
    return files


def check_unchanged(files: Iterable[NpyFile]) -> None:
    for file in files:
        if _stamp(os.stat(file.path)) != file.stamp:
            raise ValueError(f"{file.path!r} changed while it was being read")


def check_storable(dtype: Any) -> None:
    if dtype.hasobject:
        raise TypeError(f"dtype is {dtype}, which a .npy file can hold only as pickled data")
    if npy_format.descr_to_dtype(npy_format.dtype_to_descr(dtype)) != dtype:
        raise TypeError(f"dtype is {dtype}, which a .npy header cannot describe")


class _InUtf8(NamedTuple):
    """Makes a writer of Latin-1 put out the UTF-8 form of `value`."""

    value: Any

    def __repr__(self) -> str:
        return repr(self.value).encode().decode("latin-1")


def _encode(header: Header) -> bytes:
    """In the oldest version that can hold it, as `np.save` chooses."""
    descr, stream = npy_format.dtype_to_descr(header.dtype), io.BytesIO()
    fortran = header.fortran and header.nbytes > 0 and sum(extent > 1 for extent in header.shape) > 1
    fields = {"descr": descr, "fortran_order": fortran, "shape": header.shape}
    if ord(max(repr(descr))) > 0xFF:
        npy_format.write_array_header_2_0(stream, fields | {"descr": _InUtf8(descr)})
        return npy_format.magic(3, 0) + stream.getvalue()[npy_format.MAGIC_LEN :]
    try:
        npy_format.write_array_header_1_0(stream, fields)
    except ValueError:  # too long for 1.0
        npy_format.write_array_header_2_0(stream, fields)
    return stream.getvalue()


def create(path: str, header: Header) -> NpyFile:
    """A new file with room for its data. Reserving that room finds a full disk at once, and speeds up writes."""
    raw = _encode(header)
    with open(path, "xb") as file:
        os.posix_fallocate(file.fileno(), 0, len(raw) + header.nbytes)
        file.write(raw)
    return NpyFile(path, header, len(raw))

"""The container of a model file: an uncompressed ZIP archive of one JSON text and .npy arrays.

The file's last bytes, which are the archive's comment, hold the SHA-256 of all before them. That
seal is the same in every format version, so damage is never mistaken for a newer format.
"""

import hashlib
import io
import json
import math
import zipfile
from collections.abc import Iterator, Sequence
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

# Booleans, numbers, fixed-width strings and times: the dtypes that hold no pointer.
PLAIN_KINDS = "biufSUMm"

_DOCUMENT = "model.json"
_SEAL = b"fastsvm sha256 "
_DIGEST_SIZE = 2 * hashlib.sha256().digest_size


def pack_archive(document: Any, arrays: Sequence[NDArray[Any]]) -> memoryview:
    """Return the bytes of a file. Equal contents give equal bytes: no time is recorded."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.comment = _SEAL + bytes(_DIGEST_SIZE)
        archive.writestr(_entry(_DOCUMENT), json.dumps(document, allow_nan=False))
        for number, array in enumerate(arrays):
            with archive.open(_entry(f"{number}.npy"), "w", force_zip64=True) as member:
                npy.write_array(member, array, version=(1, 0), allow_pickle=False)
    content = buffer.getbuffer()
    content[-_DIGEST_SIZE:] = _digest(content)
    return content


def unpack_archive(content: bytes) -> tuple[Any, list[NDArray[Any]]]:
    """Return a file's document and arrays, which together take no more memory than the file."""
    if not content[-_DIGEST_SIZE - len(_SEAL) :].startswith(_SEAL):
        raise ValueError(_what_it_is(content))
    if content[-_DIGEST_SIZE:] != _digest(memoryview(content)):
        raise ValueError("it was altered or damaged after it was saved (the checksum differs)")
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        entries = archive.infolist()
        if any(entry.compress_type != zipfile.ZIP_STORED for entry in entries):
            raise ValueError("it has a compressed member")
        if sum(entry.file_size for entry in entries) > len(content):
            raise ValueError("its members claim more bytes than it has")
        return json.loads(archive.read(_DOCUMENT)), list(_arrays(archive))


def _entry(name: str) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name)
    entry.external_attr = 0o644 << 16
    return entry


def _digest(content: memoryview) -> bytes:
    return hashlib.sha256(content[:-_DIGEST_SIZE]).hexdigest().encode()


def _what_it_is(content: bytes) -> str:
    if content.startswith(b"svm_type"):
        return "it is a LIBSVM model file; use read_libsvm_model"
    if content.startswith(b"solver_type"):
        return "it is a LIBLINEAR model file; use read_liblinear_model"
    if content.startswith(b"\x80"):
        return "it looks like a pickle; use pickle or joblib, if you trust its source"
    return "it is truncated or altered, or fastsvm.io.save did not write it"


def _arrays(archive: zipfile.ZipFile) -> Iterator[NDArray[Any]]:
    for number in range(len(archive.infolist()) - 1):
        entry = archive.getinfo(f"{number}.npy")
        with archive.open(entry) as member:
            yield _read_array(member, entry)


def _read_array(member: IO[bytes], entry: zipfile.ZipInfo) -> NDArray[Any]:
    if npy.read_magic(member) != (1, 0):
        raise ValueError(f"{entry.filename} is not in version 1.0 of the .npy format")
    shape, _, dtype = npy.read_array_header_1_0(member)
    if dtype.kind not in PLAIN_KINDS or dtype.itemsize == 0:
        raise ValueError(f"{entry.filename} has the forbidden type {dtype}")
    if math.prod(shape) * dtype.itemsize != entry.file_size - member.tell():
        raise ValueError(f"{entry.filename} claims shape {shape}, which does not match its size")
    member.seek(0)
    array = npy.read_array(member, allow_pickle=False)
    return array.astype(np.dtype(dtype.newbyteorder("=").str), copy=False)

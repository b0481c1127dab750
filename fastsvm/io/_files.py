"""Opening files: compression by extension, and writes that replace a file whole or not at all."""

import bz2
import errno
import gzip
import lzma
import os
import secrets
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TypeAlias

FilePath: TypeAlias = str | os.PathLike[str]

_COMPRESSORS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def _compressor(path: FilePath) -> Callable[..., Any] | None:
    return _COMPRESSORS.get(Path(path).suffix.lower())


@contextmanager
def reading_text(path: FilePath) -> Iterator[IO[str]]:
    """Open text with any line endings. Only a comment can hold a byte that gets replaced."""
    with (_compressor(path) or open)(path, "rt", encoding="utf-8-sig", errors="replace") as file:
        try:
            yield file
        except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
            if getattr(error, "errno", None) is not None:  # The system's fault, not the content's.
                raise
            raise ValueError(f"{path}: cannot be decompressed: {error}") from error


def _is_stream(path: FilePath) -> bool:
    """Whether the path names a pipe, a device or an open descriptor, which cannot be replaced."""
    is_descriptor = os.fspath(path).startswith(("/dev/std", "/dev/fd/"))
    return is_descriptor or (os.path.exists(path) and not os.path.isfile(path))


def check_writable(path: FilePath) -> None:
    """Raise the error that `replacing` would meet, under the caller's name for the file."""
    target = Path(os.path.realpath(path))
    if target.is_dir():
        code = errno.EISDIR
    elif _is_stream(path):
        return
    elif not target.parent.is_dir():
        code = errno.ENOENT
    elif all(os.access(part, os.W_OK) for part in (target, target.parent) if part.exists()):
        return
    else:
        code = errno.EACCES
    raise OSError(code, os.strerror(code), os.fspath(path))


@contextmanager
def replacing(path: FilePath) -> Iterator[IO[bytes]]:
    """Yield a file that takes the place of `path` only if the block ends without an error."""
    check_writable(path)
    if _is_stream(path):
        with open(path, "wb") as stream:
            yield stream
        return
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".fastsvm-{secrets.token_hex(8)}.tmp")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def writing_text(path: FilePath) -> Iterator[IO[bytes]]:
    """As `replacing`, for encoded text that is compressed if the extension says so."""
    compressor = _compressor(path)
    with replacing(path) as file:
        if compressor is None:
            yield file
        else:
            with compressor(file, "wb") as compressed:
                yield compressed

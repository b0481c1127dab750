"""The `target index:value ...` lines that LIBSVM's data files and model files share."""

from dataclasses import dataclass
from itertools import pairwise
from typing import IO, Any

import numpy as np
import scipy.sparse as sp

from fastsvm._common.arguments import BOOLEAN, NONE, Rule, integer
from fastsvm._common.arrays import Floats, Matrix
from fastsvm._core._fastsvm_text import LARGEST_INDEX, Parser, format_lines
from fastsvm.io._files import File, name_of

# Characters parsed at a time. Blocks that stay in the cache are fastest, and let Ctrl-C through.
_BLOCK_CHARACTERS = 1 << 16
# Entries formatted at a time, which bounds the memory that writing takes.
_BLOCK_ENTRIES = 1 << 16

_WIDTH = Rule(
    lambda v: integer(0).allows(v) and v <= LARGEST_INDEX + 1,
    f"an integer in [0, {LARGEST_INDEX + 1}]",
)


@dataclass(frozen=True)
class Columns:
    """How a file's indices map to columns."""

    first_index: int
    count: int | None = None  # None: up to the largest index in the file.


def check_columns(owner: str, zero_based: bool, n_features: int | None = None) -> Columns:
    BOOLEAN.check("zero_based", zero_based, owner)
    (NONE | _WIDTH).check("n_features", n_features, owner)
    return Columns(0 if zero_based else 1, n_features)


def read_rows(
    file: IO[str], path: File, columns: Columns, n_targets: int = 1, lines_before: int = 0
) -> tuple[sp.csr_array, Floats]:
    """Parse the rest of a file into a canonical CSR matrix and `n_targets` numbers a row."""
    parser = Parser(n_targets, columns.first_index, -1 if columns.count is None else columns.count)
    # A bytearray grows in place, so the result is never held twice.
    parts = targets, values, indices, indptr = bytearray(), bytearray(), bytearray(), bytearray(8)
    while block := file.read(_BLOCK_CHARACTERS):
        block += file.readline()
        try:
            pieces = parser.parse((block if block.endswith("\n") else block + "\n").encode())
        except ValueError as error:
            line = lines_before + parser.lines
            raise ValueError(f"{name_of(path)}, line {line}: {error}.") from None
        for part, piece in zip(parts, pieces, strict=True):
            part.extend(piece)
    y = np.frombuffer(targets).reshape(-1, n_targets)
    arrays = np.frombuffer(values), np.frombuffer(indices, "i4"), np.frombuffer(indptr, "i8")
    width = parser.width if columns.count is None else columns.count
    return sp.csr_array(arrays, shape=(len(y), width)), y


def write_rows(file: IO[bytes], X: Matrix, targets: Floats, columns: Columns) -> None:
    """Write a checked matrix. An empty last column gets one zero, so that the width is kept."""
    n_rows, width = X.shape
    last_index = width - 1 + columns.first_index
    if last_index > LARGEST_INDEX:
        raise ValueError(f"{width} features are more than LIBSVM's limit of {LARGEST_INDEX}.")
    ends = X.indptr if sp.issparse(X) else np.arange(n_rows + 1) * width
    cuts = np.searchsorted(ends, np.arange(0, ends[-1], _BLOCK_ENTRIES))
    cuts = np.unique([0, *cuts, n_rows])
    unmarked = width > 0 and not _uses_last_column(X)
    for first, last in pairwise(cuts):
        block = sp.csr_array(X[first:last], dtype=np.float64, copy=True)
        block.eliminate_zeros()
        text = format_lines(
            np.ascontiguousarray(targets[first:last], np.float64),
            block.indptr.astype(np.int64),
            block.indices.astype(np.int64),
            block.data,
            columns.first_index,
        )
        if unmarked and first == 0:
            text = text.replace(b"\n", b" %d:0\n" % last_index, 1)
        file.write(text)


def _uses_last_column(X: Any) -> bool:
    return bool(np.any(X.data[X.indices == X.shape[1] - 1] if sp.issparse(X) else X[:, -1]))

"""Small operations on matrices that may be dense or sparse."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from fastsvm._inputs import Indices, Matrix

# Entries in a block of rows: enough for an efficient product, few enough to stay in cache.
_BLOCK_ENTRIES = 1 << 19


def row_blocks(n_rows: int, n_features: int, entries: int = _BLOCK_ENTRIES) -> Iterator[slice]:
    """Cut the rows into blocks of about `entries` entries, so that temporaries stay small."""
    step = max(1, entries // max(1, n_features))
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))


def dense(X: Any) -> NDArray[Any]:
    """Return `X` as an array, which is `X` itself if it is one."""
    return X.toarray() if sp.issparse(X) else np.asarray(X)


def narrowed(X: Matrix, columns: Indices) -> Matrix:
    """Keep these sorted columns of a CSR matrix, which include all that it uses."""
    parts = X.data, np.searchsorted(columns, X.indices), X.indptr
    return sp.csr_matrix(parts, (X.shape[0], len(columns)))


def widened(X: Matrix, columns: Indices, width: int) -> Matrix:
    """Undo `narrowed`."""
    return sp.csr_matrix((X.data, columns[X.indices], X.indptr), (X.shape[0], width))

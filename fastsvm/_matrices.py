"""Small operations on matrices that may be dense or sparse."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

# Entries in a block of rows: enough for an efficient product, few enough to stay in cache.
_BLOCK_ENTRIES = 1 << 19


def row_blocks(n_rows: int, n_features: int, entries: int = _BLOCK_ENTRIES) -> Iterator[slice]:
    """Cut the rows into blocks of about `entries` entries, so that temporaries stay small."""
    step = max(1, entries // max(1, n_features))
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))


def dense(X: Any) -> NDArray[Any]:
    """Return `X` as an array, which is `X` itself if it is one."""
    return X.toarray() if sp.issparse(X) else np.asarray(X)

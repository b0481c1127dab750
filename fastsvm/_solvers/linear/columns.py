"""Sparse rows without their empty columns, whose weights are zero at any optimum."""

import numpy as np
import scipy.sparse as sp

from fastsvm._common.arrays import Floats, Indices, Matrix
from fastsvm._core import solvers
from fastsvm._solvers.linear.problem import by_rows

# Renumbering takes a few passes over the entries. A fit takes some dozens over the columns of each
# model, so it pays once there is a weight for every this many entries.
_ENTRIES_A_WEIGHT = 2
# With fewer weights, those passes take less time than SciPy does to make a matrix.
_FEWEST_WEIGHTS = 20_000


class UsedColumns:
    """`rows` is what to solve on: `X` with contiguous rows, less any empty columns."""

    def __init__(self, X: Matrix, n_models: int) -> None:
        self.rows, self._width = by_rows(X), X.shape[1]
        self._used: Indices | None = None
        weights = n_models * self._width
        if weights < _FEWEST_WEIGHTS or not sp.issparse(X):
            return
        if 0 < X.nnz < min(_ENTRIES_A_WEIGHT * weights, 2**31):
            columns, places = np.empty(X.nnz, np.int64), np.empty(X.nnz, np.int32)
            count = solvers.linear_used_columns(X, columns, places)
            if count < self._width:
                self._used = columns[:count]
                parts = X.data[: X.nnz], places, X.indptr.astype(np.int32, copy=False)
                self.rows = sp.csr_array(parts, (X.shape[0], count))

    def narrow(self, models: Floats) -> Floats:
        """Return models of `X`, each with its intercept last, as models of `rows`."""
        return models if self._used is None else models[:, np.append(self._used, -1)]

    def widen(self, weights: Floats) -> Floats:
        """Return a copy of weights for `rows` as weights for `X`."""
        if self._used is None:
            return weights.copy()
        wide = np.zeros((len(weights), self._width))
        for row, values in zip(wide, weights, strict=True):
            row[self._used] = values
        return wide

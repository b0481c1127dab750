"""The scores of a linear model, by the core where it is the quickest."""

import numpy as np

from fastsvm._common.arrays import Floats, Matrix
from fastsvm._common.control import control_for
from fastsvm._core import solvers

# Beyond this many rows, SciPy repays its transposition of sparse weights.
_MOST_ROWS_FOR_SPARSE = 256
# So does ours of dense weights, beyond this many stored entries of X for each column.
_ENTRIES_TO_TRANSPOSE = 16


def quick_scores(
    X: Matrix, weights: Matrix, intercept: Floats, n_jobs: int | None
) -> Floats | None:
    """Return ``X @ weights.T + intercept``, unless the operands are odd, huge or not finite.

    Sparse weights are canonical CSR.
    """
    n_rows, count = X.shape[0], weights.shape[0]
    entries = X.size if type(X) is np.ndarray else len(X.data)
    if not isinstance(weights, np.ndarray):
        if n_rows > _MOST_ROWS_FOR_SPARSE:
            return None
    elif type(X) is not np.ndarray and count > 4 and entries > _ENTRIES_TO_TRANSPOSE * X.shape[1]:
        weights = np.asfortranarray(weights)
    out, control = np.empty((n_rows, count)), control_for(entries * count, n_jobs)
    return out if solvers.linear_scores(X, weights, intercept, out, control) else None

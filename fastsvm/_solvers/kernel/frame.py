"""The frame in which the core stores rows for a kernel, and the gamma that suits them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from fastsvm._common.arrays import Floats, Indices, Matrix, narrowed
from fastsvm._solvers.kernel.functions import KernelFunction

# Rows that a frame is judged from. Odd, so that each median is one of the column's values.
_SAMPLE_ROWS = 63
# Below this share of non-zeros, skipping the zeros beats the faster dense arithmetic.
_SPARSE_DENSITY = 0.3
# Entries handled at once, so that temporaries stay in the processor's cache.
_BLOCK_ENTRIES = 1 << 15
# The core keeps four bytes a column for each thread. Beyond this width, empty columns are dropped.
_WIDEST = 1 << 20
# Below this, gamma="scale" would overflow the kernel.
_LEAST_VARIANCE = 1e-290


@dataclass(frozen=True)
class Frame:
    """Rows are stored less `shift` in `columns`, for sparse or for dense arithmetic."""

    columns: Indices
    shift: Floats
    sparse: bool
    typical_norm: float  # The size of a shifted row, in the kernel's norm.
    typical_terms: float  # Its stored entries.

    def is_far(self) -> bool:
        """Say whether products of unshifted rows would lose more than four digits."""
        return bool(np.einsum("i,i", self.shift, self.shift) > 1e4 * self.typical_norm)


def _sample(X: Matrix, rows: Indices) -> tuple[Indices, Floats]:
    """Return the columns that some evenly spaced rows use, and those rows in those columns."""
    count = min(_SAMPLE_ROWS, len(rows))
    some = X[rows[np.arange(count) * len(rows) // count]]
    if not sp.issparse(some):
        return np.arange(X.shape[1]), some.astype(np.float64, copy=False)
    columns, places = np.unique(some.indices, return_inverse=True)
    table = np.zeros((count, len(columns)))
    table[np.repeat(np.arange(count), np.diff(some.indptr)), places] = some.data
    return columns.astype(np.int64), table


def choose_frame(X: Matrix, rows: Indices, function: KernelFunction, balanced: bool) -> Frame:
    """Choose the centre and the arithmetic for these rows. `balanced` says that Σβ = 0.

    The centre is the median. One wild cell cannot move it, it leaves a sparse column alone, and it
    makes a standardised indicator column sparse again.
    """
    columns, table = _sample(X, rows)
    kind, centre = function.kind, np.zeros(len(columns))
    with np.errstate(over="ignore", invalid="ignore"):  # The core reports an overflow.
        if kind.centring == "always" or (kind.centring == "balanced" and balanced):
            crowded = 2 * np.count_nonzero(table, axis=0) > len(table)
            centre[crowded] = np.sort(table[:, crowded], axis=0)[len(table) // 2]
            table = table - centre
        norms = np.abs(table).sum(1) if kind.norm == 1 else np.einsum("ij,ij->i", table, table)
    terms = np.count_nonzero(table) / len(table)
    # A sample can mislead, and must never make a sparse matrix dense.
    thin = sp.issparse(X) and X.nnz < _SPARSE_DENSITY / 2 * X.shape[0] * X.shape[1]
    sparse = bool(thin or terms < _SPARSE_DENSITY * X.shape[1])
    norms.sort()
    typical = float(norms[len(norms) // 2] or norms[-1])
    shifted = centre != 0
    return Frame(
        columns[shifted], centre[shifted], sparse, typical, terms if sparse else X.shape[1]
    )


def used_columns(*matrices: Matrix) -> Indices:
    """Return the columns that `without_empty_columns` keeps: at least one."""
    return np.unique(np.concatenate([[0], *(X.indices for X in matrices)]))


def without_empty_columns(*matrices: Matrix) -> tuple[Matrix, ...]:
    """Drop the columns that none of some very wide sparse matrices uses. No kernel notices."""
    if matrices[0].shape[1] <= _WIDEST or not all(sp.issparse(X) for X in matrices):
        return matrices
    used = used_columns(*matrices)
    return tuple(narrowed(X, used) for X in matrices)


def entry_moments(X: Matrix, weights: Floats, origin: float) -> Floats:
    """Return the weighted sums of 1, x − origin and (x − origin)² over all entries of X."""
    n_rows, n_columns = X.shape
    step = max(1, _BLOCK_ENTRIES * n_rows // max(1, X.nnz if sp.issparse(X) else X.size))
    sums = np.array([weights.sum() * n_columns, 0.0, 0.0])
    # einsum, because a threaded BLAS would go on spinning beside the solver's threads.
    for first in range(0, n_rows, step):
        w = weights[first : first + step]
        if sp.issparse(X):
            starts = X.indptr[first : first + step + 1]
            stored = np.diff(starts)
            zeros = (w * (n_columns - stored.astype(np.float64))).sum()
            sums[1:] += zeros * np.array([-origin, origin * origin])
            block, w = X.data[starts[0] : starts[-1], None], np.repeat(w, stored)
        else:
            block = X[first : first + step]
        if not w.all():
            block, w = block[w > 0], w[w > 0]
        block = np.subtract(block, origin, dtype=np.float64)
        sums[1] += (np.einsum("ij->i", block) * w).sum()
        sums[2] += (np.einsum("ij,ij->i", block, block) * w).sum()
    return sums


def entry_origin(X: Matrix, weights: Floats) -> float:
    """Return an origin for `entry_moments`. One amid the data keeps digits in the variance."""
    if sp.issparse(X) and 2 * X.nnz <= X.shape[0] * X.shape[1]:
        return 0.0
    row = _sample(X, np.array([weights.argmax()]))[1].ravel()
    return float(np.sort(row)[len(row) // 2]) if len(row) else 0.0


def gamma_from(gamma: str | float, n_features: int, moments: Callable[[], Floats]) -> float:
    """Turn the `gamma` argument into a number. "scale" asks for the rows' `entry_moments`."""
    if gamma != "scale":
        return float(1 / n_features if gamma == "auto" else gamma)
    with np.errstate(over="ignore", invalid="ignore"):
        count, first, second = moments()
        variance = second / count - (first / count) ** 2
    if not np.isfinite(variance):
        raise ValueError('The variance of X overflows float64 in gamma="scale". Scale X down.')
    if variance < _LEAST_VARIANCE and (first or second):
        raise ValueError('X is too small: its variance underflows in gamma="scale". Scale X up.')
    return float(1 / (n_features * variance)) if variance > 0 else 1.0


def resolve_gamma(gamma: str | float, X: Matrix, weights: Floats) -> float:
    """Do so for local rows, counting a row of weight k as k copies."""
    return gamma_from(
        gamma, X.shape[1], lambda: entry_moments(X, weights, entry_origin(X, weights))
    )

"""Weighted class counts, means and scatter: all that LDA, QDA and least squares need of the rows.

The moments of two sets of rows add up to those of their union, so the same code serves one pass
over an array, ``partial_fit`` and shards on a cluster.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, TypeAlias

import numpy as np
import scipy.sparse as sp

from fastsvm._common.arrays import Floats, Indices, Matrix, canonical, dense
from fastsvm._core import solvers
from fastsvm._solvers.products import add_upper_square, mirror

Layout: TypeAlias = Literal["diagonal", "pooled", "per_class"]

# A block must be tall for its product to outweigh adding it up, yet stay in cache.
_BLOCK_ENTRIES = 1 << 16
_FEWEST_BLOCK_ROWS = 1024
# Above this share of stored entries, dense products of blocks beat a sparse product.
_DENSE_FROM = 0.2
# The squares of smaller features, and sums of them, lose digits to underflow.
_SMALLEST_FEATURE = 1e-145


@dataclass(frozen=True)
class Moments:
    """Each class's total weight and mean, and the scatter Σ wᵢ(xᵢ − mₖ)(xᵢ − mₖ)ᵀ about the means.

    `scatter` has shape (d,) in the "diagonal" layout, (d, d) if "pooled" and (K, d, d) if
    "per_class". A feature that is constant in a class has a scatter of exactly 0 there.
    """

    counts: Floats
    means: Floats
    scatter: Floats

    def __add__(self, other: "Moments") -> "Moments":
        counts = self.counts + other.counts
        share = np.divide(other.counts, counts, out=np.zeros_like(counts), where=counts > 0)
        apart = other.means - self.means
        steps = np.sqrt(self.counts * share)[:, None] * apart
        with np.errstate(over="ignore", invalid="ignore"):
            scatter = self.scatter + other.scatter
            if scatter.ndim == 3:
                scatter += steps[:, :, None] * steps[:, None, :]
            else:
                scatter += steps.T @ steps if scatter.ndim == 2 else np.sum(steps**2, axis=0)
        return Moments(counts, self.means + share[:, None] * apart, scatter)

    def diagonal(self) -> Floats:
        """Return each feature's scatter, pooled over the classes."""
        if self.scatter.ndim == 1:
            return self.scatter
        diagonals = self.scatter.diagonal(0, -2, -1)
        return diagonals if diagonals.ndim == 1 else diagonals.sum(axis=0)

    def check_range(self, *, underflow: bool) -> None:
        """Refuse features whose squares overflow or, where that would matter, underflow."""
        squares, sizes = self.diagonal(), np.abs(self.means).max(axis=0)
        if squares.max() < np.inf and (not underflow or sizes.min() >= _SMALLEST_FEATURE):
            return
        large = ~np.isfinite(squares)
        small = (sizes > 0) & (sizes < _SMALLEST_FEATURE) & (squares < _SMALLEST_FEATURE**2)
        for lost, word in ((large, "large"), (small & underflow, "small")):
            if lost.any():
                feature = int(lost.argmax())
                raise ValueError(
                    f"Feature {feature}, with a mean of magnitude {sizes[feature]:.1g}, is too "
                    f"{word} to square in float64. Scale the features."
                )


def class_moments(
    X: Matrix, codes: Indices, weights: Floats, n_classes: int, layout: Layout
) -> Moments:
    """Return the moments of dense or CSR rows, in one pass. Rows of weight 0 are never read."""
    n, d = X.shape
    shape = {"diagonal": (d,), "pooled": (d, d), "per_class": (n_classes, d, d)}[layout]
    moments = Moments(np.zeros(n_classes), np.zeros((n_classes, d)), np.zeros(shape))
    codes, weights = np.ascontiguousarray(codes, np.int64), np.ascontiguousarray(weights, float)
    order, scatter = _by_class(codes, weights, n_classes), moments.scatter
    if sp.issparse(X) and (layout == "diagonal" or X.nnz < _DENSE_FROM * n * d):
        X = canonical(X)
        for k, run in runs(codes[order]):
            mean, own = moments.means[k], scatter[k] if layout == "per_class" else scatter
            moments.counts[k] = solvers.gaussian_add_sparse(X, order[run], weights, mean, own)
    else:
        height = max(_BLOCK_ENTRIES // d, 1 if layout == "diagonal" else _FEWEST_BLOCK_ROWS)
        space = np.empty((min(height, len(order)), d))
        for top in range(0, len(order), height):
            index = order[top : top + height]
            rows, source = space[: len(index)], (X, index, codes, weights)
            if sp.issparse(X):
                source = dense(X[index]), np.arange(len(index)), codes[index], weights[index]
            solvers.gaussian_centre(*source, moments.counts, moments.means, rows)
            _add_squares(scatter, rows, codes[index])
    if layout != "diagonal":
        mirror(scatter)
    return moments


@dataclass(frozen=True)
class Centred:
    """Dense rows of positive weight, sorted by class, less their class's mean, times √weight."""

    rows: Floats
    index: Indices  # Where each came from.
    moments: Moments  # In the "diagonal" layout.


def centred_rows(X: Floats, codes: Indices, weights: Floats, n_classes: int) -> Centred:
    """Return the rows Z for which ZᵀZ is the pooled scatter."""
    index, d = _by_class(codes, weights, n_classes), X.shape[1]
    rows = np.empty((len(index), d))
    moments = Moments(np.zeros(n_classes), np.zeros((n_classes, d)), np.zeros(d))
    solvers.gaussian_centre(X, index, codes, weights, moments.counts, moments.means, rows)
    _add_squares(moments.scatter, rows, codes)
    return Centred(rows, index, moments)


def shift_full_columns(X: Matrix) -> tuple[Matrix, Floats]:
    """Move the origin of a CSR matrix to its first row, in the columns stored in every row.

    Only those can lie far from 0 compared with their spread. Returns a float64 matrix with the
    same structure, and the origin.
    """
    X = X.astype(np.float64, copy=False)
    full = np.bincount(X.indices[: X.nnz], minlength=X.shape[1]) == X.shape[0]
    origin = np.where(full, X[:1].toarray().sum(axis=0), 0.0)
    if origin.any():
        X = X.copy()
        X.data -= origin[X.indices]
    return X, origin


def _by_class(codes: Indices, weights: Floats, n_classes: int) -> Indices:
    """Return the rows of positive weight, sorted by class. NumPy sorts short integers by radix."""
    kept = weights.nonzero()[0]
    return kept[codes[kept].astype(np.min_scalar_type(n_classes)).argsort(kind="stable")]


def runs(sorted_codes: Indices) -> list[tuple[int, slice]]:
    """Return each code that occurs, and where."""
    ends = np.bincount(sorted_codes).cumsum().tolist()
    return [(k, slice(a, b)) for k, (a, b) in enumerate(pairwise([0, *ends])) if a < b]


def _add_squares(scatter: Floats, rows: Floats, sorted_codes: Indices) -> None:
    """Add centred rows to a scatter in any layout; of a matrix, to the upper triangle."""
    if scatter.ndim == 1:
        with np.errstate(over="ignore", invalid="ignore"):  # `check_range` has better words.
            scatter += np.einsum("ij,ij->j", rows, rows)
    elif scatter.ndim == 2:
        add_upper_square(scatter, rows)
    else:
        for k, run in runs(sorted_codes):
            add_upper_square(scatter[k], rows[run])

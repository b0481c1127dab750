"""Weighted class counts, means and scatter: all that LDA, QDA and least squares need of the rows.

The moments of two sets of rows add up to those of their union, so the same code serves one pass
over an array, ``partial_fit`` and shards on a cluster.
"""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
import scipy.sparse as sp
from scipy.linalg import blas

from fastsvm._common.arrays import Floats, Indices, Matrix, dense, row_blocks

Layout: TypeAlias = Literal["diagonal", "pooled", "per_class"]

# A block must be tall for its product to outweigh adding it up, yet stay in cache.
_BLOCK_ENTRIES = 1 << 19
_FEWEST_BLOCK_ROWS = 256
# Above this share of stored entries, dense products of blocks beat a sparse product.
_DENSE_FROM = 0.08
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
        return np.atleast_2d(np.diagonal(self.scatter, axis1=-2, axis2=-1)).sum(axis=0)

    def check_range(self, *, underflow: bool) -> None:
        """Refuse features whose squares overflow or, where that would matter, underflow."""
        squares, sizes = self.diagonal(), np.abs(self.means).max(axis=0)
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
    order = np.flatnonzero(weights)
    order = order[np.argsort(codes[order], kind="stable")]
    with np.errstate(over="ignore", invalid="ignore"):  # `check_range` has better words.
        if sp.issparse(X) and (layout == "diagonal" or X.nnz < _DENSE_FROM * n * d):
            for k, run in _runs(codes[order]):
                _add_sparse_class(moments, k, X[order[run]], weights[order[run]])
            return moments
        entries = max(_BLOCK_ENTRIES, 0 if layout == "diagonal" else _FEWEST_BLOCK_ROWS * d)
        for block in row_blocks(len(order), d, entries):
            index = order[block]
            rows = np.ascontiguousarray(dense(X[index]), np.float64)
            _add_block(moments, rows, codes[index], weights[index])
        if layout != "diagonal":
            below = np.tri(d, k=-1, dtype=bool)
            for matrix in moments.scatter.reshape(-1, d, d):
                np.copyto(matrix, matrix.T, where=below)
    return moments


def centred_rows(X: Matrix, codes: Indices, weights: Floats, means: Floats) -> Floats:
    """Return the dense rows Z of positive weight for which ZᵀZ is the scatter about `means`."""
    kept = np.flatnonzero(weights)
    rows = X[kept] - means[codes[kept]]
    rows *= np.sqrt(weights[kept])[:, None]
    return rows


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


def _runs(sorted_codes: Indices) -> list[tuple[int, slice]]:
    present, starts, sizes = np.unique(sorted_codes, return_index=True, return_counts=True)
    return [(k, slice(at, at + size)) for k, at, size in zip(present, starts, sizes, strict=True)]


def _add_square(scatter: Floats, rows: Floats) -> None:
    """Add ``rows.T @ rows`` to a diagonal, or to the upper triangle of a matrix."""
    if scatter.ndim == 1:
        scatter += np.einsum("ij,ij->j", rows, rows)
    else:
        blas.dsyrk(1.0, rows.T, 1.0, scatter.T, lower=True, overwrite_c=True)


def _add_block(moments: Moments, rows: Floats, codes: Indices, weights: Floats) -> None:
    """Add rows sorted by class to `moments` (upper triangles only), overwriting the rows."""
    counts, means, scatter = moments.counts, moments.means, moments.scatter
    for k, run in _runs(codes):
        part, w = rows[run], weights[run]
        # Averaging differences from a row keeps an offset out of the sums, and constants exact.
        first, weight = part[0].copy(), w.sum()
        part -= first
        mean = blas.dgemv(1.0, part.T, w) / weight
        apart, total = (first - means[k]) + mean, counts[k] + weight
        # Centred rows sum to 0, so a common shift adds just the term that joins the two means.
        part -= mean - np.sqrt(counts[k] / total) * apart
        if np.any(w != 1):
            part *= np.sqrt(w)[:, None]
        means[k] += weight / total * apart
        counts[k] = total
        if scatter.ndim == 3:
            _add_square(scatter[k], part)
    if scatter.ndim < 3:
        _add_square(scatter, rows)


def _add_sparse_class(moments: Moments, k: int, rows: Matrix, weights: Floats) -> None:
    """Add all the rows of class `k` to `moments`, in place."""
    rows, origin = shift_full_columns(rows)
    total = weights.sum()
    mean = rows.T @ weights / total
    moments.counts[k], moments.means[k] = total, origin + mean
    scatter = moments.scatter[k] if moments.scatter.ndim == 3 else moments.scatter
    if scatter.ndim == 1:
        scatter += np.maximum(rows.power(2).T @ weights - total * mean**2, 0)
    else:
        scatter += (
            rows.T @ (sp.dia_array((weights, 0), (len(weights),) * 2) @ rows)
        ).toarray() - total * np.outer(mean, mean)

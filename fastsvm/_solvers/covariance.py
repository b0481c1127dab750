"""Covariance estimates and their inverse square roots.

Every decision on rank is made on the correlation matrix, so none depends on a feature's units.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from fastsvm._common.arrays import Floats, Indices, row_blocks
from fastsvm._common.control import control_for
from fastsvm._core import solvers
from fastsvm._solvers.moments import runs
from fastsvm._solvers.products import MOST_IN_CORE, product, square

# Rounding leaves eigenvalues up to this size, for each feature, in singular correlations.
_ROUNDING = 16 * np.finfo(np.float64).eps
# Up to this size the core factors or applies a triangle on one thread as soon as LAPACK on several.
_LARGEST_IN_CORE = 160
# Up to this size its inverse takes less time in the core than LAPACK may wait for its threads.
_LARGEST_INVERTED = 600
# BLAS first copies a triangle, which fewer rows than this do not repay.
_FEWEST_ROWS_FOR_BLAS = 3
# A product of rows with themselves is trusted if no standardised deviation in it is below this.
# Trades the digits that squaring loses against the slower methods that do not square.
TRUSTED = 1e-3


@dataclass(frozen=True)
class Whitening:
    """A covariance C split into directions with variance and directions without.

    `basis` W has WᵀCW = I, and a column for each unit of rank. `null` spans what W leaves out, but
    for constant features, whose rows are 0 in both.
    """

    basis: Floats
    null: Floats


def full_rank_basis(covariance: Floats, tol: float) -> Floats | None:
    """Return a triangle W with WᵀCW = I, unless a standardised deviation is within `tol` of 0."""
    least = _least_eigenvalue(len(covariance), tol)
    if len(covariance) <= _LARGEST_INVERTED:
        basis, control = np.empty(covariance.shape), control_for(len(covariance) ** 3 // 20, None)
        found = solvers.small_invert_root(np.ascontiguousarray(covariance), least, basis, control)
        return basis if found else None
    scale = np.sqrt(covariance.diagonal())
    if not scale.all():
        return None
    correlation = covariance / scale[:, None]
    correlation /= scale
    lowered = correlation.copy()
    np.fill_diagonal(lowered, 1 - least)
    # The matrices are symmetric, and their transposes are what LAPACK can overwrite.
    if linalg.lapack.dpotrf(lowered.T, overwrite_a=True, clean=False)[1]:
        return None
    factor = linalg.lapack.dpotrf(correlation.T, overwrite_a=True)[0]
    basis = linalg.lapack.dtrtri(factor, overwrite_c=True)[0]
    basis /= scale[:, None]
    return basis


def solve_if_trusted(matrix: Floats, right: Floats) -> Floats | None:
    """Return ``inv(matrix) @ right`` for a symmetric matrix, if that is well conditioned."""
    if len(matrix) <= _LARGEST_IN_CORE:
        basis = full_rank_basis(matrix, TRUSTED)
        return None if basis is None else product(basis, product(basis.T, right))
    scale = np.sqrt(matrix.diagonal())[:, None]
    if not scale.all():
        return None
    correlation = matrix / scale
    correlation /= scale.T
    factor, failed = linalg.lapack.dpotrf(correlation.T, lower=True, overwrite_a=True, clean=False)
    # The inverse's 1-norm bounds its largest eigenvalue, and is estimated without a second factor.
    if failed or not linalg.lapack.dpocon(factor, 1.0, "L")[0] > TRUSTED**2:
        return None
    return linalg.lapack.dpotrs(factor, right / scale, lower=True)[0] / scale


def gram_of_centred(rows: Floats, groups: Indices, weights: Floats) -> Floats:
    """Return ZZᵀ for rows Z that are centred in groups and times √weight, with its gaps filled.

    Centring leaves ZZᵀ null along each group's √weights. There it is given an ordinary eigenvalue,
    which Zᵀ takes away again: Zᵀ times the inverse of the result is the pseudo-inverse of Z.
    """
    gram = square(rows.T)
    filling = np.sqrt(weights / np.bincount(groups, weights)[groups] * gram.diagonal().mean())
    for _, run in runs(groups):
        gram[run, run] += filling[run, None] * filling[run]
    return gram


def whiten(covariance: Floats, tol: float) -> Whitening:
    """Split a covariance, dropping directions whose standardised deviation is within `tol` of 0."""
    scale = np.sqrt(covariance.diagonal())
    varying = np.flatnonzero(scale)
    n_features, size = len(scale), len(varying)
    if size < n_features:
        covariance = covariance[np.ix_(varying, varying)]
    scale, null = scale[varying, None], np.empty((size, 0))
    basis = full_rank_basis(covariance, tol)
    if basis is None:
        values, vectors = linalg.eigh(covariance / scale / scale.T, driver="evd")
        kept = values > _least_eigenvalue(size, tol)
        basis, null = vectors[:, kept] / np.sqrt(values[kept]) / scale, vectors[:, ~kept] / scale
    if size == n_features:
        return Whitening(basis, null)
    both = np.zeros((n_features, size))
    both[varying] = np.hstack([basis, null])
    return Whitening(*np.hsplit(both, [basis.shape[1]]))


def whiten_rows(rows: Floats, groups: Indices, weights: Floats, tol: float) -> list[Floats]:
    """Return factors of a W for which WWᵀ is as for `whiten` of ``rows.T @ rows``, never formed.

    The rows, which are overwritten, are sorted into groups, centred in them and times √weight.
    """
    scale = np.sqrt(np.einsum("ij,ij->j", rows, rows))
    inverse = np.divide(1, scale, out=np.zeros_like(scale), where=scale > 0)
    rows *= inverse
    gram, least = gram_of_centred(rows, groups, weights), _least_eigenvalue(len(scale), tol)
    # No eigenvalue is below that of the correlations times the shortest row's squared length.
    if (shortest := gram.diagonal().min()) > least:
        root = full_rank_basis(gram, max(TRUSTED, np.sqrt(least / shortest)))
        if root is not None:
            rows *= inverse
            return [rows.T, root, root.T]
    vectors, deviations, _ = linalg.svd(rows.T, full_matrices=False, overwrite_a=True)
    kept = deviations**2 > least
    return [vectors[:, kept] / deviations[kept] * inverse[:, None]]


def squared_distances(X: Floats, means: Floats, bases: Floats) -> Floats:
    """Return each row's squared Mahalanobis distance from each class, given `full_rank_basis`."""
    (n, d), distances = X.shape, np.empty((len(X), len(means)))
    if n * bases.size <= 8 * MOST_IN_CORE:  # Half of it is zeros, and each class may have to wait.
        solvers.gaussian_distances(X, means, bases, distances)
        return distances
    for rows in row_blocks(n, d):
        if d <= _LARGEST_IN_CORE or n < _FEWEST_ROWS_FOR_BLAS:
            solvers.gaussian_distances(X[rows], means, bases, distances[rows])
            continue
        for k, (mean, basis) in enumerate(zip(means, bases, strict=True)):
            # The basis is an upper triangle, so half of a full product would be zeros.
            centred = np.subtract(X[rows], mean, order="C").T
            white = linalg.blas.dtrmm(1.0, basis.T, centred, lower=True, overwrite_b=True)
            distances[rows, k] = np.einsum("ij,ij->j", white, white)
    return distances


def shrunk(covariance: Floats, amount: float) -> Floats:
    """Move a covariance by `amount` towards the multiple of I that has the same trace."""
    if not amount:
        return covariance
    result = (1 - amount) * covariance
    result.flat[:: len(result) + 1] += amount * covariance.diagonal().mean()
    return result


def _least_eigenvalue(n_features: int, tol: float) -> float:
    return max(tol**2, _ROUNDING * n_features)

"""Covariance estimates and their inverse square roots.

Every decision on rank is made on the correlation matrix, so none depends on a feature's units.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from fastsvm._common.arrays import Floats

# Rounding leaves eigenvalues up to this size, for each feature, in singular correlations.
_ROUNDING = 16 * np.finfo(np.float64).eps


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
    scale = np.sqrt(covariance.diagonal())
    if not scale.all():
        return None
    correlation = covariance / scale[:, None]
    correlation /= scale
    lowered = correlation.copy()
    np.fill_diagonal(lowered, 1 - _least_eigenvalue(len(scale), tol))
    # The matrices are symmetric, and their transposes are what LAPACK can overwrite.
    if linalg.lapack.dpotrf(lowered.T, overwrite_a=True, clean=False)[1]:
        return None
    factor = linalg.lapack.dpotrf(correlation.T, overwrite_a=True)[0]
    basis = linalg.lapack.dtrtri(factor, overwrite_c=True)[0]
    basis /= scale[:, None]
    return basis


def whiten(covariance: Floats, tol: float) -> Whitening:
    """Split a covariance, dropping directions whose standardised deviation is within `tol` of 0."""
    scale = np.sqrt(covariance.diagonal())
    varying = np.flatnonzero(scale)
    n_features, size = len(scale), len(varying)
    scale, covariance = scale[varying, None], covariance[np.ix_(varying, varying)]
    basis = full_rank_basis(covariance, tol) if size else np.empty((0, 0))
    null = np.empty((size, 0))
    if basis is None:
        values, vectors = linalg.eigh(covariance / scale / scale.T, driver="evd")
        kept = values > _least_eigenvalue(size, tol)
        basis, null = vectors[:, kept] / np.sqrt(values[kept]) / scale, vectors[:, ~kept] / scale
    both = np.zeros((n_features, size))
    both[varying] = np.hstack([basis, null])
    return Whitening(*np.hsplit(both, [basis.shape[1]]))


def whiten_rows(rows: Floats, tol: float) -> Floats:
    """Return `whiten`'s basis for the covariance ``rows.T @ rows``, without forming that."""
    scale = np.sqrt(np.einsum("ij,ij->j", rows, rows))
    inverse = np.divide(1, scale, out=np.zeros_like(scale), where=scale > 0)
    vectors, deviations, _ = linalg.svd((rows * inverse).T, full_matrices=False, overwrite_a=True)
    kept = deviations**2 > _least_eigenvalue(len(scale), tol)
    return vectors[:, kept] / deviations[kept] * inverse[:, None]


def shrunk(covariance: Floats, amount: float) -> Floats:
    """Move a covariance by `amount` towards the multiple of I that has the same trace."""
    result = (1 - amount) * covariance
    result.flat[:: len(result) + 1] += amount * covariance.diagonal().mean()
    return result


def _least_eigenvalue(n_features: int, tol: float) -> float:
    return max(tol**2, _ROUNDING * n_features)

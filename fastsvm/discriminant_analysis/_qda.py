"""Quadratic discriminant analysis."""

from dataclasses import KW_ONLY
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import linalg

from fastsvm._common.arrays import Floats, row_blocks
from fastsvm._estimator.base import public
from fastsvm._estimator.inputs import check_X
from fastsvm._estimator.linear import best_classes
from fastsvm._solvers.covariance import full_rank_basis, shrunk
from fastsvm._solvers.moments import Moments
from fastsvm.discriminant_analysis._gaussian import (
    DOCS,
    GaussianClassifier,
    Sample,
    UndeterminedError,
)


@public(**DOCS)
class QuadraticDiscriminantAnalysis(GaussianClassifier):
    """Quadratic discriminant analysis: Gaussian classes, each with its own covariance.

    With class means μₖ, covariances Σₖ and priors πₖ, a row goes to the class with the highest::

        δₖ(x) = −½ (x − μₖ)ᵀΣₖ⁻¹(x − μₖ) − ½ log det Σₖ + log πₖ

    Parameters
    ----------
    {solver shrinkage priors}
    reg_param : float, default=0.0
        Replace each covariance Σ, after any shrinkage, by (1 − reg_param) Σ + reg_param I.
    store_covariance : bool, default=False
        Keep ``covariance_``.
    tol : float, default=1e-4
        Without regularisation, a class is singular, and ``fit`` raises, if its standardised
        features deviate by less than this in some direction.
    {covariance_estimator}
    unbiased : bool, default=False
        Divide each class's scatter by nₖ − 1, as textbooks do, instead of nₖ.

    Attributes
    ----------
    {classes}
    covariance_ : list of ndarray of shape (n_features, n_features)
        Each Σₖ, if they are kept.
    rotations_ : list of ndarray of shape (n_features, n_features)
        The principal axes of each Σₖ, as columns. Computed when first read.
    scalings_ : list of ndarray of shape (n_features,)
        The variances along those axes, largest first. Computed when first read.
    {features_in}

    Examples
    --------
    >>> from fastsvm import QuadraticDiscriminantAnalysis
    >>> X, y = [[-1], [1], [-9], [9]], ["narrow", "narrow", "wide", "wide"]
    >>> QuadraticDiscriminantAnalysis().fit(X, y).predict([[-5], [0], [5]]).tolist()
    ['wide', 'narrow', 'wide']
    """

    _layout = "per_class"
    _solvers = ("svd", "eigen")
    _derived = ("covariance_", "rotations_", "scalings_", "_bases")

    _: KW_ONLY
    solver: str = "svd"
    shrinkage: Any = None
    priors: ArrayLike | None = None
    reg_param: float = 0.0
    store_covariance: bool = False
    tol: float = 1e-4
    covariance_estimator: Any = None
    unbiased: bool = False

    def decision_function(self, X: Any) -> Floats:
        """Return δₖ for each row and class; for two classes, the log-odds of ``classes_[1]``."""
        self._check_determined()
        X = check_X(self, X, accept_sparse=False)
        distances = np.empty((len(X), len(self.classes_)))
        for rows in row_blocks(*X.shape):
            for k, (mean, basis) in enumerate(zip(self.means_, self._bases, strict=True)):
                # The basis is an upper triangle, so half of a full product would be zeros.
                centred = np.subtract(X[rows], mean, order="C").T
                white = linalg.blas.dtrmm(1.0, basis.T, centred, lower=True, overwrite_b=True)
                distances[rows, k] = np.einsum("ij,ij->j", white, white)
        log_volumes = np.log(np.diagonal(self._bases, axis1=1, axis2=2)).sum(axis=1)
        scores = self._log_priors() + log_volumes - distances / 2
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the most probable class for each row of `X`."""
        scores = self.decision_function(X)
        return best_classes(self.classes_, scores)

    @cached_property
    def rotations_(self) -> list[Floats]:
        self._check_determined()
        return [linalg.svd(basis)[0][:, ::-1].copy() for basis in self._bases]

    @cached_property
    def scalings_(self) -> list[Floats]:
        self._check_determined()
        return [linalg.svdvals(basis)[::-1] ** -2.0 for basis in self._bases]

    def _derive(self, moments: Moments, sample: Sample | None) -> None:
        from_rows = sample is not None and self._needs_rows()
        scatters = self._scatters_from_rows(sample) if sample and from_rows else moments.scatter
        amount = 0 if from_rows else self.shrinkage or 0
        tol = 0 if self.reg_param or self.shrinkage else self.tol
        bases, covariances = np.empty_like(moments.scatter), []
        for k, (label, scatter) in enumerate(zip(self.classes_.tolist(), scatters, strict=True)):
            if count := moments.counts[k]:
                share = (1 - self.reg_param) / self._divisor(count, 1, f"class {label!r}")
                covariance = shrunk(share * scatter, amount)
                covariance.flat[:: len(covariance) + 1] += self.reg_param
            else:
                covariance = np.eye(len(scatter))  # Any will do: the class has probability 0.
            basis = full_rank_basis(covariance, tol)
            if basis is None:
                raise UndeterminedError(_singular(label, covariance))
            bases[k] = basis
            if self.store_covariance:
                covariances.append(covariance)
        self._bases = bases
        if self.store_covariance:
            self.covariance_ = covariances


def _singular(label: Any, covariance: Floats) -> str:
    constant = np.flatnonzero(covariance.diagonal() == 0)
    cause = "its features are collinear, or it has no more rows than features"
    if len(constant) == len(covariance):
        cause = "it has only 1 sample, or copies of one"
    elif len(constant):
        cause = f"feature {constant[0]} is constant in it"
    return (
        f"The covariance matrix of class {label!r} is not full rank: {cause}. Raise reg_param or "
        "shrinkage, drop the redundant features, or use LinearDiscriminantAnalysis."
    )

"""Novelty detection: OneClassSVM."""

from dataclasses import KW_ONLY
from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin

from fastsvm._common.arrays import Floats, Indices
from fastsvm._common.control import Control
from fastsvm._estimator.base import public
from fastsvm._estimator.inputs import check_weights
from fastsvm._solvers.kernel.one_class import fit_one_class
from fastsvm.svm._callables import count_rows
from fastsvm.svm._kernel import KERNEL_DOCS, KernelEstimator


@public(**KERNEL_DOCS)
class OneClassSVM(OutlierMixin, KernelEstimator):
    """Finds a region that holds most of the data, to tell novel rows from usual ones.

    With row weights w, it solves

        min ½ βᵀKβ   subject to   0 ≤ β ≤ w   and   Σβ = ν·Σw.

    The gap is divided by min(1, ν·Σw), the scale of the decision values when that is small.

    Parameters
    ----------
    nu : float, default=0.5
        ν: at most this share of the weight lies outside the region, and at least this share is
        support vectors. Rows on the boundary count as inside.
    {kernel gamma smo}
    {n_jobs device max_time warm_start verbose}

    Attributes
    ----------
    offset_ : ndarray of shape (1,)
        ``score_samples`` less ``decision_function``.
    {expansion certificate features_in}

    Examples
    --------
    >>> from fastsvm import OneClassSVM
    >>> model = OneClassSVM(gamma=1).fit([[0], [0.4], [0.5], [0.6], [1]])
    >>> model.predict([[0.5], [9]]).tolist()
    [1, -1]
    """

    _: KW_ONLY
    nu: float = 0.5

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit on rows `X`; `y` is ignored. A row of weight k counts as k copies."""
        return super().fit(X, y, sample_weight)

    def _fit(self, X: Any, y: Any, sample_weight: ArrayLike | None, control: Control) -> None:
        X, _ = self._check_training(X, None)
        weights = check_weights(sample_weight, count_rows(X))
        rows = weights.nonzero()[0]
        solver = self._open_solver(X, rows, weights, control, balanced=False)
        solutions = fit_one_class(solver, weights[rows], self.nu, self.tol, self._start(X, solver))
        self._finish_single(X, solver, solutions)
        self.offset_ = -self.intercept_

    def decision_function(self, X: Any) -> Floats:
        """Return a value that is positive inside the region and negative outside."""
        return self._decisions(X)[:, 0]

    def score_samples(self, X: Any) -> Floats:
        """Return ``decision_function`` without its constant; lower is more unusual."""
        return self.decision_function(X) + self.offset_

    def predict(self, X: Any) -> Indices:
        """Return +1 for each row inside the region and −1 for each outside."""
        model, X = self._prepare(X)
        return 1 - 2 * model.winners(X, 1.0, self.n_jobs)

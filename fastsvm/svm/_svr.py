"""The kernel regressors: SVR and NuSVR."""

from dataclasses import KW_ONLY
from typing import Any

from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from fastsvm._common.arguments import POSITIVE
from fastsvm._common.arrays import Floats
from fastsvm._common.control import Control
from fastsvm._common.device import on_host
from fastsvm._estimator.base import public
from fastsvm._estimator.inputs import check_reals, check_weights
from fastsvm._solvers.kernel.regression import FixedTube, NuTube, Tube, fit_tube
from fastsvm.svm._kernel import KERNEL_DOCS, KERNEL_RULES, KernelEstimator


class _KernelRegressor(RegressorMixin, KernelEstimator):
    """Subclasses say what sets the tube's width."""

    C: float
    _rules = KERNEL_RULES | {"C": POSITIVE}

    def _tube(self) -> Tube:
        raise NotImplementedError

    def _fit(self, X: Any, y: Any, sample_weight: ArrayLike | None, control: Control) -> None:
        X, y = self._check_training(X, y, y_numeric=True)
        targets = check_reals(y, "y")
        weights = check_weights(sample_weight, len(targets))
        rows = weights.nonzero()[0]
        solver = self._open_solver(X, rows, weights, control)
        start = self._start(X, solver)
        solutions = fit_tube(
            solver, self._tube(), targets[rows], weights[rows], float(self.C), self.tol, start
        )
        self._finish_single(X, solver, solutions)

    def predict(self, X: Any) -> Floats:
        """Return the fitted function's value in each row, accurate to float64."""
        return self._decisions(X)[:, 0]

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the (weighted) R² of the predictions for `X` against `y`."""
        return super().score(X, on_host(y), on_host(sample_weight))


@public(**KERNEL_DOCS)
class SVR(_KernelRegressor):
    """Support vector regression with a kernel.

    With targets y and row weights w, it solves

        min ½ βᵀKβ − yᵀβ + ε·Σ|β|   subject to   |β| ≤ C·w   and   Σβ = 0.

    Parameters
    ----------
    C : float, default=1.0
        The price of a unit of error outside the tube.
    epsilon : float, default=0.1
        ε: errors up to this size cost nothing.
    {intercept kernel gamma smo}
    {n_jobs device max_time warm_start verbose}

    Attributes
    ----------
    {expansion certificate features_in}

    Examples
    --------
    >>> from fastsvm import SVR
    >>> model = SVR(kernel="linear", C=100).fit([[0], [1], [2], [3]], [1, 3, 5, 7])
    >>> model.predict([[4]]).round().tolist()
    [9.0]
    """

    _: KW_ONLY
    C: float = 1.0
    epsilon: float = 0.1
    fit_intercept: bool = True

    def _tube(self) -> Tube:
        return FixedTube(float(self.epsilon), bool(self.fit_intercept))


@public(**KERNEL_DOCS)
class NuSVR(_KernelRegressor):
    """Support vector regression that finds the width of its own tube.

    With targets y and row weights w, it solves

        min ½ βᵀKβ − yᵀβ   subject to   |β| ≤ C·w,   Σβ = 0   and   Σ|β| ≤ C·ν·Σw.

    Parameters
    ----------
    nu : float, default=0.5
        ν: at most this share of the weight lies outside the tube.
    C : float, default=1.0
        The price of a unit of error outside the tube.
    {kernel gamma smo}
    {n_jobs device max_time warm_start verbose}

    Attributes
    ----------
    {expansion certificate features_in}

    Examples
    --------
    >>> from fastsvm import NuSVR
    >>> model = NuSVR(kernel="linear", C=100).fit([[0], [1], [2], [3]], [1, 3, 5, 7])
    >>> model.predict([[4]]).round().tolist()
    [9.0]
    """

    _: KW_ONLY
    nu: float = 0.5
    C: float = 1.0

    def _tube(self) -> Tube:
        return NuTube(self.nu)

"""The kernel regressors: SVR and NuSVR."""

from collections.abc import Callable
from dataclasses import KW_ONLY, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from fastsvm._common.arguments import POSITIVE
from fastsvm._common.arrays import Floats
from fastsvm._estimator.base import atomic, public
from fastsvm._estimator.certify import controlled
from fastsvm._estimator.inputs import check_arguments, check_reals, check_weights
from fastsvm._solvers.kernel.smo import Iterate, KernelSolver, Outcomes, Problems
from fastsvm.svm._kernel import KERNEL_DOCS, KERNEL_RULES, KernelEstimator, rescaling, row_bounds

# NuSVR has spent all of Σ|β| if no more than this share is left.
_SPENT = 1e-10


def _parts(problems: Problems, iterate: Iterate) -> Floats:
    """Return the positive and the negative part of each coefficient."""
    return np.clip(iterate.coefficients[:, None], problems.lower, problems.upper)


class _KernelRegressor(RegressorMixin, KernelEstimator):
    """A row has two variables on its one kernel row: the positive and the negative part of c."""

    C: float
    _rules = KERNEL_RULES | {"C": POSITIVE}

    def _with_tube(self, problems: Problems) -> Problems:
        """Complete a programme whose p is the target."""
        raise NotImplementedError

    def _cold_guess(self, solver: KernelSolver, problems: Problems) -> Floats | None:
        """Return a guess at the coefficients, if there is a better one than zero."""
        return None

    def _solve(
        self, solver: KernelSolver, problems: Problems, iterate: Iterate
    ) -> tuple[Iterate, Outcomes]:
        return iterate, solver.solve(problems, iterate)

    @atomic
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit on rows `X` with targets `y`. A row of weight k counts as k copies."""
        check_arguments(self, self._rules)
        with controlled(self) as control:
            X, y = self._check_training(X, y, y_numeric=True)
            targets = check_reals(y, "y")
            weights = check_weights(sample_weight, len(targets))
            rows, C = weights.nonzero()[0], float(self.C)
            upper = row_bounds(C, weights[rows])
            # Σc = 0, so a constant in the targets only moves the intercept, and costs digits.
            level = np.partition(targets[rows], len(rows) // 2)[len(rows) // 2]
            level *= bool(getattr(self, "fit_intercept", True))
            problems = self._with_tube(
                Problems.single(
                    linear=(targets[rows] - level).repeat(2).reshape(-1, 2),
                    lower=upper[:, None] * [0.0, -1.0],
                    upper=upper[:, None] * [1.0, 0.0],
                    tol=self.tol,
                )
            )
            last = self._last_solution(len(targets))
            solver = self._open_solver(X, rows, weights, control)
            if last is None:
                guess = self._cold_guess(solver, problems)
            else:
                guess = last[0, rows] * rescaling(self._bounds, C)
            # The bounds clip each copy of the guess to its own part.
            iterate = Iterate.guess(problems, None if guess is None else np.repeat(guess, 2))
            iterate, outcomes = self._solve(solver, problems, iterate)
            # Parts that cancel within tol are no part of the model, nor of its objective.
            cancelled = (problems.linear * (iterate.beta - _parts(problems, iterate))).sum()
            outcomes.objective[0] += cancelled
            outcomes.intercept[0] += level
            self._store_single(X, solver, iterate, outcomes, C)
        return self

    def predict(self, X: Any) -> Floats:
        """Return the fitted function's value in each row, accurate to float64."""
        return self._decisions(X)[:, 0]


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
    {n_jobs max_time warm_start verbose}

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
    kernel: str | Callable[..., Any] = "rbf"
    degree: int = 3
    gamma: str | float = "scale"
    coef0: float = 0.0
    tol: float = 1e-3
    C: float = 1.0
    epsilon: float = 0.1
    shrinking: bool = True
    cache_size: float = 200
    verbose: bool | int = False
    max_iter: int = -1
    n_jobs: int | None = None
    max_time: float | None = None
    warm_start: bool = False
    fit_intercept: bool = True

    def _with_tube(self, problems: Problems) -> Problems:
        linear = problems.linear + float(self.epsilon) * np.array([-1, 1])
        return replace(problems, linear=linear, equalities=bool(self.fit_intercept))

    def _cold_guess(self, solver: KernelSolver, problems: Problems) -> Floats | None:
        return solver.linear_guess(problems, problems.linear.sum(axis=1) / 2, float(self.epsilon))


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
    {n_jobs max_time warm_start verbose}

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
    kernel: str | Callable[..., Any] = "rbf"
    degree: int = 3
    gamma: str | float = "scale"
    coef0: float = 0.0
    shrinking: bool = True
    tol: float = 1e-3
    cache_size: float = 200
    verbose: bool | int = False
    max_iter: int = -1
    n_jobs: int | None = None
    max_time: float | None = None
    warm_start: bool = False

    def _with_tube(self, problems: Problems) -> Problems:
        half = self.nu * problems.upper.sum() / 2
        groups = problems.lower < 0
        return replace(problems, totals=np.array([[half, -half]]), groups=groups)

    def _solve(
        self, solver: KernelSolver, problems: Problems, iterate: Iterate
    ) -> tuple[Iterate, Outcomes]:
        """Finish a tube of no width as an SVR does.

        There the ν-form spends what is left of Σ|β| on parts that cancel. They hide a row's bounds,
        and their rounding can exceed the coefficients.
        """
        first, budget = solver.solve(problems, iterate), 2 * problems.totals[0, 0]
        if np.abs(iterate.coefficients).sum() >= budget * (1 - _SPENT) or solver.control.expired():
            return iterate, first
        plain = replace(iterate.scaled(), beta=_parts(problems, iterate))
        updates = max(solver.max_updates - int(first.updates[0]), min(solver.max_updates, 0))
        second = solver.solve(
            replace(problems, totals=np.zeros((1, 2)), groups=None), plain, updates
        )
        if np.abs(plain.coefficients).sum() > budget:
            return iterate, first
        return plain, replace(second, updates=first.updates + second.updates)

"""The kernel classifiers: SVC and NuSVC."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any

import numpy as np

from fastsvm._common.arguments import real
from fastsvm._common.arrays import Floats, Labels
from fastsvm._estimator.base import public
from fastsvm._solvers.kernel.functions import KERNELS, kernel_name
from fastsvm._solvers.kernel.pair_problems import (
    PairFits,
    c_form,
    fit_hard_margin,
    fit_nu,
    fit_soft_margin,
)
from fastsvm._solvers.kernel.pairs import PairBatch
from fastsvm._solvers.kernel.smo import KernelSolver
from fastsvm.svm._kernel import KERNEL_DOCS, KERNEL_RULES, rescaling, row_bounds
from fastsvm.svm._one_vs_one import CLASSIFIER_DOCS, OneVsOneClassifier


@public(**KERNEL_DOCS, **CLASSIFIER_DOCS)
class SVC(OneVsOneClassifier):
    """Support vector classification with a kernel.

    For each pair of classes, with labels y = ±1 and row weights w, it solves

        min ½ βᵀKβ − yᵀβ   subject to   0 ≤ yβ ≤ C·w   and   Σβ = 0.

    Parameters
    ----------
    C : float, default=1.0
        The price of a margin violation. ``numpy.inf`` asks for a hard margin, and raises
        ValueError if the classes overlap.
    {intercept kernel gamma smo class_weight voting}
    {n_jobs max_time warm_start verbose}

    Attributes
    ----------
    {classes}
    {expansion certificate features_in}

    Examples
    --------
    >>> from fastsvm import SVC
    >>> model = SVC().fit([[-2, -1], [-1, -1], [1, 1], [2, 1]], ["a", "a", "b", "b"])
    >>> model.predict([[-0.8, -1]]).tolist(), model.converged_
    (['a'], True)
    """

    _rules = KERNEL_RULES | {"C": real(0, ends="(]")}

    _: KW_ONLY
    C: float = 1.0
    kernel: str | Callable[..., Any] = "rbf"
    degree: int = 3
    gamma: str | float = "scale"
    coef0: float = 0.0
    shrinking: bool = True
    probability: bool = False
    tol: float = 1e-3
    cache_size: float = 200
    class_weight: Any = None
    verbose: bool | int = False
    max_iter: int = -1
    decision_function_shape: str = "ovr"
    break_ties: bool = False
    random_state: Any = None
    n_jobs: int | None = None
    max_time: float | None = None
    warm_start: bool = False
    fit_intercept: bool = True

    def _check_problem(self, labels: Labels) -> None:
        if np.inf == self.C and not KERNELS[kernel_name(self.kernel)].definite:
            raise ValueError(
                f"C=inf has no solution with the {self.kernel} kernel, which is indefinite. "
                "Use a finite C."
            )

    def _fit_pairs(
        self, solver: KernelSolver, batch: PairBatch, weights: Floats, last: Floats | None
    ) -> PairFits:
        C = float(self.C)
        problems = c_form(batch, row_bounds(C, weights), self.tol, bool(self.fit_intercept))
        if np.inf == C:
            return fit_hard_margin(solver, problems)
        if last is not None:
            last = last * problems.spread(rescaling(self._bounds[batch.pairs], C))
        else:
            last = solver.linear_guess(problems, batch.signs, None)
        return fit_soft_margin(solver, problems, C, last)


@public(**KERNEL_DOCS, **CLASSIFIER_DOCS)
class NuSVC(OneVsOneClassifier):
    """Support vector classification, with the share of support vectors as the argument.

    For each pair of classes, with labels y = ±1 and row weights w, it solves

        min ½ βᵀKβ   subject to   0 ≤ yβ ≤ w,   Σβ = 0   and   Σ|β| = ν·Σw,

    and divides β by the margin ρ. The gap and the objective are those after the division.

    Parameters
    ----------
    nu : float, default=0.5
        ν: at most this share of the weight violates the margin, and at least this share is
        support vectors. It cannot exceed twice the smaller class's share of any pair.
    {kernel gamma smo class_weight voting}
    {n_jobs max_time warm_start verbose}

    Attributes
    ----------
    {classes}
    {expansion certificate features_in}

    Examples
    --------
    >>> from fastsvm import NuSVC
    >>> model = NuSVC().fit([[-2, -1], [-1, -1], [1, 1], [2, 1]], [1, 1, 2, 2])
    >>> model.predict([[-0.8, -1]]).tolist()
    [1]
    """

    _: KW_ONLY
    nu: float = 0.5
    kernel: str | Callable[..., Any] = "rbf"
    degree: int = 3
    gamma: str | float = "scale"
    coef0: float = 0.0
    shrinking: bool = True
    probability: bool = False
    tol: float = 1e-3
    cache_size: float = 200
    class_weight: Any = None
    verbose: bool | int = False
    max_iter: int = -1
    decision_function_shape: str = "ovr"
    break_ties: bool = False
    random_state: Any = None
    n_jobs: int | None = None
    max_time: float | None = None
    warm_start: bool = False

    def _check_problem(self, labels: Labels) -> None:
        totals = np.bincount(labels.codes + 1, labels.weights, len(labels.classes) + 1)[1:]
        if not totals.all():
            raise ValueError(
                f"Every nu is infeasible: class_weight gives class "
                f"{labels.classes.tolist()[totals.argmin()]!r} no weight. Drop its rows instead."
            )
        largest = 2 * totals.min() / (totals.min() + totals.max())
        if self.nu > largest * (1 + 1e-14):
            small, large = labels.classes[[totals.argmin(), totals.argmax()]].tolist()
            raise ValueError(
                f"The specified nu is infeasible: nu={self.nu:g}, but the classes {small!r} and "
                f"{large!r}, of weights {totals.min():g} and {totals.max():g}, allow at most "
                f"nu={float(largest)!r}."
            )

    def _fit_pairs(
        self, solver: KernelSolver, batch: PairBatch, weights: Floats, last: Floats | None
    ) -> PairFits:
        problems = c_form(batch, weights, self.tol)
        if last is not None:
            last = last * problems.spread(rescaling(self._bounds[batch.pairs], 1.0))
        mass = self.nu * np.add.reduceat(weights, batch.starts[:-1])
        return fit_nu(solver, problems, mass, last)

"""The statement of a linear SVM's training problem, and the form of its solution."""

import math
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from fastsvm._common.arrays import Floats, Indices, Matrix, project
from fastsvm._common.control import Status

# The `intercept_scaling` of an intercept without a penalty.
FREE = math.inf
# The solvers square products of a feature, a target and a cost, which must stay finite.
LARGEST_MAGNITUDE = 1e50
# More iterations than any fit can run, and few enough for the core to multiply by a row count.
MOST_ITERATIONS = 2**31 - 1
# A start is judged on about this many rows, and dropped if its objective is this many times that of
# zero weights: its rounding errors would stay in the residuals, which are updated step by step.
_JUDGED_ROWS, _WORST_START = 128, 1e4


@dataclass(frozen=True)
class Loss:
    """Σ cost × excess, or Σ cost × excess², over rows. See csrc/linear/loss.hpp."""

    target: Floats  # ±1 for a classifier.
    cost: Floats  # C times the row's weight.
    epsilon: float | None  # The half-width of a regression's tube; None for a classifier.
    squared: bool

    def clip(self, beta: Floats) -> Floats:
        """Return the nearest dual variables that are inside their boxes."""
        if self.epsilon is None:
            beta = np.where(beta * self.target > 0, beta, 0.0)
        cap = np.where(self.cost > 0, np.inf, 0.0) if self.squared else self.cost
        return np.clip(beta, -cap, cap)

    def total(self, values: Floats, rows: Indices | slice) -> float:
        """Return the loss of these rows, given their decision values."""
        target = self.target[rows]
        excess = (
            1 - target * values if self.epsilon is None else abs(target - values) - self.epsilon
        )
        return float(np.sum(self.cost[rows] * excess.clip(0) ** (1 + self.squared)))

    def best_constant(self) -> float:
        """Return an intercept with no loss at all if there is one, else a central target."""
        target = self.target[self.cost > 0]
        if not len(target):
            return 0.0
        low, high = target.min(), target.max()
        if high - low <= 2 * (self.epsilon or 0.0):
            return float((low + high) / 2)
        return 0.0 if self.epsilon is None else float(np.median(target))


@dataclass(frozen=True)
class Problem:
    """One model with `loss`, or one for each class."""

    loss: Loss
    intercept_scaling: float  # 0 for no intercept; FREE for one without a penalty.
    l1: bool = False
    crammer_singer: bool = False
    n_models: int = 1
    codes: Indices | None = None  # Each row's class, which then takes the place of loss.target.
    class_weight: Floats | None = None  # One-vs-rest: a factor on each class in its own problem.

    def loss_of(self, model: int) -> Loss:
        """Return the loss of one class against the rest."""
        if self.codes is None:
            return self.loss
        own, factor = (
            self.codes == model,
            1 if self.class_weight is None else self.class_weight[model],
        )
        cost = self.loss.cost * np.where(own, factor, 1.0)
        return replace(self.loss, target=np.where(own, 1.0, -1.0), cost=cost)

    def cold_start(self, n_features: int, keep_duals: bool = False) -> "Solution":
        """Return zero weights. One-vs-rest keeps all classes' dual variables only on demand."""
        models, rows = np.zeros((self.n_models, n_features + 1)), len(self.loss.cost)
        if self.intercept_scaling == FREE:
            models[:, -1] = [self.loss_of(k).best_constant() for k in range(self.n_models)]
        duals = None
        if self.crammer_singer:
            duals = np.zeros((rows, self.n_models))
        elif not self.l1 and (keep_duals or self.n_models == 1):
            duals = np.zeros((self.n_models, rows))
        unknown = np.full(1 if self.crammer_singer else self.n_models, np.inf)
        counts = np.zeros(len(unknown), np.int64)
        return Solution(
            models, duals, unknown, unknown.copy(), counts, counts + int(Status.MAX_ITER)
        )

    @np.errstate(all="ignore")
    def is_fair_start(self, X: Matrix, models: Floats, cold: Floats) -> bool:
        """Return whether `models` are not far worse than the `cold` ones, judged one-vs-rest.

        `X` may have no rows, which leaves their loss out.
        """
        step, weights = X.shape[0] // _JUDGED_ROWS + 1, models[:, :-1]
        rows = np.arange(0, X.shape[0], step)
        values = project(X[rows], weights) + models[:, -1]
        objective, plain = np.abs(weights).sum() if self.l1 else np.sum(weights**2) / 2, 0.0
        for k in range(self.n_models):
            loss = self.loss_of(k)
            objective += step * loss.total(values[:, k], rows)
            plain += loss.total(cold[k, -1], slice(None))
        return bool(objective < _WORST_START * plain)

    def feasible(self, duals: Floats) -> Floats:
        """Return dual variables near `duals` that obey this problem's bounds."""
        if not self.crammer_singer:
            return np.array([self.loss_of(k).clip(beta) for k, beta in enumerate(duals)])
        own = np.asarray(self.codes)[:, None] == np.arange(self.n_models)
        cost = self.loss.cost[:, None]
        masses = np.where(own, 0.0, np.maximum(-duals, 0.0))
        total = masses.sum(axis=1, keepdims=True)
        masses *= np.divide(cost, total, out=np.ones_like(total), where=total > cost)
        return own * np.minimum(total, cost) - masses


@dataclass(frozen=True)
class Options:
    tol: float  # On the relative duality gap.
    max_iter: int
    seed: int = 0


@dataclass
class Solution:
    """The models, and how each subproblem ended."""

    models: Floats  # Rows of weights, each followed by its intercept.
    duals: Floats | None  # Models × rows, or rows × models for Crammer–Singer; None if not kept.
    objective: Floats
    gap: Floats  # Relative.
    n_iter: Indices
    status: Indices
    solver: str = ""
    sigma: Floats | None = None  # If kept, Newton's method can go on where it ended.

    def scoring_models(self) -> Floats:
        """Return the rows of (coef_, intercept_): one for Crammer–Singer's two of two classes."""
        return np.diff(self.models, axis=0) if len(self.models) == 2 else self.models


def check_magnitude(name: str, largest: float) -> None:
    if not largest <= LARGEST_MAGNITUDE:
        raise ValueError(
            f"{name} reaches the magnitude {largest:.3g}, and a linear SVM cannot be solved in "
            f"float64 above {LARGEST_MAGNITUDE:g}. Scale it down."
        )


def row_costs(C: float, weights: Floats) -> Floats:
    check_magnitude("C times the weights", C * float(weights.max()))
    cost = C * weights
    if not cost.any():
        raise ValueError("C times the weights is zero for every row; one must be above zero.")
    return cost


def tube_loss(target: Floats, cost: Floats, epsilon: float, squared: bool) -> Loss:
    check_magnitude("y", np.abs(target).max())
    return Loss(target, cost, min(epsilon, LARGEST_MAGNITUDE), squared)


def by_rows(X: Matrix) -> Matrix:
    """Return `X` with each row contiguous, as the compiled passes need."""
    return X if sp.issparse(X) or X.strides[1] == X.itemsize else np.ascontiguousarray(X)

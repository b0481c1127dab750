"""Everything in Newton's method that touches rows, as operations on one shard of them.

A row is z = (x − centre, 1). Each operation returns None, or an array that is a sum over the
shard's rows, so that the answers of several shards add up to the answer for all their rows.
"""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from fastsvm._common.arrays import Floats, Matrix
from fastsvm._common.control import Control
from fastsvm._core import solvers
from fastsvm._solvers.linear.problem import Loss
from fastsvm._solvers.newton_steps import times

# ask(operation, *arguments) runs a method of `Shard` on every shard, and returns the answers' sum.
Ask: TypeAlias = Callable[..., Any]

# An updated sum is summed afresh once it has fallen by this factor, so that it keeps most of its
# digits.
_MOST_CANCELLATION = 1e7


def ask_one(shard: Any) -> Ask:
    """Return the `Ask` of a single local shard."""
    return lambda operation, *arguments: getattr(shard, operation)(*arguments)


class Rows:
    """Products with the rows z."""

    def __init__(self, X: Matrix, centre: Floats | None, control: Control) -> None:
        self._data, self.control = (X, centre), control
        self.count, self.width = X.shape[0], X.shape[1] + 1
        self._first: tuple[Floats, Floats] | None = None

    def multiply(
        self, model: Floats, out: Floats | None = None, wanted: Floats | None = None
    ) -> Floats:
        """Return z · model for each row, or only for those where `wanted` is not zero."""
        out = np.zeros(self.count) if out is None else out
        solvers.linear_multiply(*self._data, model, wanted, out, self.control)
        return out

    def sum(self, weight: Floats) -> Floats:
        """Return Σ weight z."""
        out = np.empty(self.width)
        solvers.linear_sum_rows(*self._data, weight, out, self.control)
        return out

    def sum_outer_products(self, weight: Floats) -> Floats:
        """Return Σ weight z zᵀ, which is not to be changed."""
        # Classes against the rest all start with the same weights, and this is their dearest step.
        if self._first is not None and np.array_equal(weight, self._first[0]):
            return self._first[1]
        out = np.empty((self.width, self.width))
        solvers.linear_sum_outer_products(*self._data, weight, out, self.control)
        if self._first is None:
            self._first = weight.copy(), out
        return out

    def sum_squares(self, weight: Floats) -> Floats:
        """Return the diagonal of Σ weight z zᵀ."""
        out = np.empty(self.width)
        solvers.linear_sum_squares(*self._data, weight, out, self.control)
        return out

    def sum_projections(self, weight: Floats, model: Floats) -> Floats:
        """Return Σ weight z (z · model)."""
        out = np.empty(self.width)
        solvers.linear_sum_projections(*self._data, weight, model, out, self.control)
        return out


class Shard:
    """Some rows with their loss, and their state in Newton's method.

    The residuals are updated step by step rather than recomputed. The rows on the margin then keep
    tiny rounding errors, which the large factor `sigma` would otherwise blow up.
    """

    def __init__(self, rows: Rows, loss: Loss, beta: Floats | None = None) -> None:
        self.rows, self.loss = rows, loss
        self.anchor = np.zeros(rows.count) if beta is None or loss.squared else loss.clip(beta)
        self.beta = self.anchor.copy()  # The dual variables.
        self.residual = np.zeros(rows.count)
        self.change = np.zeros(rows.count)  # Of the decision values, along the direction.
        self.curvature = np.zeros(rows.count)
        self.surprise = np.zeros(rows.count)
        self._direction = np.zeros(rows.width)
        # Both sums are updated from the rows that change. Their peaks measure the cancellation.
        self._pull, self._pull_peak = np.zeros(rows.width), math.inf
        self._hessian: Floats | None = None
        self._hessian_peak = np.zeros(rows.width)
        self._in_hessian = np.zeros(rows.count)  # The curvature at which it was summed.
        self._hessian_is_current = False

    def start(self, model: Floats) -> Floats:
        """Move to `model`. Return the rows with a cost, Σ cost, and Σ cost × a residual's size."""
        self.residual, self._pull_peak = self._residual_at(model), math.inf
        cost = self.loss.cost
        spread = cost if self.loss.epsilon is None else cost * np.abs(self.residual)
        return np.array([np.count_nonzero(cost > 0), cost.sum(), spread.sum()])

    def advance(self, sigma: float, step: float) -> Floats:
        """Take a step along the direction. Return Σ loss, Σ rows' gaps, then Σ beta z."""
        foreseen = step != 0 and self._hessian_is_current
        solvers.linear_advance(self, sigma, step, foreseen, self.rows.control)
        self._hessian_is_current = False
        if self._pull_peak < math.inf:
            self._pull += self.rows.sum(self.surprise)
            if foreseen and self._hessian is not None:
                self._pull -= sigma * step * times(self._hessian, self._direction)
        size = np.abs(self._pull).max()
        self._pull_peak = max(self._pull_peak, size)
        if self._pull_peak > _MOST_CANCELLATION * size:
            self._sum_pull()
        sums = solvers.linear_assess(self.loss, self.residual, self.beta, self.rows.control)
        return np.concatenate([sums, self._pull])

    def update_multipliers(self) -> None:
        self.anchor[:] = self.beta

    def hessian(self, negligible: float) -> Floats:
        """Return Σ curvature z zᵀ, with errors small beside its diagonal + `negligible`."""
        change = np.subtract(self.curvature, self._in_hessian, out=self._in_hessian)
        total = None
        if self._hessian is not None and _count(change) < _count(self.curvature):
            total = self._hessian + self.rows.sum_outer_products(change)
            self._hessian_peak = np.maximum(self._hessian_peak, total.diagonal())
        if total is None or np.any(
            self._hessian_peak > _MOST_CANCELLATION * (total.diagonal() + negligible)
        ):
            total = self.rows.sum_outer_products(self.curvature)
            self._hessian_peak = total.diagonal().copy()
        self._hessian, self._in_hessian[:], self._hessian_is_current = total, self.curvature, True
        return total

    def hessian_diagonal(self) -> Floats:
        return self.rows.sum_squares(self.curvature)

    def hessian_times(self, vector: Floats) -> Floats:
        return self.rows.sum_projections(self.curvature, vector)

    def aim(self, direction: Floats) -> None:
        """Set the direction of the next step."""
        self._direction = direction
        self.rows.multiply(direction, self.change)

    def probe(self, sigma: float, step: float) -> Floats:
        """Return Σ beta × change and Σ curvature × change², as they would be after that step."""
        return np.array(solvers.linear_probe(self, sigma, step, self.rows.control))

    def dual_totals(self) -> Floats:
        """Return the sum of the positive dual variables, and that of the negative ones negated."""
        return np.array([np.maximum(self.beta, 0).sum(), -np.minimum(self.beta, 0).sum()])

    def certify(self, model: Floats, positive: float, negative: float) -> Floats:
        """Return what `advance` does, from scratch, with a factor on each sign of beta."""
        self._sum_pull()
        beta, pull = self.beta, self._pull
        if not positive == negative == 1:
            beta = beta * np.where(beta > 0, positive, negative)
            pull = pull + self.rows.sum(beta - self.beta)
        sums = solvers.linear_assess(self.loss, self._residual_at(model), beta, self.rows.control)
        return np.concatenate([sums, pull])

    def _sum_pull(self) -> None:
        self._pull = self.rows.sum(self.beta)
        self._pull_peak = np.abs(self._pull).max()

    def _residual_at(self, model: Floats) -> Floats:
        if not model[:-1].any():
            return self.loss.target - model[-1]
        values = self.rows.multiply(model)
        return np.subtract(self.loss.target, values, out=values)


def _count(weight: Floats) -> int:
    return int(np.count_nonzero(weight != 0))  # Far quicker on booleans than on floats.


def balancing_factors(ask: Ask) -> tuple[float, float]:
    """Return factors of at most 1 on the positive and the negative duals that make their sum 0."""
    above, below = ask("dual_totals")
    return (below / above if above > below else 1.0), (above / below if below > above else 1.0)

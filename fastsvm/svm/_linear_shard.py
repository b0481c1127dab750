"""Everything in Newton's method that touches rows, as operations on one shard of them.

A row is z = (x − centre, 1). Each operation returns None, or an array that is a sum over the
shard's rows, so that the answers of several shards add up to the answer for all their rows.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from fastsvm._control import Control
from fastsvm._core import solvers
from fastsvm._inputs import Floats, Matrix
from fastsvm.svm._linear_problem import Loss

# ask(operation, *arguments) runs a method of `Shard` on every shard, and returns the answers' sum.
Ask: TypeAlias = Callable[..., Any]

# An updated Hessian is summed afresh once a diagonal entry has fallen by this factor, so that it
# keeps half of its digits.
_MOST_CANCELLATION = 1e8


def ask_one(shard: Any) -> Ask:
    """Return the `Ask` of a single local shard."""
    return lambda operation, *arguments: getattr(shard, operation)(*arguments)


class Rows:
    """Products with the rows z."""

    def __init__(self, X: Matrix, centre: Floats | None, control: Control) -> None:
        self._data, self.control = (X, centre), control
        self.count, self.width = X.shape[0], X.shape[1] + 1

    def multiply(self, model: Floats, out: Floats | None = None) -> Floats:
        """Return z · model for each row."""
        out = np.empty(self.count) if out is None else out
        solvers.linear_multiply(*self._data, model, out, self.control)
        return out

    def sum(self, weight: Floats) -> Floats:
        """Return Σ weight z."""
        out = np.empty(self.width)
        solvers.linear_sum_rows(*self._data, weight, out, self.control)
        return out

    def sum_outer_products(self, weight: Floats) -> Floats:
        """Return Σ weight z zᵀ."""
        out = np.empty((self.width, self.width))
        solvers.linear_sum_outer_products(*self._data, weight, out, self.control)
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


class _RunningSum:
    """A weighted sum over rows that revisits only those whose weight changed, if they are fewer."""

    def __init__(self, add_up: Callable[[Floats], Floats], rows: int) -> None:
        self._add_up = add_up
        self._weight = np.zeros(rows)
        self._total: Floats | None = None
        self.is_fresh = True

    def at(self, weight: Floats, afresh: bool = False) -> Floats:
        change = np.subtract(weight, self._weight, out=self._weight)
        many = np.count_nonzero(change != 0) >= np.count_nonzero(weight != 0)
        self.is_fresh = afresh or bool(many)
        if self.is_fresh or self._total is None:
            self._total = self._add_up(weight)
        else:
            self._total = self._total + self._add_up(change)
        self._weight[:] = weight
        return self._total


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
        self._pull = _RunningSum(rows.sum, rows.count)
        self._hessian = _RunningSum(rows.sum_outer_products, rows.count)
        self._peak = np.zeros(rows.width)

    def start(self, model: Floats) -> Floats:
        """Move to `model`. Return the rows with a cost, Σ cost, and Σ cost × a residual's size."""
        self.residual = self._residual_at(model)
        cost = self.loss.cost
        spread = cost if self.loss.epsilon is None else cost * np.abs(self.residual)
        return np.array([np.count_nonzero(cost > 0), cost.sum(), spread.sum()])

    def advance(self, sigma: float, step: float) -> Floats:
        """Take a step along the direction. Return Σ loss, Σ slack, then Σ beta z."""
        solvers.linear_advance(self, sigma, step, self.rows.control)
        sums = solvers.linear_assess(self.loss, self.residual, self.beta, self.rows.control)
        return np.concatenate([sums, self._pull.at(self.beta)])

    def update_multipliers(self) -> None:
        self.anchor[:] = self.beta

    def hessian(self, negligible: float) -> Floats:
        """Return Σ curvature z zᵀ, with errors small beside its diagonal + `negligible`."""
        total = self._hessian.at(self.curvature)
        lost = self._peak > _MOST_CANCELLATION * (total.diagonal() + negligible)
        if lost.any() and not self._hessian.is_fresh:
            total = self._hessian.at(self.curvature, afresh=True)
        self._peak = np.maximum(total.diagonal(), 0.0 if self._hessian.is_fresh else self._peak)
        return total

    def hessian_diagonal(self) -> Floats:
        return self.rows.sum_squares(self.curvature)

    def hessian_times(self, vector: Floats) -> Floats:
        return self.rows.sum_projections(self.curvature, vector)

    def aim(self, direction: Floats) -> None:
        """Set the direction of the next step."""
        self.rows.multiply(direction, self.change)

    def probe(self, sigma: float, step: float) -> Floats:
        """Return Σ beta × change and Σ curvature × change², as they would be after that step."""
        return np.array(solvers.linear_probe(self, sigma, step, self.rows.control))

    def dual_totals(self) -> Floats:
        """Return the sum of the positive dual variables, and that of the negative ones negated."""
        return np.array([np.maximum(self.beta, 0).sum(), -np.minimum(self.beta, 0).sum()])

    def certify(self, model: Floats, positive: float, negative: float) -> Floats:
        """Return what `advance` does, from scratch, with a factor on each sign of beta."""
        beta = self.beta
        if not positive == negative == 1:
            beta = beta * np.where(beta > 0, positive, negative)
        sums = solvers.linear_assess(self.loss, self._residual_at(model), beta, self.rows.control)
        return np.concatenate([sums, self._pull.at(beta, afresh=True)])

    def _residual_at(self, model: Floats) -> Floats:
        if not model[:-1].any():
            return self.loss.target - model[-1]
        values = self.rows.multiply(model)
        return np.subtract(self.loss.target, values, out=values)


def balancing_factors(ask: Ask) -> tuple[float, float]:
    """Return factors of at most 1 on the positive and the negative duals that make their sum 0."""
    above, below = ask("dual_totals")
    return (below / above if above > below else 1.0), (above / below if below > above else 1.0)

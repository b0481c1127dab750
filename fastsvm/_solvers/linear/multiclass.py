"""The augmented Lagrangian Newton method for the Crammer–Singer machine.

A row spreads its cost over the classes, in shares that sum to 1. The rounded loss projects
anchor + sigma × scores onto that simplex, so a row has curvature only if two classes share it.
See csrc/linear/crammer_singer.cpp for the problem.
"""

from collections.abc import Callable
from itertools import combinations

import numpy as np

from fastsvm._common.arrays import Floats, Indices
from fastsvm._common.control import Control
from fastsvm._solvers.linear.newton import Newton
from fastsvm._solvers.linear.shard import Rows, ask_one
from fastsvm._solvers.newton_steps import (
    DIAGONAL_SHARE,
    MOST_FACTORISED,
    conjugate_gradients,
    dot,
    solve_positive,
)


def _onto_simplex(points: Floats) -> Floats:
    """Project each column."""
    points = points - points.max(axis=0)
    level = np.full(points.shape[1], -1.0)
    # The level only rises, and each rise drops a class from some column.
    for _ in range(len(points)):
        inside = points > level
        level, last = np.maximum(((points * inside).sum(0) - 1) / inside.sum(0), level), level
        if np.array_equal(level, last):
            break
    return np.maximum(points - level, 0.0)


class _JointShard:
    """The operations of `Shard` for this loss. Its arrays are classes × rows."""

    def __init__(self, rows: Rows, codes: Indices, cost: Floats, duals: Floats) -> None:
        self._rows, self._cost = rows, cost
        self._own = np.arange(len(duals))[:, None] == codes
        self._shares = self._own - np.divide(duals, cost, out=np.zeros(duals.shape), where=cost > 0)
        self._anchor = self._shares
        self._change = np.zeros(duals.shape)

    def duals(self, shares: Floats | None = None) -> Floats:
        others = np.where(self._own, 0.0, self._shares if shares is None else shares)
        return self._cost * (self._own * others.sum(axis=0) - others)

    def _multiply(self, models: Floats) -> Floats:
        return np.array(
            [self._rows.multiply(model) for model in models.reshape(len(self._own), -1)]
        )

    def _sums(self, scores: Floats) -> Floats:
        deficit = scores.max(axis=0) - scores
        sums = [dot(self._cost, (part * deficit).sum(axis=0)) for part in (self._own, self._shares)]
        return np.concatenate([sums, *map(self._rows.sum, self.duals())])

    def start(self, models: Floats) -> Floats:
        self._scores = self._multiply(models) + ~self._own
        return np.array([np.count_nonzero(self._cost), self._cost.sum(), self._cost.sum()])

    def advance(self, sigma: float, step: float) -> Floats:
        self._scores += step * self._change
        # Scores that tie for the lead stay near zero, where they keep tiny rounding errors.
        self._scores -= self._scores.max(axis=0)
        self._shares = _onto_simplex(self._anchor + sigma * self._scores)
        return self._sums(self._scores)

    def update_multipliers(self) -> None:
        self._anchor = self._shares

    def hessian(self) -> Floats:
        holds = self._shares > 0
        classes, width, weight = len(holds), self._rows.width, self._cost / holds.sum(axis=0)
        total = np.zeros((classes, width, classes, width))
        for a, b in combinations(range(classes), 2):
            if (both := holds[a] & holds[b]).any():
                block = self._rows.sum_outer_products(weight * both)
                total[a, :, b] = total[b, :, a] = -block
                total[a, :, a] += block
                total[b, :, b] += block
        return total.reshape(classes * width, -1)

    def hessian_operator(self) -> tuple[Floats, Callable[[Floats], Floats]]:
        """Return roughly the Hessian's diagonal, and the function that multiplies by it."""
        holds = self._shares > 0
        holders = holds.sum(axis=0)
        weights = self._cost * (holds & (holders > 1))

        def product_with(vector: Floats) -> Floats:
            pairs = zip(vector.reshape(len(holds), -1), weights, strict=True)
            change = np.array([self._rows.multiply(v, wanted=weight) for v, weight in pairs])
            spread = weights * (change - change.sum(axis=0) / holders)
            return np.concatenate([self._rows.sum(part) for part in spread])

        return np.concatenate([self._rows.sum_squares(w) for w in weights]), product_with

    def aim(self, direction: Floats) -> None:
        self._change = self._multiply(direction)

    def probe(self, sigma: float, step: float) -> Floats:
        shares = _onto_simplex(self._anchor + sigma * (self._scores + step * self._change))
        holds = shares > 0
        held = self._change * holds
        spread = (held * held).sum(axis=0) - held.sum(axis=0) ** 2 / holds.sum(axis=0)
        pull = dot(self.duals(shares).ravel(), self._change.ravel())
        return np.array([pull, dot(self._cost, spread)])

    def certify(self, models: Floats) -> Floats:
        return self._sums(self._multiply(models) + ~self._own)


class JointNewton(Newton):
    """Newton's method for all classes' models, from `models` and `duals` (rows × classes)."""

    def __init__(
        self,
        rows: Rows,
        codes: Indices,
        cost: Floats,
        intercept_scaling: float,
        start: tuple[Floats, Floats],
        control: Control,
    ) -> None:
        models, duals = start[0] - start[0].mean(axis=0), start[1]
        self._shard = _JointShard(rows, codes, cost, np.ascontiguousarray(duals.T))
        ridge = np.ones_like(models)
        ridge[:, -1] = intercept_scaling**-2 if intercept_scaling else 0.0
        self._shape, self._used = models.shape, np.flatnonzero(ridge)
        self._iterated = len(self._used) > MOST_FACTORISED
        super().__init__(ask_one(self._shard), models.flatten(), ridge.ravel(), False, control)

    @property
    def models(self) -> Floats:
        return self._result.reshape(self._shape)

    @property
    def duals(self) -> Floats:
        return self._shard.duals().T.copy()

    def _downhill(self, pull: Floats) -> Floats:
        return (pull - self._ridge * self._variables)[self._used]

    def _mismatch(self, pull: Floats) -> float:
        off = self._downhill(pull)
        return dot(off, off / self._ridge[self._used]) / 2

    def _certified_sums(self) -> Floats:
        return self._shard.certify(self._variables)

    def _direction(self) -> Floats:
        """The loss ignores what all classes share, so that stays 0, whatever the rounding."""
        direction = self._newton_direction().reshape(self._shape)
        return (direction - direction.mean(axis=0)).ravel()

    def _newton_direction(self) -> Floats:
        if self._iterated:
            diagonal, product_with = self._shard.hessian_operator()
            ridge, sigma = self._ridge, self._sigma
            return conjugate_gradients(
                lambda v: ridge * v + sigma * product_with(v),
                self._pull - ridge * self._variables,
                np.where(ridge > 0, ridge + DIAGONAL_SHARE * sigma * diagonal, np.inf),
                self._control,
            )
        hessian = self._sigma * self._shard.hessian()
        hessian[np.diag_indices_from(hessian)] += self._ridge
        direction, used = np.zeros_like(self._variables), self._used
        direction[used] = solve_positive(hessian[np.ix_(used, used)], self._downhill(self._pull))
        return direction

"""The mean logistic objective  (Σ wᵢ lossᵢ + ½ l2 ‖W‖² + l1 ‖W‖₁) / Σ wᵢ,  preconditioned.

Its variables are those in which a guess at the Hessian, (c XᵀWX + l2 I) / Σ wᵢ on centred rows, is
the identity. The gap is the largest entry of the projected gradient in them, so it does not depend
on the features' units or offsets. csrc/logistic/objective.hpp measures the same.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from fastsvm._common.arrays import Floats
from fastsvm._solvers.logistic.loss import Rows, Scorer, product
from fastsvm._solvers.logistic.problem import Problem

# The guess c at a row's curvature p(1 − p). Nearer ¼ suits noisy labels, lower suits clean ones.
_CURVATURE = 0.01
# A full preconditioner costs d² an iteration and d³ once. It always pays up to the first number
# of features, and up to the second if the rows hold about as many entries as it does.
# The certified gap uses it only up to the first, since other methods would form it for that alone.
_ALWAYS_FULL, _NEVER_FULL = 256, 2048
# Added to the guess's diagonal, relative to it and for each feature, to outweigh rounding.
_JITTER = 1e-14
# Hessian blocks with this many entries in all are cheap however few the rows are.
_SMALL_BLOCKS = 1 << 17
# The least curvature, relative to the guess, that adapted variables believe. Less would speed up
# flat directions, but send the first step far beyond where the Hessian was measured.
_FLATTEST = 1e-4


@dataclass(frozen=True)
class Point:
    x: Floats  # The preconditioned coefficients, feature by feature, then the intercepts.
    value: float
    gradient: Floats  # Of the smooth part.
    gap: float  # The larger of the certified gap and that in the variables of x.
    certified_gap: float


class Objective:
    """The mean objective as a function of the preconditioned variables."""

    def __init__(self, rows: Rows, problem: Problem) -> None:
        self.rows, self.problem, d = rows, problem, problem.n_features
        self.total = problem.total
        self.n_scores = problem.n_scores
        self.n_entries = rows.n_entries()
        # Bounds survive only a diagonal change of variables.
        full = not problem.l1 and (
            d <= _ALWAYS_FULL or (d <= _NEVER_FULL and d * d <= 2 * self.n_entries)
        )
        self.can_adapt = full and self.n_scores * d * d <= max(self.n_entries, _SMALL_BLOCKS)
        moments = rows.moments("pooled" if full else "diagonal")
        moments.check_range(underflow=problem.l1 == problem.l2 == 0)
        mean = moments.means[0]
        self._centre = mean if problem.fit_intercept else np.zeros(d)
        guess = moments.scatter * (_CURVATURE / self.total)
        offset = np.sqrt(_CURVATURE) * (mean - self._centre)
        self._gap_unit = None
        if full and d > _ALWAYS_FULL:
            self._gap_unit = _diagonal_factor(guess.diagonal(), problem.l2 / self.total, offset)
        factor = _full_factor if full else _diagonal_factor
        # W = unit @ V, or unit * V if that is a column; likewise the intercepts.
        self._unit = factor(guess, problem.l2 / self.total, offset)
        self._apply = product if full else np.multiply
        self._unit_transposed = self._unit.T if full else self._unit
        self._intercept_unit = problem.fit_intercept / np.sqrt(_CURVATURE)
        # The factor on each variable's absolute value; empty without an L1 penalty.
        self.l1 = np.empty(0)
        if problem.l1:
            self.l1 = np.repeat(np.append(problem.l1 / self.total * self._unit, 0), self.n_scores)

    def cold_start(self) -> Floats:
        """Return the best model without features."""
        logs = np.log(np.maximum(self.problem.class_totals / self.total, np.finfo(float).eps))
        x = np.zeros((self.problem.n_features + 1) * self.n_scores)
        if self.problem.fit_intercept:
            intercept = np.diff(logs) if self.n_scores == 1 else logs - logs.mean()
            x[-self.n_scores :] = intercept / self._intercept_unit
        return x

    def variables(self, coef: Floats, intercept: Floats) -> Floats:
        """Return the variables of a fitted model."""
        if self.n_scores > 1 and not self.problem.l1:
            coef = coef - coef.mean(axis=0)
        if self._apply is product:
            scaled = linalg.solve_triangular(self._unit, coef.T, check_finite=False)
        else:
            scaled = coef.T / self._unit
        at_centre = (intercept + coef @ self._centre) * self.problem.fit_intercept
        return np.append(scaled, at_centre * np.sqrt(_CURVATURE))

    def scorer(self, x: Floats) -> Scorer:
        table = x.reshape(-1, self.n_scores)
        coef = self._apply(self._unit, table[:-1])
        return Scorer(coef, table[-1] * self._intercept_unit, self._centre)

    def at(self, x: Floats) -> Point:
        scorer, l2 = self.scorer(x), self.problem.l2
        terms = self.rows.terms(scorer)
        coef, slope = scorer.coef, terms.coef
        value = (terms.loss + l2 / 2 * np.einsum("ij,ij->", coef, coef)) / self.total
        slope += np.multiply(coef, l2, out=coef)
        gradient = np.empty(len(x))
        table = gradient.reshape(-1, self.n_scores)
        table[:-1] = self._apply(self._unit_transposed, slope)
        table[-1] = terms.intercept * self._intercept_unit
        gradient /= self.total
        if self.problem.l1:
            value += np.einsum("i,i->", self.l1, np.abs(x))
            gap = certified = _violations(x, gradient, self.l1).max()
        else:
            gap = certified = max(gradient.max(), -gradient.min())
        if self._gap_unit is not None:
            steepest = np.abs(self._gap_unit * slope).max() / self.total
            certified = max(steepest, np.abs(table[-1]).max())
        return Point(x, value, gradient, max(gap, certified), certified)

    def adapted_units(self, x: Floats) -> list[Floats]:
        """Return for each score a matrix M with MᵀHM = I, for its block H of the Hessian at `x`."""
        local, unit = self.rows.curvature(self.scorer(x)), self._unit
        ridge = self.problem.l2 * product(unit.T, unit)
        units = []
        for weight, mean, scatter in zip(local.counts, local.means, local.scatter, strict=True):
            along = np.append(product(unit.T, (mean - self._centre)[:, None]), self._intercept_unit)
            block = weight * np.outer(along, along)
            block[:-1, :-1] += product(unit.T, product(scatter, unit)) + ridge
            block /= self.total
            # Collinear features leave magnified rounding in the block, of either sign.
            floor = _FLATTEST * np.eye(len(block))
            while (cholesky := linalg.lapack.dpotrf(block + floor))[1] and floor[0, 0] < 1:
                floor *= 100
            units.append(floor if cholesky[1] else linalg.lapack.dtrtri(cholesky[0])[0])
        return units


def _diagonal_factor(guess: Floats, ridge: float, offset: Floats) -> Floats:
    scale = np.hypot(np.sqrt(guess + ridge), offset)
    return 1 / np.where(scale > 0, scale, 1)[:, None]


def _full_factor(guess: Floats, ridge: float, offset: Floats) -> Floats:
    """Return the triangle T with Tᵀ(guess + ridge I + offset offsetᵀ)T = I, up to the jitter."""
    diagonal = guess.diagonal() * (1 + _JITTER * (len(guess) + 100)) + ridge
    # A constant feature without a penalty has no scale of its own.
    np.fill_diagonal(guess, np.where(diagonal > 0, diagonal, np.where(offset, offset**2, 1)))
    factor = linalg.cholesky(guess)
    if offset.any():
        # The first such feature acts as the intercept, and the offset alone is its curvature.
        factor[np.flatnonzero((diagonal == 0) & (offset != 0))[:1]] = 0
        # Adding the square of a large offset would round the scatter away.
        factor = np.linalg.qr(np.vstack([offset, factor]), mode="r")
    return linalg.lapack.dtrtri(factor)[0]


def _violations(x: Floats, gradient: Floats, l1: Floats) -> Floats:
    """Return the size of the projected gradient in x = u − v with u, v ≥ 0, for each entry."""
    outward = np.sign(x) * gradient + l1
    return np.maximum(np.abs(gradient) - l1, np.minimum(outward, np.abs(x))).clip(0)

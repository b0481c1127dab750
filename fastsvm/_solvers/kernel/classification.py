"""Kernel classification: every pair of classes solved, calibrated and put together."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastsvm._common.arrays import Floats, Indices, Labels
from fastsvm._common.control import Status
from fastsvm._solvers.calibration import fit_sigmoids, stratified_folds, walkover_sigmoids
from fastsvm._solvers.kernel.centroids import Centroids
from fastsvm._solvers.kernel.functions import KERNELS
from fastsvm._solvers.kernel.one_vs_one import SortedRows, gather, orientation
from fastsvm._solvers.kernel.pair_problems import (
    PairFits,
    c_form,
    fit_hard_margin,
    fit_nu,
    fit_soft_margin,
    held_out_decisions,
)
from fastsvm._solvers.kernel.pairs import PairBatch
from fastsvm._solvers.kernel.smo import KernelSolver, row_bounds
from fastsvm._solvers.kernel.stages import Solutions, Start, solve_in_stages

# Within this share of Σ|β|, Σβ is zero but for rounding.
_BALANCE = 1e-10


@dataclass
class CFormulation:
    """C-SVC: how a batch of pairs becomes the solver's problems."""

    C: float
    tol: float
    intercept: bool = True

    def check(self, labels: Labels, kernel: str) -> None:
        """Raise if this asks the impossible of these labels, or of this kernel."""
        if np.inf == self.C and not KERNELS[kernel].definite:
            raise ValueError(
                f"C=inf has no solution with the {kernel} kernel, which is indefinite. "
                "Use a finite C."
            )

    def extends(self) -> bool:
        """Say whether a solution on some of the rows is feasible on all."""
        return np.inf > self.C

    def fit(
        self, solver: KernelSolver, batch: PairBatch, weights: Floats, start: Start | None
    ) -> PairFits:
        problems = c_form(batch, row_bounds(self.C, weights), self.tol, self.intercept)
        if np.inf == self.C:
            return fit_hard_margin(solver, problems)
        if start is None:
            guess = solver.linear_guess(problems, batch.signs, None)
        else:
            guess = start.guess(batch, self.C)
        return fit_soft_margin(solver, problems, self.C, guess)


@dataclass
class NuFormulation:
    """ν-SVC, with the same methods."""

    nu: float
    tol: float

    def check(self, labels: Labels, kernel: str) -> None:
        totals = np.bincount(labels.codes, labels.weights, len(labels.classes))
        classes, totals = labels.classes[totals > 0], totals[totals > 0]
        largest = 2 * totals.min() / (totals.min() + totals.max())
        if self.nu > largest * (1 + 1e-14):
            small, large = classes[[totals.argmin(), totals.argmax()]].tolist()
            raise ValueError(
                f"The specified nu is infeasible: nu={self.nu:g}, but the classes {small!r} and "
                f"{large!r}, of weights {totals.min():g} and {totals.max():g}, allow at most "
                f"nu={float(largest)!r}."
            )

    def extends(self) -> bool:
        return False

    def fit(
        self, solver: KernelSolver, batch: PairBatch, weights: Floats, start: Start | None
    ) -> PairFits:
        problems = c_form(batch, weights, self.tol)
        guess = None if start is None else start.guess(batch, 1.0)
        firsts = batch.starts[:-1]
        first, second = (np.add.reduceat(weights * (batch.signs == s), firsts) for s in (1, -1))
        # A sample's classes may not quite allow the ν that all rows do.
        mass = np.minimum(self.nu * (first + second), 2 * np.minimum(first, second))
        return fit_nu(solver, problems, mass, guess)


Formulation: TypeAlias = CFormulation | NuFormulation


def _restore_skipped(batch: PairBatch, fits: PairFits, start: Start | None) -> NDArray[np.bool_]:
    """Give skipped pairs the decisions that they had, scaled into the bounds. Return those left."""
    problems, skipped = fits.problems, fits.outcomes.status == Status.SKIPPED
    if start is None or start.intercept is None or not start.growth:
        return skipped
    beta, firsts = start.table[batch.outputs, batch.rows], batch.starts[:-1]
    bounds = np.where(beta > 0, problems.upper[:, 0], problems.lower[:, 0])
    with np.errstate(over="ignore"):
        room = np.divide(bounds, beta, out=np.ones(len(beta)), where=beta != 0)
    scale, mass = np.minimum.reduceat(room, firsts).clip(max=1), np.add.reduceat(abs(beta), firsts)
    imbalance = abs(np.add.reduceat(beta, firsts)) * problems.equalities
    restored = skipped & (scale > 0) & (imbalance < _BALANCE * mass)
    intercept, own = scale * start.intercept[batch.pairs], problems.spread(restored)
    intercept *= problems.equalities
    fits.outcomes.intercept[restored] = intercept[restored]
    fits.bounds[restored] = np.minimum(fits.bounds, start.bounds[batch.pairs])[restored]
    fits.iterate.beta[own, 0] = (beta * problems.spread(scale))[own]
    fits.iterate.values[own] = (batch.signs - problems.spread(intercept))[own]
    return skipped & ~restored


class Pairs(Solutions):
    """The solutions of all pairs. Given a seed, they are calibrated on the folds that it deals."""

    def __init__(
        self, solver: KernelSolver, kept: SortedRows, sample_weight: Floats, seed: int | None
    ) -> None:
        super().__init__(kept.sizes)
        self.solver, self.kept, self._sample_weight = solver, kept, sample_weight
        self._folds = None if seed is None else stratified_folds(kept.codes, seed)
        self._centroids: Centroids | None = None
        self._start: Start | None = None
        # A above B.
        self.sigmoids = np.empty((2, 0)) if seed is None else walkover_sigmoids(len(self.bounds))

    def solve(self, formulation: Formulation, start: Start | None = None) -> None:
        def fit(solver: KernelSolver, batch: PairBatch, start: Start | None) -> PairFits:
            return formulation.fit(solver, batch, self.kept.weights[batch.rows], start)

        self._start = start
        solve_in_stages(self.solver, self, fit, start, formulation.extends())

    def keep(
        self, batch: PairBatch, fits: PairFits, chosen: NDArray[np.bool_] | None = None
    ) -> None:
        own: Any = ... if chosen is None else chosen
        if Status.SKIPPED.value in fits.outcomes.status[own].tolist():
            self._centroids = self._centroids or Centroids.of(self.solver, self.kept)
            self._centroids.fill(batch, fits)
            if _restore_skipped(batch, fits, self._start)[own].any():
                self.growth = 0.0
        super().keep(batch, fits, chosen)
        if self._folds is not None:
            scores = held_out_decisions(self.solver, fits, self._folds[batch.rows])
            weights = self._sample_weight[self.kept.rows[batch.rows]]
            found = fit_sigmoids(scores, batch.signs > 0, weights, batch.starts)
            self.sigmoids[:, batch.pairs[own]] = np.array(found)[:, own]

    def model(self) -> tuple[Indices, Indices, Floats, Floats]:
        """Return what `gather` does, and the intercepts, signed as `dual_coef_` is."""
        intercept = orientation(len(self.sizes)) * self.ended.intercept + 0.0  # Turns -0 into 0.
        return *gather(self.kept, self.table), intercept


def late_folds(owner: str, argument: str) -> str:
    """Word the warning for a deadline that came during calibration."""
    return (
        f"{owner} reached max_time while fitting the folds of {argument}, so its probabilities "
        "may be overconfident. Allow more time."
    )

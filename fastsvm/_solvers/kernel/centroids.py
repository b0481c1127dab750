"""A stand-in for the pairs of classes that a deadline leaves no time for: the nearer class mean.

In the kernel's space that is an expansion too, and needs only values within each class. So its
cost grows with the classes, where one round for each pair would grow with their square.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fastsvm._common.arrays import Floats
from fastsvm._common.control import Status
from fastsvm._solvers.kernel.one_vs_one import SortedRows
from fastsvm._solvers.kernel.pair_problems import PairFits
from fastsvm._solvers.kernel.pairs import PairBatch, class_pairs
from fastsvm._solvers.kernel.smo import KernelSolver

# The rows that stand for a class. Trades time after the deadline against a noisier mean.
CENTROID_ROWS = 64


@dataclass(frozen=True)
class Centroids:
    shares: Floats  # Of each sorted row in its class's mean.
    totals: Floats  # The weight of the rows that stand for each class.
    norms: Floats  # Each mean's squared norm.

    @classmethod
    def of(cls, solver: KernelSolver, kept: SortedRows) -> Self:
        """`solver` is on the sorted rows."""
        firsts, steps = np.cumsum(kept.sizes) - kept.sizes, -(-kept.sizes // CENTROID_ROWS)
        rows = np.flatnonzero(
            (np.arange(len(kept.rows)) - firsts[kept.codes]) % steps[kept.codes] == 0
        )
        codes, k = kept.codes[rows], len(kept.sizes)
        totals, shares = np.bincount(codes, kept.weights[rows], k), np.zeros(len(kept.rows))
        shares[rows] = kept.weights[rows] / totals[codes]
        norms = np.zeros(k)
        norms[totals > 0] = solver.squared_norms(
            np.unique([0, *np.cumsum(np.bincount(codes))]), rows, shares[rows]
        )
        return cls(shares, totals.astype(np.float64), norms)

    def fill(self, batch: PairBatch, fits: PairFits) -> None:
        """Give the skipped pairs feasible coefficients and an intercept, in place."""
        skipped, outcomes = fits.outcomes.status == Status.SKIPPED, fits.outcomes
        a, b = (classes[batch.pairs] for classes in class_pairs(len(self.norms)))
        # This scale puts the means of two unrelated classes on their margins.
        apart = np.abs(self.norms[a] + self.norms[b])
        weight = np.minimum(self.totals[a], self.totals[b])
        scale = np.divide(2, apart, out=np.ones(len(a)), where=apart > 0)
        scale = np.minimum(scale, fits.bounds * weight)
        intercept = scale * (self.norms[b] - self.norms[a]) / 2
        intercept *= fits.problems.equalities
        outcomes.intercept[skipped] = intercept[skipped]
        outcomes.quadratic[skipped] = outcomes.objective[skipped] = np.nan
        outcomes.gap[skipped] = np.inf
        spread, own = fits.problems.spread, fits.problems.spread(skipped)
        fits.iterate.beta[own, 0] = (batch.signs * self.shares[batch.rows] * spread(scale))[own]
        # Probabilities are calibrated as if every row lay on its margin.
        fits.iterate.values[own] = (batch.signs - spread(intercept))[own]

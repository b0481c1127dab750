"""One fold of a search at one gamma: its solutions, walking up the values of C."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fastsvm._common.arrays import Floats
from fastsvm._common.control import Status
from fastsvm._solvers.kernel.one_vs_one import SortedRows
from fastsvm._solvers.kernel.pair_problems import PairFits, c_form
from fastsvm._solvers.kernel.pairs import PairBatch, pair_batches
from fastsvm._solvers.kernel.smo import Iterate, KernelSolver, Leg, Problems

# The entries of all the solutions that one leg holds. Trades 24 bytes an entry, on each thread,
# against computing the kernel values again for the next leg.
_LEG_ENTRIES = 2_000_000
# Storing whole rows costs more than it saves in a shorter leg.
_SHORTEST_REUSING_LEG = 3


@dataclass(frozen=True)
class Step:
    """A fold's solved pairs at one C."""

    C: float
    solved: list[tuple[PairBatch, PairFits]]
    seconds: float

    def cut_short(self) -> bool:
        return any((fits.outcomes.status == Status.MAX_TIME).any() for _, fits in self.solved)

    def repeats(self, other: "Step") -> bool:
        """Say whether both have the same coefficients and intercepts."""
        return all(
            np.array_equal(ours.outcomes.intercept, theirs.outcomes.intercept)
            and np.array_equal(ours.iterate.beta, theirs.iterate.beta)
            for (_, ours), (_, theirs) in zip(self.solved, other.solved, strict=True)
        )


class FoldPath:
    """Walks up the ascending `Cs`.

    Where a pair's kernel values fit in the cache, the core takes that pair through a whole leg of
    Cs while it has them. Otherwise a leg is one C. The same holds under a deadline, where one slow
    pair or C would leave the whole leg unscored.
    """

    def __init__(self, solver: KernelSolver, kept: SortedRows, Cs: Floats, tol: float) -> None:
        self._solver, self._kept, self._Cs = solver, kept, Cs
        self._batches = list(pair_batches(kept.sizes))
        positions = np.searchsorted(solver.rows, kept.rows)
        self._units = [
            replace(c_form(b, kept.weights[b.rows], tol), rows=positions[b.rows])
            for b in self._batches
        ]
        entries = len(kept.rows) * (len(kept.sizes) - 1)
        steps, largest = min(_LEG_ENTRIES // entries, len(Cs)), int(np.sort(kept.sizes)[-2:].sum())
        if math.isfinite(solver.control.seconds_left()):
            steps = 1
        self.reuses_values = steps >= _SHORTEST_REUSING_LEG and solver.reuse_pays(largest)
        self._leg_steps = steps if self.reuses_values else 1

    def steps(self, seed: Floats | None) -> Iterator[Step]:
        """Yield a step for each C, starting from zero or from another fold's `seed_from`."""
        starts = [self._start(*pair, seed) for pair in zip(self._batches, self._units, strict=True)]
        for first in range(0, len(self._Cs), self._leg_steps):
            scales = self._Cs[first : first + self._leg_steps]
            leg = Leg(scales, self._Cs[first - 1] if first else 0.0, self.reuses_values)
            began = time.perf_counter()
            trails = [
                self._solver.follow(unit, start, leg)
                for unit, start in zip(self._units, starts, strict=True)
            ]
            # The steps of a leg are interleaved, so its time is shared out by their pair updates.
            work = 1 + np.sum([[ended.updates.sum() for *_, ended in t] for t in trails], axis=0)
            seconds = (time.perf_counter() - began) * work / work.sum()
            for k, C in enumerate(scales.tolist()):
                fits = [
                    PairFits(*trail[k], np.full(len(unit.tols), C))
                    for unit, trail in zip(self._units, trails, strict=True)
                ]
                yield Step(C, list(zip(self._batches, fits, strict=True)), seconds[k])
            starts = [trail[-1][1] for trail in trails]

    def seed_from(self, step: Step, n_rows: int) -> Floats:
        """Return a step's coefficients as in `dual_coef_`, with a column for each row of X."""
        seed = np.zeros((len(self._kept.sizes) - 1, n_rows))
        for batch, fits in step.solved:
            seed[batch.outputs, self._kept.rows[batch.rows]] = fits.iterate.coefficients
        return seed

    def _start(self, batch: PairBatch, unit: Problems, seed: Floats | None) -> Iterate:
        if seed is None or len(seed) != len(self._kept.sizes) - 1:
            return Iterate.guess(unit)
        return Iterate.guess(unit, seed[batch.outputs, self._kept.rows[batch.rows]])

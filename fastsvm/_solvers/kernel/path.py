"""One fold of a search at one setting: its solutions, walking up the values of C."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastsvm._common.arrays import Floats
from fastsvm._common.control import Status
from fastsvm._solvers.kernel.smo import Iterate, KernelSolver, Leg, Problems, Solved

# The variables of all the solutions that one leg holds. Trades 24 bytes a variable, on each thread,
# against computing the kernel values again for the next leg.
_LEG_ENTRIES = 2_000_000
# Storing whole rows costs more than it saves in a shorter leg.
_SHORTEST_REUSING_LEG = 3


class Unit(NamedTuple):
    """A batch of problems at C = 1."""

    problems: Problems
    guess: Callable[[Problems], Floats | None]  # At some C, a better start than the last C's.


@dataclass(frozen=True)
class Step:
    """A fold's solved batches at one C."""

    C: float
    solved: list[Solved]
    seconds: float

    def cut_short(self) -> bool:
        return any(Status.MAX_TIME in outcomes.status.tolist() for *_, outcomes in self.solved)

    def repeats(self, other: "Step") -> bool:
        """Say whether both have the same coefficients and intercepts."""
        return all(
            np.array_equal(ours.outcomes.intercept, theirs.outcomes.intercept)
            and np.array_equal(ours.iterate.beta, theirs.iterate.beta)
            for ours, theirs in zip(self.solved, other.solved, strict=True)
        )


class FoldPath:
    """Walks up the ascending `Cs`.

    Where a problem's kernel values fit in the cache, the core takes it through a whole leg of
    Cs while it has them. Otherwise a leg is one C. The same holds under a deadline, where one slow
    problem or C would leave the whole leg unscored.
    """

    def __init__(self, solver: KernelSolver, units: list[Unit], Cs: Floats) -> None:
        self._solver, self._units, self._Cs = solver, units, Cs
        variables = sum(unit.problems.linear.size for unit in units)
        largest = max((int(np.diff(unit.problems.starts).max()) for unit in units), default=0)
        steps = min(_LEG_ENTRIES // max(variables, 1), len(Cs))
        if math.isfinite(solver.control.seconds_left()):
            steps = 1
        self._reuses_values = steps >= _SHORTEST_REUSING_LEG and solver.reuse_pays(largest)
        self._leg_steps = steps if self._reuses_values else 1

    def steps(self) -> Iterator[Step]:
        """Yield a step for each C."""
        starts = [Iterate.guess(unit.problems) for unit in self._units]
        for first in range(0, len(self._Cs), self._leg_steps):
            scales = self._Cs[first : first + self._leg_steps]
            leg = Leg(scales, self._Cs[first - 1] if first else 0.0, self._reuses_values)
            began = time.perf_counter()
            trails = [self._follow(*pair, leg) for pair in zip(self._units, starts, strict=True)]
            # The steps of a leg are interleaved, so its time is shared out by their pair updates.
            work = np.ones(len(scales))
            for trail in trails:
                work += [ended.updates.sum() for *_, ended in trail]
            seconds = (time.perf_counter() - began) * work / work.sum()
            for k, C in enumerate(scales.tolist()):
                yield Step(C, [trail[k] for trail in trails], seconds[k])
            starts = [trail[-1].iterate for trail in trails]

    def _follow(self, unit: Unit, start: Iterate, leg: Leg) -> list[Solved]:
        if (guess := unit.guess(unit.problems.scaled(leg.scales[0]))) is not None:
            start, leg = Iterate.guess(unit.problems, guess), leg._replace(solved_scale=0.0)
        return self._solver.follow(unit.problems, start, leg)

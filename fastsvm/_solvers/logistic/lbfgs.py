"""One run of SciPy's L-BFGS-B on the logistic objective, in one of three sets of variables."""

from collections.abc import Callable

import numpy as np
from scipy import optimize

from fastsvm._common.arrays import Floats
from fastsvm._common.control import Control
from fastsvm._solvers.logistic.loss import product
from fastsvm._solvers.logistic.objective import Objective, Point

# More corrections mean fewer iterations, but each costs several passes over all the variables.
_FEWEST_CORRECTIONS, _MOST_CORRECTIONS = 3, 30
# One correction costs as much, for each variable, as this many multiplications of an evaluation.
_CORRECTION_COST = 16
# Corrections with this many entries in all cost next to nothing.
_FREE_ENTRIES = 10**6
# L-BFGS-B also keeps bounds and sorts breakpoints, so L1 fits start with this many coefficients.
_FIRST_WORKING_SET = 2000
# A working set that leaves coefficients out is solved only to this share of the gap.
_WORKING_SET_PROGRESS = 0.1
# Keeps the square of a step, and its inverse, within float64.
_SHORTEST_STEP = 1e-100


def most_corrections(n: int) -> int:
    """Return the most corrections m whose work array L-BFGS-B can index, with its C int."""
    for m in range(_MOST_CORRECTIONS, 0, -1):
        if 2 * m * n + 5 * n + 11 * m * m + 8 * m < 2**31:
            return m
    raise ValueError(
        f"The model has {n:,} variables, and SciPy's L-BFGS-B can index about {2**31 // 7:,}. Use "
        "fewer features or classes, or OneVsRestClassifier."
    )


class Round:
    """One run of L-BFGS-B, over variables z that here are the objective's own.

    Near the optimum the objective's changes drown in its rounding, long before the gradient does.
    `by_gradients` then measures them by the trapezoid rule, which is exact for a quadratic.
    """

    def __init__(self, objective: Objective, start: Point, by_gradients: bool) -> None:
        self._objective, self._start, self._by_gradients = objective, start, by_gradients
        self._latest = self._accepted = start
        self._origin = start.x
        self._bounds: optimize.Bounds | None = None
        self._gtol = 0.0
        self._gain = 1.0  # A factor on the objective.

    def run(
        self, finished: Callable[[Point], bool], max_iter: int, control: Control
    ) -> tuple[Point, int]:
        """Return the last iterate and the number of iterations."""

        def after_iteration(intermediate_result: optimize.OptimizeResult) -> None:
            self._accepted = self._latest
            control.report(self._accepted.gap)
            if finished(self._accepted) or control.expired():
                raise StopIteration

        evaluation = self._objective.n_entries * self._objective.n_scores
        affordable = max(evaluation // _CORRECTION_COST, _FREE_ENTRIES) // len(self._origin)
        options = {
            "maxcor": min(
                max(_FEWEST_CORRECTIONS, affordable), most_corrections(len(self._origin))
            ),
            "maxiter": max_iter,
            "maxfun": np.iinfo(np.int32).max,
            "maxls": 50,
            "ftol": 0,
            "gtol": self._gtol,
        }
        result = optimize.minimize(
            self._evaluate,
            self._origin,
            method="L-BFGS-B",
            jac=True,
            bounds=self._bounds,
            callback=after_iteration,
            options=options,
        )
        return self._accepted, int(result.nit)

    def _evaluate(self, z: Floats) -> tuple[float, Floats]:
        at_start = np.array_equal(z, self._origin)
        self._latest = self._start if at_start else self._objective.at(self._position(z))
        gradient = self._gradient(self._latest)
        if self._by_gradients:
            mean_gradient = (gradient + self._gradient(self._start)) / 2
            value = float(np.sum(mean_gradient * (z - self._origin)))
        else:
            value = self._value(self._latest, z)
        return self._gain * value, self._gain * gradient

    def _position(self, z: Floats) -> Floats:
        return z

    def _value(self, point: Point, z: Floats) -> float:
        return point.value

    def _gradient(self, point: Point) -> Floats:
        return point.gradient


class AdaptedRound(Round):
    """A round in variables that make each score's block of the Hessian the identity.

    A rare class, or a rare feature that decides one, is far flatter than the common guess.
    """

    def __init__(self, objective: Objective, start: Point, by_gradients: bool) -> None:
        super().__init__(objective, start, by_gradients)
        self._units = objective.adapted_units(start.x)
        self._origin = np.zeros(len(start.x))
        # L-BFGS-B first tries a step of length 1. Make that the Newton step, and its gain about 1.
        newton = max(np.sqrt(np.sum(self._gradient(start) ** 2)), _SHORTEST_STEP)
        for unit in self._units:
            unit *= newton
        self._gain = newton**-2

    def _position(self, z: Floats) -> Floats:
        return self._start.x + self._balanced(self._each(self._units, z))

    def _gradient(self, point: Point) -> Floats:
        return self._each([unit.T for unit in self._units], self._balanced(point.gradient))

    def _each(self, matrices: list[Floats], x: Floats) -> Floats:
        table = x.reshape(-1, len(matrices))
        return np.hstack([product(m, table[:, [k]]) for k, m in enumerate(matrices)]).ravel()

    def _balanced(self, x: Floats) -> Floats:
        """Remove what all of a softmax's scores share: the loss ignores it, so it is best at 0."""
        table = x.reshape(-1, len(self._units))
        return x if len(self._units) == 1 else (table - table.mean(axis=1, keepdims=True)).ravel()


class SplitRound(Round):
    """A round over z = (u, v, intercepts), where a working set's coefficients are u − v."""

    def __init__(self, objective: Objective, start: Point, by_gradients: bool) -> None:
        super().__init__(objective, start, by_gradients)
        n = len(start.x) - objective.n_scores
        x, self._moving = start.x[:n], np.arange(n)
        size = max(_FIRST_WORKING_SET, 2 * int(np.count_nonzero(x)))
        if size < n:
            excess = np.where(x, np.inf, np.abs(start.gradient[:n]) - objective.l1[:n])
            self._moving = np.sort(np.argpartition(-excess, size)[:size])
            self._gtol = _WORKING_SET_PROGRESS * start.gap
        self._l1, part = objective.l1[self._moving], x[self._moving]
        self._origin = np.concatenate([part.clip(0), (-part).clip(0), start.x[n:]])
        self._bounds = optimize.Bounds(np.repeat([0, -np.inf], [2 * len(part), objective.n_scores]))

    def _parts(self, z: Floats) -> list[Floats]:
        return np.split(z, [len(self._moving), 2 * len(self._moving)])

    def _position(self, z: Floats) -> Floats:
        u, v, intercepts = self._parts(z)
        x = np.zeros(len(self._start.x))
        x[self._moving], x[-len(intercepts) :] = u - v, intercepts
        return x

    def _value(self, point: Point, z: Floats) -> float:
        u, v, _ = self._parts(z)
        return point.value + 2 * float(np.sum(self._l1 * np.minimum(u, v)))

    def _gradient(self, point: Point) -> Floats:
        part, intercepts = point.gradient[self._moving], point.gradient[-self._objective.n_scores :]
        return np.concatenate([self._l1 + part, self._l1 - part, intercepts])

"""The one-class machine:  min ½βᵀKβ  subject to  0 ≤ β ≤ w  and  Σβ = ν·Σw."""

import numpy as np

from fastsvm._common.arrays import Floats
from fastsvm._common.control import Status
from fastsvm._solvers.kernel.pair_problems import PairFits
from fastsvm._solvers.kernel.pairs import PairBatch
from fastsvm._solvers.kernel.smo import Iterate, KernelSolver, Outcomes, Problems
from fastsvm._solvers.kernel.stages import Solutions, Start, solve_in_stages

# Far more than float64 rounds a decision by, as a share of the size of its terms.
_ROUNDING = 1e-11


def fit_one_class(
    solver: KernelSolver, weights: Floats, nu: float, tol: float, start: Start | None = None
) -> Solutions:
    """Solve it on a solver that is not `balanced`. The gap is relative to min(1, ν·Σw)."""

    def fit(solver: KernelSolver, batch: PairBatch, start: Start | None) -> PairFits:
        upper = weights[batch.rows, None]
        zeros, mass = np.zeros(upper.shape), nu * upper.sum()
        scale = min(1.0, mass)
        problems = Problems.single(batch.rows, zeros, zeros, upper, tol * scale, mass)
        iterate = Iterate.guess(problems, None if start is None else start.guess(batch, 1.0))
        outcomes = solver.solve(problems, iterate)
        intercept = _admitting_boundary(problems, iterate, outcomes, solver.squared_radius())
        outcomes.intercept, outcomes.gap = intercept, outcomes.gap / scale
        return PairFits(problems, iterate, outcomes, np.ones(1))

    solutions = Solutions(np.array([len(weights)]))
    solve_in_stages(solver, solutions, fit, start, extends=False)
    return solutions


def _admitting_boundary(
    problems: Problems, iterate: Iterate, outcomes: Outcomes, diagonal: float
) -> Floats:
    """Return an intercept, within tol of the solver's, that rounding cannot put the boundary above.

    Only rows at their upper bound are then outside, and those have at most ν of the weight.
    """
    intercept, room = outcomes.intercept, np.inf
    if outcomes.status[0] == Status.CONVERGED.value:
        edge = -iterate.values[iterate.beta[:, 0] < problems.upper[:, 0]]
        intercept = np.maximum(intercept, edge.max(initial=-np.inf))
        room = (problems.tols[0] - outcomes.gap[0]) / 2
    rounding = _ROUNDING * max(problems.group_sums[0, 0] * diagonal, abs(intercept[0]))
    return intercept + max(min(rounding, room), np.finfo(float).tiny)

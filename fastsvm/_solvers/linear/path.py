"""The step from one value of C to the next: a start for the new problem, from the last solution."""

from typing import Any

import numpy as np

from fastsvm._solvers.linear.problem import Problem, Solution


def carry_over(solution: Solution, problem: Problem, growth: float) -> None:
    """Make `solution` the start of `problem`, whose costs are `growth` times those it solved.

    The weights stay. The dual variables grow with C while it is small, and not at all once the
    rows are separated, so they take the multiple that is best for the new dual objective.
    """
    if problem.loss.squared and solution.solver == "newton":
        solution.duals = None  # On a squared loss it starts from the weights alone.
    if solution.duals is None:
        return
    weights = solution.models[:, :-1]
    bends = np.einsum("ij,ij->i", weights, weights)
    if problem.intercept_scaling:
        bends += (solution.models[:, -1] / problem.intercept_scaling) ** 2
    if problem.crammer_singer:
        factors = _best_multiple(solution.duals.clip(0).sum(), bends.sum(), growth)
    else:
        factors = np.empty((problem.n_models, 1))
        for k, beta in enumerate(solution.duals):
            loss = problem.loss_of(k)
            rise = np.sum(beta * loss.target) - (loss.epsilon or 0.0) * np.abs(beta).sum()
            if loss.squared:
                bends[k] += np.sum(beta * beta / np.where(loss.cost > 0, loss.cost, np.inf)) / 2
            factors[k] = _best_multiple(rise, bends[k], growth)
    solution.duals[:] = problem.feasible(solution.duals * factors)


def _best_multiple(rise: float, bend: float, most: float) -> Any:
    """Return the t in [0, most] that maximises t × rise − t² × bend / 2."""
    return most if rise >= most * bend else max(rise / bend, 0.0) if bend else 0.0

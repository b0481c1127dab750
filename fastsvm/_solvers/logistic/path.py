"""Logistic regression along a path of ever weaker penalties."""

from collections.abc import Iterable, Iterator

from fastsvm._common.control import Control
from fastsvm._solvers.logistic.problem import LocalRows, Options, Problem, Solution
from fastsvm._solvers.logistic.solve import solve


def walk(
    rows: LocalRows, stages: Iterable[tuple[Problem, Options]], control: Control
) -> Iterator[Solution]:
    """Solve each problem from the last one's solution, until the deadline cuts one short."""
    start = None
    for problem, options in stages:
        if control.expired():
            return
        found = solve(rows, problem, start, options, control)
        if control.expired() and found.gap > options.tol:
            return
        yield found
        start = found.coef, found.intercept

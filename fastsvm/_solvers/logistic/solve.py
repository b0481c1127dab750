"""Chooses the method of a logistic fit.

Rows in this process go to the compiled core: Newton's method, or with an L1 penalty coordinate
descent inside it. L-BFGS-B takes rows that are kept elsewhere, features too extreme for the core,
and fits in which the core stalls.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from fastsvm._common.arrays import Floats
from fastsvm._common.control import Control, Status
from fastsvm._core import solvers
from fastsvm._solvers.logistic.problem import LocalRows, Options, Problem, Solution

if TYPE_CHECKING:
    from fastsvm._solvers.logistic.loss import Rows

# The core's iterations are counted in 64 bits.
_MOST_ITERATIONS = 2**62


def solve(
    rows: "LocalRows | Rows",
    problem: Problem,
    start: tuple[Floats, Floats] | None,
    options: Options,
    control: Control,
) -> Solution:
    """Minimise from `start`, an earlier solution's coefficients and intercepts, or from 0."""
    spent = 0
    if isinstance(rows, LocalRows) and not options.lbfgs:
        found = _solve_in_core(rows, problem, start, options, control)
        if found.gap <= options.tol or found.status in (Status.MAX_ITER, Status.MAX_TIME):
            return found
        if found.status == Status.STALLED:
            start, spent = (found.coef, found.intercept), found.n_iter
    # SciPy's optimisers take longer to import than the command takes to start and fit.
    from fastsvm._solvers.logistic.lbfgs_rounds import solve_by_lbfgs
    from fastsvm._solvers.logistic.loss import Shard

    shard = Shard(rows.X, rows.codes, rows.weights) if isinstance(rows, LocalRows) else rows
    rest = replace(options, max_iter=options.max_iter - spent)
    found = solve_by_lbfgs(shard, problem, start, rest, control)
    return replace(found, n_iter=found.n_iter + spent)


def _solve_in_core(
    rows: LocalRows,
    problem: Problem,
    start: tuple[Floats, Floats] | None,
    options: Options,
    control: Control,
) -> Solution:
    if np.count_nonzero(rows.weights) < len(rows.weights):
        kept = np.flatnonzero(rows.weights)
        rows = LocalRows(rows.X[kept], rows.codes[kept], rows.weights[kept])
    if isinstance(rows.X, np.ndarray) and rows.X.itemsize not in rows.X.strides:
        rows = replace(rows, X=rows.X.copy())
    model = np.zeros((problem.n_scores, problem.n_features)), np.zeros(problem.n_scores)
    if start is not None:
        model[0][:], model[1][:] = start
    stop = options.tol, min(options.max_iter, _MOST_ITERATIONS), start is not None
    value, gap, n_iter, status, separable, route = solvers.logistic_solve(
        rows, problem, model, stop, control
    )
    method = "newton-cd" if problem.l1 else "newton"
    return Solution(*model, value, gap, n_iter, Status(status), separable, method, route)

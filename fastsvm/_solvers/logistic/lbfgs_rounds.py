"""Minimises the logistic objective by rounds of SciPy's L-BFGS-B, until the gap is within `tol`.

Most fits are one round. A long L2 fit measures the Hessian between rounds and adapts its variables,
an L1 fit renews its working set, and a very tight `tol` ends in rounds that use gradients alone.
"""

import numpy as np

from fastsvm._common.arrays import Floats
from fastsvm._common.control import Control, Status
from fastsvm._solvers.logistic.lbfgs import AdaptedRound, Round, SplitRound, most_corrections
from fastsvm._solvers.logistic.loss import Rows
from fastsvm._solvers.logistic.objective import Objective, Point
from fastsvm._solvers.logistic.problem import Options, Problem, Solution

# Measuring the Hessian costs about as much as _SHORTEST_ROUND + d / _FEATURES_AN_ITERATION
# iterations. Rounds of that length keep its share of a fit under half.
_SHORTEST_ROUND, _FEATURES_AN_ITERATION = 15, 32
# Below these sizes of a cold start's gap, and of the objective, the solver aims proportionally
# under `tol`. A crushing penalty puts W = 0 within `tol`, and a faint one any W that separates the
# classes, yet neither predicts like the optimum.
_SMALL_FIRST_GAP, _SMALL_OBJECTIVE = 0.01, 0.1
# A start with a higher mean objective is dropped: a cold one has at most log(classes), and the
# way down a loss that is all but linear is long.
_WORST_START = 100.0
# It aims no lower than this of its own accord, since rounding would make that futile.
_LOWEST_AIM = 1e-12
# Changes of the objective below these are rounding. The absolute part comes from log(1 + tiny).
_RELATIVE_ROUNDING, _ABSOLUTE_ROUNDING = 1e-13, 1e-15


def solve_by_lbfgs(
    rows: Rows,
    problem: Problem,
    start: tuple[Floats, Floats] | None,
    options: Options,
    control: Control,
) -> Solution:
    """Minimise from `start`, an earlier solution's coefficients and intercepts, or from 0."""
    if not problem.l1:  # Refuse before anything of that size is allocated.
        most_corrections((problem.n_features + 1) * problem.n_scores)
    objective, tol, max_iter = Objective(rows, problem), options.tol, options.max_iter
    with np.errstate(all="ignore"):
        warm = None if start is None else objective.at(objective.variables(*start))
    if warm is not None and warm.value <= _WORST_START:
        point, share = warm, 1.0
    else:
        point = objective.at(objective.cold_start())
        share = min(1.0, point.gap / _SMALL_FIRST_GAP)
    penalised = bool(problem.l1 or problem.l2)

    def finished(point: Point) -> bool:
        aim = tol * min(share, point.value / _SMALL_OBJECTIVE if penalised else 1.0)
        return point.gap <= max(aim, min(tol, _LOWEST_AIM))

    n_iter, by_gradients, status = 0, False, Status.CONVERGED
    # Each round takes an iteration, or else moves on towards the end.
    while not finished(point):
        if n_iter >= max_iter or control.expired():
            status = Status.MAX_ITER if n_iter >= max_iter else Status.MAX_TIME
            break
        kind, allowed = Round, max_iter - n_iter
        if problem.l1:
            kind = SplitRound
        elif objective.can_adapt:
            kind = AdaptedRound if n_iter else Round
            allowed = min(allowed, _SHORTEST_ROUND + problem.n_features // _FEATURES_AN_ITERATION)
        reached, steps = kind(objective, point, by_gradients).run(finished, allowed, control)
        n_iter += steps
        noise = _RELATIVE_ROUNDING * point.value + _ABSOLUTE_ROUNDING
        if by_gradients:
            if reached.gap < point.gap and reached.value <= point.value + noise:
                point = reached
            elif n_iter < max_iter and not control.expired():
                status = Status.STALLED
                break
        else:
            by_gradients = steps == 0 or not reached.value < point.value - noise
            point = reached
    scorer = objective.scorer(point.x)
    intercept = scorer.intercept - scorer.centre @ scorer.coef
    if len(intercept) > 1:
        intercept -= intercept.mean()
    return Solution(
        coef=np.ascontiguousarray(scorer.coef.T),
        intercept=intercept,
        objective=point.value * objective.total,
        gap=point.certified_gap,
        n_iter=n_iter,
        status=status,
        separable=not penalised and rows.n_errors(scorer) == 0,
    )

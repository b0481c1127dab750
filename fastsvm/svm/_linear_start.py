"""A start near the optimum for the kernel machines with a linear kernel."""

import numpy as np

from fastsvm._control import Control, Status
from fastsvm._inputs import Floats, Matrix
from fastsvm.svm._linear_algebra import MOST_FACTORISED
from fastsvm.svm._linear_newton import SingleNewton
from fastsvm.svm._linear_problem import (
    FREE,
    LARGEST_MAGNITUDE,
    Loss,
    Options,
    by_rows,
    centre_of,
    column_ranges,
)
from fastsvm.svm._linear_shard import Rows, Shard, ask_one

# Relative duality gaps to reach in turn, until the maximal violating pair's gap is small enough.
_DUALITY_GAPS = np.logspace(-4, -14, 11)
# For all of them together. Trades time here against time in the kernel solver.
_MOST_STEPS = 400


def linear_start(
    X: Matrix, target: Floats, upper: Floats, epsilon: float | None, tol: float, control: Control
) -> Floats | None:
    """Solve the free-intercept hinge or ε-insensitive problem, and return its dual variables.

    `upper` is each row's C times its weight. `target` is ±1 if `epsilon` is None. The result beta
    gives w = Xᵀbeta, lies in its box, is on a bound for each row off the margin, and sums to zero.
    Its maximal violating pair's gap is within `tol` unless time or precision ran out. None means
    that the kernel solver does better alone.
    """
    if X.shape[1] > min(MOST_FACTORISED, X.shape[0]):
        return None
    X = by_rows(X)
    target, upper = (np.require(v, np.float64, ["C", "A"]) for v in (target, upper))
    low, high = column_ranges(X, control)
    if not max(-low.min(), high.max(), upper.max(), np.abs(target).max()) <= LARGEST_MAGNITUDE:
        return None
    loss, centre = Loss(target, upper, epsilon, squared=False), centre_of(low, high)
    shard = Shard(Rows(X, centre, control), loss)
    start = np.append(np.zeros(X.shape[1]), loss.best_constant())
    best, best_gap, steps = None, np.inf, _MOST_STEPS
    with np.errstate(all="ignore"):
        newton = SingleNewton(ask_one(shard), start, centre, FREE, False, control)
        for duality_gap in _DUALITY_GAPS:
            outcome = newton.run(Options(duality_gap, steps))
            steps -= outcome.n_iter
            if outcome.gap > duality_gap and not outcome.gap < 1:
                break
            if outcome.n_iter or best is None:
                beta = _balanced(shard.beta, loss)
                gap = _pair_gap(shard.rows, loss, beta)
                if gap < best_gap:
                    best, best_gap = beta, gap
            if best_gap <= tol or outcome.status != Status.CONVERGED:
                break
    return best


def _bounds(loss: Loss) -> tuple[Floats, Floats]:
    return loss.clip(-loss.cost), loss.clip(loss.cost)


def _balanced(beta: Floats, loss: Loss) -> Floats:
    """Shrink the heavier side until beta sums to zero: its rows on the margin first."""
    beta = beta.copy()
    heavy = beta * np.sign(beta.sum()) > 0
    for rows in (heavy & (np.abs(beta) < loss.cost), heavy):
        held = beta[rows].sum()
        share = beta.sum() / held if held else np.inf
        beta[rows] *= 1 - np.clip(share, 0, 1)
        if share <= 1:
            break
    return beta


def _pair_gap(rows: Rows, loss: Loss, beta: Floats) -> float:
    """Return the gap of the maximal violating pair, which is what the kernel solver will find."""
    residual, epsilon = loss.target - rows.multiply(rows.sum(beta)), loss.epsilon or 0.0
    lower, upper = _bounds(loss)
    rising = (residual - np.where(beta >= 0, epsilon, -epsilon))[beta < upper]
    falling = (residual - np.where(beta > 0, epsilon, -epsilon))[beta > lower]
    return float(rising.max(initial=-np.inf) - falling.min(initial=np.inf))

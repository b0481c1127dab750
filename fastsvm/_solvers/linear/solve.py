"""The choice between coordinate descent and Newton's method, and the hand-over between them."""

import numpy as np

from fastsvm._common.arrays import Matrix
from fastsvm._common.control import Control
from fastsvm._core import solvers
from fastsvm._solvers.linear.problem import (
    LARGEST_MAGNITUDE,
    Options,
    Problem,
    Solution,
    check_magnitude,
)

# Newton's method takes about this many steps on a squared loss, and on a loss with kinks.
_STEPS = {True: 8, False: 40}
# Conjugate gradients cost about this many passes of descent for each Newton step.
_PASSES_PER_ITERATED_STEP = 8
# Descent rarely ends in fewer passes than this, so a cheaper Newton's method starts at once.
_FEWEST_PASSES = 40
# With this many dense rows a feature, descent on a squared loss is quick only if C is so small that
# Newton's method takes a few rough steps, which use every thread.
_TALL = 4
# Multiply-adds in a blocked product that take as long as descent takes for one stored entry.
_BLOCKED_SPEED = 12


def solve(
    X: Matrix,
    problem: Problem,
    options: Options,
    dual: bool | str,
    solution: Solution,
    control: Control,
) -> Solution:
    """Improve `solution` in place, and return it. `X` has contiguous rows."""
    passes = 0 if problem.l1 else _passes_before_newton(X, problem, options, dual)
    largest, newton, finite = solvers.linear_fit(
        X, problem, options, passes, LARGEST_MAGNITUDE, solution, control
    )
    check_magnitude("X", largest)
    if not finite:
        check_overflow(solution, largest, problem.loss.cost.max())
    solution.solver = "newton" if not passes else "dual_cd+newton" if newton else "dual_cd"
    return solution


def check_overflow(solution: Solution, largest: float, dearest: float) -> None:
    if not np.isfinite(solution.models).all():
        raise ValueError(
            f"The fit overflowed float64, with X of magnitude {largest:.3g} and C times the "
            f"weights up to {dearest:.3g}. Scale them nearer to 1."
        )


def _passes_before_newton(X: Matrix, problem: Problem, options: Options, dual: bool | str) -> int:
    """Give descent the time that Newton would take, which at worst doubles the better time."""
    unknowns = X.shape[1] * (problem.n_models if problem.crammer_singer else 1)
    if dual != "auto" and not problem.crammer_singer:
        return options.max_iter if dual else 0
    if problem.loss.squared and isinstance(X, np.ndarray) and len(X) >= _TALL * unknowns:
        return 0
    passes = _newton_passes(X, problem.loss.squared, unknowns)
    if problem.crammer_singer and unknowns <= solvers.MOST_FACTORISED:
        passes /= problem.n_models  # A pass scores several classes.
    return min(round(passes), (options.max_iter + 1) // 2) if passes >= _FEWEST_PASSES else 0


def _newton_passes(X: Matrix, squared: bool, unknowns: int) -> float:
    """Estimate the time of Newton's method, in passes of coordinate descent."""
    steps = _STEPS[squared]
    if unknowns > solvers.MOST_FACTORISED:
        return steps * _PASSES_PER_ITERATED_STEP
    stored = max(X.size, 1)
    hessian = min(stored**2 / X.shape[0], X.shape[0] * X.shape[1] ** 2 / _BLOCKED_SPEED)
    factorising = steps * unknowns**3 / 3 / _BLOCKED_SPEED
    return steps / 2 + (hessian + factorising) / stored

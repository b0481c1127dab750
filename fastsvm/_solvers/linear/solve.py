"""The choice between coordinate descent and Newton's method, and the hand-over between them."""

import copy
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from fastsvm._common.arrays import Floats, Indices, Matrix
from fastsvm._common.control import Control
from fastsvm._core import solvers
from fastsvm._solvers.linear.l1 import L1Newton
from fastsvm._solvers.linear.multiclass import JointNewton
from fastsvm._solvers.linear.newton import SingleNewton, usable_centre
from fastsvm._solvers.linear.problem import (
    FREE,
    Options,
    Problem,
    Solution,
    by_rows,
    centre_of,
    check_magnitude,
    column_ranges,
)
from fastsvm._solvers.linear.shard import Rows, Shard, ask_one
from fastsvm._solvers.newton_steps import MOST_FACTORISED, dot

# Newton's method takes about this many steps on a squared loss, and on a loss with kinks.
_STEPS = {True: 8, False: 40}
# Conjugate gradients cost about this many passes of descent for each Newton step.
_PASSES_PER_ITERATED_STEP = 8
# Descent rarely ends in fewer passes than this, so a cheaper Newton's method starts at once.
_FEWEST_PASSES = 40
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
    low, high = column_ranges(X, control)
    largest = max(-low.min(), high.max())
    check_magnitude("X", largest)
    fit = _Fit(X, centre_of(low, high), problem, options, solution, control)
    passes, ran = _passes_before_newton(X, problem, options, dual), []
    with np.errstate(all="ignore"):
        if passes:
            ran.append("primal_cd" if problem.l1 else "dual_cd")
            fit.descend(passes)
        if not passes or (passes < options.max_iter and fit.unfinished() and not control.expired()):
            ran.append("newton")
            fit.newton()
            too_wide = problem.l1 and X.shape[1] > MOST_FACTORISED
            if too_wide and fit.unfinished() and not control.expired():
                # Too many weights may be non-zero for a Hessian.
                fit.descend(options.max_iter - int(solution.n_iter.max()))
    check_overflow(solution, largest, problem.loss.cost.max())
    solution.solver = "+".join(ran)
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
    if dual != "auto" and not (problem.l1 or problem.crammer_singer):
        return options.max_iter if dual else 0
    passes = _newton_passes(X, problem.loss.squared, unknowns)
    if problem.crammer_singer and unknowns <= MOST_FACTORISED:
        # A pass scores several classes, but these Newton steps are dearer too, being NumPy's.
        passes = max(passes / problem.n_models, _FEWEST_PASSES)
    return min(round(passes), (options.max_iter + 1) // 2) if passes >= _FEWEST_PASSES else 0


def _newton_passes(X: Matrix, squared: bool, unknowns: int) -> float:
    """Estimate the time of Newton's method, in passes of coordinate descent."""
    steps = _STEPS[squared]
    if unknowns > MOST_FACTORISED:
        return steps * _PASSES_PER_ITERATED_STEP
    stored = max(X.size, 1)
    hessian = min(stored**2 / X.shape[0], X.shape[0] * X.shape[1] ** 2 / _BLOCKED_SPEED)
    factorising = steps * unknowns**3 / 3 / _BLOCKED_SPEED
    return steps / 2 + (hessian + factorising) / stored


class _Fit:
    """The solvers, each of which takes `solution` further."""

    def __init__(
        self,
        X: Matrix,
        centre: Floats | None,
        problem: Problem,
        options: Options,
        solution: Solution,
        control: Control,
    ) -> None:
        self._X, self._problem = X, problem
        self._options, self._solution, self._control = options, solution, control
        # The centre of the solvers that cannot tie a penalised intercept to a centred one.
        self._free_centre = centre if problem.intercept_scaling == FREE else None
        self._newton_centre = usable_centre(centre, problem.intercept_scaling)
        self._rows = Rows(X, self._newton_centre, control)

    def unfinished(self) -> list[int]:
        return np.flatnonzero(~(self._solution.gap <= self._options.tol)).tolist()

    def _shift_intercept(self, model: Floats, sign: int) -> None:
        if self._free_centre is not None:
            model[-1] += sign * dot(model[:-1], self._free_centre)

    def descend(self, passes: int) -> None:
        if passes <= 0:
            return
        X, centre, solution = self._X, self._free_centre, self._solution
        if self._problem.l1:
            X, centre = _centred_columns(X, centre), None
        done = solution.n_iter.copy()
        for model in solution.models:
            self._shift_intercept(model, +1)
        options = replace(self._options, max_iter=passes)
        solvers.linear_descend(X, centre, self._problem, options, solution, self._control)
        for model in solution.models:
            self._shift_intercept(model, -1)
        solution.n_iter += done

    def newton(self) -> None:
        problem, solution = self._problem, self._solution
        method = self._l1 if problem.l1 else self._joint if problem.crammer_singer else self._single
        for k in self.unfinished():
            if self._control.expired():
                break
            left = self._options.max_iter - int(solution.n_iter[k])
            method(k, replace(self._options, max_iter=left))
        untouched = np.flatnonzero(solution.objective == np.inf)
        if len(untouched) == len(solution.objective):
            self.descend(1)
        elif len(untouched):
            self._sketch(untouched)

    def _sketch(self, classes: Indices) -> None:
        """Give the classes for which time ran out the moment of descent that a deadline leaves."""
        solution, sketch = self._solution, copy.copy(self)
        sketch._solution = rough = copy.deepcopy(solution)
        sketch.descend(1)
        for name, values in vars(solution).items():
            if isinstance(values, np.ndarray):
                values[classes] = getattr(rough, name)[classes]

    def _single(self, k: int, options: Options) -> None:
        solution, scaling = self._solution, self._problem.intercept_scaling
        loss, centre = self._problem.loss_of(k), self._newton_centre
        beta = None if solution.duals is None else solution.duals[k]
        shard = Shard(self._rows, loss, beta)
        newton = SingleNewton(
            ask_one(shard), solution.models[k], centre, scaling, loss.squared, self._control
        )
        if solution.record(k, newton.run(options)):
            solution.models[k] = newton.model
            if solution.duals is not None:
                solution.duals[k] = shard.beta

    def _l1(self, k: int, options: Options) -> None:
        problem, model = self._problem, self._solution.models[k].copy()
        if np.count_nonzero(model[:-1]) > self._X.shape[0]:
            # An optimum needs no more weights than rows. Adding them is quicker than removing them.
            model[:-1] = 0.0
        self._shift_intercept(model, +1)
        loss, scaling = problem.loss_of(k), problem.intercept_scaling
        newton = L1Newton(self._X, self._free_centre, loss, scaling, model, self._control)
        if self._solution.record(k, newton.run(options)):
            self._shift_intercept(newton.model, -1)
            self._solution.models[k] = newton.model

    def _joint(self, k: int, options: Options) -> None:
        problem, solution = self._problem, self._solution
        assert problem.codes is not None and solution.duals is not None
        newton = JointNewton(
            Rows(self._X, None, self._control),
            problem.codes,
            problem.loss.cost,
            problem.intercept_scaling,
            (solution.models, solution.duals),
            self._control,
        )
        if solution.record(k, newton.run(options)):
            solution.models, solution.duals = newton.models, newton.duals


def _centred_columns(X: Matrix, centre: Floats | None) -> Matrix:
    """Return a copy of (X − centre)ᵀ with contiguous rows."""
    if not sp.issparse(X):
        return by_rows(X.T) if centre is None else np.subtract(X.T, centre[:, None], order="C")
    columns = X.T.tocsr()
    if centre is not None:
        columns.data = columns.data - np.repeat(centre, np.diff(columns.indptr))
    return columns

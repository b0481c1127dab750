"""Rows in this process, as the compiled engine holds them from one fit to the next."""

from typing import Self

import numpy as np

from fastsvm._common.arrays import Floats, Indices, Matrix, by_rows
from fastsvm._common.control import Control
from fastsvm._core import solvers
from fastsvm._solvers.linear.constant import ConstantModel
from fastsvm._solvers.linear.problem import (
    FREE,
    KINKED,
    LIKELIHOOD,
    Loss,
    Options,
    Problem,
    Solution,
)

# Newton's method takes about this many steps on a smooth loss, and on a loss with kinks.
_SMOOTH_STEPS, _KINKED_STEPS = 8, 40
# Conjugate gradients cost about this many passes of descent for each Newton step.
_PASSES_PER_TRUNCATED_STEP = 8
# Descent rarely ends in fewer passes than this, so a cheaper Newton's method starts at once.
_FEWEST_PASSES = 40
# With this many dense rows a feature, descent on a smooth loss is quick only if C is so small that
# Newton's method takes a few rough steps, which use every thread.
_TALL = 4
# Multiply-adds in a blocked product that take as long as descent takes for one stored entry.
_BLOCKED_SPEED = 12


class Design:
    """Some rows of `X`, which are not copied.

    A sparse matrix may lose its empty columns, whose weights are zero at any optimum. Only a free
    intercept allows the rows to be `centred`. `origin` is for shards, which must agree on it.
    """

    def __init__(
        self,
        X: Matrix,
        centred: bool,
        n_models: int,
        control: Control,
        rows: Indices | None = None,
        origin: Floats | None = None,
    ) -> None:
        self.X = X = by_rows(X)
        self._sparse, self._rows = not isinstance(X, np.ndarray), rows
        self.core = solvers.LinearDesign(X, rows, centred, origin, n_models, control)
        self.n_columns, self.n_entries = self.core.n_columns, self.core.n_entries
        self._used = None
        if self.n_columns < X.shape[1]:
            self._used = np.frombuffer(self.core.used_columns(), np.int64)
        # Float32 cannot reach a magnitude that matters.
        self.largest = self.core.largest(control) if X.dtype == np.float64 else 1.0

    @classmethod
    def of(cls, X: Matrix, problem: Problem, control: Control, rows: Indices | None = None) -> Self:
        """Return the design for this problem, and for others with the same form of intercept."""
        return cls(X, problem.intercept_scaling == FREE, problem.n_models, control, rows)

    def matrix(self) -> Matrix:
        """Return the rows and columns in use."""
        X = self.X if self._rows is None else self.X[self._rows]
        return X if self._used is None else X[:, self._used]

    def narrow(self, models: Floats) -> Floats:
        """Return models of `X`, each with its intercept last, as models of the design."""
        return models if self._used is None else models[:, np.append(self._used, -1)]

    def widen(self, weights: Floats) -> Floats:
        """Return a copy of the design's weights as weights for `X`."""
        if self._used is None:
            return weights.copy()
        wide = np.zeros((len(weights), self.X.shape[1]))
        for row, values in zip(wide, weights, strict=True):
            row[self._used] = values
        return wide

    def minimise(
        self,
        problem: Problem,
        options: Options,
        constant: ConstantModel,
        solution: Solution,
        control: Control,
    ) -> None:
        has_descent = problem.l2 and not problem.l1 and problem.loss != Loss.SOFTMAX
        passes = self._descent_passes(problem, options) if has_descent else 0
        outcomes = self.core.fit(problem, options, passes, constant, solution, control)
        for k, outcome in enumerate(outcomes):
            solution.record(k, outcome)
        newton = any(outcome["newton"] for outcome in outcomes)
        solution.solver = "newton" if not passes else "dual_cd+newton" if newton else "dual_cd"

    def _descent_passes(self, problem: Problem, options: Options) -> int:
        """Give descent the time that Newton would take, which at worst doubles the better time."""
        if options.dual != "auto" and problem.loss != Loss.CRAMMER_SINGER:
            return options.max_iter if options.dual else 0
        n, d, entries = self.core.n_rows, self.n_columns, max(self.n_entries, 1)
        unknowns, smooth = d * problem.n_scores, problem.loss not in KINKED
        factorised = unknowns <= solvers.MOST_FACTORISED
        # No row of a likelihood is ever shrunk, so only passes that miss the cache favour descent.
        if problem.loss in LIKELIHOOD and (factorised or not self._sparse):
            return 0
        if smooth and not self._sparse and n >= _TALL * unknowns:
            return 0
        steps = _SMOOTH_STEPS if smooth else _KINKED_STEPS
        passes = float(steps * _PASSES_PER_TRUNCATED_STEP)
        if factorised:
            hessian = min(entries**2 / n, n * d * d / _BLOCKED_SPEED)
            factorising = steps * unknowns**3 / 3 / _BLOCKED_SPEED
            exact = (steps / 2 + (hessian + factorising) / entries) / problem.n_scores
            # On a smooth loss Newton's method factorises only where that is quicker.
            passes = min(passes, exact) if smooth else exact
        return min(round(passes), (options.max_iter + 1) // 2) if passes >= _FEWEST_PASSES else 0

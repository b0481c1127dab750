"""One run of SciPy's L-BFGS-B (Byrd, Lu, Nocedal and Zhu, 1995) on the logistic objective.

L-BFGS starts from the identity as its guess at the Hessian. So it is given variables in which the
Hessian at the start is roughly that, whatever the features' units, offsets and correlations.
"""

import numpy as np
from scipy import linalg, optimize

from fastsvm._common.arrays import Floats
from fastsvm._common.control import Control
from fastsvm._solvers.linear.problem import FREE, Options
from fastsvm._solvers.logistic.objective import Objective

# The pairs that L-BFGS remembers. Each costs several passes over all the variables.
_CORRECTIONS = 8
# L-BFGS-B indexes its work array, of this many values a variable, with a C int.
MOST_VARIABLES = 2**31 // (2 * _CORRECTIONS + 6)
# Dense features are decorrelated up to this number, if there are more rows.
_MOST_DECORRELATED = 1024
# The share of its diagonal that is added to the scatter, to outweigh rounding.
_JITTER = 1e-6


class _Variables:
    """The change of variables  weights = T v,  intercepts = t u − means · weights.

    T is the inverse square root of the scatter plus the penalty, and t that of the total weight.
    An L1 penalty allows only a diagonal T, and no means if it covers the intercept.
    """

    def __init__(self, objective: Objective, table: Floats, decorrelate: bool) -> None:
        X, problem = objective.X, objective.problem
        possible = isinstance(X, np.ndarray) and not problem.l1
        self._full = decorrelate and possible and X.shape[1] <= min(_MOST_DECORRELATED, len(X))
        totals, means, scatter = objective.curvature(table, self._full)
        # What is not taken as a mean stays part of the scatter.
        self._means = means * (problem.intercept_scaling == FREE)
        left = (means - self._means).mean(axis=1) * np.sqrt(totals.mean())
        self.intercept_unit = bool(problem.intercept_scaling) / np.sqrt(totals + objective.l2[-1])
        if self._full:
            values = scatter + np.outer(left, left)
            scale = np.sqrt(np.abs(values.diagonal()) + problem.l2 + 1e-300)[:, None]
            values = (values + problem.l2 * np.eye(len(values))) / scale / scale.T
            eigenvalues, vectors = linalg.eigh(values, driver="evd", check_finite=False)
            self.unit = vectors / scale / np.sqrt(np.abs(eigenvalues) + _JITTER)
        else:
            diagonal = np.abs(scatter) + left * left + problem.l2
            self.unit = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1))[:, None]

    def to_table(self, v: Floats) -> Floats:
        weights = self.unit @ v[:-1] if self._full else self.unit * v[:-1]
        intercepts = self.intercept_unit * v[-1] - np.einsum("jk,jk->k", self._means, weights)
        return np.vstack([weights, intercepts])

    def gradient(self, of_table: Floats) -> Floats:
        """Apply the chain rule."""
        centred = of_table[:-1] - self._means * of_table[-1]
        weights = self.unit.T @ centred if self._full else self.unit * centred
        return np.vstack([weights, self.intercept_unit * of_table[-1]])


def improve(
    objective: Objective, table: Floats, decorrelate: bool, options: Options, control: Control
) -> tuple[Floats, int]:
    """Return the table that some iterations reach from this one, and their number."""
    variables, gap = _Variables(objective, table, decorrelate), np.inf

    def smooth(step: Floats) -> tuple[float, Floats]:
        nonlocal gap
        step = step.reshape(table.shape)
        value, gradient = objective.value_and_gradient(table + variables.to_table(step))
        gap = objective.guess_gap(value, gradient)
        return value, variables.gradient(gradient).ravel()

    def after_iteration(intermediate_result: optimize.OptimizeResult) -> None:
        control.report(np.inf)
        if control.expired() or gap <= options.tol / 2:
            raise StopIteration

    limits = {
        "maxcor": _CORRECTIONS,
        "maxiter": options.max_iter,
        "maxls": 40,
        "ftol": 0,
        "gtol": 0,
    }
    settings = {"method": "L-BFGS-B", "jac": True, "callback": after_iteration, "options": limits}
    if not objective.problem.l1:
        result = optimize.minimize(smooth, np.zeros(table.size), **settings)
        return table + variables.to_table(result.x.reshape(table.shape)), result.nit

    # Each variable is split as positive − negative, both ≥ 0, so its absolute value is linear.
    units = np.vstack([variables.unit * np.ones_like(table[:-1]), variables.intercept_unit])
    start = np.divide(table, units, out=np.zeros_like(table), where=units > 0).ravel()
    l1 = (objective.l1 * units).ravel()

    def split(parts: Floats) -> tuple[float, Floats]:
        positive, negative = np.split(parts, 2)
        value, gradient = smooth(positive - negative - start)
        value += float(np.sum(l1 * (positive + negative)))
        return value, np.concatenate([l1 + gradient, l1 - gradient])

    parts = np.concatenate([start.clip(0), (-start).clip(0)])
    result = optimize.minimize(split, parts, bounds=optimize.Bounds(0), **settings)
    reached = np.subtract(*np.split(result.x, 2))
    moved = table + variables.to_table((reached - start).reshape(table.shape))
    moved[(reached == 0).reshape(table.shape) & (objective.l1 > 0)] = 0  # Exactly.
    return moved, result.nit

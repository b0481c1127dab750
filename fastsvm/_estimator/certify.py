"""The two ends of an iterative fit: its control, and its certificate or the warning."""

import inspect
import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from fastsvm._common.control import Control, shortfall


def controlled(model: Any) -> Control:
    """Start the clock and the progress bar that an estimator's checked arguments ask for."""

    def show_last_gap(failure: Any, *details: Any) -> None:
        if failure is None and hasattr(model, "optimality_gap_"):
            control.report(float(model.optimality_gap_.max()))

    control = Control(model.n_jobs, model.max_time)
    if model.verbose:
        control.open_bar(type(model).__name__, model.tol)
        control.push(show_last_gap)
    return control


def certify(
    model: Any, objective: ArrayLike, gap: ArrayLike, status: ArrayLike, cause: str | None = None
) -> None:
    """Set `objective_`, `optimality_gap_` and `converged_`, and warn if a gap exceeds `tol`.

    The arrays hold one entry for each subproblem. `cause` replaces the usual reading of `status`.
    """
    model.objective_ = np.array(objective, np.float64, ndmin=1)
    model.optimality_gap_ = gaps = np.array(gap, np.float64, ndmin=1)
    model.converged_ = bool(gaps[gaps.argmax()] <= model.tol)
    if not model.converged_:
        limits = {name: getattr(model, name, None) for name in ("tol", "max_iter", "max_time")}
        warn_unconverged(shortfall(type(model).__name__, gaps, status, limits, cause))


def warn_unconverged(message: str) -> None:
    warn_caller(message, ConvergenceWarning)


def warn_caller(message: str, category: type[Warning] = UserWarning) -> None:
    """Issue a warning at the first line outside this package."""
    package, frame, level = str(Path(__file__).parents[1]) + os.sep, inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)

"""The two ends of an iterative fit: its control, and its certificate or the warning."""

import inspect
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from fastsvm._common.control import Control, Status

_CAUSES = {
    Status.MAX_ITER: "it reached max_iter={model.max_iter}. Raise max_iter, or scale the features",
    Status.MAX_TIME: "it reached max_time={model.max_time}. Allow more time, or scale the features",
    Status.STALLED: (
        "it stopped making progress. The problem is probably ill-conditioned: scale the features "
        "(StandardScaler), regularise more strongly or raise tol"
    ),
}


@contextmanager
def controlled(model: Any) -> Iterator[Control]:
    """Start the clock and the progress bar that an estimator's checked arguments ask for."""
    control = Control(model.n_jobs, model.max_time)
    try:
        if model.verbose:
            control.open_bar(type(model).__name__, model.tol)
        yield control
        if model.verbose and hasattr(model, "optimality_gap_"):
            control.report(float(model.optimality_gap_.max()))
    finally:
        control.close_bar()


def certify(
    model: Any, objective: ArrayLike, gap: ArrayLike, status: ArrayLike, cause: str | None = None
) -> None:
    """Set `objective_`, `optimality_gap_` and `converged_`, and warn if a gap exceeds `tol`.

    The arrays hold one entry for each subproblem. `cause` replaces the usual reading of `status`.
    """
    model.objective_ = np.array(objective, np.float64, ndmin=1)
    model.optimality_gap_ = gaps = np.array(gap, np.float64, ndmin=1)
    model.converged_ = bool(gaps[gaps.argmax()] <= model.tol)
    if model.converged_:
        return
    worst = int(np.argmax(gaps))
    ending = Status(np.atleast_1d(status)[worst])
    ending = Status.MAX_TIME if ending == Status.SKIPPED else ending
    cause = cause or _CAUSES.get(ending, _CAUSES[Status.STALLED]).format(model=model)
    warn_unconverged(
        f"{type(model).__name__} ended with optimality gap {gaps[worst]:.3g}, above "
        f"tol={model.tol:g}: {cause}."
    )


def warn_unconverged(message: str) -> None:
    """Issue a ConvergenceWarning at the first line outside this package."""
    package, frame, level = str(Path(__file__).parents[1]) + os.sep, inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, ConvergenceWarning, stacklevel=level)

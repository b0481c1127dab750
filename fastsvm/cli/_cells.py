"""The cross-validated scores of a training job in every cell of a grid, by the shared search."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastsvm._common.arrays import Floats, Indices, Matrix, dense
from fastsvm._common.control import Control
from fastsvm._common.folds import FoldLoop, Visit
from fastsvm._estimator.folds import Family, Fold, Path, score_cells
from fastsvm.cli._folds import folds
from fastsvm.cli._reports import warn
from fastsvm.cli._train import Job
from fastsvm.cli._training import control_of
from fastsvm.io._text.model_format import CLASSIFIER_TYPES, KERNEL_TYPES, REGRESSOR_TYPES
from fastsvm.svm import SVC, SVR
from fastsvm.svm._kernel_paths import PairPaths, TubePaths


def cross_validate(job: Job, grid: dict[str, Floats]) -> Floats:
    """Return what `train -v` would score in each cell, with a squared error negated.

    `grid` has ascending values of C, epsilon and gamma, which are the result's axes. A cell that
    the deadline cut short is NaN.
    """
    options, weights = job.machine.options, np.ones(len(job.y))
    splits = folds(job.y, options.folds, options.svm_type in CLASSIFIER_TYPES)
    parts = [Fold.of(weights, split) for split in splits]
    regression = options.svm_type in REGRESSOR_TYPES
    scorer = options.scoring or (_negated_error if regression else None)
    with control_of(options, "Grid") as control:
        family, seconds = _family(job, grid, parts), control.seconds_left()
        cells = score_cells(family, parts, scorer, control, options.threads, seconds)
        control.advance()
    if loose := np.count_nonzero(cells.gaps > options.tolerance):
        warn(
            f"{loose} of {cells.gaps.size} fits ended above the tolerance, with optimality gaps up "
            f"to {np.nanmax(cells.gaps):.3g}. Scale the features, or search smaller values."
        )
    shape = [len(values) for values in grid.values()]
    if options.scoring:
        return cells.scores.mean(axis=2).reshape(shape)
    totals = cells.scores * [len(part.test) for part in parts]
    totals = totals if regression else totals.round()  # Equal counts of right answers must tie.
    return totals.sum(axis=2).reshape(shape) / len(job.y)


def _negated_error(model: Any, X: Matrix, y: Floats) -> float:
    return -float(np.mean((model.predict(X) - y) ** 2))


def _family(job: Job, grid: dict[str, Floats], parts: list[Fold]) -> Family:
    options, X = job.machine.options, job.X
    if 2 * X.size >= math.prod(X.shape):  # An array is then no larger, and quicker to cut up.
        X = dense(X)
    shared = {
        "kernel": KERNEL_TYPES[options.kernel],
        "degree": options.degree,
        "coef0": options.coef0,
        "tol": options.tolerance,
        "shrinking": bool(options.shrinking),
        "cache_size": options.cache_size,
    }
    if options.svm_type == "epsilon_svr":
        return TubePaths(SVR(**shared), grid, X, job.y, None)
    two_classes = all(np.ptp(job.y[part.weights > 0]) for part in parts)
    if options.svm_type == "c_svc" and two_classes and math.isfinite(grid["C"][-1]):
        model = SVC(class_weight=job.machine.factors or None, **shared)
        searched = {"C": grid["C"], "gamma": grid["gamma"]}
        return PairPaths(model, searched, X, job.y.astype(np.int64), None)
    return _Refits(job, grid)


class _Refits:
    """The `Family` of a job that has no path up the values of C: every fit starts afresh."""

    at_once = 2
    in_turn = False

    def __init__(self, job: Job, grid: dict[str, Floats]) -> None:
        self.template, self.grid = job.machine.changed(probability=0), grid
        self.X, self.weights = job.X, np.ones(len(job.y))
        self.y: NDArray[Any] = job.y

    def open(self, setting: dict[str, float], folds: list[Fold], loop: FoldLoop) -> Path:
        return lambda f: self._walk(setting, np.flatnonzero(folds[f].weights), loop)

    def _walk(self, setting: dict[str, float], rows: Indices, control: Control) -> Iterator[Visit]:
        X, y = self.template.training_part(self.X, rows), self.y[rows]
        for C in self.grid["C"]:
            model, gap, _ = self.template.changed(cost=C, **setting).solve(X, y, control)
            if control.expired():
                return
            yield Visit(self.template.fold_model(model, rows), gap)

"""Solves many folds of a kernel machine in each call, on stored matrices, if that is possible."""

import math
import time
from collections.abc import Iterator
from functools import partial
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone, is_classifier
from sklearn.utils import get_tags, indexable

from fastsvm._common.arguments import given
from fastsvm._common.arrays import Floats, Indices
from fastsvm._common.folds import FoldModel
from fastsvm._core import solvers
from fastsvm._estimator.inputs import check_reals, check_weights, encode_labels
from fastsvm._solvers.kernel.one_vs_one import orientation
from fastsvm._solvers.kernel.pair_problems import PairFits
from fastsvm._solvers.kernel.pairs import class_pairs, lay_out, one_vs_rest
from fastsvm._solvers.kernel.regression import TargetUnits, tube_variables
from fastsvm._solvers.kernel.smo import Iterate, Problems
from fastsvm._solvers.kernel.stages import Start
from fastsvm.model_selection._matrices import Fold, FoldMatrices, SharedMatrix, require
from fastsvm.model_selection._steps import draws_in_turn, final_of
from fastsvm.svm import SVC, SVR, NuSVC, NuSVR

# The entries of one batch. Trades some 100 bytes each, and their page faults, against calls into
# the core. But a batch has enough problems to occupy this many threads.
_BATCH_ENTRIES, _FEWEST_PROBLEMS = 40_000, 16
# A fold's decisions, or all folds' indices, may be this many.
_MOST_HELD = 20_000_000

# A model, the X for which it gives one fold's held-out answers, and the time of that fold's fit.
Fitted: TypeAlias = tuple[FoldModel, slice, float]


def runs_quietly(model: Any) -> bool:
    """Say whether its fit stays on this processor, and calls, shows and times nothing."""
    return not (
        callable(getattr(model, "kernel", None))
        or getattr(model, "verbose", False)
        or getattr(model, "max_time", None) is not None
        or getattr(model, "device", "cpu") != "cpu"
    )


def _check_shareable(estimator: Any, X: Any, y: Any) -> None:
    """Require a kernel machine whose result depends on the optimum alone, and room for a matrix."""
    prefix, model = final_of(estimator)
    require(type(model) in (SVC, NuSVC, SVR, NuSVR))
    model._check_arguments()
    require(runs_quietly(model) and model.max_iter < 0 and getattr(model, "C", 1) < math.inf)
    if is_classifier(model):
        require(not given(model.probability))
        require(not model.break_ties or model.decision_function_shape == "ovr")
    require(np.ndim(y) == 1 and 8 * len(y) ** 2 <= model._settings().cache_bytes)
    require(model.kernel != "precomputed" or (not prefix and isinstance(X, np.ndarray)))
    if prefix:
        require(len(estimator) > 1 and not draws_in_turn(estimator))
        require(not get_tags(estimator).input_tags.pairwise)


class Resampler:
    """A kernel machine with checked data. It raises wherever plain fits must decide."""

    def __init__(self, estimator: Any, X: Any, y: Any, params: dict[str, Any]) -> None:
        _check_shareable(estimator, X, y)
        estimator, (X, y) = clone(estimator), indexable(X, y)
        prefix, model = final_of(estimator)
        require(params.keys() <= {f"{prefix}sample_weight"})
        self.model, self.classifies = model, is_classifier(model)
        # Behind a pipeline, each fold's rows are checked as its steps make them.
        rows = np.ones((len(y), 1)) if prefix else X
        rows, y = model._check_training(rows, y, y_numeric=not self.classifies)
        self._matrices = (
            FoldMatrices(model, estimator, X, len(y)) if prefix else SharedMatrix(model, rows)
        )
        self._weights = check_weights(params.get(f"{prefix}sample_weight"), len(y))
        self.n_rows, self.n_classes = len(y), 2  # One problem a fold, as in regression.
        self.targets: NDArray[Any]
        if self.classifies:
            named = None if model.class_weight == "balanced" else model.class_weight
            labels = encode_labels(y, np.ones(len(y)), named)
            self.classes, self.targets = labels.classes, labels.codes
            self._factors = labels.class_weight
            self.n_classes = len(self.classes)
        else:
            self.targets = check_reals(y, "y")
        self._pairs = self.n_classes * (self.n_classes - 1) // 2
        size = max(
            1, _FEWEST_PROBLEMS // self._pairs, _BATCH_ENTRIES // (len(y) * (self.n_classes - 1))
        )
        self.batch_size = int(min(size, self._matrices.most_folds))

    def pays(self, n_splits: int, rounds: int, n_train: int, cv: Any, n_jobs: int | None) -> bool:
        """Say whether this is quicker than plain fits of so many rounds of splits."""
        held = max(self._pairs * max(self.n_rows - n_train, self.n_classes), n_splits * self.n_rows)
        return held <= _MOST_HELD and self._matrices.pays(n_splits, rounds, n_train, cv, n_jobs)

    def _with_class_weights(self, codes: Indices, weights: Floats) -> Floats:
        k, factors = self.n_classes, self._factors[None]
        cells = codes + k * np.arange(len(codes))[:, None]
        totals = np.bincount(cells.ravel(), weights.ravel(), k * len(codes)).reshape(-1, k)
        if self.model.class_weight == "balanced":
            factors = totals.sum(axis=1, keepdims=True) / (k * totals)
        least, most = (totals * factors).min(axis=1), (totals * factors).max(axis=1)
        require((least > 0).all())
        require((getattr(self.model, "nu", 0) <= 2 * least / (least + most)).all())
        return weights * np.take_along_axis(np.broadcast_to(factors, totals.shape), codes, axis=1)

    def _fit_pairs(
        self, solver: Any, codes: Indices, weights: Floats, start: Start | None, pairs: Indices
    ) -> tuple[PairFits, Any]:
        """Also return each entry's row in a table of coefficients, laid out as `dual_coef_` is."""
        (folds, rows), count, k = weights.nonzero(), len(codes), self.n_classes
        cells = k * folds + codes[folds, rows]
        order = cells.astype(np.min_scalar_type(k * count)).argsort(kind="stable")
        sizes = np.bincount(cells).reshape(count, k)
        batch = lay_out(sizes, pairs.ravel(), np.arange(count).repeat(pairs.shape[1]))
        upper, rows = weights[folds, rows][order][batch.rows], rows[order][batch.rows]
        fits = self.model._formulation().fit(solver, batch._replace(rows=rows), upper, start)
        return fits, batch.outputs

    def _fit_tubes(self, solver: Any, targets: Floats, weights: Floats, start: Any) -> PairFits:
        (folds, rows), tube, C = weights.nonzero(), self.model._tube(), float(self.model.C)
        measure = partial(TargetUnits.of, epsilon=tube.epsilon, intercept=tube.intercept)
        (centres, scales), count = np.transpose(list(map(measure, targets, weights))), len(targets)
        variables = tube_variables(targets[folds, rows] - centres[folds], C * weights[folds, rows])
        starts, tols = folds.searchsorted(np.arange(count + 1)), self.model.tol * scales
        problems = Problems(starts, rows.copy(), *variables, np.zeros((count, 2)), tols)
        problems = tube.complete(problems)
        iterate = Iterate.guess(problems, start and start.table[0, rows])
        outcomes = solver.solve(problems, iterate)
        outcomes.intercept[:] += centres
        return PairFits(problems, iterate, outcomes, np.full(count, C))

    @np.errstate(all="ignore")
    def _fit(
        self, folds: list[Fold], start: Start | None = None, pairs: Indices | None = None
    ) -> tuple[PairFits, Any, Floats]:
        """Solve all pairs, or each fold's row of them, and add the test rows' decisions."""
        targets, tests = np.array([f.targets for f in folds]), [f.test for f in folds]
        weights = np.array([self._counts(fold) for fold in folds]) * self._weights
        bounds = self._with_class_weights(targets, weights) if self.classifies else weights
        require(bounds.any(axis=1).all() and getattr(self.model, "C", 1) * bounds.sum() < math.inf)
        solver = self._matrices.solver(folds, weights)
        if self.classifies:
            pairs = np.tile(np.arange(self._pairs), (len(folds), 1)) if pairs is None else pairs
            fits, outputs = self._fit_pairs(solver, targets, bounds, start, pairs)
        else:
            fits, outputs = self._fit_tubes(solver, targets, bounds, start), 0
        require((fits.outcomes.gap <= fits.problems.tols).all())
        decisions = solver.decisions(fits.problems, fits.iterate, fits.outcomes.intercept, tests)
        require(np.isfinite(decisions).all())
        return fits, outputs, decisions

    def _counts(self, fold: Fold) -> Indices:
        return np.bincount(fold.train, minlength=self.n_rows)

    def _whole_fit(self, fold: Fold) -> tuple[Start, dict[int, Floats]]:
        """Return the solution on all rows, and the decisions of rows that change nothing.

        Without such a row the solution is still optimal, and free coefficients fix the intercepts.
        """
        every = np.arange(self.n_rows)
        fits, outputs, decisions = self._fit([fold._replace(train=every, test=every)])
        problems, iterate, bounds = fits.problems, fits.iterate, fits.bounds
        table, beta = np.zeros((self.n_classes - 1, self.n_rows)), iterate.coefficients
        table[outputs, problems.rows] = beta
        free = (beta != 0) & (beta > problems.lower[:, -1]) & (beta < problems.upper[:, 0])
        if (
            self._matrices.gamma_varies
            or hasattr(self.model, "nu")
            or getattr(self.model, "class_weight", None) == "balanced"
            or not np.logical_or.reduceat(free, problems.starts[:-1]).all()
        ):
            return Start(table, bounds), {}
        idle = np.flatnonzero(~table.any(axis=0)).tolist()
        return Start(table, bounds), {row: decisions[[row]] for row in idle}

    def _unbeaten(self, folds: list[Fold], start: Start) -> dict[int, Floats]:
        """Return votes for the left-out rows whose own class wins all of its pairs.

        No other class can then get as many votes, so the other pairs need no fit, and read zero.
        """
        k, targets = self.n_classes, folds[0].targets
        first, second = class_pairs(k)
        found: dict[int, Floats] = {}
        for at in range(0, len(folds), step := self.batch_size * k // 2):
            batch = folds[at : at + step]
            rows = np.array([fold.test for fold in batch])
            signs = (first == targets[rows]) * 1.0 - (second == targets[rows])
            pairs = signs.nonzero()[1].reshape(-1, k - 1)
            *_, decisions = self._fit(batch, start, pairs)
            won = (np.take_along_axis(signs, pairs, axis=1) * decisions > 0).all(axis=1)
            found.update(zip(rows[won, 0].tolist(), signs[won, None], strict=True))
        return found

    def _head_start(self, folds: list[Fold], votes_only: bool) -> tuple[Any, dict[int, Floats]]:
        """For leave-one-out, return a start, and the decisions of rows that need no whole fit."""
        every = np.arange(self.n_rows)
        if not (
            len(folds) > 2
            and self.n_rows * self._pairs <= _MOST_HELD
            and all(f.targets is folds[0].targets and len(f.test) == 1 for f in folds)
            and all((self._counts(f) == (every != f.test[0])).all() for f in folds)
            and self._matrices.allows_whole_start
        ):
            return None, {}
        start, known = self._whole_fit(folds[0])
        left = [fold for fold in folds if fold.test[0] not in known]
        if left and votes_only and self.n_classes > 3:
            known |= self._unbeaten(left, start)
        return start, known

    def fitted(self, folds: list[Fold], votes_only: bool) -> Iterator[Fitted]:
        """Solve the folds in batches."""
        parts = [part for fold in folds for part in (fold.train, fold.test)]
        require(all(part.ndim == 1 and len(part) and part.dtype.kind == "i" for part in parts))
        for first in range(0, len(parts), 64):
            rows = np.concatenate(parts[first : first + 64])
            require(rows.min() >= 0 and rows.max() < self.n_rows)
        began, (start, known) = time.perf_counter(), self._head_start(folds, votes_only)
        held = self._pairs * max(len(fold.test) for fold in folds)
        step = max(1, min(self.batch_size, 10 * _BATCH_ENTRIES // held))
        for first in range(0, len(folds), step):
            batch = folds[first : first + step]
            left = [fold for fold in batch if fold.test[0] not in known] if known else batch
            solved = self._fit(left, start)[-1] if left else np.empty(0)
            if known:
                rest = iter(solved[:, None])
                solved = np.vstack(
                    [known[f.test[0]] if f.test[0] in known else next(rest) for f in batch]
                )
            seconds = (time.perf_counter() - began) / len(batch)
            model, ends = self._answering(solved), [*accumulate(len(f.test) for f in batch)]
            yield from ((model, rows, seconds) for rows in map(slice, [0, *ends], ends))
            began = time.perf_counter()

    def _answering(self, decisions: Floats) -> FoldModel:
        """Take decisions that are positive for the first class of their pair."""
        k, column = self.n_classes, decisions[:, 0]
        if not self.classifies:
            return FoldModel(None, column.__getitem__, column.__getitem__)

        def decide(rows: slice) -> Floats:
            if k == 2:
                return -column[rows]
            by_pair = self.model.decision_function_shape == "ovo"
            return decisions[rows] if by_pair else one_vs_rest(decisions[rows], k)

        if k > 2 and self.model.break_ties:
            winners = one_vs_rest(decisions, k).argmax(axis=1)
        else:
            winners = np.empty(len(decisions), np.int64)
            solvers.pair_winners(orientation(k) * decisions, k, orientation(k), winners)
        return FoldModel(self.classes, self.classes[winners].__getitem__, decide)

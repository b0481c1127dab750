"""The fits behind SVCCV: for each gamma and fold, one walk up the values of C."""

import copy
import itertools
import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import config_context, get_config
from sklearn.utils import _safe_indexing

from fastsvm._common.arrays import Floats, Indices, Labels
from fastsvm._common.control import Control
from fastsvm._estimator.inputs import encode_labels
from fastsvm._solvers.kernel.one_vs_one import SortedRows
from fastsvm._solvers.kernel.path import FoldPath, Step
from fastsvm._solvers.kernel.smo import KernelSolver
from fastsvm.svm._svc import SVC

# With data of fewer entries than this, the next gamma starts while the last one's folds finish.
# That keeps all threads busy, at the price of a second copy of the data.
_OVERLAP_ENTRIES = 2_000_000


@dataclass(frozen=True)
class Fold:
    """One split. Held-out rows have weight zero, so they are in none of its problems."""

    labels: Labels
    weights: Floats
    kept: SortedRows
    test: Indices


def make_fold(y: NDArray[Any], weights: Floats, class_weight: Any, split: tuple[Any, Any]) -> Fold:
    train, test = (np.arange(len(y))[part] for part in split)
    weights = weights * np.bincount(train, minlength=len(y))
    if not (weights.any() and len(test)):
        raise ValueError("A split of cv has no training rows of positive weight, or no test rows.")
    labels = encode_labels(y, weights, class_weight)
    return Fold(labels, weights, SortedRows.of(labels), test)


@dataclass(frozen=True)
class Cells:
    """The results, each of shape (Cs, gammas, folds). NaN marks a fit that time did not allow."""

    scores: Floats
    gaps: Floats
    fit_times: Floats
    score_times: Floats


class _SearchControl(Control):
    """Stops the solvers on every thread once one thread has failed or been interrupted."""

    def __init__(self, whole: Control, n_jobs: int | None, seconds: float) -> None:
        super().__init__(n_jobs, seconds)
        self.budget = self.threads  # The folds together keep to n_jobs.
        self._whole = whole
        self.cancelled = False

    def report(self, gap: float) -> None:
        if self.cancelled:
            raise InterruptedError("The search was cancelled.")
        self._whole.report(gap)

    def advance(self, steps: int = 1) -> None:
        self._whole.advance(steps)


def _finish(walks: list[Future[None]]) -> None:
    """Wait in short naps, since a signal that lands on another thread does not end a long one."""
    while walks:
        done, pending = wait(walks, timeout=0.05)
        for walk in done:
            walk.result()
        walks = list(pending)


class Search:
    """Fits and scores every cell. `template` is an SVC with the search's other arguments."""

    def __init__(
        self,
        template: SVC,
        data: tuple[Any, NDArray[Any], Floats],
        folds: list[Fold],
        scorer: Callable[..., float] | None,
    ) -> None:
        self._template, self._folds, self._scorer = template, folds, scorer
        self._X, self._y, self._weights = data
        self._rows = np.flatnonzero(self._weights)
        self._positions = np.cumsum(self._weights > 0) - 1  # Of each row among the solver's.
        self._weighted = bool(np.any(self._weights != 1))
        self._scoring = threading.Lock()  # A user's scorer need not be safe across threads.
        self._config = get_config()

    def run(self, Cs: Floats, gammas: Floats, whole: Control, seconds: float) -> Cells:
        """Spend at most `seconds`, reporting progress to `whole`."""
        self._order = np.argsort(Cs, kind="stable")
        self._Cs = Cs[self._order]
        self._cells = Cells(*np.full((4, len(Cs), len(gammas), len(self._folds)), np.nan))
        control = _SearchControl(whole, self._template.n_jobs, seconds)
        self._walkers = min(control.threads, len(self._folds))
        overlap = getattr(self._X, "size", math.inf) < _OVERLAP_ENTRIES
        overlap = overlap and not callable(self._template.kernel)
        # A larger gamma takes longer. Those go first, so that no thread idles long at the end;
        # against a deadline they go last, so that more cells finish.
        order = np.argsort(gammas if math.isfinite(seconds) else -gammas, kind="stable").tolist()
        with ThreadPoolExecutor(self._walkers) as threads:
            try:
                running: list[Future[None]] = []
                for g in order:
                    if control.expired():
                        break
                    started = self._start_gamma(threads, g, gammas[g], control, 2 if overlap else 1)
                    _finish(running if overlap else started)
                    running = started
                _finish(running)
            except BaseException:
                control.cancelled = True
                threads.shutdown(cancel_futures=True)
                raise
        return self._cells

    def _start_gamma(
        self, threads: ThreadPoolExecutor, g: int, gamma: float, control: Control, at_once: int
    ) -> list[Future[None]]:
        model = copy.copy(self._template)
        model.gamma, model.n_jobs = gamma, control.threads // self._walkers
        solver = model._open_solver(self._X, self._rows, self._weights, control)
        solver.share(self._walkers, at_once)
        seed: Future[Floats | None] = Future()
        return [
            threads.submit(self._walk, model, solver, g, f, seed) for f in range(len(self._folds))
        ]

    def _walk(
        self, model: SVC, solver: KernelSolver, g: int, f: int, seed: Future[Floats | None]
    ) -> None:
        """Fit and score one fold at each C.

        The first fold's first solution seeds the others, unless they reuse their kernel values.
        Then it would come a whole leg late, and they need its rows of the kernel anyway.
        """
        try:
            if solver.control.expired():
                return
            path = FoldPath(solver, self._folds[f].kept, self._positions, self._Cs, model.tol)
            steps = path.steps(seed.result() if f > 0 and not path.reuses_values else None)
            if f == 0 and not path.reuses_values:
                first = next(steps)
                seed.set_result(path.seed_from(first, len(self._y)))
                steps = itertools.chain([first], steps)
        finally:
            if f == 0 and not seed.done():
                seed.set_result(None)
        self._record(copy.copy(model), solver, g, f, steps)

    def _record(
        self, model: SVC, solver: KernelSolver, g: int, f: int, steps: Iterator[Step]
    ) -> None:
        fold, cells, control = self._folds[f], self._cells, solver.control
        model.classes_, model.class_weight_ = fold.labels.classes, fold.labels.class_weight
        test = _safe_indexing(self._X, fold.test)
        last, score, gap = None, math.nan, math.nan
        for c, step in zip(self._order, steps, strict=True):
            control.report(math.inf)
            if step.cut_short():
                return
            began = assembled = time.perf_counter()
            # A user's scorer may look at more than the predictions.
            if last is None or self._scorer is not None or not step.repeats(last):
                model.C = step.C
                ended, _ = model._assemble(self._X, solver, fold.kept, fold.weights, step.solved)
                assembled = time.perf_counter()
                score, gap = self._score(model, test, fold.test), ended.gap.max()
            cells.scores[c, g, f], cells.gaps[c, g, f], last = score, gap, step
            cells.fit_times[c, g, f] = step.seconds + assembled - began
            cells.score_times[c, g, f] = time.perf_counter() - assembled
            control.advance()
            if control.expired():
                return

    def _score(self, model: SVC, X: Any, rows: Indices) -> float:
        y, weights = self._y[rows], self._weights[rows]
        if self._weighted and not weights.any():
            return math.nan
        if self._scorer is None:
            return float(np.average(model.predict(X) == y, weights=weights))
        with self._scoring, config_context(**self._config):
            if self._weighted:
                try:
                    return float(self._scorer(model, X, y, sample_weight=weights))
                except TypeError as error:
                    # scikit-learn has no public way to ask whether a scorer takes weights.
                    if "sample_weight" not in str(error):
                        raise
            return float(self._scorer(model, X, y))

"""The fits behind SVCCV: for each gamma and fold, one walk up the values of C."""

import copy
import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import config_context, get_config
from sklearn.utils import _safe_indexing

from fastsvm._control import Control, Status
from fastsvm._inputs import Floats, Indices, Labels, encode_labels
from fastsvm.svm._one_vs_one import SortedRows
from fastsvm.svm._pair_problems import PairFits, c_form
from fastsvm.svm._pairs import PairBatch, pair_batches
from fastsvm.svm._smo import Iterate, KernelSolver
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


def _next_start(fits: PairFits, ratio: float) -> Iterate:
    """Scale a solution for `ratio` times its C, which keeps it feasible and its gradient known.

    The objective along the ray is s²q/2 − s·Σ|β|. Where few coefficients are bounded its least
    value is near s = 1, and the solution is better left as it is.
    """
    quadratic = fits.outcomes.quadratic
    mass = quadratic / 2 - fits.outcomes.objective
    factors = np.where(mass > quadratic * math.sqrt(ratio), ratio, 1.0)
    return fits.iterate.scaled(fits.problems.spread(factors))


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
        self._Cs = Cs
        self._cells = Cells(*np.full((4, len(Cs), len(gammas), len(self._folds)), np.nan))
        control = _SearchControl(whole, self._template.n_jobs, seconds)
        overlap = getattr(self._X, "size", math.inf) < _OVERLAP_ENTRIES
        overlap = overlap and not callable(self._template.kernel)
        # A larger gamma takes longer. Those go first, so that no thread idles long at the end;
        # against a deadline they go last, so that more cells finish.
        order = np.argsort(gammas if math.isfinite(seconds) else -gammas, kind="stable").tolist()
        with ThreadPoolExecutor(min(control.threads, len(self._folds))) as threads:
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
        model.gamma, model.cache_size = gamma, model.cache_size / at_once
        solver = model._open_solver(self._X, self._rows, self._weights, control)
        solver.share_among(len(self._folds))
        seed: Future[Floats | None] = Future()
        return [
            threads.submit(self._walk, model, solver, g, f, seed) for f in range(len(self._folds))
        ]

    def _walk(
        self, model: SVC, solver: KernelSolver, g: int, f: int, seed: Future[Floats | None]
    ) -> None:
        """Fit and score one fold at each C. The first fold's first solution seeds the others."""
        fold, model, cells = self._folds[f], copy.copy(model), self._cells
        model.classes_, model.class_weight_ = fold.labels.classes, fold.labels.class_weight
        try:
            test = _safe_indexing(self._X, fold.test)
            solutions = self._solutions(solver, fold, seed.result() if f else None)
            for c in np.argsort(self._Cs, kind="stable"):
                solver.control.report(math.inf)
                if solver.control.expired():
                    break
                start, model.C = time.perf_counter(), float(self._Cs[c])
                ended, _ = model._assemble(
                    self._X, solver, fold.kept, fold.weights, next(solutions)
                )
                if not seed.done():
                    seed.set_result(model._spread_coefficients() * model._orientation())
                if (ended.status == Status.MAX_TIME).any():
                    break
                middle = time.perf_counter()
                cells.scores[c, g, f] = self._score(model, test, fold.test)
                cells.gaps[c, g, f] = ended.gap.max()
                cells.fit_times[c, g, f] = middle - start
                cells.score_times[c, g, f] = time.perf_counter() - middle
                solver.control.advance()
        finally:
            if not seed.done():
                seed.set_result(None)

    def _solutions(
        self, solver: KernelSolver, fold: Fold, seed: Floats | None
    ) -> Iterator[list[tuple[PairBatch, PairFits]]]:
        """Yield the fold's solved pairs for each C, ascending."""
        if seed is not None and len(seed) != len(fold.labels.classes) - 1:
            seed = None
        batches = list(pair_batches(fold.kept.sizes))
        paths = [self._path(solver, fold.kept, batch, seed) for batch in batches]
        while True:
            yield [(batch, next(path)) for batch, path in zip(batches, paths, strict=True)]

    def _path(
        self, solver: KernelSolver, kept: SortedRows, batch: PairBatch, seed: Floats | None
    ) -> Iterator[PairFits]:
        rows = kept.rows[batch.rows]
        unit = c_form(batch, kept.weights[batch.rows], self._template.tol)
        unit = replace(unit, rows=self._positions[rows])
        iterate = Iterate.guess(unit, None if seed is None else seed[batch.outputs, rows])
        fits = None
        for C in np.sort(self._Cs):
            problems = replace(unit, lower=C * unit.lower, upper=C * unit.upper)
            if fits is not None:
                iterate = _next_start(fits, C / fits.bounds[0])
            outcomes = solver.solve(problems, iterate, fold=True)
            fits = PairFits(problems, iterate, outcomes, np.full(len(unit.tols), C))
            yield fits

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

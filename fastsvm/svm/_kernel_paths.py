"""What the searches over kernel machines supply to the one search: their grids and their walks."""

import copy
import itertools
import math
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier

from fastsvm._common.arguments import given, seed_of
from fastsvm._common.arrays import Floats, Labels
from fastsvm._common.folds import FoldLoop, Visit
from fastsvm._estimator.folds import Fold, Path
from fastsvm._estimator.inputs import check_reals, check_weights, encode_labels, weigh_labels
from fastsvm._estimator.search import grid_values
from fastsvm._solvers.kernel.frame import resolve_gamma
from fastsvm._solvers.kernel.functions import kind_of
from fastsvm._solvers.kernel.one_vs_one import SortedRows
from fastsvm._solvers.kernel.pair_problems import PairFits, c_form
from fastsvm._solvers.kernel.pairs import pair_batches
from fastsvm._solvers.kernel.path import FoldPath, Step, Unit
from fastsvm._solvers.kernel.regression import for_model, tube_form
from fastsvm._solvers.kernel.smo import KernelSolver, Problems, row_bounds
from fastsvm._solvers.kernel.stored import PairwiseMatrix
from fastsvm.svm._callables import in_blocks

_DEFAULT_CS = np.exp2(np.linspace(-4, 10, 8))
_DEFAULT_GAMMA_FACTORS = np.exp2(np.linspace(-6, 4, 6))
# With data of fewer entries than this, the next setting starts while the last one's folds finish.
# That keeps all threads busy, at the price of a second copy of the data.
_OVERLAP_ENTRIES = 2_000_000

# A fold's programmes, and a function that stores a step in its model and returns the largest gap.
_Programmes: TypeAlias = tuple[list[Unit], Callable[[Step], float]]


class _Scale(float):
    """gamma="scale" in a grid. Its value is that of all rows, and each fold finds its own."""


class _KernelPaths:
    """A `Family` whose folds share one solver for each fixed gamma. Subclasses pose programmes."""

    distances: PairwiseMatrix | None = None  # Among the rows of X, if several gammas share them.

    def __init__(
        self, template: Any, grid: dict[str, Any], X: Any, y: Any, sample_weight: ArrayLike | None
    ) -> None:
        """`grid` has C, and perhaps epsilon and gamma, as a search's arguments give them."""
        self.template = model = template
        self.X, self.y = model._check_training(X, y, y_numeric=not is_classifier(model))
        self.weights = check_weights(sample_weight, len(self.y))
        self.grid = grid | {"C": np.array(grid_values(grid["C"], _DEFAULT_CS), np.float64)}
        if "gamma" in grid:
            self.grid["gamma"] = self._gammas(grid["gamma"])
        small = getattr(self.X, "size", math.inf) < _OVERLAP_ENTRIES
        self.at_once = 2 if small and not callable(model.kernel) else 1
        self.in_turn = in_blocks(model, self.X)
        self._solvers: dict[float, KernelSolver] = {}  # The last gamma's.

    def _programmes(self, model: Any, solver: KernelSolver, f: int, fold: Fold) -> _Programmes:
        raise NotImplementedError

    def _gammas(self, asked: Any) -> Floats:
        kind = kind_of(self.template.kernel)
        if "gamma" not in kind.arguments:
            listed = asked if np.iterable(asked) else [1]
            return np.array([1.0 if isinstance(g, str) else g for g in listed], float)
        if not np.iterable(asked):
            factors = grid_values(asked, _DEFAULT_GAMMA_FACTORS)
            return resolve_gamma("scale", kind, self.X, self.weights) * factors
        types = [_Scale if gamma == "scale" else float for gamma in asked]
        values = (resolve_gamma(gamma, kind, self.X, self.weights) for gamma in asked)
        return np.array([make(value) for make, value in zip(types, values, strict=True)], object)

    def open(self, setting: dict[str, float], folds: list[Fold], loop: FoldLoop) -> Path:
        model = copy.copy(self.template)
        vars(model).update(setting, n_jobs=loop.threads // loop.walkers)
        if isinstance(model.gamma, _Scale):
            model.gamma = "scale"
        if model.gamma not in self._solvers:
            self._solvers.clear()
            if model.gamma != "scale" and len(folds) > 1:
                self._solvers[model.gamma] = self._solver(model, self.weights, loop, self.at_once)
        return partial(self._walk, model, self._solvers.get(model.gamma), loop, folds)

    def _solver(self, model: Any, weights: Floats, loop: FoldLoop, at_once: int) -> KernelSolver:
        solver = model._open_solver(self.X, np.flatnonzero(weights), weights, loop)
        gammas = np.array([solver.function.gamma])
        if self.distances is not None and self.distances.keep_digits(gammas, weights[None]):
            solver.read_from(self.distances.values, self.at_once)
        solver.share(loop.walkers, at_once)
        return solver

    def _walk(
        self, model: Any, shared: KernelSolver | None, loop: FoldLoop, folds: list[Fold], f: int
    ) -> Iterator[Visit]:
        """Start from nothing: another fold's solution has seen this one's held-out rows."""
        if loop.expired():
            return
        solver = shared or self._solver(model, folds[f].weights, loop, 0)
        model = copy.copy(model)
        units, store = self._programmes(model, solver, f, folds[f])
        steps = FoldPath(solver, units, np.sort(self.grid["C"])).steps()

        # Sigmoids come from further fits, which C may bound even where it does not bound this one.
        last, skips = None, loop.answers_only and not given(getattr(model, "probability", False))
        for step in itertools.takewhile(lambda step: not step.cut_short(), steps):
            model.C, began = step.C, time.perf_counter()
            if not (repeats := skips and last is not None and step.repeats(last)):
                gap = store(step)
            yield Visit(None if repeats else model, gap, step.seconds + time.perf_counter() - began)
            last = step


class PairPaths(_KernelPaths):
    """SVCCV's `Family`."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        model = self.template
        model.random_state = seed_of(model.random_state)  # No thread may draw from it.
        self._labels = encode_labels(self.y, self.weights, model.class_weight)
        row_bounds(self.grid["C"].max(), self._labels.weights)
        self._folds: list[tuple[Labels, SortedRows]] = []

    def _sorted(self, weights: Floats) -> tuple[Labels, SortedRows]:
        classes, codes = self._labels.classes, self._labels.codes
        labels = weigh_labels(classes, codes, weights, self.template.class_weight)
        return labels, SortedRows.of(labels)

    def open(self, setting: dict[str, float], folds: list[Fold], loop: FoldLoop) -> Path:
        self._folds = self._folds or [self._sorted(fold.weights) for fold in folds]
        return super().open(setting, folds, loop)

    def _programmes(self, model: Any, solver: KernelSolver, f: int, fold: Fold) -> _Programmes:
        labels, kept = self._folds[f]
        model.classes_, model.class_weight_ = labels.classes, labels.class_weight
        batches, positions = list(pair_batches(kept.sizes)), np.searchsorted(solver.rows, kept.rows)

        def guess(problems: Problems) -> Floats | None:
            return solver.linear_guess(problems, problems.linear[:, 0], None)

        def store(step: Step) -> float:
            pairs = model._pairs(solver, kept, fold.weights)
            for batch, solved in zip(batches, step.solved, strict=True):
                pairs.keep(batch, PairFits(*solved, np.full(len(batch.pairs), step.C)))
            model._store_pairs(self.X, pairs)
            return pairs.ended.gap.max()

        units = []
        for batch in batches:
            form = c_form(batch, kept.weights[batch.rows], model.tol, bool(model.fit_intercept))
            units.append(Unit(form._replace(rows=positions[batch.rows]), guess))
        return units, store


class TubePaths(_KernelPaths):
    """SVRCV's `Family`."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.y = check_reals(self.y, "y")
        row_bounds(self.grid["C"].max(), self.weights)

    def _programmes(self, model: Any, solver: KernelSolver, f: int, fold: Fold) -> _Programmes:
        rows, tube = np.flatnonzero(fold.weights), model._tube()
        positions = np.searchsorted(solver.rows, rows)
        form, units = tube_form(tube, positions, self.y[rows], fold.weights[rows], model.tol)

        def store(step: Step) -> float:
            (solved,) = step.solved
            outcomes = for_model(*solved, units)
            model._store_single(self.X, solver, rows, solved.iterate.coefficients, outcomes)
            return outcomes.gap[0]

        return [Unit(form, partial(tube.cold_guess, solver))], store

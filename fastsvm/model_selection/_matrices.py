"""The stored matrices that folds are solved on: one for all, or behind a pipeline one for each."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

from fastsvm._common.arrays import Floats, Indices, Matrix, canonical
from fastsvm._common.control import Control
from fastsvm._estimator.inputs import check_X
from fastsvm._estimator.plain import plain_rows
from fastsvm._solvers.kernel.frame import resolve_gamma
from fastsvm._solvers.kernel.functions import KernelFunction, kind_of
from fastsvm._solvers.kernel.stored import (
    PairwiseMatrix,
    ScaleGamma,
    StoredSolver,
    is_semidefinite,
    pairwise_matrix,
    suits_dense,
)
from fastsvm.model_selection._steps import (
    FittedSteps,
    ignores_y,
    only_standardises,
    repeats_splits,
    standardised,
)

# Rough nanoseconds: scikit-learn's own work on a fold; a stored value, made and read; a feature's
# share of a value in a fit's tiles and in the stored products, dense and sparse; copying a feature.
_FOLD, _STORE, _READ, _TILE, _PRODUCT, _SPARSE, _COPY = 1e6, 12.0, 4.0, 0.015, 0.015, 0.5, 2.0
# The share of its kernel matrix that an easy fit computes.
_TOUCHED = 0.3
# The width that is assumed of rows, such as texts, that only a pipeline turns into numbers.
_UNKNOWN_WIDTH = 100
# The values in one batch's matrices. Trades the processor's cache against calls into the core.
_BATCH_VALUES = 500_000


def require(condition: Any) -> None:
    """Give up sharing unless this holds. The caller then leaves the work to plain fits."""
    if not condition:
        raise LookupError("These folds need plain fits.")


class Fold(NamedTuple):
    y: Any  # Of all rows, as the user gave it.
    targets: NDArray[Any]  # The same as reals, or as positions among the classes.
    train: Indices
    test: Indices


def _costs(kernel: str, X: Matrix | None, n: int, n_train: int) -> tuple[float, float]:
    """Return what a stored matrix saves on a fold, even if its plain fit is easy, and its price."""
    kind, width, product = kind_of(kernel), _UNKNOWN_WIDTH if X is None else X.shape[1], _PRODUCT
    if X is not None and not suits_dense(X):
        width, product = X.nnz / n, _SPARSE if kind.metric.from_dots else math.inf
    elif not kind.metric.from_dots:
        product = _SPARSE
    values = _TOUCHED * n_train**2
    # A linear kernel's sums go through its weight vector.
    tiles = _TILE * width * (min(values, 100 * n_train) if kind.has_weights else values)
    reading = _READ * values * (0.3 if n_train >= n - 1 else 1)
    return _FOLD + _COPY * n * width + tiles - reading, n * n * (_STORE + product * width)


def _pairwise(model: Any, X: Matrix, gamma: float) -> PairwiseMatrix | None:
    function = KernelFunction.of(model.kernel, lambda: gamma, model.coef0, model.degree)
    return pairwise_matrix(X, function, bool(getattr(model, "fit_intercept", True)))


def _solver_on(model: Any, matrices: list[PairwiseMatrix]) -> StoredSolver:
    return StoredSolver(matrices, model._settings(), Control(model.n_jobs))


class SharedMatrix:
    """Of the user's checked rows, which all folds see alike."""

    most_folds = math.inf  # In a batch.

    def __init__(self, model: Any, X: Matrix) -> None:
        self._model, self._X = model, KernelFunction(model.kernel).core_rows(X)
        self.gamma_varies = "gamma" in kind_of(model.kernel).arguments and model.gamma == "scale"

    def pays(self, n_splits: int, rounds: int, n_train: int, cv: Any, n_jobs: int | None) -> bool:
        if self._model.kernel == "precomputed":
            return True
        saved, price = _costs(self._model.kernel, self._X, self._X.shape[0], n_train)
        return rounds * n_splits * saved > price

    @cached_property
    def allows_whole_start(self) -> bool:
        """Unless the problem is convex, it would let held-out rows choose a fold's solution."""
        if self._model.kernel == "precomputed":
            return is_semidefinite(self._X)
        return KernelFunction(self._model.kernel, coef0=self._model.coef0).definite

    @cached_property
    def _scale(self) -> ScaleGamma:
        return ScaleGamma(self._X, kind_of(self._model.kernel))

    @cached_property
    def _stored(self) -> Any:
        """The matrix and its solver. A failure is kept too, since each permutation would ask."""
        pairwise = _pairwise(self._model, self._X, 1.0)
        return pairwise and (pairwise, _solver_on(self._model, [pairwise]))

    def solver(self, folds: list[Fold], weights: Floats) -> StoredSolver:
        """Return a solver of these folds, given each one's row of weights."""
        require(self._stored)
        gamma, (pairwise, solver) = self._model.gamma, self._stored
        fixed = 1 / self._X.shape[1] if isinstance(gamma, str) else float(gamma)
        solver.gammas = self._scale(weights) if self.gamma_varies else np.full(len(folds), fixed)
        require(np.isfinite(solver.gammas).all() and pairwise.keep_digits(solver.gammas, weights))
        return solver


class FoldMatrices:
    """Of each fold's own rows, as the steps that were fitted on its training rows make them."""

    allows_whole_start = False  # It would need steps that have seen the held-out rows.
    gamma_varies = True

    def __init__(self, model: Any, pipeline: Pipeline, X: Any, n_rows: int) -> None:
        self._model, self._pipeline, self._X, self._n_rows = model, pipeline, X, n_rows
        self._numbers: Any = plain_rows({}, X, reset=True)
        is_array = type(self._numbers) is np.ndarray and self._numbers.dtype == np.float64
        self._quick = is_array and only_standardises(pipeline)
        self.most_folds = max(1, _BATCH_VALUES // n_rows**2)
        self._kept: dict[tuple[bytes, bytes], PairwiseMatrix] = {}
        self._most_kept = 0

    def pays(self, n_splits: int, rounds: int, n_train: int, cv: Any, n_jobs: int | None) -> bool:
        """Also decide whether to keep the first round's matrices for splits that come again."""
        n, n_folds = self._n_rows, rounds * n_splits
        room = self._model._settings().cache_bytes // (8 * n * n) - self.most_folds
        if rounds > 1 and n_splits <= room and repeats_splits(cv) and ignores_y(self._pipeline):
            self._most_kept = n_splits
        saved, price = _costs(self._model.kernel, self._numbers, n, n_train)
        if self._quick or self._most_kept:
            return n_folds * (saved + _FOLD) > (self._most_kept or n_folds) * price
        return n_jobs in (None, 1) and saved > price  # Processes fit the steps side by side.

    def _transformed(self, fold: Fold) -> Matrix:
        if self._quick:
            return standardised(self._numbers, fold.train)
        # Each row has one place in the matrix, but `fit_transform` may differ from `transform`.
        both = np.concatenate([fold.train, fold.test])
        require(np.bincount(both).max() == 1)
        X, y = _safe_indexing(self._X, fold.train), _safe_indexing(fold.y, fold.train)
        steps = FittedSteps.of(self._pipeline, X, y, {})
        train = check_X(self._model, steps.X, reset=True)
        test = check_X(self._model, steps.transform(_safe_indexing(self._X, fold.test)))
        require((train.shape[0], test.shape[0]) == (len(fold.train), len(fold.test)))
        places = np.zeros(self._n_rows, np.int64)
        places[both] = np.arange(len(both))
        if sp.issparse(train):
            return canonical(sp.vstack([train, sp.csr_array(test)], "csr")[places])
        return np.concatenate([train, test])[places]

    def _matrix(self, fold: Fold, weights: Floats) -> PairwiseMatrix:
        model, kind = self._model, kind_of(self._model.kernel)
        key = fold.train.tobytes(), fold.test.tobytes()
        if key in self._kept:
            return self._kept[key]
        X = self._transformed(fold)
        require(kind.metric.from_dots or suits_dense(X))
        gamma = resolve_gamma(model.gamma, kind, X, weights) if "gamma" in kind.arguments else 1.0
        matrix: Any = _pairwise(model, KernelFunction(model.kernel).core_rows(X), gamma)
        require(matrix and matrix.keep_digits(np.array([gamma]), weights[None]))
        if len(self._kept) < self._most_kept:
            self._kept[key] = matrix
        return matrix

    def solver(self, folds: list[Fold], weights: Floats) -> StoredSolver:
        """Return a solver of these folds, given each one's row of weights."""
        return _solver_on(self._model, list(map(self._matrix, folds, weights)))

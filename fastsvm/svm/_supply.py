"""The three ways in which kernel values reach a machine: from rows, a Gram matrix or a callable."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import OutlierMixin
from sklearn.utils import _safe_indexing, check_array, check_consistent_length
from sklearn.utils.validation import validate_data

from fastsvm._common.arguments import InvalidArgumentError
from fastsvm._common.arrays import Indices, Matrix, canonical, dense
from fastsvm._estimator.inputs import check_X, check_X_y
from fastsvm._solvers.kernel.expansion import Expansion
from fastsvm._solvers.kernel.functions import kernel_name


def count_rows(X: Any) -> int:
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


class FromRows:
    """The core computes the values."""

    pairwise = False

    def check_training(self, model: Any, X: Any, y: Any, **options: Any) -> tuple[Any, Any]:
        if not isinstance(model, OutlierMixin):
            return check_X_y(model, X, y, **options)
        return check_X(model, X, reset=True), y

    def for_solver(self, model: Any, X: Any) -> Matrix:
        return X

    def support(self, X: Any, rows: Indices) -> tuple[Matrix, Any]:
        """Return an expansion's `vectors` and `items`."""
        return X[rows], None

    def for_expansion(self, model: Any, X: Any, expansion: Expansion) -> Matrix:
        return check_X(model, X)


class _FromGram(FromRows):
    pairwise = True

    def check_training(self, model: Any, X: Any, y: Any, **options: Any) -> tuple[Any, Any]:
        if sp.issparse(X):
            raise InvalidArgumentError("Sparse precomputed kernels are not supported.")
        X, y = super().check_training(model, X, y, **options)
        if X.shape[0] != X.shape[1]:
            raise ValueError(
                "Precomputed matrix must be a square matrix. "
                f"Input is a {X.shape[0]}x{X.shape[1]} matrix."
            )
        return X, y

    def support(self, X: Any, rows: Indices) -> tuple[Matrix, Any]:
        return np.empty((0, 0)), None

    def for_expansion(self, model: Any, X: Any, expansion: Expansion) -> Matrix:
        return check_X(model, X, sparse=False)[:, expansion.support]


class _FromCallable(FromRows):
    """The rows can be anything, and stay as they are."""

    def check_training(self, model: Any, X: Any, y: Any, **options: Any) -> tuple[Any, Any]:
        if not isinstance(model, OutlierMixin):
            y = validate_data(model, y=y, **options)
            check_consistent_length(X, y)
        vars(model).pop("n_features_in_", None)
        if hasattr(X, "shape"):
            validate_data(model, X, skip_check_array=True)
        if not count_rows(X):
            raise ValueError("X has 0 samples; at least 1 is required.")
        return X, y

    def for_solver(self, model: Any, X: Any) -> Matrix:
        return self._call(model.kernel, X, X, (count_rows(X),) * 2)

    def support(self, X: Any, rows: Indices) -> tuple[Matrix, Any]:
        return np.empty((0, 0)), _safe_indexing(X.tocsr() if sp.issparse(X) else X, rows)

    def for_expansion(self, model: Any, X: Any, expansion: Expansion) -> Matrix:
        if not callable(model.kernel):
            raise ValueError("This model was fitted with a callable kernel; refit, or restore it.")
        if hasattr(X, "shape"):
            validate_data(model, X, reset=False, skip_check_array=True)
        shape = count_rows(X), len(expansion.support)
        return self._call(model.kernel, X, expansion.items, shape) if shape[1] else np.zeros(shape)

    def _call(self, kernel: Any, X: Any, Z: Any, shape: tuple[int, int]) -> Matrix:
        values = dense(kernel(X, Z))
        if values.shape != shape:
            raise ValueError(
                f"The callable kernel returned shape {values.shape}; expected {shape}."
            )
        return canonical(check_array(values, dtype=[np.float64, np.float32], input_name="kernel"))


_SUPPLIES = {"precomputed": _FromGram(), "callable": _FromCallable()}
_FROM_ROWS = FromRows()


def supply_of(kernel: Any) -> FromRows:
    """Take a `kernel` argument, checked or not, or a name from the kernel table."""
    return _SUPPLIES.get(kernel_name(kernel), _FROM_ROWS)

"""The three ways in which kernel values reach a machine: from rows, a Gram matrix or a callable."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import OutlierMixin
from sklearn.utils import _safe_indexing, check_array, check_consistent_length
from sklearn.utils.validation import validate_data

from fastsvm._common.arguments import InvalidArgumentError
from fastsvm._common.arrays import Indices, Matrix, canonical, dense
from fastsvm._common.device import on_host
from fastsvm._core import solvers
from fastsvm._estimator.inputs import check_X, check_X_y
from fastsvm._solvers.kernel.expansion import Expansion
from fastsvm._solvers.kernel.frame import by_rows
from fastsvm._solvers.kernel.functions import kernel_name
from fastsvm._solvers.kernel.hosted import HostedGram, HostedRows, needs_blocks


def count_rows(X: Any) -> int:
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


class FromRows:
    """The core computes the values."""

    pairwise = False

    def check_training(self, model: Any, X: Any, y: Any, **options: Any) -> tuple[Any, Any]:
        if not isinstance(model, OutlierMixin):
            X, y = check_X_y(model, on_host(X), y, **options)
        else:
            X = check_X(model, on_host(X), reset=True)
        return by_rows(X), y

    def in_blocks(self, model: Any, X: Any) -> bool:
        """Say whether a fit on these rows asks Python for values as it goes."""
        return False

    def for_solver(self, model: Any, X: Any) -> Matrix | HostedGram:
        return X

    def support(self, X: Any, rows: Indices) -> tuple[Matrix, Any]:
        """Return an expansion's `vectors` and `items`."""
        return X[rows], None

    def for_expansion(self, model: Any, X: Any, expansion: Expansion) -> Matrix:
        return check_X(model, on_host(X))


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
        return check_X(model, on_host(X), sparse=False)[:, expansion.support]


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

    def in_blocks(self, model: Any, X: Any) -> bool:
        return needs_blocks(count_rows(X) ** 2, model._settings().cache_bytes)

    def for_solver(self, model: Any, X: Any) -> Matrix | HostedGram:
        kernel, every = model.kernel, range(count_rows(X))
        if not self.in_blocks(model, X):
            return _checked(kernel(X, X), every, every)
        take = _row_taker(X)
        return HostedGram(lambda a, b: _checked(kernel(take(a), take(b)), a, b))

    def support(self, X: Any, rows: Indices) -> tuple[Matrix, Any]:
        return np.empty((0, 0)), _row_taker(X)(rows)

    def for_expansion(self, model: Any, X: Any, expansion: Expansion) -> Matrix | HostedRows:
        if not callable(model.kernel):
            raise ValueError("This model was fitted with a callable kernel; refit, or restore it.")
        if hasattr(X, "shape"):
            validate_data(model, X, reset=False, skip_check_array=True)
        kernel, items, support = model.kernel, expansion.items, expansion.support
        shape = count_rows(X), len(support)
        if not len(support):
            return np.zeros(shape)
        # A model that was too large to fit in one call needs no more memory to predict.
        if not (shape[0] and needs_blocks(max(shape[0] * shape[1], model.shape_fit_[0] ** 2))):
            return _checked(kernel(X, items), range(shape[0]), support)
        take = _row_taker(X)
        return HostedRows(lambda rows: _checked(kernel(take(rows), items), rows, support), shape)


def _row_taker(X: Any) -> Callable[[Indices], Any]:
    """Return a function that takes some rows, in a container of the same sort."""
    return partial(_safe_indexing, X.tocsr() if sp.issparse(X) else X)


def _checked(values: Any, rows: Any, training_rows: Any) -> Matrix:
    """Check what the callable returned for the rows with these numbers."""
    values, shape = dense(values), (len(rows), len(training_rows))
    if values.shape != shape:
        raise ValueError(
            f"The callable kernel returned shape {values.shape}; expected {shape}. kernel(A, B) "
            "must return a value for each row of A and each row of B, whichever rows it is given."
        )
    values = canonical(check_array(values, dtype=[np.float64, np.float32], ensure_all_finite=False))
    if not solvers.is_sound(values, True):
        i, j = np.unravel_index(np.argmin(np.isfinite(values)), shape)
        raise ValueError(
            f"The callable kernel returned {values[i, j]} for row {rows[i]} of X and training row "
            f"{training_rows[j]}. Its values must be finite, with no NaN."
        )
    return values


_SUPPLIES = {"precomputed": _FromGram(), "callable": _FromCallable()}
_FROM_ROWS = FromRows()


def supply_of(kernel: Any) -> FromRows:
    """Take a `kernel` argument, checked or not, or a name from the kernel table."""
    return _SUPPLIES.get(kernel_name(kernel), _FROM_ROWS)

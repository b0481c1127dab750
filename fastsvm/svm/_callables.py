"""A callable kernel: its rows, which can be anything and stay as they are, and its values."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import OutlierMixin
from sklearn.utils import _safe_indexing, check_array, check_consistent_length
from sklearn.utils.validation import validate_data

from fastsvm._common.arrays import Indices, Matrix, canonical, dense
from fastsvm._core import solvers
from fastsvm._solvers.kernel.expansion import Expansion
from fastsvm._solvers.kernel.hosted import HostedGram, HostedRows, needs_blocks


def count_rows(X: Any) -> int:
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def check_training(model: Any, X: Any, y: Any, **options: Any) -> tuple[Any, Any]:
    if not isinstance(model, OutlierMixin):
        y = validate_data(model, y=y, **options)
        check_consistent_length(X, y)
    vars(model).pop("n_features_in_", None)
    if hasattr(X, "shape"):
        validate_data(model, X, skip_check_array=True)
    if not count_rows(X):
        raise ValueError("X has 0 samples; at least 1 is required.")
    return X, y


def in_blocks(model: Any, X: Any) -> bool:
    """Say whether a fit on these rows asks Python for values as it goes."""
    return callable(model.kernel) and needs_blocks(
        count_rows(X) ** 2, model._settings().cache_bytes
    )


def training_values(model: Any, X: Any) -> Matrix | HostedGram:
    kernel, every = model.kernel, range(count_rows(X))
    if not in_blocks(model, X):
        return _checked(kernel(X, X), every, every)
    take = row_taker(X)
    return HostedGram(lambda a, b: _checked(kernel(take(a), take(b)), a, b))


def values_to_predict(model: Any, X: Any, expansion: Expansion) -> Matrix | HostedRows:
    """Return those of the rows of X against the support vectors."""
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
    take = row_taker(X)
    return HostedRows(lambda rows: _checked(kernel(take(rows), items), rows, support), shape)


def row_taker(X: Any) -> Callable[[Indices], Any]:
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

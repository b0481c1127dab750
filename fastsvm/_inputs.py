"""Checks and canonical forms of data: matrices, weights and class labels. Nothing is modified."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_array
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.int64]
# A 2-D float array or a canonical float CSR matrix: what the compiled core can borrow.
Matrix: TypeAlias = Any

_FLOAT_TYPES = [np.float64, np.float32]


def check_structure(X: Any) -> None:
    """Refuse a compressed sparse matrix whose indices would send compiled code out of bounds."""
    if not sp.issparse(X) or X.format not in ("csr", "csc") or X.ndim != 2:
        return
    major, minor = X.shape if X.format == "csr" else X.shape[::-1]
    starts = X.indptr
    sound = (
        len(starts) == major + 1
        and starts[0] == 0
        and starts[-1] <= len(X.indices) == len(X.data)
        and np.all(starts[1:] >= starts[:-1])
    )
    used = X.indices[: starts[-1]] if sound else ()
    if not sound or (len(used) and not 0 <= np.min(used) <= np.max(used) < minor):
        raise ValueError(f"The sparse matrix is corrupt: its indices do not fit shape {X.shape}.")


def canonical(X: Any) -> Matrix:
    """Return a checked float matrix in a form that the core borrows, copying only if it must."""
    if not sp.issparse(X):
        return np.require(X, requirements=["ALIGNED", "ENSUREARRAY"])
    # A new container, since SciPy caches its findings on the one that it inspects.
    view = type(X)(X.shape, dtype=X.dtype)
    index_type = np.promote_types(X.indices.dtype, X.indptr.dtype)
    view.data = np.require(X.data, requirements=["C", "A"])
    view.indices = np.require(X.indices, index_type, ["C", "A"])
    view.indptr = np.require(X.indptr, index_type, ["C", "A"])
    vars(view).pop("_has_canonical_format", None)
    vars(view).pop("_has_sorted_indices", None)
    if view.has_canonical_format:
        return view
    view = view.copy()
    view.sum_duplicates()
    if not np.isfinite(view.data).all():
        raise ValueError("Input X contains duplicate entries whose sum is infinity.")
    return view


def check_X(estimator: Any, X: Any, *, reset: bool = False, **options: Any) -> Matrix:
    """Validate dense or sparse rows. `options` go to scikit-learn's `check_array`."""
    check_structure(X)
    options = {"accept_sparse": "csr", "dtype": _FLOAT_TYPES} | options
    return canonical(validate_data(estimator, X, reset=reset, **options))


def check_X_y(
    estimator: Any, X: Any, y: Any, *, reset: bool = True, **options: Any
) -> tuple[Matrix, NDArray[Any]]:
    """Validate training rows and their targets, and record the features on the estimator."""
    check_structure(X)
    options = {"accept_sparse": "csr", "dtype": _FLOAT_TYPES} | options
    X, y = validate_data(estimator, X, y, reset=reset, **options)
    return canonical(X), y


def check_weights(sample_weight: ArrayLike | None, n_rows: int) -> Floats:
    """Return one finite, non-negative weight a row. Treat the result as read-only."""
    if sample_weight is None:
        return np.ones(n_rows)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, order="C", input_name="sample_weight"
    )
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}; expected ({n_rows},).")
    if weights.min() < 0:
        raise ValueError(f"sample_weight must not be negative; got {weights.min():g}.")
    if weights.max() > np.finfo(float).max / n_rows:
        raise ValueError(f"sample_weight is too large to sum in float64; got {weights.max():g}.")
    if not weights.any():
        raise ValueError("sample_weight is zero for every row; at least one weight must be above.")
    return weights


@dataclass(frozen=True)
class Labels:
    """Class labels as codes, with the weight that each row has in the objective."""

    classes: NDArray[Any]  # Sorted; only those with a positive sample weight.
    codes: Indices  # Positions in `classes`; -1 for a row of a class that left.
    class_weight: Floats  # One factor a class.
    weights: Floats  # Sample weight times class weight.


def encode_labels(y: NDArray[Any], sample_weight: Floats, class_weight: Any = None) -> Labels:
    """Encode the labels of at least two classes, counting a row of weight k as k copies."""
    if y.dtype.kind not in "iub":
        check_classification_targets(y)
    seen, codes = np.unique(y, return_inverse=True)
    totals = np.bincount(codes, sample_weight, len(seen))
    kept = totals > 0
    if kept.sum() < 2:
        raise ValueError(
            "The number of classes has to be greater than one; got 1 class"
            f"{'' if kept.all() else ' with a positive sample_weight'}: {seen[kept].tolist()[0]!r}."
        )
    factors = np.ones(len(seen))
    if isinstance(class_weight, Mapping):
        factors = _factors_from(class_weight, seen.tolist())
    elif class_weight == "balanced":
        factors[kept] = totals.sum() / (kept.sum() * totals[kept])
    positions = np.where(kept, np.cumsum(kept) - 1, -1).astype(np.int64)
    return Labels(seen[kept], positions[codes], factors[kept], sample_weight * factors[codes])


def _factors_from(class_weight: Mapping[Any, float], classes: list[Any]) -> Floats:
    unnamed = [label for label in classes if label not in class_weight]
    # A stray key is fine when every class is named, as in a fold that lacks a class.
    if unnamed and len(classes) - len(unnamed) != len(class_weight):
        stray = [key for key in class_weight if key not in classes]
        raise ValueError(
            f"The classes, {unnamed}, are not in class_weight, and its keys {stray} are not in y."
        )
    factors = np.array([class_weight.get(label, 1.0) for label in classes], dtype=np.float64)
    if not np.all(np.isfinite(factors) & (factors >= 0)):
        raise ValueError(f"class_weight must be finite and not negative; got {class_weight!r}.")
    return factors

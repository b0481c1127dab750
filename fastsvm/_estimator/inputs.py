"""Checks and canonical forms of data: matrices, weights and class labels. Nothing is modified."""

import math
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import assert_all_finite, check_array
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from fastsvm._common.arguments import COMMON_RULES, Rule
from fastsvm._common.arrays import Floats, Labels, Matrix, canonical, check_structure

_FLOAT_TYPES = [np.dtype(np.float64), np.dtype(np.float32)]
# Up to this size, a mask of X costs less than scikit-learn's validation.
_QUICK_CHECK_ENTRIES = 1 << 16
# A row's terms may add up to this, which leaves room for differences and sums of its results.
LARGEST_RESULT = 1e300


def _plain_rows(estimator: Any, X: Any, reset: bool) -> Matrix | None:
    """Check a small array quickly. None leaves it, and the wording of any error, to scikit-learn.

    Its validation takes many times as long as predicting a row.
    """
    state = vars(estimator)
    if not (
        type(X) is np.ndarray
        and X.ndim == 2
        and 0 < X.size <= _QUICK_CHECK_ENTRIES
        and X.dtype.kind in "fiub"
        and (reset or X.shape[1] == state.get("n_features_in_"))
        and "feature_names_in_" not in state
    ):
        return None
    rows = X if X.dtype in _FLOAT_TYPES and X.flags.aligned else X.astype(np.float64)
    if np.count_nonzero(np.isfinite(rows)) < rows.size:
        return None
    if reset:
        state["n_features_in_"] = X.shape[1]
    return rows


def check_X(estimator: Any, X: Any, *, reset: bool = False, **options: Any) -> Matrix:
    """Validate dense or sparse rows. `options` go to scikit-learn's `check_array`."""
    if (rows := _plain_rows(estimator, X, reset)) is not None:
        return rows
    check_structure(X)
    options = {"accept_sparse": "csr", "dtype": _FLOAT_TYPES} | options
    return canonical(validate_data(estimator, X, reset=reset, **options))


def _is_moderate(values: Any) -> bool:
    """Return whether the squares have a finite sum: one quick pass, which NaN fails too."""
    values = values.data if sp.issparse(values) else values
    if values.size > _QUICK_CHECK_ENTRIES and not values.flags.forc:
        return math.isfinite(np.einsum("ij,ij->", values, values))
    flat = values.ravel("K")
    return math.isfinite(flat.dot(flat))


@np.errstate(over="ignore", invalid="ignore")
def apply_to_rows(
    estimator: Any,
    X: Any,
    formula: Callable[[Matrix], Floats],
    sizes: Callable[[Matrix], Floats],
    **options: Any,
) -> Floats:
    """Validate `X` and return `formula(X)`, unless a row is too large for it.

    Whether a sum overflows depends on its order, and so on the batch and the container. So rows are
    judged by `sizes`: the same sums, of the terms' absolute values.
    """
    X = check_X(estimator, X, ensure_all_finite=False, **options)
    results = formula(X)
    if not (_is_moderate(X) and _is_moderate(results)):
        assert_all_finite(X, estimator_name=type(estimator).__name__, input_name="X")
        fits = (sizes(X) <= LARGEST_RESULT).reshape(len(results), -1).all(axis=1)
        if not fits.all():
            row = int(fits.argmin())
            raise ValueError(
                f"Row {row} of X, with a cell of magnitude {abs(X[[row]]).max():.3g}, is too large "
                f"for this {type(estimator).__name__} in float64. Scale or clip the features."
            )
    return results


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


def encode_labels(
    y: NDArray[Any], sample_weight: Floats, class_weight: Any = None, *, keep_pair: bool = False
) -> Labels:
    """Encode the labels of at least two classes, counting a row of weight k as k copies.

    A class without weight leaves. With `keep_pair`, one of only two stays, with a factor of 0 and a
    warning, and the caller must predict the other. Bagging draws such weights.
    """
    if y.dtype.kind not in "iub":
        check_classification_targets(y)
    seen, codes = np.unique(y, return_inverse=True)
    totals = np.bincount(codes, sample_weight, len(seen))
    weighty = totals > 0
    kept = weighty | (keep_pair and len(seen) == 2)
    if kept.sum() < 2:
        raise ValueError(
            "The number of classes has to be greater than one; got 1 class"
            f"{'' if kept.all() else ' with a positive sample_weight'}: {seen[kept].tolist()[0]!r}."
        )
    factors = np.ones(len(seen))
    if isinstance(class_weight, Mapping):
        factors = _factors_from(class_weight, seen.tolist())
    elif class_weight == "balanced":
        factors[weighty] = totals.sum() / (weighty.sum() * totals[weighty])
    factors *= weighty
    if keep_pair and kept.sum() == 2 and np.count_nonzero(factors) == 1:
        absent, present = seen[kept][np.argsort(factors[kept])].tolist()
        message = (
            f"Class {absent!r} has no weight, so the model predicts {present!r} for every row."
        )
        warnings.warn(message, UserWarning, stacklevel=4)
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


def check_arguments(estimator: Any, rules: Mapping[str, Rule]) -> None:
    """Check each argument that the estimator has against `rules` and the common rules."""
    arguments, owner = vars(estimator), type(estimator).__name__
    for name, rule in {**COMMON_RULES, **rules}.items():
        if name in arguments:
            rule.check(name, arguments[name], owner)

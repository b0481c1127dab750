"""Checks and canonical forms of data: matrices, weights and class labels. Nothing is modified."""

import functools
import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import assert_all_finite, check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from fastsvm._common.arguments import COMMON_RULES, Rule
from fastsvm._common.arrays import Floats, Indices, Labels, Matrix, canonical, check_structure
from fastsvm._common.dask_order import check_fixed_order
from fastsvm._common.device import on_host
from fastsvm._estimator.certify import warn_caller
from fastsvm._estimator.plain import plain_rows, plain_vector
from fastsvm._estimator.validation import own_class

_Formula = Callable[[Matrix], Floats]
_FLOAT_TYPES = [np.dtype(np.float64), np.dtype(np.float32)]
# A row's terms may add up to this, which leaves room for differences and sums of its results.
LARGEST_RESULT = 1e300


def check_X(
    estimator: Any, X: Any, *, reset: bool = False, sparse: bool = True, finite: bool = True
) -> Matrix:
    """Validate dense rows or, if allowed, sparse ones."""
    if (rows := plain_rows(estimator.__dict__, X, reset, sparse, finite)) is not None:
        return rows
    check_structure(X)
    check_fixed_order(X, "X")
    options = {"accept_sparse": sparse and "csr", "dtype": _FLOAT_TYPES}
    return canonical(validate_data(estimator, X, reset=reset, ensure_all_finite=finite, **options))


def _is_moderate(values: Any) -> bool:
    """Return whether the squares have a finite sum: one quick pass, which NaN fails too."""
    values = values if type(values) is np.ndarray else values.data
    if not values.flags.forc:
        return math.isfinite(np.einsum("ij,ij->", values, values))
    flat = values.ravel("K")
    return math.isfinite(flat.dot(flat))


@np.errstate(over="ignore", invalid="ignore")
def apply_to_checked(estimator: Any, X: Matrix, formula: _Formula, sizes: _Formula) -> Floats:
    """Return `formula(X)`, unless a row is not finite or is too large for it.

    Whether a sum overflows depends on its order, and so on the batch and the container. So rows are
    judged by `sizes`: the same sums, of the terms' absolute values.
    """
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
    options = {"accept_sparse": "csr", "dtype": _FLOAT_TYPES} | options
    if (targets := plain_vector(y, "fiubU")) is not None:
        rows = plain_rows(estimator.__dict__, X, reset, bool(options["accept_sparse"]))
        if rows is not None and rows.shape[0] == len(targets):
            return rows, targets
    check_structure(X)
    check_fixed_order(X, "X")
    check_fixed_order(y, "y")
    X, y = validate_data(estimator, X, y, reset=reset, **options)
    return canonical(X), y


def check_reals(values: ArrayLike, name: str) -> Floats:
    """Return finite numbers as a contiguous float64 array."""
    values = on_host(values)
    if (plain := plain_vector(values, "fiub")) is not None and len(plain):
        return plain.astype(np.float64, copy=False)
    check_fixed_order(values, name)
    return check_array(values, ensure_2d=False, dtype=np.float64, order="C", input_name=name)


def as_indicators(y: Any, name: str) -> Matrix | None:
    """Return a matrix of 0 and 1 with several columns as boolean CSR; None for one label a row."""
    shape = y.shape if hasattr(y, "shape") else np.asarray(y).shape
    if len(shape) != 2 or shape[1] < 2:
        return None
    check_structure(y)
    check_fixed_order(y, name)
    matrix = sp.csr_array(check_array(y, "csr", dtype=float, copy=True, input_name=name))
    matrix.sum_duplicates()
    if len(other := matrix.data[(matrix.data != 0) & (matrix.data != 1)]):
        raise ValueError(
            f"{name} is a matrix, so it must hold 0 or 1 for each label; got {other[0]:g}."
        )
    return matrix.astype(bool)


def _classes_and_codes(y: NDArray[Any]) -> tuple[NDArray[Any], Indices]:
    kind = y.dtype.kind
    whole = kind == "f" and np.abs(y).max() < 2**53 and (y == np.rint(y)).all()
    if not (kind in "iubU" or whole):
        check_classification_targets(y)
    ordered = np.sort(y)  # np.unique takes ten times as long on many rows of few classes.
    is_new = np.empty(len(y), bool)
    is_new[0], is_new[1:] = True, ordered[1:] != ordered[:-1]
    classes = ordered[is_new]
    return classes, classes.searchsorted(y).astype(np.int64, copy=False)


def check_weights(sample_weight: ArrayLike | None, n_rows: int) -> Floats:
    """Return one finite, non-negative weight a row. Treat the result as read-only."""
    if sample_weight is None:
        return np.ones(n_rows)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_reals(sample_weight, "sample_weight")
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}; expected ({n_rows},).")
    if weights.min() < 0:
        raise ValueError(f"sample_weight must not be negative; got {weights.min():g}.")
    if weights.max() > np.finfo(float).max / n_rows:
        raise ValueError(f"sample_weight is too large to sum in float64; got {weights.max():g}.")
    if not weights.any():
        raise ValueError("sample_weight is zero for every row; at least one weight must be above.")
    return weights


def encode_labels(y: NDArray[Any], sample_weight: Floats, class_weight: Any = None) -> Labels:
    """Encode the labels of at least two classes, counting a row of weight k as k copies.

    A class without weight stays, with a factor of 0: bagging draws such weights, and adds up its
    models' columns. If only one class has weight, this warns, and the caller must predict that one.
    """
    classes, codes = _classes_and_codes(y)
    if len(classes) < 2:
        raise ValueError(
            "The number of classes has to be greater than one; got 1 class: "
            f"{classes.tolist()[0]!r}."
        )
    return weigh_labels(classes, codes, sample_weight, class_weight)


def weigh_labels(
    classes: NDArray[Any], codes: Indices, sample_weight: Floats, class_weight: Any
) -> Labels:
    """Do so for labels that are encoded already. Unlike scikit-learn's checks, it suits threads."""
    totals, factors = np.bincount(codes, sample_weight, len(classes)), np.ones(len(classes))
    if class_weight is None and np.count_nonzero(totals) == len(classes):
        return Labels(classes, codes, factors, sample_weight.copy())
    weighty = totals > 0
    if isinstance(class_weight, Mapping):
        factors = _factors_from(class_weight, classes.tolist())
    elif class_weight == "balanced":
        factors[weighty] = totals.sum() / (weighty.sum() * totals[weighty])
    factors *= weighty
    if not factors.any():
        raise ValueError(
            f"class_weight is zero for every class that has rows of weight; got {class_weight!r}."
        )
    if np.count_nonzero(factors) == 1:
        absent, (present,) = classes[factors == 0].tolist(), classes[factors > 0].tolist()
        who = f"Class {absent[0]!r} has" if len(absent) == 1 else f"The classes {absent} have"
        warn_caller(f"{who} no weight, so the model predicts {present!r} for every row.")
    return Labels(classes, codes, factors, sample_weight * factors[codes])


def codes_among(classes: NDArray[Any], y: ArrayLike, n_rows: int) -> Indices:
    """Return the position of each label among a fitted model's classes."""
    labels = column_or_1d(on_host(y))
    if len(labels) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but y has {len(labels)}.")
    positions = {label: k for k, label in enumerate(classes.tolist())}
    try:
        return np.array([positions[label] for label in labels.tolist()], np.int64)
    except KeyError as error:
        raise ValueError(f"y has the label {error}, which is not among classes_.") from None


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


@functools.cache
def default_arguments(kind: type) -> dict[str, Any]:
    """Return the defaults of the class of fastsvm's that `kind` is or extends."""
    return {name: p.default for name, p in inspect.signature(own_class(kind)).parameters.items()}


def check_arguments(estimator: Any, rules: Mapping[str, Rule]) -> None:
    """Check each argument that is not at its default against `rules` or the common rules."""
    given = estimator.__dict__
    for name, default in default_arguments(estimator.__class__).items():
        value = given.get(name, default)
        if value is not default and (rule := rules.get(name) or COMMON_RULES.get(name)):
            rule.check(name, value, type(estimator).__name__)

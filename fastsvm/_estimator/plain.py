"""The quick check of plain input, since scikit-learn's takes many times as long as a prediction.

None leaves the input, and the wording of any error or warning, to scikit-learn.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from fastsvm._common.arrays import Matrix, own_container
from fastsvm._core import solvers

# A larger frame is worth scikit-learn's look at its columns, which may be sparse.
_LARGEST_FRAME = 1 << 20
_TABLES = ("pandas", "polars")


def _is_of_table(value: Any, name: str) -> bool:
    kind = type(value)
    return kind.__name__ == name and kind.__module__.startswith(_TABLES)


def _listed(values: list[Any]) -> NDArray[Any] | None:
    try:
        return np.asarray(values)
    except (ValueError, TypeError):
        return None


def _columns(X: Any, fitted: NDArray[Any] | None) -> list[str] | None:
    """Return a frame's names, which are none if they are integers; None if they need a look."""
    names = X.columns if type(X.columns) is list else np.asarray(X.columns).tolist()
    if fitted is not None and names == fitted.tolist():
        return names
    kinds = set(map(type, names))
    if kinds == {str} and len(set(names)) == len(names):
        return names
    return [] if kinds == {int} else None


def plain_rows(
    state: dict[str, Any], X: Any, reset: bool, sparse: bool = True, finite: bool = True
) -> Matrix | None:
    """Check an array, a list, a CSR matrix or a frame against a model's state, or `reset` that."""
    kind, fitted = type(X), state.get("feature_names_in_")
    names: list[str] | None = []
    if kind is sp.csr_matrix or kind is sp.csr_array:
        if not sparse:
            return None
        X = own_container(X)
        X.has_canonical_format = True
        if X.data.dtype.kind in "iub":
            X.data = X.data.astype(np.float64)
    else:
        if kind is list:
            X = _listed(X)
        elif kind is not np.ndarray:
            if not _is_of_table(X, "DataFrame") or X.shape[0] * X.shape[1] > _LARGEST_FRAME:
                return None
            names, X = _columns(X, fitted), X.to_numpy()
        if X is None or names is None or (dtype := X.dtype).kind not in "fiub":
            return None
        if dtype.char not in "df" or not dtype.isnative:
            X = X.astype(np.float64)
    shape = X.shape
    if len(shape) != 2 or 0 in shape or not solvers.is_sound(X, finite):
        return None
    if not reset:
        same_names = not names if fitted is None else names == fitted.tolist()
        return X if same_names and shape[1] == state.get("n_features_in_") else None
    state["n_features_in_"] = shape[1]
    state.pop("feature_names_in_", None)
    if names:
        state["feature_names_in_"] = np.array(names, dtype=object)
    return X


def plain_vector(values: Any, kinds: str) -> NDArray[Any] | None:
    """Return a flat array of one of these kinds of type, without NaN or infinity."""
    if type(values) is list:
        values = _listed(values)
    elif _is_of_table(values, "Series") and isinstance(values.dtype, np.dtype):
        values = values.to_numpy()
    if type(values) is not np.ndarray or values.ndim != 1 or values.dtype.kind not in kinds:
        return None
    if values.dtype.kind == "f" and not solvers.is_sound(values[None], True):
        return None
    return np.ascontiguousarray(values)

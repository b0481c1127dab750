"""Export to ONNX, checked against the model. Only this module works without the `onnx` extra."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import Pipeline, make_pipeline

from fastsvm._common.arrays import dense, row_blocks
from fastsvm.io._model.codec import ESTIMATORS

# The oldest opsets that all supported versions of skl2onnx and onnxruntime cover well.
_OPSETS = {"": 18, "ai.onnx.ml": 3}
# The allowed difference, relative to an output's largest value. Our part of a graph is float64,
# but the steps before it round in the input's type, and not as NumPy does.
_TOLERANCES = {np.dtype(np.float32): 1e-4, np.dtype(np.float64): 1e-6}
# Rows checked at a time, since a graph holds the kernel values of all its rows at once.
_BATCH_ROWS = 256
# Fewer, if they are so wide that they would have more entries than this.
_BATCH_ENTRIES = 1 << 22


def register_onnx_converters() -> None:
    """Tell skl2onnx about fastsvm's estimators, for those who call skl2onnx themselves.

    `to_onnx` does this, and also checks the result.
    """
    try:
        import onnxruntime  # noqa: F401
        import skl2onnx  # noqa: F401
    except ImportError as error:
        raise ImportError(
            "ONNX export needs onnxruntime, skl2onnx and a scikit-learn that skl2onnx supports. "
            f"Install fastsvm with its `onnx` extra. The cause: {error}"
        ) from error
    from fastsvm.io._onnx.converters import register

    register()


def to_onnx(model: Any, X_sample: Any) -> Any:
    """Convert a fitted estimator, or a Pipeline that holds one, to a checked ONNX graph.

    Parameters
    ----------
    model : estimator or Pipeline
        Other steps of a pipeline need a converter in skl2onnx.
    X_sample : array-like or sparse matrix of shape (n_samples, n_features)
        Rows on which onnxruntime must agree with the model. The graph's input, "X", is float32 if
        they are, else float64. A DataFrame for a pipeline that starts with a ColumnTransformer
        gives one input a column instead. For a text vectorizer, the sample is a list of strings.

    Returns
    -------
    onnx.ModelProto
        A regressor's output is "variable". The others have "label", then "probabilities" if the
        model has ``predict_proba``, and otherwise "scores", which is ``decision_function``.

    Raises
    ------
    ValueError
        If a step or a callable kernel cannot be exported, or the graph and the model disagree.
    """
    register_onnx_converters()
    steps = list(_steps(model))
    by_name = hasattr(X_sample, "iloc") and isinstance(steps[0], ColumnTransformer)
    if sp.issparse(X_sample):
        X_sample = X_sample.tocsr()
    elif isinstance(steps[0], CountVectorizer):
        X_sample = np.asarray(X_sample, object)
    elif not hasattr(X_sample, "columns"):
        X_sample = np.asarray(X_sample)
    ndim = 1 if isinstance(steps[0], CountVectorizer) else 2
    if len(X_sample.shape) != ndim or X_sample.shape[0] == 0:
        raise ValueError(
            f"X_sample must be {ndim}-D with at least one row; got shape {X_sample.shape}."
        )
    expected = _expected_outputs(model, X_sample)

    def attempt(count: int) -> tuple[Any, list[NDArray[Any]]]:
        first_row = X_sample[:1] if by_name else _as_tensor(X_sample[:1])
        graph = _convert(steps, count, first_row, type(model).__name__)
        return graph, _run(graph, X_sample, by_name)

    try:
        graph, results = attempt(len(steps))
    except Exception as error:  # skl2onnx and onnxruntime have no base class for their errors.
        step = type(steps[_first_failure(attempt, len(steps))]).__name__
        raise ValueError(f"The step {step} cannot be exported to ONNX: {error}") from error
    for (method, wanted), got in zip(expected, results, strict=False):
        # skl2onnx's wrappers give a two-class score s as the columns −s and s.
        paired = method == "decision_function" and wanted.ndim == 1
        _compare(method, wanted, got[:, -1] if paired else got)
    return graph


def _convert(steps: list[Any], count: int, first_row: Any, name: str) -> Any:
    """Convert the first `count` steps."""
    import skl2onnx
    from skl2onnx.algebra.type_helper import guess_initial_types

    from fastsvm.io._onnx import steps as foreign

    options = {id(step): {"transform": True} for step in steps[:-1] if _is_ours(step)}
    # skl2onnx cannot take a step that is "passthrough".
    flat = make_pipeline(*steps[:count]) if count > 1 else steps[0]
    return skl2onnx.convert_sklearn(
        flat,
        name,
        guess_initial_types(first_row, None),
        options=options | foreign.options(steps, ours=_is_ours(steps[-1])),
        target_opset=_OPSETS,
        custom_conversion_functions=foreign.CONVERTERS,
    )


def _first_failure(attempt: Callable[[int], Any], n_steps: int) -> int:
    """Return the position of the step with which a failing pipeline starts to fail."""
    for count in range(1, n_steps):
        try:
            attempt(count)
        except Exception:
            return count - 1
    return n_steps - 1


def _is_ours(step: Any) -> bool:
    return type(step) in ESTIMATORS.values()


def _steps(model: Any) -> Iterator[Any]:
    if not isinstance(model, Pipeline):
        yield model
        return
    for _, step in model.steps:
        if step not in (None, "passthrough"):
            yield from _steps(step)


def _expected_outputs(model: Any, X: Any) -> list[tuple[str, NDArray[Any]]]:
    """Return the methods that the graph's outputs stand for, in order, with their results."""
    methods = ["predict" if hasattr(model, "predict") else "transform"]
    methods += [name for name in ("predict_proba", "decision_function") if hasattr(model, name)]
    return [(name, np.asarray(getattr(model, name)(X))) for name in methods[:2]]


def _as_tensor(rows: Any) -> NDArray[Any]:
    if len(rows.shape) == 1:  # Texts.
        return np.asarray(rows)[:, None]
    rows = dense(rows)
    return rows if rows.dtype == np.float32 else rows.astype(np.float64)


def _run(graph: Any, X: Any, by_name: bool) -> list[NDArray[Any]]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3  # It would warn of the unused constants that skl2onnx leaves.
    session = onnxruntime.InferenceSession(
        graph.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    names, results = [entry.name for entry in session.get_inputs()], []
    n_rows, width = X.shape[0], math.prod(X.shape[1:])
    for rows in row_blocks(n_rows, width, min(_BATCH_ENTRIES, _BATCH_ROWS * width)):
        batch = X[rows]
        tensors = (
            [batch[[name]].to_numpy() for name in X.columns] if by_name else [_as_tensor(batch)]
        )
        results.append(session.run(None, dict(zip(names, tensors, strict=True))))
    return [np.concatenate(parts) for parts in zip(*results, strict=True)]


def _compare(method: str, wanted: NDArray[Any], got: NDArray[Any]) -> None:
    wanted, got = wanted.reshape(len(wanted), -1), got.reshape(len(got), -1)
    if wanted.shape != got.shape:
        raise ValueError(f"The ONNX graph gives shape {got.shape}, but {method} {wanted.shape}.")
    if got.dtype in _TOLERANCES:
        wrong = ~(np.abs(got - wanted) <= _TOLERANCES[got.dtype] * np.abs(wanted).max())
    else:
        wrong = got != wanted
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        raise ValueError(
            f"The ONNX graph disagrees with {method} on {wrong.any(axis=1).sum()} of {len(got)} "
            f"sample rows; on row {row} it gives {got[row, column]} for {wanted[row, column]}. "
            "If the sample is float32, pass it as float64 to get a float64 graph."
        )

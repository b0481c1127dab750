"""Transformers of numbers: scalers, projections and other maps of features."""

from typing import Any

import numpy as np
import scipy.sparse as sp
import sklearn
from sklearn import decomposition, preprocessing, random_projection
from sklearn.kernel_approximation import Nystroem

from fastsvm.io._onnx.graph import Graph
from fastsvm.io._onnx.kernels import kernel_values
from fastsvm.io._onnx.proved import TRANSFORMERS, proved
from fastsvm.io._onnx.table import Table

SKLEARN_VERSION = tuple(map(int, sklearn.__version__.split(".")[:2]))


def _shift_and_scale(rows: Table, x: str, centre: Any, scale: Any) -> str:
    """Take scikit-learn's own steps and roundings, which matter in float32 far from zero."""
    graph = rows.graph
    if centre is not None:
        x = graph.rounded(graph.op("Sub", x, centre), rows.dtype)
    if scale is None:
        return x
    return graph.op("Mul", x, 1 / scale) if sp.issparse(rows.sample) else graph.op("Div", x, scale)


@proved(TRANSFORMERS, preprocessing.StandardScaler, free="copy with_mean with_std", exact=True)
def _standard(graph: Graph, step: Any, rows: Table) -> str:
    return _standardised(step, rows, rows.numbers())


def _standardised(scaler: Any, rows: Table, x: str) -> str:
    # From 1.8 on, the statistics are rounded to a dense input's type before they are applied.
    held = rows.dtype if SKLEARN_VERSION >= (1, 8) and not sp.issparse(rows.sample) else np.float64
    centre = scaler.mean_.astype(held) if scaler.with_mean else None
    scale = scaler.scale_.astype(held) if scaler.with_std else None
    return _shift_and_scale(rows, x, centre, scale)


@proved(
    TRANSFORMERS,
    preprocessing.RobustScaler,
    free="copy with_centering with_scaling quantile_range unit_variance",
    exact=True,
)
def _robust(graph: Graph, step: Any, rows: Table) -> str:
    centre = step.center_ if step.with_centering and not sp.issparse(rows.sample) else None
    scale = step.scale_ if step.with_scaling else None
    return _shift_and_scale(rows, rows.numbers(), centre, scale)


@proved(TRANSFORMERS, preprocessing.MaxAbsScaler, free="copy clip", exact=True)
def _max_abs(graph: Graph, step: Any, rows: Table) -> str:
    x = _shift_and_scale(rows, rows.numbers(), None, step.scale_)
    return graph.clip(x, -1, 1) if getattr(step, "clip", False) else x


@proved(TRANSFORMERS, preprocessing.MinMaxScaler, free="copy clip feature_range", exact=True)
def _min_max(graph: Graph, step: Any, rows: Table) -> str:
    x = graph.rounded(graph.op("Mul", rows.numbers(), step.scale_), rows.dtype)
    x = graph.op("Add", x, step.min_)
    return graph.clip(x, *step.feature_range) if step.clip else x


def unit_rows(graph: Graph, x: str, norm: str, least: float = 0.0) -> str:
    """Divide each row by its norm, unless that is at most `least`."""
    if norm == "l2":
        size = graph.op("Sqrt", graph.squares(x))
    else:
        size = graph.op("ReduceSum" if norm == "l1" else "ReduceMax", graph.op("Abs", x), [1])
    return graph.op("Div", x, graph.op("Where", graph.op("Greater", size, least), size, 1.0))


@proved(TRANSFORMERS, preprocessing.Normalizer, free="copy", norm=("l1", "max"))
def _normalise(graph: Graph, step: Any, rows: Table) -> str:
    least = 0.0 if sp.issparse(rows.sample) else 10 * np.finfo(rows.dtype).eps
    return unit_rows(graph, rows.numbers(), step.norm, float(least))


@proved(TRANSFORMERS, preprocessing.PowerTransformer, free="copy standardize", method=("box-cox",))
def _power(graph: Graph, step: Any, rows: Table) -> str:
    x, powers = rows.numbers(), step.lambdas_.astype(float)
    if step.method == "box-cox":
        y = _box_cox(graph, graph.op("Log", x), powers)
    else:
        logs = _log1p(graph, graph.op("Abs", x))
        negative = graph.op("Neg", _box_cox(graph, logs, 2 - powers))
        y = graph.op("Where", graph.op("Less", x, 0.0), negative, _box_cox(graph, logs, powers))
    return (
        _standardised(step._scaler, rows, graph.rounded(y, rows.dtype)) if step.standardize else y
    )


def _log1p(graph: Graph, x: str) -> str:
    """Return log(1 + x), corrected for what the sum rounds away."""
    total = graph.op("Add", x, 1.0)
    lost = graph.op("Sub", x, graph.op("Sub", total, 1.0))
    return graph.op("Add", graph.op("Log", total), graph.op("Div", lost, total))


def _box_cox(graph: Graph, logs: str, powers: Any) -> str:
    """Return (eᵘ − 1) / λ for u = λ log x, as tanh(u / 2) (eᵘ + 1) / λ, which cancels no digits."""
    powers = np.where(powers == 0, 1e-100, powers)
    u = graph.op("Mul", logs, powers)
    half = graph.op("Tanh", graph.op("Mul", u, 0.5))
    return graph.op("Div", graph.op("Mul", half, graph.op("Add", graph.op("Exp", u), 1.0)), powers)


@proved(
    TRANSFORMERS,
    preprocessing.PolynomialFeatures,
    free="degree interaction_only include_bias order",
)
def _polynomial(graph: Graph, step: Any, rows: Table) -> str:
    x, powers = rows.numbers(), step.powers_
    padded = graph.stack([x, graph.fill(x, 1)])
    # Each product lists its factors' columns, and is filled up with the column of ones.
    factors = np.full((len(powers), max(1, powers.sum(axis=1).max())), rows.width)
    for listed, exponents in zip(factors, powers, strict=True):
        listed[: exponents.sum()] = np.repeat(np.arange(rows.width), exponents)
    product = graph.columns(padded, factors[:, 0])
    for columns in factors.T[1:]:
        product = graph.op("Mul", product, graph.columns(padded, columns))
    return product


_SVD = "n_components tol n_oversamples power_iteration_normalizer random_state"


@proved(
    TRANSFORMERS,
    decomposition.PCA,
    decomposition.IncrementalPCA,
    free=f"{_SVD} copy whiten svd_solver iterated_power batch_size",
)
def _principal_components(graph: Graph, step: Any, rows: Table) -> str:
    axes = step.components_.astype(float)
    if step.whiten:
        spread = np.sqrt(step.explained_variance_)
        axes = axes / np.maximum(spread, np.finfo(spread.dtype).eps)[:, None]
    return graph.products(graph.op("Sub", rows.numbers(), step.mean_), axes)


@proved(TRANSFORMERS, decomposition.TruncatedSVD, free=f"{_SVD} algorithm n_iter")
@proved(
    TRANSFORMERS,
    random_projection.GaussianRandomProjection,
    random_projection.SparseRandomProjection,
    free="n_components density dense_output random_state",
)
def _project(graph: Graph, step: Any, rows: Table) -> str:
    return graph.products(rows.numbers(), step.components_)


@proved(
    TRANSFORMERS,
    Nystroem,
    free="gamma coef0 degree n_components random_state n_jobs",
    kernel=("linear", "poly", "sigmoid", "laplacian"),
)
def _nystroem(graph: Graph, step: Any, rows: Table) -> str:
    gamma = 1 / rows.width if step.gamma is None else float(step.gamma)
    coef0 = 1.0 if step.coef0 is None else float(step.coef0)
    degree = 3 if step.degree is None else step.degree
    vectors = step.components_.astype(float)
    values = kernel_values(graph, rows.numbers(), vectors, step.kernel, gamma, coef0, degree)
    return graph.products(values, step.normalization_)

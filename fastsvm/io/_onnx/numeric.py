"""Transformers of numbers: scalers, projections and other maps of features."""

from typing import Any

import numpy as np
import scipy.sparse as sp
import sklearn
from scipy.special import ndtri
from sklearn import decomposition, preprocessing, random_projection
from sklearn.kernel_approximation import Nystroem
from sklearn.neighbors import NeighborhoodComponentsAnalysis

from fastsvm.io._onnx.graph import Graph
from fastsvm.io._onnx.kernels import kernel_values
from fastsvm.io._onnx.proved import TRANSFORMERS, proved
from fastsvm.io._onnx.table import Table

SKLEARN_VERSION = tuple(map(int, sklearn.__version__.split(".")[:2]))
# QuantileTransformer's margin at both ends of a normal output.
_LEAST_QUANTILE = 1e-7
_KERNELS = "linear", "rbf", "poly", "sigmoid", "laplacian"


def _shift_and_scale(rows: Table, x: str, centre: Any, scale: Any) -> str:
    """Take scikit-learn's own steps and roundings, so that later thresholds see the same bits."""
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


def exceeds(rows: Table, threshold: float) -> str:
    """Return 1 where a value is above the threshold. NumPy compares float32 rows in float32."""
    graph = rows.graph
    bound = np.asarray(threshold, np.result_type(rows.dtype, threshold)).astype(float)
    return graph.number(graph.op("Greater", rows.numbers(), bound))


@proved(TRANSFORMERS, preprocessing.Binarizer, free="copy threshold", exact=True)
def _binarise(graph: Graph, step: Any, rows: Table) -> str:
    return exceeds(rows, step.threshold)


@proved(
    TRANSFORMERS,
    preprocessing.KBinsDiscretizer,
    free="n_bins strategy quantile_method subsample random_state",
    encode=("onehot-dense", "ordinal"),
    exact=True,
)
def _discretise(graph: Graph, step: Any, rows: Table) -> str:
    x = rows.exact_numbers() if step.strategy == "quantile" else rows.numbers()
    bins = graph.search(x, [edges[1:-1] for edges in step.bin_edges_])
    if step.encode == "ordinal":
        return graph.number(bins)
    owners = np.repeat(np.arange(rows.width), step.n_bins_)
    ranks = np.concatenate([np.arange(count) for count in step.n_bins_])
    return graph.number(graph.op("Equal", graph.columns(bins, owners), ranks))


@proved(
    TRANSFORMERS,
    preprocessing.QuantileTransformer,
    free="copy n_quantiles subsample random_state",
    output_distribution=("normal",),
)
def _quantiles(graph: Graph, step: Any, rows: Table) -> str:
    if sp.issparse(rows.sample):
        raise ValueError("it treats sparse rows otherwise than dense ones. Give it dense rows.")
    knots, ranks = step.quantiles_.T, np.tile(step.references_, (rows.width, 1))
    x = rows.exact_numbers() if np.any(np.diff(knots) == 0) else rows.numbers()
    # A repeated quantile has a range of ranks. Coming from both sides finds its middle.
    upper = graph.interpolate(x, knots, ranks)
    lower = graph.interpolate(graph.op("Neg", x), -knots[:, ::-1], ranks[:, ::-1])
    dtype, normal = rows.dtype, step.output_distribution == "normal"
    rank = graph.rounded(graph.mean([upper, lower]), dtype)
    if normal:
        margin = np.asarray(_LEAST_QUANTILE, dtype)
        high = graph.op("Greater", graph.rounded(graph.op("Add", x, margin), dtype), knots[:, -1])
        low = graph.op("Less", graph.rounded(graph.op("Sub", x, margin), dtype), knots[:, 0])
    else:
        high, low = graph.op("Equal", x, knots[:, -1]), graph.op("Equal", x, knots[:, 0])
    rank = graph.op("Where", low, 0.0, graph.op("Where", high, 1.0, rank))
    return _normal_quantile(graph, rank) if normal else rank


def _normal_quantile(graph: Graph, p: str) -> str:
    """ONNX lacks Φ⁻¹. As a function of √(−log p), a polynomial matches it to 1e-10."""
    below = graph.op("Less", p, 0.5)
    tail = graph.clip(graph.op("Where", below, p, graph.op("Sub", 1.0, p)), _LEAST_QUANTILE, 0.5)
    domain = np.sqrt(-np.log([0.5, _LEAST_QUANTILE]))
    series = np.polynomial.Chebyshev.interpolate(lambda t: ndtri(np.exp(-t * t)), 24, domain)
    offset, factor = series.mapparms()
    root = graph.op("Sqrt", graph.op("Neg", graph.op("Log", tail)))
    t = graph.op("Add", graph.op("Mul", root, factor), offset)
    highest, *others = np.polynomial.chebyshev.cheb2poly(series.coef)[::-1]
    value = graph.constant(highest)
    for coefficient in others:
        value = graph.op("Add", graph.op("Mul", value, t), coefficient)
    return graph.op("Where", below, value, graph.op("Neg", value))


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
@proved(
    TRANSFORMERS, NeighborhoodComponentsAnalysis, free="n_components init max_iter tol random_state"
)
def _project(graph: Graph, step: Any, rows: Table) -> str:
    return graph.products(rows.numbers(), step.components_)


def _kernel(graph: Graph, step: Any, rows: Table, vectors: Any) -> str:
    gamma = 1 / rows.width if step.gamma is None else float(step.gamma)
    coef0 = 1.0 if step.coef0 is None else float(step.coef0)
    degree = 3 if step.degree is None else step.degree
    vectors = vectors.astype(float)
    return kernel_values(graph, rows.numbers(), vectors, step.kernel, gamma, coef0, degree)


@proved(
    TRANSFORMERS,
    Nystroem,
    free="gamma coef0 degree n_components random_state n_jobs",
    kernel=_KERNELS,
)
def _nystroem(graph: Graph, step: Any, rows: Table) -> str:
    return graph.products(_kernel(graph, step, rows, step.components_), step.normalization_)


def _centred(graph: Graph, values: str, centerer: Any) -> str:
    own = graph.op("Div", graph.sum(values), float(len(centerer.K_fit_rows_)))
    others = centerer.K_fit_rows_.astype(float) - centerer.K_fit_all_
    return graph.op("Sub", graph.op("Sub", values, others), own)


@proved(TRANSFORMERS, preprocessing.KernelCenterer)
def _centre_kernel(graph: Graph, step: Any, rows: Table) -> str:
    return _centred(graph, rows.numbers(), step)


@proved(
    TRANSFORMERS,
    decomposition.KernelPCA,
    free="n_components gamma coef0 degree eigen_solver remove_zero_eig random_state n_jobs",
    kernel=("rbf", "poly", "sigmoid"),
)
def _kernel_components(graph: Graph, step: Any, rows: Table) -> str:
    roots = np.sqrt(step.eigenvalues_)
    axes = step.eigenvectors_ / np.where(roots > 0, roots, np.inf)
    values = _centred(graph, _kernel(graph, step, rows, step.X_fit_), step._centerer)
    return graph.products(values, axes.T)

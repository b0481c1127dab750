"""Kernel machines as ONNX's plain operators. Its SVM nodes are float32, and lack several cases."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastsvm._common.arrays import dense
from fastsvm._solvers.calibration import _LEAST_PROBABILITY
from fastsvm._solvers.kernel.expansion import Expansion
from fastsvm._solvers.kernel.one_vs_one import orientation
from fastsvm._solvers.kernel.pairs import class_pairs
from fastsvm.io._onnx.graph import Graph, compact_form

# As in the core, a distance kernel's decision below this has underflowed, and counts as 0.
_LEAST_DECISION = 2.0**-860


def decisions(graph: Graph, x: str, model: Expansion) -> str:
    """Return a column for each subproblem, signed as `dual_coef_` is."""
    if model.items is not None:
        raise ValueError("a callable kernel is Python code, which a graph cannot hold.")
    kind = model.function.kind
    if kind.unit_rows:
        x = _unit_rows(graph, x)
    if kind.has_weights:
        sums = graph.products(x, model.weight_vectors())
    elif not len(model.support):
        sums = graph.op("Mul", graph.columns(x, [0]), 0.0)
    elif model.function.name == "precomputed":
        sums = _expand(graph, graph.columns(x, model.support), model)
    else:
        sums = _expand(graph, kernel_values(graph, x, model.vectors, *model.function), model)
    values = graph.op("Add", sums, model.intercept)
    if kind.histograms:  # The estimator refuses a negative entry, and a graph cannot raise.
        negatives = graph.sum(graph.number(graph.op("Less", x, 0.0)))
        values = graph.op("Where", graph.op("Greater", negatives, 0.0), np.nan, values)
    if not kind.metric.by_distance or np.all(model.intercept):
        return values
    return graph.op(
        "Where", graph.op("Less", graph.op("Abs", values), _LEAST_DECISION), 0.0, values
    )


def kernel_values(
    graph: Graph, x: str, vectors: Any, name: str, gamma: float, coef0: float, degree: float
) -> str:
    """Return a column for each of the vectors."""
    vectors = compact_form(vectors)
    match name:
        case "linear":
            return graph.products(x, vectors)
        case "laplacian" | "chi2":
            term = _absolute_difference if name == "laplacian" else _chi2_term
            return graph.op("Exp", graph.op("Mul", _distances(graph, x, vectors, term), -gamma))
        case "tanimoto":
            dots = graph.products(x, vectors)
            norms = graph.op("Add", graph.squares(x), _squares(vectors))
            return _quotient(graph, dots, graph.op("Sub", norms, dots))
        case "rbf":
            return graph.op("Exp", graph.op("Min", _rbf_exponents(graph, x, vectors, gamma), 0.0))
        case "sigmoid" | "poly":
            # γ goes into the constants: onnxruntime would fuse a later factor, in float32.
            inner = graph.op("Add", graph.products(x, gamma * vectors), coef0)
            return (
                graph.op("Pow", inner, float(degree)) if name == "poly" else graph.op("Tanh", inner)
            )
    raise ValueError(f"An ONNX graph cannot hold the {name} kernel.")


def _squares(vectors: Any) -> Any:
    squares = vectors.power(2) if sp.issparse(vectors) else np.square(vectors)
    return np.ravel(squares.sum(axis=1))


def _quotient(graph: Graph, top: str, bottom: str) -> str:
    """Divide, taking 0/0 as 0."""
    return graph.op("Div", top, graph.op("Where", graph.op("Equal", bottom, 0.0), 1.0, bottom))


def _unit_rows(graph: Graph, x: str) -> str:
    """Divide by the largest entry first, so that no square overflows or underflows."""
    largest = graph.map_rows(x, lambda g, row: g.op("ReduceMax", g.op("Abs", row)))
    x = _quotient(graph, x, largest)
    return _quotient(graph, x, graph.op("Sqrt", graph.squares(x)))


def _rbf_exponents(graph: Graph, x: str, vectors: Any, gamma: float) -> str:
    """Return −γ‖x − z‖² from products, about a centre so that an offset cancels no digits."""
    centre = np.zeros(vectors.shape[1])
    if sp.issparse(vectors):
        # Shifting only the columns that are mostly stored keeps the matrix sparse.
        crowded = np.flatnonzero(2 * np.bincount(vectors.indices) > vectors.shape[0])
        centre[crowded] = np.median(vectors[:, crowded].toarray(), axis=0)
        ones = sp.csr_array(np.ones((vectors.shape[0], 1)))
        vectors = sp.csr_array(vectors) - ones @ sp.csr_array(centre[None])
    else:
        centre = np.median(vectors, axis=0)
        vectors = vectors - centre
    x = graph.op("Sub", x, centre)
    partial = graph.op("Sub", graph.products(x, 2 * gamma * vectors), gamma * _squares(vectors))
    return graph.op("Sub", partial, graph.op("Mul", graph.squares(x), gamma))


def _absolute_difference(graph: Graph, x: str, z: str) -> str:
    return graph.op("Abs", graph.op("Sub", x, z))


def _chi2_term(graph: Graph, x: str, z: str) -> str:
    difference = graph.op("Sub", x, z)
    return graph.op("Mul", difference, _quotient(graph, difference, graph.op("Add", x, z)))


def _distances(graph: Graph, x: str, vectors: Any, term: Callable[[Graph, str, str], str]) -> str:
    """Sum a term over the columns, which is |x| wherever a vector is 0."""
    if not sp.issparse(vectors):
        return graph.map_rows(
            x, lambda g, row: g.sum(term(g, row, g.constant(vectors)), keep=False)
        )

    def beyond_norm(g: Graph, at: str) -> str:
        return g.op("Sub", term(g, at, g.constant(vectors.data)), g.op("Abs", at))

    norms = graph.sum(graph.op("Abs", x))
    return graph.op("Add", graph.sum_over_entries(x, vectors, beyond_norm), norms)


def _expand(graph: Graph, values: str, model: Expansion) -> str:
    """Sum each class's kernel values against each rival, then add up the halves of each pair."""
    coefficients, k = dense(model.dual_coef), len(model.sizes)
    if k <= 2:
        return graph.products(values, coefficients)
    halves = []
    for own in np.split(np.arange(len(model.support)), np.cumsum(model.sizes)[:-1]):
        # A class without support vectors takes one of weight zero: runtimes mishandle empty axes.
        weights = coefficients[:, own] if len(own) else np.zeros((k - 1, 1))
        halves.append(graph.products(graph.columns(values, own if len(own) else [0]), weights))
    table, (first, second) = graph.op("Concat", *halves, axis=1), class_pairs(k)
    places = first * (k - 1) + second - 1, second * (k - 1) + first
    return graph.op("Add", *(graph.columns(table, place) for place in places))


def _square_table(graph: Graph, upper: str, lower: str, k: int) -> str:
    """Return k × k matrices: pair (i, j) of `upper` at [i, j], of `lower` at [j, i], else zero."""
    first, second = class_pairs(k)
    places = np.zeros((k, k), np.int64)
    places[first, second] = 1 + np.arange(len(first))
    places[second, first] = 1 + len(first) + np.arange(len(first))
    zero = graph.op("Mul", graph.columns(upper, [0]), 0.0)
    return graph.columns(graph.op("Concat", zero, upper, lower, axis=1), places)


def _votes(graph: Graph, pairs: str, comparison: str, k: int) -> str:
    wins = graph.op("Where", graph.op(comparison, pairs, 0.0), 1.0, 0.0)
    return graph.sum(_square_table(graph, wins, graph.op("Sub", 1.0, wins), k), 2, keep=False)


def one_vs_rest(graph: Graph, pairs: str, sides: str, k: int) -> str:
    """Return each class's votes, by the signs of `sides`, plus under ⅓ for its confidence."""
    confidence = graph.sum(_square_table(graph, pairs, graph.op("Neg", pairs), k), 2, keep=False)
    bound = graph.op("Mul", graph.op("Add", graph.op("Abs", confidence), 1.0), 3.0)
    votes = _votes(graph, sides, "GreaterOrEqual", k)
    return graph.op("Add", votes, graph.op("Div", confidence, bound))


def winners(graph: Graph, pairs: str, model: Any) -> str:
    """Return each row's position in `classes_`."""
    k = len(model.classes_)
    if k == 2:
        return graph.indicator(graph.op("GreaterOrEqual", pairs, 0.0))
    if model.break_ties:
        return graph.argmax(one_vs_rest(graph, pairs, pairs, k))
    order = np.arange(k) if model._tie_order is None else model._tie_order
    votes = graph.columns(_votes(graph, pairs, "Greater", k), order)
    return graph.op("Gather", order, graph.argmax(votes))


def scores(graph: Graph, pairs: str, model: Any) -> str:
    """Return what `decision_function` does."""
    k = len(model.classes_)
    plain = k == 2 or model.decision_function_shape == "ovo"
    return pairs if plain else one_vs_rest(graph, pairs, pairs, k)


def probabilities(graph: Graph, pairs: str, model: Any) -> str:
    """Return what `predict_proba` does: see `fastsvm._solvers.calibration.couple`."""
    k, slopes = len(model.classes_), -orientation(len(model.classes_)) * model.probA_
    first = graph.op("Sigmoid", graph.op("Sub", graph.op("Mul", pairs, slopes), model.probB_))
    first = graph.op("Min", graph.op("Max", first, _LEAST_PROBABILITY), 1 - _LEAST_PROBABILITY)
    second = graph.op("Sub", 1.0, first)
    if k == 2:
        return graph.op("Concat", first, second, axis=1)
    r = _square_table(graph, first, second, k)
    diagonal = graph.op("Mul", graph.squares(r), np.eye(k))
    cross = graph.op("Mul", r, graph.op("Transpose", r, perm=[0, 2, 1]))
    system = graph.op("Add", graph.op("Sub", diagonal, cross), 1.0)
    return graph.normalised(graph.op("Max", _solve_for_ones(graph, system, k), 0.0))


def _solve_for_ones(graph: Graph, system: str, k: int) -> str:
    """Solve positive definite systems, which need no pivoting, by Gauss–Jordan elimination."""
    table = graph.op("Pad", system, [0, 0, 0, 0, 0, 1], 1.0)
    for step in range(k):
        row = graph.op("Gather", table, [step], axis=1)
        row = graph.op("Div", row, graph.op("Gather", row, [step], axis=2))
        # One less on the pivot's own row leaves it scaled, instead of cleared.
        factors = graph.op("Sub", graph.op("Gather", table, [step], axis=2), np.eye(k)[:, [step]])
        table = graph.op("Sub", table, graph.op("Mul", factors, row))
    return graph.op("Gather", table, k, axis=2)

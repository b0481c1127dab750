"""What skl2onnx needs to know of each estimator: its outputs, and the graph that computes them."""

from typing import Any

import numpy as np
from skl2onnx import update_registered_converter
from skl2onnx.common import data_types
from sklearn.base import is_classifier, is_regressor
from sklearn.utils.validation import check_is_fitted

from fastsvm.io._model.codec import ESTIMATORS
from fastsvm.io._onnx import kernels as kernels
from fastsvm.io._onnx.graph import DOUBLE, OLDEST_OPSET, Graph
from fastsvm.svm._kernel import KernelEstimator


def register() -> None:
    for name, estimator in ESTIMATORS.items():
        # A pipeline hands "zipmap" to every classifier. Our outputs are always plain tensors.
        options: dict[str, Any] = {"zipmap": [True, False]}
        if hasattr(estimator, "transform"):
            options["transform"] = [True, False]
        update_registered_converter(
            estimator, f"Fastsvm{name}", _keep_shapes, _convert, parser=_parse, options=options
        )


def _is_transformer(scope: Any, model: Any) -> bool:
    asked = hasattr(model, "transform") and scope.get_options(model, {"transform": False})
    return bool(asked and asked["transform"])


def _parse(scope: Any, model: Any, inputs: list[Any], custom_parsers: Any = None) -> list[Any]:
    """Declare the outputs, with their types and shapes."""
    check_is_fitted(model)
    single = all(isinstance(variable.type, data_types.FloatTensorType) for variable in inputs)
    real = data_types.FloatTensorType if single else data_types.DoubleTensorType
    if _is_transformer(scope, model):
        outputs = {"variable": real([None, model._n_features_out])}
    elif is_regressor(model):
        outputs = {"variable": real([None, 1])}
    else:
        named = is_classifier(model) and _labels(model).dtype.kind == "U"
        outputs = {
            "label": (data_types.StringTensorType if named else data_types.Int64TensorType)([None])
        }
        second = "probabilities" if hasattr(model, "predict_proba") else "scores"
        outputs[second] = real([None, _second_width(model)])
    operator = scope.declare_local_operator(f"Fastsvm{type(model).__name__}", model)
    operator.inputs = inputs
    for name, kind in outputs.items():
        operator.outputs.append(scope.declare_local_variable(name, kind))
    return list(operator.outputs)


def _second_width(model: Any) -> int:
    k = len(getattr(model, "classes_", ()))
    if hasattr(model, "predict_proba"):
        return k
    by_pair = getattr(_predictor(model), "decision_function_shape", None) == "ovo"
    return 1 if k <= 2 else k * (k - 1) // 2 if by_pair else k


def _keep_shapes(operator: Any) -> None:
    """`_parse` has set them."""


def _predictor(model: Any) -> Any:
    return getattr(model, "best_estimator_", model)


def _labels(model: Any) -> Any:
    """Return the classes as strings or as int64, ONNX's two types of label."""
    labels = np.array(model.classes_.tolist())
    if labels.dtype.kind == "U":
        return labels
    if labels.dtype.kind not in "biuf" or np.any(np.abs(labels.astype(float)) >= 2**63):
        raise ValueError(f"ONNX labels are strings or 64-bit integers; got {model.classes_}.")
    return labels.astype(np.int64)


def _convert(scope: Any, operator: Any, container: Any) -> None:
    if container.target_opset < OLDEST_OPSET:
        raise ValueError(
            f"fastsvm needs target_opset ≥ {OLDEST_OPSET}; got {container.target_opset}."
        )
    graph, model = Graph(scope.get_unique_variable_name), _predictor(operator.raw_operator)
    columns = [graph.op("Cast", variable.onnx_name, to=DOUBLE) for variable in operator.inputs]
    x = graph.op("Concat", *columns, axis=1) if len(columns) > 1 else columns[0]
    if _is_transformer(scope, operator.raw_operator):
        axes = model.scalings_[:, : model._n_features_out]
        results = [graph.products(graph.op("Sub", x, model.xbar_), axes.T)]
    elif isinstance(model, KernelEstimator):
        results = _kernel_outputs(graph, x, model)
    else:
        results = _score_outputs(graph, x, model)
    for result, variable in zip(results, operator.outputs, strict=True):
        element = variable.type.to_onnx_type().tensor_type.elem_type
        graph.nodes.append(("Cast", [result], variable.onnx_name, {"to": element}))
    graph.add_to(container)


def _kernel_outputs(graph: Graph, x: str, model: Any) -> list[str]:
    decisions = kernels.decisions(graph, x, model._expansion())
    if is_regressor(model):
        return [decisions]
    if not is_classifier(model):
        return [
            graph.op("Gather", [-1, 1], graph.indicator(graph.op("Greater", decisions, 0.0))),
            decisions,
        ]
    label = graph.op("Gather", _labels(model), kernels.winners(graph, decisions, model))
    second = kernels.probabilities if hasattr(model, "predict_proba") else kernels.scores
    return [label, second(graph, decisions, model)]


def _score_outputs(graph: Graph, x: str, model: Any) -> list[str]:
    """Convert a model that has one score for each class, or one in all."""
    if hasattr(model, "coef_"):
        scores = graph.op("Add", graph.products(x, model.coef_), np.atleast_1d(model.intercept_))
    else:
        scores = _quadratic_scores(graph, x, model)
    if is_regressor(model):
        return [scores]
    binary = len(model.classes_) == 2
    winners = graph.indicator(graph.op("Greater", scores, 0.0)) if binary else graph.argmax(scores)
    label = graph.op("Gather", _labels(model), winners)
    if not hasattr(model, "predict_proba"):
        return [label, scores]
    if hasattr(model, "probA_"):
        scores = graph.op("Sub", graph.op("Mul", scores, -model.probA_), model.probB_)
        scores = scores if binary else _log_sigmoid(graph, scores)
    if binary:
        return [label, graph.op("Sigmoid", graph.op("Mul", scores, [-1.0, 1.0]))]
    return [label, graph.op("Softmax", scores, axis=1)]


def _log_sigmoid(graph: Graph, x: str) -> str:
    """Stay finite where the sigmoid itself would underflow."""
    small = graph.op("Exp", graph.op("Neg", graph.op("Abs", x)))
    return graph.op("Sub", graph.op("Min", x, 0.0), graph.op("Log", graph.op("Add", small, 1.0)))


def _quadratic_scores(graph: Graph, x: str, model: Any) -> str:
    distances = [
        graph.squares(graph.products(graph.op("Sub", x, mean), basis.T))
        for mean, basis in zip(model.means_, model._bases, strict=True)
    ]
    halves = graph.op("Mul", graph.op("Concat", *distances, axis=1), 0.5)
    log_volumes = np.log(np.diagonal(model._bases, axis1=1, axis2=2)).sum(axis=1)
    scores = graph.op("Sub", model._log_priors() + log_volumes, halves)
    if len(distances) > 2:
        return scores
    return graph.op("Sub", graph.columns(scores, [1]), graph.columns(scores, [0]))

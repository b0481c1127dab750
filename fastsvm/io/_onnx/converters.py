"""What skl2onnx needs to know of each estimator: its outputs, and the graph that computes them."""

from typing import Any

import numpy as np
from skl2onnx import update_registered_converter
from skl2onnx.common import data_types
from sklearn.base import is_classifier, is_regressor
from sklearn.utils.validation import check_is_fitted

from fastsvm.io._model.codec import ESTIMATORS
from fastsvm.io._onnx import kernels as kernels
from fastsvm.io._onnx import wrappers as wrappers
from fastsvm.io._onnx.graph import DOUBLE, OLDEST_OPSET, Graph
from fastsvm.svm._kernel import KernelEstimator


def register() -> None:
    for name, estimator in ESTIMATORS.items():
        # A pipeline hands "zipmap" to every classifier. Our outputs are always plain tensors.
        options: dict[str, Any] = {"zipmap": [True, False]}
        if hasattr(estimator, "decision_function"):
            options["raw_scores"] = [True, False]
        if hasattr(estimator, "transform"):
            options["transform"] = [True, False]
        update_registered_converter(
            estimator, f"Fastsvm{name}", _fill_shapes, _convert, parser=_parse, options=options
        )


def _is_transformer(scope: Any, model: Any) -> bool:
    asked = hasattr(model, "transform") and scope.get_options(model, {"transform": False})
    return bool(asked and (asked["transform"] or wrappers.is_inner_step(scope, model)))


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
        wrapped = wrappers.in_wrapped_pipeline(scope, model)
        named = is_classifier(model) and _labels(model).dtype.kind == "U" and not wrapped
        label = data_types.StringTensorType if named else data_types.Int64TensorType
        outputs = {"label": label([None, len(model.classes_)] if _multilabel(model) else [None])}
        raw = _gives_scores(scope, scope, model)
        width = _score_width(model) if raw else len(model.classes_)
        if width == 1 and is_classifier(model) and wrapped:
            width = 2
        outputs["scores" if raw else "probabilities"] = real([None, width])
    operator = scope.declare_local_operator(f"Fastsvm{type(model).__name__}", model)
    operator.inputs = inputs
    for name, kind in outputs.items():
        operator.outputs.append(scope.declare_local_variable(name, kind))
    return list(operator.outputs)


def _gives_scores(scope: Any, options: Any, model: Any) -> bool:
    """Return whether the second output is `decision_function`, and not `predict_proba`."""
    return not hasattr(model, "predict_proba") or wrappers.wants_scores(scope, options, model)


def _multilabel(model: Any) -> bool:
    return hasattr(model, "_multilabel")


def _score_width(model: Any) -> int:
    k = len(getattr(model, "classes_", ()))
    if _multilabel(model):
        return k
    by_pair = getattr(_predictor(model), "decision_function_shape", None) == "ovo"
    return 1 if k <= 2 else k * (k - 1) // 2 if by_pair else k


def _fill_shapes(operator: Any) -> None:
    """Shape the outputs that a wrapper declared in place of `_parse`: a column for each class."""
    model = operator.raw_operator
    shapes: list[list[int | None]] = [[None, 1]]
    if not is_regressor(model):
        shapes = [[None], [None, len(model.classes_) if is_classifier(model) else 1]]
    for variable, shape in zip(operator.outputs, shapes, strict=False):
        if not variable.type.shape:
            variable.type.shape = shape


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
    elif is_classifier(model):
        results = _classifier_outputs(graph, x, scope, operator, container)
    elif isinstance(model, KernelEstimator):
        results = [kernels.decisions(graph, x, model._expansion())]
        if not is_regressor(model):
            inside = graph.indicator(graph.op("Greater", results[0], 0.0))
            results.insert(0, graph.op("Gather", [-1, 1], inside))
    else:
        results = [_scores(graph, x, model)]
    for result, variable in zip(results, operator.outputs, strict=True):
        element = variable.type.to_onnx_type().tensor_type.elem_type
        graph.nodes.append(("Cast", [result], variable.onnx_name, {"to": element}))
    graph.add_to(container)


def _classifier_outputs(
    graph: Graph, x: str, scope: Any, operator: Any, container: Any
) -> list[str]:
    """Return the label and the second output, in the forms that were declared for them."""
    model, (label, second) = _predictor(operator.raw_operator), operator.outputs
    if _multilabel(model):
        scores = _scores(graph, x, model)
        return [graph.op("Greater", scores, 0.0), scores]
    raw = _gives_scores(scope, container, operator.raw_operator)
    outputs = _kernel_outputs if isinstance(model, KernelEstimator) else _score_outputs
    winners, values = outputs(graph, x, model, raw)
    labels = _labels(model)
    if labels.dtype.kind == "U" and not isinstance(label.type, data_types.StringTensorType):
        labels = np.arange(len(labels))  # Wrappers declare integers, whatever the classes are.
    if len(labels) == 2:
        if wrappers.wants_one_column(scope, operator.raw_operator):
            values, second.type.shape = values if raw else graph.columns(values, [1]), [None, 1]
        elif raw and second.type.shape[1:] != [1]:
            values = graph.op("Mul", values, [-1.0, 1.0])
    return [graph.op("Gather", labels, winners), values]


def _kernel_outputs(graph: Graph, x: str, model: Any, raw: bool) -> tuple[str, str]:
    decisions = kernels.decisions(graph, x, model._expansion())
    second = kernels.scores if raw else kernels.probabilities
    return kernels.winners(graph, decisions, model), second(graph, decisions, model)


def _scores(graph: Graph, x: str, model: Any) -> str:
    if not hasattr(model, "coef_"):
        return _quadratic_scores(graph, x, model)
    return graph.op("Add", graph.products(x, model.coef_), np.atleast_1d(model.intercept_))


def _score_outputs(graph: Graph, x: str, model: Any, raw: bool) -> tuple[str, str]:
    """Convert a classifier that has one score for each class, or one in all."""
    scores, binary = _scores(graph, x, model), len(model.classes_) == 2
    winners = graph.indicator(graph.op("Greater", scores, 0.0)) if binary else graph.argmax(scores)
    if raw:
        return winners, scores
    if hasattr(model, "probA_"):
        scores = graph.op("Sub", graph.op("Mul", scores, -model.probA_), model.probB_)
        scores = scores if binary else _log_sigmoid(graph, scores)
    if binary:
        return winners, graph.op("Sigmoid", graph.op("Mul", scores, [-1.0, 1.0]))
    return winners, graph.op("Softmax", scores, axis=1)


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

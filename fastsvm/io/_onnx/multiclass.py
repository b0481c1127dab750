"""Wrappers that make classes, tags or targets of their members' outputs, or calibrate them."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier, _ConstantPredictor
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor

from fastsvm.io._onnx import kernels
from fastsvm.io._onnx.graph import INT64, Graph
from fastsvm.io._onnx.numeric import SKLEARN_VERSION, unit_rows
from fastsvm.io._onnx.proved import PREDICTORS, Prediction, predict, proved
from fastsvm.io._onnx.table import Table

_EPSILON = float(np.finfo(np.float64).eps)


def _response(member: Any) -> str:
    """Return the method that most wrappers prefer."""
    return "decision_function" if hasattr(member, "decision_function") else "predict_proba"


def _confidence(graph: Graph, member: Any, result: Prediction) -> tuple[str, float]:
    """Return a two-class member's confidence in its second class, and the value that is even."""
    if not is_classifier(member):
        return result.outcome, 0.5
    if _response(member) == "decision_function":
        return result.of("decision_function"), 0.0
    return graph.columns(result.of("predict_proba"), [1]), 0.5


def _against_rest(graph: Graph, member: Any, rows: Table) -> Prediction:
    if type(member) is not _ConstantPredictor:
        return predict(member, rows)
    # It stands for a tag that all training rows had, or none.
    value = graph.fill(rows.blocks[0].tensor, member.y_[0])
    return Prediction(value, None, graph.stack([graph.op("Sub", 1.0, value), value]), value)


@proved(PREDICTORS, OneVsRestClassifier, free="estimator n_jobs verbose")
def _one_vs_rest(graph: Graph, step: Any, rows: Table) -> Prediction:
    members = step.estimators_
    results = [_against_rest(graph, member, rows) for member in members]
    pairs = [_confidence(graph, *pair) for pair in zip(members, results, strict=True)]
    scores, probabilities = graph.stack([confidence for confidence, _ in pairs]), None
    if all(hasattr(member, "predict_proba") for member in members):
        probabilities = graph.stack([graph.columns(r.of("predict_proba"), [1]) for r in results])
        if len(members) == 1:
            probabilities = graph.stack([graph.op("Sub", 1.0, probabilities), probabilities])
        if not step.multilabel_:
            probabilities = unit_rows(graph, probabilities, "l1")
    above = graph.op("Greater", scores, pairs[0][1])  # The first member sets the cut for all.
    if step.multilabel_:
        return Prediction(graph.op("Cast", above, to=INT64), np.arange(2), probabilities, scores)
    if len(members) == 1:
        return Prediction(graph.indicator(above), step.classes_, probabilities, scores)
    # Releases of scikit-learn differ in which of the tied classes wins.
    winners = graph.op("ArgMax", scores, axis=1, keepdims=0, select_last_index=_last_wins_ties())
    return Prediction(winners, step.classes_, probabilities, scores)


def _last_wins_ties() -> int:
    tied = OneVsRestClassifier(DummyClassifier()).fit(np.zeros((3, 1)), [0, 1, 2])
    return int(tied.predict(np.zeros((1, 1)))[0] == 2)


@proved(PREDICTORS, OneVsOneClassifier, free="estimator n_jobs")
def _one_vs_one(graph: Graph, step: Any, rows: Table) -> Prediction:
    rows, confidences, votes = rows.as_array(), [], []
    for position, member in enumerate(step.estimators_):
        if is_regressor(member):
            raise ValueError(f"estimator={member} is a regressor. Use a classifier.")
        part = (
            rows if step.pairwise_indices_ is None else rows.take(step.pairwise_indices_[position])
        )
        result = predict(member, part)
        confidence, even = _confidence(graph, member, result)
        confidences.append(confidence)
        votes.append(graph.op("Gather", [[1.0], [-1.0]], result.outcome))
    for_first = graph.op("Neg", graph.stack(confidences))
    scores = kernels.one_vs_rest(graph, for_first, graph.stack(votes), len(step.classes_))
    if len(step.classes_) > 2:
        return Prediction(graph.argmax(scores), step.classes_, scores=scores)
    scores = graph.columns(scores, [1])
    return Prediction(
        graph.indicator(graph.op("Greater", scores, even)), step.classes_, scores=scores
    )


@proved(PREDICTORS, MultiOutputRegressor, free="estimator n_jobs")
def _many_values(graph: Graph, step: Any, rows: Table) -> Prediction:
    return Prediction(graph.stack([predict(member, rows).outcome for member in step.estimators_]))


@proved(PREDICTORS, MultiOutputClassifier, free="estimator n_jobs")
def _many_labels(graph: Graph, step: Any, rows: Table) -> Prediction:
    targets = tuple(predict(member, rows) for member in step.estimators_)
    columns = graph.stack([graph.op("Unsqueeze", target.outcome, [1]) for target in targets])
    starts = np.cumsum([0, *(len(target.classes) for target in targets[:-1])])
    classes = np.concatenate([target.classes for target in targets])
    return Prediction(graph.op("Add", columns, starts), classes, targets=targets)


@proved(
    PREDICTORS,
    CalibratedClassifierCV,
    free="estimator cv n_jobs ensemble",
    method=("isotonic", "temperature"),
)
def _calibrated(graph: Graph, step: Any, rows: Table) -> Prediction:
    calibrate = _tempered if step.method == "temperature" else _calibrated_by_class
    folds = [
        calibrate(graph, fold, predict(fold.estimator, rows))
        for fold in step.calibrated_classifiers_
    ]
    probabilities = graph.mean(folds)
    return Prediction(graph.argmax(probabilities), step.classes_, probabilities)


def _uncalibrated(graph: Graph, fold: Any, result: Prediction) -> tuple[str, bool]:
    """Return what a fold's calibrators are given, and whether those are probabilities."""
    if SKLEARN_VERSION < (1, 10) or not hasattr(fold.estimator, "predict_proba"):
        response = _response(fold.estimator)
        return result.of(response), response == "predict_proba"
    shares = result.of("predict_proba")
    if fold.method == "isotonic":
        return shares, True
    shares = graph.clip(shares, _EPSILON, 1 - _EPSILON)
    if fold.method == "sigmoid":
        shares = graph.op("Div", shares, graph.op("Sub", 1.0, shares))
    logits = graph.op("Log", shares)
    if len(result.classes) == 2 and fold.method == "temperature":
        return graph.op("MatMul", logits, [[-0.5], [0.5]]), False
    return graph.columns(logits, [1]) if len(result.classes) == 2 else logits, False


def _tempered(graph: Graph, fold: Any, result: Prediction) -> str:
    logits, are_probabilities = _uncalibrated(graph, fold, result)
    if are_probabilities:
        logits = graph.op("Log", graph.op("Add", logits, 1e-12))
    elif len(fold.classes) == 2:
        logits = graph.op("Mul", logits, [-1.0, 1.0])
    return graph.op("Softmax", graph.op("Mul", logits, float(fold.calibrators[0].beta_)), axis=1)


def _calibrated_by_class(graph: Graph, fold: Any, result: Prediction) -> str:
    maps, k = fold.calibrators, len(fold.classes)
    scores, are_probabilities = _uncalibrated(graph, fold, result)
    if len(result.classes) > 2:
        scores = graph.columns(scores, np.arange(len(maps)))
    elif are_probabilities:
        scores = graph.columns(scores, [1])
    if fold.method == "isotonic":
        knots = [curve.X_thresholds_ for curve in maps]
        scores = graph.rounded(scores, knots[0].dtype)
        shares = graph.interpolate(scores, knots, [curve.y_thresholds_ for curve in maps])
    else:
        slopes, offsets = np.array([(curve.a_, curve.b_) for curve in maps], float).T
        shares = graph.sigmoid(graph.op("Sub", graph.op("Mul", scores, -slopes), offsets))
    if k == 2:
        return graph.stack([graph.op("Sub", 1.0, shares), shares])
    shares = graph.place(shares, np.searchsorted(fold.classes, result.classes)[: len(maps)], k)
    return graph.shares(shares, k)


_RESPONSES = "predict_proba", "decision_function"


@proved(
    PREDICTORS,
    FixedThresholdClassifier,
    free="estimator threshold pos_label",
    response_method=_RESPONSES,
)
def _fixed_threshold(graph: Graph, step: Any, rows: Table) -> Prediction:
    member = getattr(step, "estimator_", step.estimator)
    return _cut(graph, step, predict(member, rows), step.threshold, step.pos_label)


@proved(
    PREDICTORS,
    TunedThresholdClassifierCV,
    free="estimator scoring thresholds cv n_jobs random_state store_cv_results",
    response_method=_RESPONSES,
)
def _tuned_threshold(graph: Graph, step: Any, rows: Table) -> Prediction:
    positive = step._curve_scorer._get_pos_label()
    return _cut(graph, step, predict(step.estimator_, rows), step.best_threshold_, positive)


def _cut(graph: Graph, step: Any, result: Prediction, threshold: Any, positive: Any) -> Prediction:
    """Choose the positive class wherever the confidence in it reaches the threshold."""
    side = int(positive is None or positive == result.classes[1])
    if step.response_method != "decision_function" and hasattr(step, "predict_proba"):
        confidence, even = graph.columns(result.of("predict_proba"), [side]), 0.5
    else:
        confidence, even = graph.op("Mul", result.of("decision_function"), 2.0 * side - 1), 0.0
    reached = graph.op(
        "GreaterOrEqual", confidence, even if threshold == "auto" else float(threshold)
    )
    return result._replace(
        outcome=graph.op("Gather", [1 - side, side], graph.indicator(reached)), plain_scores=False
    )

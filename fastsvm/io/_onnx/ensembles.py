"""Ensembles of any members: voting, bagging, stacking and AdaBoost."""

from typing import Any

import numpy as np
from sklearn import ensemble

from fastsvm.io._onnx.estimators import highest, softmax
from fastsvm.io._onnx.graph import Graph
from fastsvm.io._onnx.proved import PREDICTORS, Prediction, predict, proved
from fastsvm.io._onnx.table import Block, Table

_VOTING = "estimators weights n_jobs verbose"
_BAGGING = (
    "estimator n_estimators max_samples max_features bootstrap bootstrap_features oob_score "
    "warm_start n_jobs random_state verbose"
)
_STACKING = "estimators final_estimator cv n_jobs passthrough verbose"
_BOOSTING = "estimator n_estimators learning_rate random_state"


def _ballot(graph: Graph, result: Prediction, classes: Any, yes: float = 1, no: float = 0) -> str:
    """Return `yes` in the column of the class that a member predicts, and `no` in the others."""
    table = np.where(result.classes[:, None] == classes, float(yes), float(no))
    return graph.op("Gather", table, result.outcome)


def _weights(step: Any) -> Any:
    if step.weights is None:
        return None
    pairs = zip(step.estimators, step.weights, strict=True)
    return [weight for (_, member), weight in pairs if member != "drop"]


@proved(PREDICTORS, ensemble.VotingRegressor, free=_VOTING)
def _average(graph: Graph, step: Any, rows: Table) -> Prediction:
    values = [predict(member, rows).outcome for member in step.estimators_]
    return Prediction(graph.mean(values, _weights(step)))


@proved(
    PREDICTORS, ensemble.VotingClassifier, free=f"{_VOTING} flatten_transform", voting=("soft",)
)
def _vote(graph: Graph, step: Any, rows: Table) -> Prediction:
    results = [predict(member, rows) for member in step.estimators_]
    if step.voting == "soft":
        shares = [result.of("predict_proba") for result in results]
    else:
        shares = [_ballot(graph, result, np.arange(len(step.classes_))) for result in results]
    mean = graph.mean(shares, _weights(step))
    return Prediction(graph.argmax(mean), step.classes_, mean)


def _bag(step: Any, rows: Table) -> list[Prediction]:
    pairs = zip(step.estimators_, step.estimators_features_, strict=True)
    return [predict(member, rows.as_array().take(columns)) for member, columns in pairs]


@proved(PREDICTORS, ensemble.BaggingRegressor, free=_BAGGING)
def _bagged_values(graph: Graph, step: Any, rows: Table) -> Prediction:
    return Prediction(graph.mean([result.outcome for result in _bag(step, rows)]))


@proved(PREDICTORS, ensemble.BaggingClassifier, free=_BAGGING)
def _bagged_labels(graph: Graph, step: Any, rows: Table) -> Prediction:
    results, k, scores = _bag(step, rows), len(step.classes_), None
    if hasattr(step.estimators_[0], "predict_proba"):
        shares = [graph.place(r.of("predict_proba"), r.classes, k) for r in results]
    else:
        shares = [_ballot(graph, result, np.arange(k)) for result in results]
    if all(result.scores and len(result.classes) == k for result in results):
        scores = graph.mean([result.of("decision_function") for result in results])
    probabilities = graph.mean(shares)
    return Prediction(graph.argmax(probabilities), step.classes_, probabilities, scores)


@proved(PREDICTORS, ensemble.StackingRegressor, free=_STACKING)
@proved(
    PREDICTORS,
    ensemble.StackingClassifier,
    free=_STACKING,
    stack_method=("predict_proba", "decision_function", "predict"),
)
def _stack(graph: Graph, step: Any, rows: Table) -> Prediction:
    require_one_target(step, rows)
    columns = []
    for member, method in zip(step.estimators_, step.stack_method_, strict=True):
        result = predict(member, rows)
        if result.classes is None:
            columns.append(result.outcome)
        elif method == "predict":
            columns.append(
                graph.op("Gather", result.classes.astype(float)[:, None], result.outcome)
            )
        elif method == "predict_proba" and len(step.classes_) == 2:
            columns.append(graph.columns(result.of(method), [1]))
        else:
            columns.append(result.of(method))
    if step.passthrough:
        columns.append(rows.numbers())
    sample = rows.call(step.transform)
    features = Block(graph.stack(columns), sample.shape[1], exact=False)
    final = predict(step.final_estimator_, Table(graph, [features], sample))
    classes = None if final.classes is None else step.classes_[final.classes]
    return final._replace(classes=classes, plain_scores=False)


def require_one_target(step: Any, rows: Table) -> None:
    if hasattr(step, "classes_") and np.ndim(rows.call(step.predict)) > 1:
        raise ValueError("it was fitted on a y of several columns. Use MultiOutputClassifier.")


@proved(PREDICTORS, ensemble.AdaBoostClassifier, free=_BOOSTING)
def _boosted_labels(graph: Graph, step: Any, rows: Table) -> Prediction:
    """SAMME: a member gives its weight to one class, and takes it evenly from the others."""
    k, weights = len(step.classes_), step.estimator_weights_
    ballots = [
        _ballot(
            graph, predict(member, rows.as_array()), step.classes_, weight, -1 / (k - 1) * weight
        )
        for member, weight in zip(step.estimators_, weights, strict=False)
    ]
    scores = graph.op("Div", graph.add_all(ballots), weights.sum())
    if k == 2:
        scores = graph.op("Mul", graph.columns(scores, [1]), 2.0)
    probabilities = softmax(graph, graph.op("Div", scores, k - 1.0), step)
    return Prediction(highest(graph, scores, step), step.classes_, probabilities, scores)


@proved(PREDICTORS, ensemble.AdaBoostRegressor, free=f"{_BOOSTING} loss")
def _boosted_values(graph: Graph, step: Any, rows: Table) -> Prediction:
    """The weighted median is the least value that half of the members' weight does not exceed."""
    values = graph.stack([predict(member, rows.as_array()).outcome for member in step.estimators_])
    weights = step.estimator_weights_[: len(step.estimators_)]
    below = graph.op(
        "LessOrEqual", graph.op("Unsqueeze", values, [1]), graph.op("Unsqueeze", values, [2])
    )
    reached = graph.sum(graph.op("Where", below, weights, 0.0), axis=2, keep=False)
    enough = graph.op("GreaterOrEqual", reached, weights.sum() / 2)
    return Prediction(graph.op("ReduceMin", graph.op("Where", enough, values, np.inf), [1]))

"""scikit-learn's trees, forests and boosted trees. ONNX's tree nodes would round to float32."""

from typing import Any, NamedTuple

import numpy as np
from sklearn import ensemble, tree

from fastsvm.io._onnx.ensembles import require_one_target
from fastsvm.io._onnx.estimators import highest, softmax
from fastsvm.io._onnx.graph import Graph
from fastsvm.io._onnx.proved import PREDICTORS, Prediction, proved
from fastsvm.io._onnx.table import Table

_GROWTH = (
    "max_depth min_samples_split min_samples_leaf min_weight_fraction_leaf max_features "
    "max_leaf_nodes min_impurity_decrease ccp_alpha class_weight random_state"
)
_FOREST = (
    f"{_GROWTH} criterion splitter n_estimators bootstrap oob_score max_samples n_jobs verbose "
    "warm_start"
)
_BOOSTING = (
    f"{_GROWTH} learning_rate n_estimators subsample max_iter l2_regularization max_bins "
    "early_stopping validation_fraction n_iter_no_change tol verbose"
)


class _Tree(NamedTuple):
    """Arrays with an entry for each node."""

    is_leaf: Any
    feature: Any
    threshold: Any
    missing_go_left: Any
    left: Any
    right: Any
    value: Any


def _leaf_values(graph: Graph, x: str, trees: list[_Tree], depth: int) -> str:
    """Walk down all trees at once, a level at a time. The result is rows × trees × values."""
    nodes = _Tree(*map(np.concatenate, zip(*trees, strict=True)))
    sizes = [len(each.value) for each in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    # A leaf is its own child, so that a walk stays there.
    own, offsets = np.arange(sum(sizes)), np.repeat(roots, sizes)
    children = [np.where(nodes.is_leaf, own, side + offsets) for side in (nodes.left, nodes.right)]
    features = np.where(nodes.is_leaf, 0, nodes.feature)
    splits = features, nodes.threshold, nodes.missing_go_left.astype(bool), *children
    tables = [graph.constant(table) for table in splits]
    node = graph.op("Expand", roots, graph.op("Shape", graph.fill(x, 0)))
    for _ in range(depth):
        feature, threshold, if_missing, left, right = (graph.op("Gather", t, node) for t in tables)
        value = graph.op("GatherElements", x, feature, axis=1)
        missing = graph.op("And", graph.op("IsNaN", value), if_missing)
        goes_left = graph.op("Or", graph.op("LessOrEqual", value, threshold), missing)
        node = graph.op("Where", goes_left, left, right)
    return graph.op("Gather", nodes.value, node)


def _walk(graph: Graph, members: Any, rows: Table) -> str:
    """Return the leaves' values of DecisionTree members, which read their input as float32."""
    fitted = [member.tree_ for member in members]
    trees = [
        _Tree(
            each.children_left < 0,
            each.feature,
            each.threshold,
            each.missing_go_to_left,
            each.children_left,
            each.children_right,
            each.value.reshape(each.node_count, -1),
        )
        for each in fitted
    ]
    x = graph.rounded(rows.numbers(), np.float32)
    return _leaf_values(graph, x, trees, max(each.max_depth for each in fitted))


def _total(graph: Graph, values: str) -> str:
    """Add up the trees in order, as scikit-learn does, so that ties fall the same way."""
    return graph.op("Gather", graph.op("CumSum", values, 1), -1, axis=1)


@proved(
    PREDICTORS,
    tree.DecisionTreeClassifier,
    tree.DecisionTreeRegressor,
    ensemble.RandomForestClassifier,
    ensemble.RandomForestRegressor,
    ensemble.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor,
    free=_FOREST,
)
def _forest(graph: Graph, step: Any, rows: Table) -> Prediction:
    require_one_target(step, rows)
    members = getattr(step, "estimators_", [step])
    mean = graph.op("Div", _total(graph, _walk(graph, members, rows)), float(len(members)))
    if not hasattr(step, "classes_"):
        return Prediction(mean)
    return Prediction(graph.argmax(mean), step.classes_, mean)


def _boosted(graph: Graph, leaves: str, baseline: Any) -> str:
    """Return the scores, from leaves that come in rounds of one tree for each score."""
    rounds = graph.op("Reshape", leaves, [0, -1, np.size(baseline)])
    return graph.op("Add", _total(graph, rounds), np.ravel(baseline))


@proved(PREDICTORS, ensemble.GradientBoostingClassifier, free=_BOOSTING)
@proved(PREDICTORS, ensemble.GradientBoostingRegressor, free=f"{_BOOSTING} loss alpha")
def _gradient_boosting(graph: Graph, step: Any, rows: Table) -> Prediction:
    leaves = graph.op(
        "Mul", _walk(graph, step.estimators_.ravel(), rows), float(step.learning_rate)
    )
    if not hasattr(step, "classes_"):
        return Prediction(_boosted(graph, leaves, step.init_.constant_.astype(float)))
    logs, binary = np.log(step.init_.class_prior_), len(step.classes_) == 2
    scores = _boosted(graph, leaves, logs[1] - logs[0] if binary else logs - logs.mean())
    winners = (
        graph.indicator(graph.op("GreaterOrEqual", scores, 0.0)) if binary else graph.argmax(scores)
    )
    return Prediction(winners, step.classes_, softmax(graph, scores, step), scores)


@proved(
    PREDICTORS,
    ensemble.HistGradientBoostingClassifier,
    ensemble.HistGradientBoostingRegressor,
    free=_BOOSTING,
)
def _histogram_boosting(graph: Graph, step: Any, rows: Table) -> Prediction:
    if step.is_categorical_ is not None:
        raise ValueError(
            "its categorical_features are not supported. Encode them in a step before."
        )
    fitted = [predictor.nodes for each_round in step._predictors for predictor in each_round]
    fields = (
        "is_leaf",
        "feature_idx",
        "num_threshold",
        "missing_go_to_left",
        "left",
        "right",
        "value",
    )
    trees = [_Tree(*(nodes[field] for field in fields)) for nodes in fitted]
    depth = max(nodes["depth"].max() for nodes in fitted)
    leaves = _leaf_values(graph, rows.numbers(), trees, depth)
    scores = _boosted(graph, leaves, step._baseline_prediction)
    if not hasattr(step, "classes_"):
        return Prediction(scores)
    return Prediction(
        highest(graph, scores, step), step.classes_, softmax(graph, scores, step), scores
    )

"""Steps that arrange other steps or choose columns: pipelines, unions, searches and selectors."""

from collections import UserList
from typing import Any

import numpy as np
from sklearn import feature_selection as selection
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer

from fastsvm import model_selection
from fastsvm._common.arrays import dense
from fastsvm.io._onnx.graph import Graph
from fastsvm.io._onnx.proved import PREDICTORS, TRANSFORMERS, Prediction, predict, proved, transform
from fastsvm.io._onnx.table import Block, Table

_PIPELINE = "steps memory verbose"
_SEARCH = (
    "estimator param_grid param_distributions n_iter scoring n_jobs refit cv verbose pre_dispatch "
    "random_state error_score return_train_score"
)
_ELIMINATION = (
    "estimator n_features_to_select min_features_to_select step verbose importance_getter cv "
    "scoring n_jobs"
)
_BRANCHES = "n_jobs transformer_weights verbose verbose_feature_names_out"


def _through(steps: list[tuple[str, Any]], rows: Table) -> Table:
    for _, step in steps:
        rows = transform(step, rows)
    return rows


@proved(TRANSFORMERS, Pipeline, free=_PIPELINE)
def _pipeline_transform(graph: Graph, step: Any, rows: Table) -> Table:
    return _through(step.steps, rows)


@proved(PREDICTORS, Pipeline, free=_PIPELINE)
def _pipeline_predict(graph: Graph, step: Any, rows: Table) -> Prediction:
    return predict(step.steps[-1][1], _through(step.steps[:-1], rows))


@proved(PREDICTORS, GridSearchCV, model_selection.GridSearchCV, RandomizedSearchCV, free=_SEARCH)
def _search(graph: Graph, step: Any, rows: Table) -> Prediction:
    return predict(step.best_estimator_, rows)


@proved(TRANSFORMERS, FrozenEstimator, free="estimator")
def _frozen_transform(graph: Graph, step: Any, rows: Table) -> Table:
    return transform(step.estimator, rows)


@proved(PREDICTORS, FrozenEstimator, free="estimator")
def _frozen_predict(graph: Graph, step: Any, rows: Table) -> Prediction:
    return predict(step.estimator, rows)


@proved(
    TRANSFORMERS, FunctionTransformer, free="validate accept_sparse check_inverse feature_names_out"
)
def _identity(graph: Graph, step: Any, rows: Table) -> Table:
    return rows._replace(sample=rows.call(step.transform))


def _branch(graph: Graph, holder: Any, name: str, step: Any, rows: Table) -> list[Block]:
    """Return what one branch adds to a union or a column transformer."""
    result, weight = transform(step, rows), (holder.transformer_weights or {}).get(name)
    if weight is None or not result.blocks:
        return result.blocks
    dtype = np.result_type(dense(result.sample).dtype, weight)
    product = graph.op("Mul", result.numbers(), np.asarray(weight, dtype).astype(float))
    return [Block(graph.rounded(product, dtype), result.width, exact=result.exact)]


@proved(TRANSFORMERS, FeatureUnion, free=f"transformer_list {_BRANCHES}")
def _union(graph: Graph, step: Any, rows: Table) -> list[Block]:
    blocks = []
    for name, branch in step.transformer_list:
        if branch != "drop":
            blocks += _branch(graph, step, name, branch, rows)
    return blocks


@proved(
    TRANSFORMERS,
    ColumnTransformer,
    free=f"transformers remainder sparse_threshold force_int_remainder_cols {_BRANCHES}",
)
def _by_column(graph: Graph, step: Any, rows: Table) -> list[Block]:
    blocks = []
    for name, branch, columns in step.transformers_:
        span = step.output_indices_[name]
        if span.stop > span.start:
            part = rows.take(_positions(step, columns, rows.sample))
            is_view = not isinstance(columns, list)
            blocks += _branch(graph, step, name, branch, part._replace(shared=is_view))
    return blocks


def _positions(step: Any, columns: Any, sample: Any) -> Any:
    """Return the places in the sample of a ColumnTransformer's columns, which may have moved."""
    names = list(getattr(step, "feature_names_in_", ()))
    if isinstance(columns, UserList):  # The remainder, which warns if it is read as a list.
        columns = columns.data
    if isinstance(columns, slice):
        start, stop = columns.start, columns.stop
        start = names.index(start) if isinstance(start, str) else start
        stop = names.index(stop) + 1 if isinstance(stop, str) else stop
        columns = slice(start, stop, columns.step)
    elif np.asarray(columns).dtype.kind in "UO":
        columns = np.vectorize(names.index)(columns)
    fitted = np.arange(step.n_features_in_)[columns]
    if names and hasattr(sample, "columns"):
        fitted = np.vectorize(list(sample.columns).index)(np.array(names, object)[fitted])
    return fitted.tolist()


@proved(
    TRANSFORMERS,
    selection.SelectKBest,
    selection.SelectPercentile,
    selection.SelectFpr,
    selection.SelectFdr,
    selection.SelectFwe,
    selection.GenericUnivariateSelect,
    selection.VarianceThreshold,
    free="score_func k percentile alpha mode param threshold",
)
@proved(
    TRANSFORMERS,
    selection.SelectFromModel,
    selection.SequentialFeatureSelector,
    free=f"{_ELIMINATION} threshold prefit norm_order max_features tol direction",
)
@proved(TRANSFORMERS, selection.RFE, selection.RFECV, free=_ELIMINATION)
def _select(graph: Graph, step: Any, rows: Table) -> list[Block]:
    return list(rows.blocks_at(step.get_support(indices=True)))


@proved(PREDICTORS, selection.RFE, selection.RFECV, free=_ELIMINATION)
def _eliminate(graph: Graph, step: Any, rows: Table) -> Prediction:
    return predict(step.estimator_, transform(step, rows))

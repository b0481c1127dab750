"""Sees through a pipeline: the model at its end, and the steps before it, fitted on one fold.

A subclass of `Pipeline` may do anything, such as resample the rows, and is not seen through.
"""

import copy
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import Tags, _safe_indexing, get_tags

from fastsvm._common.arrays import Floats, Indices

# The steps of scikit-learn's that ignore y, and those that only hand it on to their parts.
_BLIND = (
    "StandardScaler MinMaxScaler MaxAbsScaler RobustScaler Normalizer PowerTransformer "
    "OneHotEncoder OrdinalEncoder PolynomialFeatures PCA TruncatedSVD SimpleImputer "
    "VarianceThreshold CountVectorizer TfidfVectorizer TfidfTransformer "
    "Pipeline FeatureUnion ColumnTransformer"
)


def final_of(estimator: Any) -> tuple[str, Any]:
    """Return what the names of the last model's arguments start with, and that model."""
    if type(estimator) is not Pipeline:
        return "", estimator
    name, model = estimator.steps[-1]
    return f"{name}__", model


def draws_in_turn(pipeline: Pipeline) -> bool:
    """Say whether it holds a generator, from which the folds of a permutation draw in turn."""
    return any(isinstance(part, np.random.RandomState) for part in pipeline.get_params().values())


def ignores_y(pipeline: Pipeline) -> bool:
    """Say whether every step before the last, at any depth, is known to."""
    kinds = {type(part) for part in pipeline[:-1].get_params().values() if hasattr(part, "fit")}
    return all(k.__module__.startswith("sklearn.") and k.__name__ in _BLIND.split() for k in kinds)


def repeats_splits(cv: Any) -> bool:
    """Say whether it is one of scikit-learn's splitters that draw the same rows for any X and y."""
    name, seeded = type(cv).__name__, isinstance(getattr(cv, "random_state", None), int)
    is_fixed = seeded or not getattr(cv, "shuffle", "Shuffle" in name or "Repeated" in name)
    return type(cv).__module__.startswith("sklearn.") and is_fixed and "Stratified" not in name


class _Tap(BaseEstimator):
    """Takes a model's place at the end of a pipeline, and hands out what the model would get."""

    def __init__(self, model: Any) -> None:
        self.model = model

    def fit(self, X: Any, y: Any, **params: Any) -> Self:
        self.given_ = X, params
        return self

    def predict(self, X: Any) -> Any:
        return X

    def get_metadata_routing(self) -> Any:
        return self.model.get_metadata_routing()

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.model)


class FittedSteps(NamedTuple):
    """The steps before an estimator's last model, which a bare model lacks."""

    pipeline: Pipeline | None
    X: Any  # The training rows, as they reach the model.
    params: dict[str, Any]  # What its `fit` is given.

    @classmethod
    def of(cls, estimator: Any, X: Any, y: Any, params: dict[str, Any]) -> Self:
        """Leave the fit to the pipeline itself, with its routing and its cache."""
        if type(estimator) is not Pipeline:
            return cls(None, X, params)
        pipeline = clone(estimator)
        name, model = pipeline.steps[-1]
        pipeline.steps = [*pipeline.steps[:-1], (name, tap := _Tap(model))]
        pipeline.fit(X, y, **params)
        return cls(pipeline, *tap.given_)

    def transform(self, X: Any) -> Any:
        return X if self.pipeline is None else self.pipeline.predict(X)

    def ending_in(self, model: Any) -> Any:
        """Return the whole fitted estimator."""
        if self.pipeline is None:
            return model
        whole = copy.copy(self.pipeline)
        whole.steps = [*whole.steps[:-1], (whole.steps[-1][0], model)]
        return whole


class _Recalled(BaseEstimator):
    """Turns row numbers into what the steps, fitted on the training ones, make of those rows."""

    def __init__(self, fitted: Callable[[bytes], tuple[Any, Callable[[bytes], Any]]]) -> None:
        self.fitted = fitted

    def fit_transform(self, numbers: Indices, y: Any) -> Any:
        X, self.transform_ = self.fitted(numbers.tobytes())
        return X

    def transform(self, numbers: Indices) -> Any:
        return self.transform_(numbers.tobytes())


def with_recalled_steps(pipeline: Pipeline, X: Any, n_splits: int) -> Pipeline:
    """Return a pipeline over X's row numbers, whose steps see no y and run once for each split."""

    def rows(numbers: bytes) -> Any:
        return _safe_indexing(X, np.frombuffer(numbers, np.int64))

    @lru_cache(n_splits)
    def fitted(train: bytes) -> tuple[Any, Callable[[bytes], Any]]:
        steps = FittedSteps.of(pipeline, rows(train), None, {})
        return steps.X, cache(lambda test: steps.transform(rows(test)))

    return Pipeline([(pipeline.steps[0][0], _Recalled(fitted)), pipeline.steps[-1]])


def only_standardises(pipeline: Pipeline) -> bool:
    steps = [step for _, step in pipeline.steps[:-1]]
    return [*map(type, steps)] == [StandardScaler] and (
        steps[0].with_mean is steps[0].with_std is True
    )


def standardised(X: Floats, train: Indices) -> Floats:
    """Do as a `StandardScaler` of the training rows does, whose checks outlast five small fits."""
    rows = X[train]
    mean = rows.sum(axis=0) / len(rows)
    rows -= mean
    deviation = np.sqrt(np.einsum("ij,ij->j", rows, rows) / len(rows))
    # A column that varies by no more than the rounding of its mean is constant.
    deviation[deviation <= len(rows) * np.finfo(float).eps * np.abs(mean)] = 1
    scaled = X - mean
    scaled *= 1 / deviation
    return scaled

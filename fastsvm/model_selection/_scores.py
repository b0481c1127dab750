"""Scores of held-out answers. The usual ones skip scikit-learn's checks, which outlast a fit."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, is_classifier
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.utils import _safe_indexing

from fastsvm._common.arrays import Indices
from fastsvm._common.folds import FoldModel
from fastsvm._estimator import scorers


def _balanced_accuracy(y: NDArray[Any], found: NDArray[Any]) -> float | None:
    classes, codes, sizes = np.unique(y, return_inverse=True, return_counts=True)
    if len(classes) < 2 or not set(found.tolist()) <= set(classes.tolist()):
        return None
    return float(np.mean(np.bincount(codes, y == found) / sizes))


def _r2(y: NDArray[Any], found: NDArray[Any]) -> float | None:
    offsets, errors = y - y.sum(dtype=np.float64) / len(y), y - found
    return 1 - (errors @ errors) / spread if (spread := offsets @ offsets) else None


# Each returns None where scikit-learn has a special case.
_Quick = dict[str, Callable[[Any, Any], Any]]
_OF_LABELS: _Quick = {
    "accuracy": lambda y, found: np.count_nonzero(y == found) / len(y),
    "balanced_accuracy": _balanced_accuracy,
}
_OF_REALS: _Quick = {
    "r2": _r2,
    "neg_mean_squared_error": lambda y, found: -np.square(y - found).mean(),
    "neg_mean_absolute_error": lambda y, found: -np.abs(y - found).mean(),
}


def _is_standard(scoring: Any) -> bool:
    return scoring in get_scorer_names() if isinstance(scoring, str) else scorers.is_made(scoring)


def for_plain_fits(estimator: Any, scoring: Any) -> Any:
    """Return the `scoring` to hand to scikit-learn's functions, which also judge a wrong one."""
    if not (isinstance(estimator, BaseEstimator) and is_classifier(estimator)):
        return scoring
    return scorers.knowing_labels(get_scorer(scoring)) if _is_standard(scoring) else scoring


def are_several(scoring: Any) -> bool:
    return isinstance(scoring, list | tuple | dict)


def by_name(scoring: Any) -> dict[str, Any]:
    """Return the one scorer or several of a `scoring` argument, as they are named in results."""
    if isinstance(scoring, list | tuple):
        return {name: name for name in scoring}
    return scoring if isinstance(scoring, dict) else {"score": scoring}


class Scoring:
    """A `scoring` argument that looks at a model's answers alone."""

    def __init__(self, named: dict[str, Any], classifies: bool, told: bool) -> None:
        quick, default = (_OF_LABELS, "accuracy") if classifies else (_OF_REALS, "r2")
        made = {name: get_scorer(scoring or default) for name, scoring in named.items()}
        self.predictions_only = all(map(scorers.reads_predictions, made.values()))
        self._scorers = {n: scorers.knowing_labels(s) if told else s for n, s in made.items()}
        self._quick = {n: quick.get(s or default) for n, s in named.items() if not callable(s)}

    @classmethod
    def of(cls, scoring: Any, classifies: bool, told: bool = False) -> Self | None:
        """With `told`, a scorer is told of the labels. Return None also for a wrong argument."""
        if are_several(scoring):
            names = {name for name in scoring if isinstance(name, str)}
            if not 0 < len(names) == len(scoring):
                return None
        named = by_name(scoring)
        is_standard = scoring is None or all(map(_is_standard, named.values()))
        return cls(named, classifies, told) if is_standard else None

    def __call__(
        self, model: Any, X: Any, y: Any, rows: Indices, alone: Callable[[], Any] = nullcontext
    ) -> dict[str, Any]:
        """Score the answers for X against these rows of y. `alone` guards scikit-learn's code."""
        predicts = self.predictions_only or any(self._quick.values())
        found: Any = model.predict(X) if predicts else None
        scores = {}
        for name, scorer in self._scorers.items():
            quick = self._quick.get(name)
            scores[name] = quick and quick(np.asarray(y)[rows], found)
            if scores[name] is None:
                if self.predictions_only:
                    classes = getattr(model, "classes_", None)
                    model = FoldModel(classes, lambda _: found, lambda _: NotImplemented)
                with alone():
                    own = _safe_indexing(y, rows)
                    scores[name] = float(scorer(scorers.as_estimator(model), X, own))
        return scores

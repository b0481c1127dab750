"""Scores a search's candidates in groups that share their steps, and walks up the values of C.

Whatever fails here, or ends above `tol`, has no result, and is left to scikit-learn's own fit.
"""

import copy
import math
import time
from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from numbers import Number, Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from sklearn import get_config
from sklearn.base import clone, is_classifier
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.parallel import Parallel, delayed

from fastsvm._common.control import Control
from fastsvm._common.folds import FoldLoop, Record, Visit, Walk
from fastsvm._estimator.folds import Fold, with_this_config
from fastsvm._estimator.linear_fit import IterativeModel
from fastsvm._estimator.linear_search import LinearFamily
from fastsvm._estimator.plain import plain_rows, plain_vector
from fastsvm._estimator.splits import Splits
from fastsvm._solvers.kernel.functions import KernelFunction
from fastsvm._solvers.kernel.stored import PairwiseMatrix, pairwise_matrix
from fastsvm.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from fastsvm.linear_model import LeastSquaresClassifier, LogisticRegression
from fastsvm.model_selection._resampler import runs_quietly
from fastsvm.model_selection._scores import Scoring, are_several
from fastsvm.model_selection._steps import FittedSteps, final_of
from fastsvm.svm import SVC, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR
from fastsvm.svm._kernel_paths import PairPaths, TubePaths

_FAMILIES: dict[type, Any] = {SVC: PairPaths, SVR: TubePaths}
_FAMILIES |= dict.fromkeys([LinearSVC, LogisticRegression], LinearFamily)
_DIRECT = LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis, LeastSquaresClassifier
_MODELS = {*_FAMILIES, *_DIRECT, NuSVC, NuSVR, LinearSVR}
# Steps that would take longer than this on the folds to come repay the start of processes.
_PROCESS_SECONDS = 2.0
# With more entries than this, one fold's rows are open at a time, as in plain fits.
LARGE_DATA = 20_000_000
# From this many columns, reading a distance beats computing it again for the next gamma.
_WIDE = 400
# The share of the cache that two folds' distances may take.
_DISTANCES_SHARE = 0.75


class _Candidate(NamedTuple):
    number: int
    estimator: Any
    model: Any  # At its end.


# The candidates that have the same steps, in lists that differ only in their ascending C.
Group: TypeAlias = list[list[_Candidate]]


def is_ours(model: Any) -> bool:
    """Say whether it is one of the plain models, and may be fitted here."""
    return type(model) in _MODELS and runs_quietly(model)


def _has_path(model: Any) -> bool:
    """Say whether a start from the last C leads to the solution that a plain fit finds."""
    if type(model) not in _FAMILIES or not (isinstance(model.C, Real) and math.isfinite(model.C)):
        return False
    if isinstance(model, IterativeModel):
        return getattr(model, "penalty", "") is not None and getattr(model, "alpha", None) is None
    function = KernelFunction(model.kernel, coef0=model.coef0)
    return model.max_iter < 0 and function.compiled and function.definite


def _key(params: dict[str, Any]) -> Hashable:
    return frozenset(
        (name, type(value), value if isinstance(value, Number | str) else id(value))
        for name, value in params.items()
    )


def groups_of(estimator: Any, candidates: list[dict[str, Any]]) -> list[Group]:
    """Return the groups that end in our models and have something to share."""
    groups: dict[Hashable, dict[Hashable, list[_Candidate]]] = defaultdict(dict)
    for number, params in enumerate(candidates):
        with suppress(Exception):
            whole = clone(estimator).set_params(**clone(params, safe=False))
            prefix, model = final_of(whole)
            if not is_ours(model):
                continue
            if not isinstance(model, _DIRECT):
                model._check_arguments()
            own = {name for name in params if f"{name}__".startswith(prefix)}
            steps = _key({name: value for name, value in params.items() if name not in own})
            # With routing, what the steps hand on follows the model's requests.
            routed = get_config()["enable_metadata_routing"] and id(params.get(prefix[:-2]))
            setting = {name: value for name, value in params.items() if name != f"{prefix}C"}
            walks = groups[steps, routed, is_classifier(model), get_tags(whole).input_tags.pairwise]
            walk = walks.setdefault(_key(setting) if _has_path(model) else number, [])
            walk.append(_Candidate(number, whole, model))
    return [
        [sorted(walk, key=lambda one: getattr(one.model, "C", 0)) for walk in walks.values()]
        for walks in groups.values()
        if sum(map(len, walks.values())) > 1
    ]


def _is_plain(X: Any) -> bool:
    """Say whether a model checks these rows without scikit-learn, and so may on any thread."""
    return plain_rows({}, X, reset=True) is not None


def _reads_distances(model: Any) -> bool:
    return getattr(model, "kernel", None) == "rbf" and _has_path(model)


def _distances(group: Group, X: Any) -> PairwiseMatrix | None:
    """Return those among a fold's training rows, if several walks would gain from them."""
    models = [walk[0].model for walk in group if _reads_distances(walk[0].model)]
    if len(models) < 2 or type(X := plain_rows({}, X, reset=True)) is not np.ndarray:
        return None
    room = _DISTANCES_SHARE * min(model._settings().cache_bytes for model in models)
    if X.shape[1] < _WIDE or 2 * 8 * len(X) ** 2 > room:
        return None
    return pairwise_matrix(X, KernelFunction("rbf"), balanced=True)


@dataclass(frozen=True)
class Trial:
    """The data, the splits and the scorers of a search."""

    X: Any
    y: Any
    splits: Splits
    fit_params: dict[str, Any]
    score_params: dict[str, Any]
    scoring: Any  # The argument.
    scorer: Any  # What scikit-learn makes of it.
    scores_training: bool
    n_jobs: int | None

    def records(self, group: Group, whole: Control) -> dict[int, list[Record]]:
        """Return each complete candidate's records: on each fold, its test and training scores."""
        first = group[0][0]
        # Plain fits would use their own threads, or all cores in `n_jobs` processes.
        asked = [Control(getattr(first.model, "n_jobs", None)), Control(self.n_jobs or 1)]
        threads, n_folds = max(one.threads for one in asked), len(self.splits)
        n_folds = 1 if getattr(self.X, "size", 0) > LARGE_DATA else n_folds
        loop = FoldLoop(whole, threads, len(group) * n_folds)
        # Enough folds are open to keep all threads busy, but only two if they may hold distances.
        holds_distances = sum(_reads_distances(walk[0].model) for walk in group) > 1
        at_once = min(n_folds, 2 if holds_distances else math.ceil(threads / len(group)) + 1)
        try:
            walked = loop.run(self._stages(group, loop), at_once, with_this_config())
        except Exception:  # A step may raise anything, and scikit-learn knows how to report it.
            return {}
        found = defaultdict(list)
        for walk, records in zip(group * len(self.splits), walked, strict=True):
            for candidate, record in zip(walk, records, strict=False):
                if record.value and record.gap <= getattr(candidate.model, "tol", 0):
                    found[candidate.number].append(record)
        return {number: own for number, own in found.items() if len(own) == len(self.splits)}

    def rows(self, estimator: Any, rows: Any, train: Any) -> Any:
        """Copy some rows of X. Of kernel values, only those against the training rows count."""
        pairwise = get_tags(estimator).input_tags.pairwise
        return self.X[np.ix_(rows, train)] if pairwise else _safe_indexing(self.X, rows)

    def sliced(self, params: dict[str, Any], rows: Any) -> dict[str, Any]:
        return {
            name: _safe_indexing(value, rows) if np.shape(value)[:1] == np.shape(self.y) else value
            for name, value in params.items()
        }

    def _fit_steps(self, estimator: Any, train: Any) -> tuple[FittedSteps, float]:
        began, X, y = time.perf_counter(), self.rows(estimator, train, train), self.y
        params = self.sliced(self.fit_params, train)
        steps = FittedSteps.of(estimator, X, _safe_indexing(y, train), params)
        return steps, time.perf_counter() - began

    def _fitted_steps(self, estimator: Any) -> Iterator[tuple[FittedSteps, float]]:
        first, *rest = (train for train, _ in self.splits)
        steps, seconds = self._fit_steps(estimator, first)
        yield steps, seconds
        del steps
        if self.n_jobs in (None, 1) or seconds * len(rest) < _PROCESS_SECONDS:
            yield from (self._fit_steps(estimator, train) for train in rest)
        else:
            tasks = (delayed(self._fit_steps)(estimator, train) for train in rest)
            yield from Parallel(self.n_jobs, return_as="generator", pre_dispatch="n_jobs")(tasks)

    def _stages(self, group: Group, loop: FoldLoop) -> Iterator[list[Walk]]:
        fitted = self._fitted_steps(group[0][0].estimator)
        for split in self.splits:
            yield _Stage(self, group, split, fitted, loop).walks(group)


class _Stage:
    """One fold of a group: its fitted steps, their output, and the fits and scores on that."""

    def __init__(
        self,
        trial: Trial,
        group: Group,
        split: tuple[Any, Any],
        fitted: Iterator[tuple[FittedSteps, float]],
        loop: FoldLoop,
    ) -> None:
        (_, estimator, model), (train, test) = group[0][0], split
        self._trial, self._loop, self._train = trial, loop, train
        # Without metadata, a standard scorer needs only the model and the steps' output.
        scoring = None if trial.score_params else Scoring.of(trial.scoring, is_classifier(model))
        loop.answers_only = scoring is not None
        with loop.alone():
            (steps, seconds), self._y = next(fitted), _safe_indexing(trial.y, train)
            self._parts = [
                (rows, scoring and steps.transform(trial.rows(estimator, rows, train)))
                for rows in ((test, train) if trial.scores_training else (test,))
            ]
        began, self._steps, self._scoring = time.perf_counter(), steps, scoring
        self._distances = _distances(group, steps.X)
        self._seconds_each = (seconds + time.perf_counter() - began) / sum(map(len, group))

    def walks(self, group: Group) -> list[Walk]:
        return [Walk(self._visits(walk), self._look) for walk in group]

    def _visits(self, walk: list[_Candidate]) -> Iterator[Visit]:
        model = copy.deepcopy(walk[0].model)
        if hasattr(model, "n_jobs"):
            model.n_jobs = self._loop.threads // self._loop.walkers
        if self._scoring and self._scoring.predictions_only and hasattr(model, "probability"):
            model.probability = False
        with suppress(Exception):
            (weights,) = ({"sample_weight": None} | self._steps.params).values()
            if _has_path(model):
                visits = self._path(model, [one.model.C for one in walk], weights)
            else:
                visits = iter([self._fit(model, weights)])
            for visit in visits:
                yield visit._replace(seconds=visit.seconds + self._seconds_each)

    def _path(self, model: Any, Cs: list[float], weights: Any) -> Iterator[Visit]:
        with self._loop.alone():
            grid = {"C": np.array(Cs, np.float64)}
            family = _FAMILIES[type(model)](model, grid, self._steps.X, self._y, weights)
        if _reads_distances(model):
            family.distances, family.at_once = self._distances, 2
        every = np.arange(len(family.y))
        return family.open({}, [Fold.of(family.weights, (every, every))], self._loop)(0)

    def _fit(self, model: Any, weights: Any) -> Visit:
        began, X, y, loop = time.perf_counter(), self._steps.X, self._y, self._loop
        if isinstance(model, _DIRECT):
            with loop.alone():  # BLAS has threads of its own.
                model.fit(X, y, **self._steps.params)
        else:
            is_plain = _is_plain(X) and plain_vector(y, "fiubU") is not None
            with nullcontext() if is_plain else loop.alone():
                model._fit(X, y, weights, loop)
        return Visit(model, 0.0, time.perf_counter() - began)

    def _look(self, model: Any) -> list[Any] | None:
        with suppress(Exception):
            return [self._score(model, *part) for part in self._parts]
        return None

    def _score(self, model: Any, rows: Any, transformed: Any) -> Any:
        trial, alone = self._trial, self._loop.alone
        if self._scoring is not None:
            with nullcontext() if _is_plain(transformed) else alone():
                found = self._scoring(model, transformed, trial.y, rows, alone)
            return found if are_several(trial.scoring) else found["score"]
        with alone():  # The rows are copied anew, since a step may overwrite them.
            whole = self._steps.ending_in(copy.copy(model))
            X, y = trial.rows(whole, rows, self._train), _safe_indexing(trial.y, rows)
            found = trial.scorer(whole, X, y, **trial.sliced(trial.score_params, rows))
        values = found.values() if isinstance(found, dict) else [found]
        if not all(isinstance(value, Real) for value in values):
            raise TypeError("A scorer has failed.")
        return found

"""The resampling functions. Each shares the folds' work if it can, or calls scikit-learn's.

Sharing ends at any exception: a `require` that fails, or an error of the user's data, steps or
scorers, which scikit-learn's function then meets too, and reports in its own way.
"""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import accumulate, islice, pairwise
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn import model_selection as plain
from sklearn.base import is_classifier
from sklearn.utils import _safe_indexing, check_random_state, indexable

from fastsvm._common.arrays import Floats
from fastsvm._estimator.splits import Splits, draw_splits, splitter_of
from fastsvm.model_selection._candidates import LARGE_DATA, is_ours
from fastsvm.model_selection._matrices import Fold, require
from fastsvm.model_selection._resampler import Resampler
from fastsvm.model_selection._scores import Scoring, are_several, for_plain_fits
from fastsvm.model_selection._steps import (
    draws_in_turn,
    final_of,
    ignores_y,
    repeats_splits,
    with_recalled_steps,
)


def _options(cv: Any, **others: Any) -> dict[str, Any]:
    """Gather options for scikit-learn's function. An iterator of splits can be read only once."""
    is_iterable = isinstance(cv, Iterable) and not hasattr(cv, "split")
    return others | {"cv": list(cv) if is_iterable else cv}


def _open(estimator: Any, X: Any, y: Any, options: dict[str, Any], rounds: int = 1) -> Resampler:
    """Require that the options allow sharing and that it may pay, and make their cv a splitter."""
    params, groups, cv, n_jobs = (options[name] for name in ("params", "groups", "cv", "n_jobs"))
    error_score = options.get("error_score", 0)
    require(options["verbose"] == 0 and isinstance(params, dict | None))
    require(n_jobs is None or (isinstance(n_jobs, Integral) and n_jobs))
    require(isinstance(options.get("pre_dispatch"), Integral | str | None))
    require(isinstance(error_score, Real) or error_score == "raise")
    require(not get_config()["enable_metadata_routing"] or (not params and groups is None))
    resampler = Resampler(estimator, X, y, params or {})
    require(groups is None or np.shape(groups) == (resampler.n_rows,))
    options["cv"] = cv = splitter_of(cv, resampler.classifies)
    n, count = resampler.n_rows, int(cv.get_n_splits(X, y, groups))
    require(resampler.pays(count, rounds, n - n // max(count, 2), cv, n_jobs))
    return resampler


def _draw(resampler: Resampler, X: Any, y: Any, targets: Any, options: dict[str, Any]) -> Splits:
    codes = targets if resampler.classifies else None
    return draw_splits(options["cv"], X, y, options["groups"], codes)


def _folds_of(y: Any, targets: Any, splits: Splits) -> list[Fold]:
    require(splits)
    return [Fold(y, targets, np.asarray(train), np.asarray(test)) for train, test in splits]


def _folds(resampler: Resampler, X: Any, y: Any, options: dict[str, Any]) -> list[Fold]:
    """Draw the splits, and leave them in `options`. Require that sharing them pays."""
    (X, y), cv = indexable(X, y), options["cv"]
    options["cv"] = _draw(resampler, X, y, resampler.targets, options)
    folds = _folds_of(y, resampler.targets, options["cv"])
    require(resampler.pays(len(folds), 1, len(folds[0].train), cv, options["n_jobs"]))
    return folds


def _scored(resampler: Resampler, scoring: Any, folds: list[Fold]) -> dict[str, Any]:
    """Return the results of `cross_validate`."""
    times, scores = [], []
    fitted = resampler.fitted(folds, scoring.predictions_only)
    for fold, (model, rows, fit_time) in zip(folds, fitted, strict=True):
        began = time.perf_counter()
        scores.append(scoring(model, rows, fold.y, fold.test))
        times.append((fit_time, time.perf_counter() - began))
    results = dict(zip(("fit_time", "score_time"), np.transpose(times).copy(), strict=True))
    return results | {f"test_{name}": np.array([s[name] for s in scores]) for name in scores[0]}


def _validated(
    estimator: Any, X: Any, y: Any, scoring: Any, options: dict[str, Any], told: bool
) -> dict[str, Any]:
    """Do so for a function's arguments. With `told`, a scorer is told of the labels."""
    resampler = _open(estimator, X, y, options)
    require(scorer := Scoring.of(scoring, resampler.classifies, told))
    return _scored(resampler, scorer, _folds(resampler, X, y, options))


def cross_validate(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    scoring: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: dict[str, Any] | None = None,
    pre_dispatch: int | str = "2*n_jobs",
    return_train_score: bool = False,
    return_estimator: bool = False,
    return_indices: bool = False,
    error_score: float | str = np.nan,
) -> dict[str, Any]:
    """Return each split's times and scores, as scikit-learn's function of this name does.

    Examples
    --------
    >>> from fastsvm import SVC
    >>> X, y = [[0], [1], [2], [7], [8], [9]], [0, 0, 0, 1, 1, 1]
    >>> cross_validate(SVC(), X, y, cv=3, scoring=["f1", "roc_auc"])["test_f1"].tolist()
    [1.0, 1.0, 1.0]
    """
    options = _options(cv, groups=groups, n_jobs=n_jobs, verbose=verbose, params=params)
    options |= {"pre_dispatch": pre_dispatch, "error_score": error_score}
    extras = {"return_train_score": return_train_score, "return_estimator": return_estimator}
    extras["return_indices"] = return_indices
    with suppress(Exception):
        require(all(extra is False for extra in extras.values()))
        return _validated(estimator, X, y, scoring, options, told=False)
    return plain.cross_validate(estimator, X, y, scoring=scoring, **options, **extras)


def cross_val_score(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    scoring: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: dict[str, Any] | None = None,
    pre_dispatch: int | str | None = "2*n_jobs",
    error_score: float | str = np.nan,
) -> Floats:
    """Return the score on each split's test rows, as scikit-learn's function of this name does.

    Examples
    --------
    >>> from fastsvm import SVC
    >>> cross_val_score(SVC(), [[0], [1], [2], [7], [8], [9]], [0, 0, 0, 1, 1, 1], cv=3).tolist()
    [1.0, 1.0, 1.0]
    """
    options = _options(cv, groups=groups, n_jobs=n_jobs, verbose=verbose, params=params)
    options |= {"pre_dispatch": pre_dispatch, "error_score": error_score}
    with suppress(Exception):
        require(not are_several(scoring))
        return _validated(estimator, X, y, scoring, options, told=True)["test_score"]
    scoring = for_plain_fits(estimator, scoring)
    return plain.cross_val_score(estimator, X, y, scoring=scoring, **options)


def cross_val_predict(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: dict[str, Any] | None = None,
    pre_dispatch: int | str | None = "2*n_jobs",
    method: str = "predict",
) -> Any:
    """Return each row's answer from the fit without it, as scikit-learn's function does.

    Examples
    --------
    >>> from fastsvm import SVC
    >>> cross_val_predict(SVC(), [[0], [1], [8], [9]], ["a", "a", "b", "b"], cv=2).tolist()
    ['a', 'a', 'b', 'b']
    """
    options = _options(cv, groups=groups, n_jobs=n_jobs, verbose=verbose, params=params)
    options["pre_dispatch"] = pre_dispatch
    with suppress(Exception):
        return _predicted(_open(estimator, X, y, options), X, y, method, options)
    return plain.cross_val_predict(estimator, X, y, method=method, **options)


def _predicted(resampler: Resampler, X: Any, y: Any, method: str, options: dict[str, Any]) -> Any:
    votes, model = method == "predict", resampler.model
    if not votes:  # scikit-learn renumbers the classes, and expects a column for each.
        require(method == "decision_function" and model.decision_function_shape == "ovr")
        require(not isinstance(model.class_weight, dict))
    folds = _folds(resampler, X, y, options)
    folds = folds if votes else [fold._replace(y=fold.targets) for fold in folds]
    rows = np.concatenate([fold.test for fold in folds])
    require(np.array_equal(np.sort(rows), np.arange(resampler.n_rows)))
    answers = [getattr(fitted, method)(X) for fitted, X, _ in resampler.fitted(folds, votes)]
    return np.concatenate(answers)[rows.argsort()]


def permutation_test_score(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    cv: Any = None,
    n_permutations: int = 100,
    n_jobs: int | None = None,
    random_state: Any = 0,
    verbose: int = 0,
    scoring: Any = None,
    params: dict[str, Any] | None = None,
    **deprecated: Any,
) -> tuple[float, Floats, float]:
    """Return the score, the scores on shuffled targets and the p-value, as scikit-learn does.

    `deprecated` is for ``fit_params``, where the installed scikit-learn still takes it.

    Examples
    --------
    >>> from fastsvm import SVC
    >>> X, y = [[row + 90 * (row % 2)] for row in range(20)], [0, 1] * 10
    >>> score, _, p = permutation_test_score(SVC(), X, y, n_permutations=99)
    >>> float(score), float(p)
    (1.0, 0.01)
    """
    options = _options(cv, groups=groups, n_jobs=n_jobs, verbose=verbose, params=params)
    for_plain, resampler = for_plain_fits(estimator, scoring), None
    with suppress(Exception):
        require(not deprecated and not are_several(scoring) and n_permutations > 0)
        require(isinstance(n_permutations, Integral))
        require(isinstance(random_state, Integral | np.random.RandomState | None))
        require(scorer := Scoring.of(scoring, is_classifier(estimator), told=True))
        resampler = _open(estimator, X, y, options, n_permutations + 1)
    if resampler is None:
        with suppress(Exception):
            require(not deprecated and Scoring.of(scoring, True))
            estimator, X = _recalled(estimator, X, options)
        options |= {"n_permutations": n_permutations, "random_state": random_state}
        return plain.permutation_test_score(
            estimator, X, y, scoring=for_plain, **options, **deprecated
        )

    def mean_scores(batch: list[_Round]) -> list[Any]:
        with suppress(Exception):
            folds = [fold for one in batch for fold in _folds_of(*one)]
            scores = _scored(resampler, scorer, folds)["test_score"]
            edges = accumulate((len(splits) for *_, splits in batch), initial=0)
            return [np.add.reduce(scores[a:b]) / (b - a) for a, b in pairwise(edges)]
        if len(batch) > 1:  # One fold that needs a plain fit should not cost all their sharing.
            return [mean for one in batch for mean in mean_scores([one])]
        ((labels, _, splits),) = batch
        fits = {"cv": splits, "scoring": for_plain, "params": params, "n_jobs": n_jobs}
        return [plain.cross_val_score(estimator, X, labels, error_score="raise", **fits).mean()]

    X, y = indexable(X, y)
    draws = _rounds(resampler, X, y, options, check_random_state(random_state))
    rounds, means = islice(draws, n_permutations + 1), []
    size = max(1, resampler.batch_size // max(1, options["cv"].get_n_splits(X, y, groups)))
    while batch := list(islice(rounds, size)):
        means += mean_scores(batch)
    score, others = means[0], np.array(means[1:])
    return score, others, (np.sum(others >= score) + 1.0) / (n_permutations + 1)


def _recalled(estimator: Any, X: Any, options: dict[str, Any]) -> tuple[Any, Any]:
    """Return an estimator and an X under which permutations share their steps."""
    (prefix, model), params = final_of(estimator), options["params"] or {}
    require(prefix and len(estimator) > 1 and is_ours(model) and options["n_jobs"] in (None, 1))
    require(getattr(model, "kernel", None) != "precomputed")
    require(not get_config()["enable_metadata_routing"])
    require(all(name.startswith(prefix) for name in params))
    cv = splitter_of(options["cv"], is_classifier(model))
    require(repeats_splits(cv) and ignores_y(estimator) and not draws_in_turn(estimator))
    (X,) = indexable(X)
    numbers = np.arange(X.shape[0] if hasattr(X, "shape") else len(X), dtype=np.int64)
    n_splits = cv.get_n_splits(numbers, None, options["groups"])
    require(n_splits * getattr(X, "size", len(numbers)) <= LARGE_DATA)
    return with_recalled_steps(estimator, X, n_splits), numbers


_Round = tuple[Any, Any, Splits]  # y as the user gave it, as the solver takes it, and its splits.


def _rounds(
    resampler: Resampler, X: Any, y: Any, options: dict[str, Any], generator: Any
) -> Iterator[_Round]:
    """Yield the rows' own targets, and then shuffled ones without end."""
    groups, order = options["groups"], np.arange(resampler.n_rows)
    members = np.zeros(len(order)) if groups is None else np.asarray(groups)
    blocks = [np.flatnonzero(members == group) for group in np.unique(members)]
    while True:
        labels = y[order] if type(y) is np.ndarray else _safe_indexing(y, order)
        targets = resampler.targets[order]
        yield labels, targets, _draw(resampler, X, labels, targets, options)
        for block in blocks:  # A row moves only within its group, as scikit-learn draws it.
            order[block] = generator.permutation(block)

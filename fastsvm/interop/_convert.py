"""Conversion of fitted models between the libraries, wherever in a larger model they lie."""

import copy
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import sklearn
from sklearn.exceptions import NotFittedError
from sklearn.linear_model._logistic import LogisticRegression, LogisticRegressionCV
from sklearn.model_selection import GridSearchCV
from sklearn.utils._metadata_requests import SIMPLE_METHODS

from fastsvm import model_selection
from fastsvm._estimator.base import Estimator
from fastsvm._estimator.search import SearchEstimator
from fastsvm.interop._namesakes import (
    NAMESAKES,
    Translation,
    common_arguments,
    defaults,
    held,
    lost_argument,
    unpatched,
)
from fastsvm.interop._shrunk import restore_transforms

# The check is for a changed layout, so it leaves room for rounding in ill-scaled models.
_CHECKED_ROWS, _AGREEMENT = 3, 1e-6
# Arguments that a namesake may lack: those that leave the optimum as it is, and those that the
# translations say in other words.
_DISPENSABLE = "n_jobs", "device", "max_time", "warm_start"
_TRANSLATED = "alpha", "penalty", "multi_class", "solver", "unbiased"


def to_sklearn(model: Any) -> Any:
    """Return a copy of `model` in which each fastsvm estimator is its scikit-learn namesake.

    Parameters
    ----------
    model : estimator
        One of fastsvm's, or a pipeline, search or ensemble that holds some. A search of fastsvm's
        own becomes its ``best_estimator_``.

    Raises
    ------
    ValueError
        If there is nothing to convert, a part or one of its arguments has no counterpart, or a
        search of fastsvm's is not fitted.

    Examples
    --------
    >>> from fastsvm import SVC, to_sklearn
    >>> type(to_sklearn(SVC().fit([[0], [1]], [0, 1])))
    <class 'sklearn.svm._classes.SVC'>
    """
    parts = _parts(model, lambda part: isinstance(part, Estimator))
    searches = [part for part in parts if isinstance(part, SearchEstimator)]
    made = []

    def outward(part: Any) -> Any:
        is_search = isinstance(part, SearchEstimator)
        made.append(_search_outward(part, searches) if is_search else _outward(part))
        return made[-1]

    result = _replaced(model, lambda part: isinstance(part, Estimator), outward, "fastsvm")
    restore_transforms(everything := _parts(result, lambda _: False), made)
    for part in everything:
        if type(part) is model_selection.GridSearchCV:  # It adds no attribute to its base.
            part.__class__ = GridSearchCV
    return result


def from_sklearn(model: Any) -> Any:
    """Return a copy of `model` in which scikit-learn's estimators are their fastsvm namesakes.

    They predict at fastsvm's speed, and have no ``converged_`` or ``optimality_gap_``.

    Parameters
    ----------
    model : estimator
        One that has a namesake, or a pipeline, search or ensemble that holds some. A fitted
        ``LogisticRegressionCV`` becomes the ``LogisticRegression`` that it chose.

    Raises
    ------
    ValueError
        If there is nothing to convert, or a namesake cannot hold the model.

    Examples
    --------
    >>> import sklearn.svm
    >>> from fastsvm import from_sklearn
    >>> from_sklearn(sklearn.svm.SVC().fit([[0], [1]], [0, 1])).predict([[2]]).tolist()
    [1]
    """
    pairs = {pair.theirs: pair for pair in NAMESAKES}

    def wanted(part: Any) -> bool:
        return type(part) in pairs or (
            type(part) is LogisticRegressionCV and hasattr(part, "coef_")
        )

    def inward(part: Any) -> Any:
        plain = part if type(part) in pairs else _chosen_by(part)
        pair = pairs[type(plain)]
        return _with_settings(_translated(plain, pair.theirs, pair.ours, pair.inward), part)

    return _replaced(model, wanted, inward, "scikit-learn")


def _chosen_by(search: Any) -> Any:
    best = LogisticRegression(**common_arguments(search, LogisticRegressionCV, LogisticRegression))
    C = 1 / search.alpha_ if hasattr(search, "alpha_") else search.C_  # The name from 1.10 on.
    best.C, best.l1_ratio = (float(np.ravel(value)[0] or 0) for value in (C, search.l1_ratio_))
    vars(best).update(held(search, "classes_ coef_ intercept_ n_features_in_ feature_names_in_"))
    return best


def _search_outward(search: Any, searches: list[Any]) -> Any:
    if not hasattr(search, "best_estimator_"):
        return _as_grid_search(search, searches)
    best = _outward(search.best_estimator_)
    vars(best).update(held(search, "feature_names_in_"))
    return _with_settings(best, search)


def _as_grid_search(search: Any, searches: list[Any]) -> GridSearchCV:
    """Convert the unfitted search that an ensemble keeps for refits, beside its fitted copies.

    A default grid can depend on the data, so the cells are those that a copy tried.
    """
    template = search._template()
    grid_names = search.get_params(deep=False).keys() - {*vars(template), "cv", "scoring"}
    copies = [
        other
        for other in searches
        if type(other) is type(search)
        and hasattr(other, "best_estimator_")
        and all(repr(getattr(other, name)) == repr(getattr(search, name)) for name in grid_names)
    ]
    if not copies:
        raise NotFittedError(
            f"Cannot convert this {type(search).__name__}: it is not fitted, so it has chosen no "
            "model. Fit it first, or use GridSearchCV."
        )
    base, grid = _with_settings(_outward(template), search), []
    for cell in copies[0].cv_results_["params"]:
        arguments = _outward(template.set_params(**cell)).get_params(deep=False)
        changed = [name for name in arguments if repr(arguments[name]) != repr(vars(base)[name])]
        grid.append({name: [arguments[name]] for name in changed})
    scoring = None if search._scorer() is None else search.scoring
    return GridSearchCV(base, grid, cv=copy.deepcopy(search.cv), scoring=scoring)


def _outward(model: Any) -> Any:
    for pair in NAMESAKES:
        if isinstance(model, pair.ours) and type(model).__module__.partition(".")[0] == "fastsvm":
            return _with_settings(_translated(model, pair.ours, pair.theirs, pair.outward), model)
    raise ValueError(f"Cannot convert this {type(model).__name__}: scikit-learn has no namesake.")


def _with_settings(result: Any, model: Any) -> Any:
    """Give `result` what was set on `model` by other means than its arguments and its fit."""
    name = type(model).__name__
    if vars(model).get("_skl_callbacks"):
        raise ValueError(f"Cannot convert this {name}: fastsvm has no callbacks. Remove them.")
    own = [key for key in vars(model).keys() - vars(type(model)()) if key == key.strip("_")]
    vars(result).update(copy.deepcopy(held(model, " ".join([*own, "_sklearn_output_config"]))))
    if not hasattr(model, "_metadata_request"):
        return result
    # The requests name their owner, so they are made anew.
    requests = result._get_metadata_request()
    for method in filter(lambda method: hasattr(result, method), SIMPLE_METHODS):
        offered = getattr(requests, method)
        for key, alias in getattr(model._metadata_request, method).requests.items():
            if key in offered.requests:
                offered.add_request(param=key, alias=alias)
            elif alias and key != "groups":  # Only a search's folds took the groups.
                raise ValueError(
                    f"Cannot convert this {name}: its {method} requests {key}, which the other "
                    f"library's does not take. First call set_{method}_request({key}=False)."
                )
    result._metadata_request = requests
    return result


def _parts(model: Any, is_leaf: Callable[[Any], bool]) -> list[Any]:
    """Return `model` and all that it holds, each once, without looking inside the leaves."""
    seen: dict[int, Any] = {}
    waiting = [model]
    while waiting:
        part = waiting.pop()
        if id(part) not in seen and not inspect.isclass(part) and not inspect.ismodule(part):
            seen[id(part)] = part
            waiting += [] if is_leaf(part) else reversed(_contents(part))
    return list(seen.values())


def _contents(value: Any) -> list[Any]:
    if isinstance(value, np.ndarray):
        return list(np.asarray(value).flat) if value.dtype == object else []
    if isinstance(value, list | tuple):
        return list(value)
    return list((value if isinstance(value, dict) else getattr(value, "__dict__", {})).values())


def _replaced(
    model: Any, wanted: Callable[[Any], bool], convert: Callable[[Any], Any], library: str
) -> Any:
    parts = _parts(model, wanted)
    converted = {id(part): convert(part) for part in parts if wanted(part)}
    if not converted:
        raise ValueError(
            f"Cannot convert this {type(model).__name__}: it neither is nor holds an estimator of "
            f"{library}'s that has a namesake in the other library."
        )
    for part in filter(np.ma.isMaskedArray, parts):  # As in `cv_results_`. Its own copy is shallow.
        converted[id(part)] = np.ma.array(
            copy.deepcopy(part.data, converted), mask=part.mask.copy()
        )
    return copy.deepcopy(model, converted)  # What the memo holds is taken as already copied.


def _translated(model: Any, source: type, target: Any, translate: Translation) -> Any:
    fitted = any(name.endswith("_") and not name.startswith("_") for name in vars(model))
    arguments = common_arguments(model, source, target)
    try:
        state = translate(model, arguments, fitted)
        for name in defaults(source).keys() - {*defaults(target), *_DISPENSABLE, *_TRANSLATED}:
            if getattr(model, name) not in (defaults(source)[name], "deprecated"):
                raise lost_argument(model, name)
        result = target(**copy.deepcopy(arguments))
        if not isinstance(result, Estimator):
            result._validate_params()  # Or the copy would fail only when it is refitted.
        vars(result).update(copy.deepcopy(state))
        if fitted:
            _check(model, result)
    except ValueError as error:
        reason = str(error).rstrip(".")
        raise ValueError(f"Cannot convert this {source.__name__}: {reason}.") from error
    return result


def stock_decisions(model: Any, rows: Any) -> Any:
    """Return a model's raw decisions on unnamed rows, by its own library's code."""
    twin = object.__new__(type(model))
    vars(twin).update(vars(model), decision_function_shape="ovo")
    vars(twin).pop("feature_names_in_", None)
    with unpatched(), np.errstate(divide="ignore"):
        return getattr(twin, "decision_function", twin.predict)(rows)


def _check(model: Any, result: Any) -> None:
    """Compare a few decisions, so that a release with another layout fails loudly."""
    if callable(getattr(model, "kernel", None)):
        rows = vars(model).get("_support_items", vars(result).get("_support_items"))
    else:
        rows = getattr(model, "support_vectors_", getattr(model, "means_", np.empty((0, 0))))
    if 0 in getattr(rows, "shape", ()):
        width = vars(model).get("n_features_in_") or model.coef_.shape[-1]
        rows = np.random.default_rng(0).random((_CHECKED_ROWS, width))
    rows = rows[:_CHECKED_ROWS]
    if getattr(rows, "dtype", None) == np.float32:
        rows = rows.astype(np.float64)
    before, after = stock_decisions(model, rows), stock_decisions(result, rows)
    if not np.all(vars(model).get("_counts", vars(result).get("_counts", 1))):
        # scikit-learn's QDA gives a class without rows the score −∞, where ours is finite.
        finite = np.isfinite(before) & np.isfinite(after)
        before, after = before[finite], after[finite]
    arrays = [vars(model).get(name, 0) for name in ("intercept_", "dual_coef_")]
    scale = 1 + np.abs(before[np.isfinite(before)]).max(initial=0)
    scale += sum(np.nan_to_num(np.sum(abs(part)), posinf=0) for part in arrays) * 1e-3
    coarse = getattr(vars(model).get("means_"), "dtype", None) == np.float32
    limit = scale * (_AGREEMENT**0.5 if coarse else _AGREEMENT)
    if before.shape != after.shape or not np.allclose(before, after, rtol=0, atol=limit):
        raise ValueError(
            f"the copy decides differently under scikit-learn {sklearn.__version__}. Scale the "
            "features if they lie far from 0; otherwise this release needs a newer fastsvm"
        )

"""SVCCV: an SVC that chooses C and gamma by cross-validation."""

import copy
import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.stats import rankdata
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from fastsvm._common import arguments as rules
from fastsvm._common.arrays import Floats
from fastsvm._common.control import Control
from fastsvm._estimator.base import Classifier, atomic, public, wants_probability
from fastsvm._estimator.certify import controlled, warn_unconverged
from fastsvm._estimator.inputs import check_arguments, check_weights, encode_labels
from fastsvm._solvers.kernel.frame import resolve_gamma
from fastsvm._solvers.kernel.functions import KERNELS, kernel_name
from fastsvm._solvers.kernel.one_vs_one import SortedRows
from fastsvm.svm._kernel import KERNEL_DOCS, KERNEL_RULES, row_bounds
from fastsvm.svm._one_vs_one import CLASSIFIER_DOCS
from fastsvm.svm._search_paths import Cells, Search, make_fold
from fastsvm.svm._svc import SVC

_DEFAULT_CS = 2.0 ** np.arange(-4, 11, 2)
_DEFAULT_GAMMA_FACTORS = 2.0 ** np.arange(-6, 5, 2)
# The share of max_time that the folds may use. The rest is for the fit on all rows.
_SEARCH_SHARE = 0.8


def _list_of(rule: rules.Rule) -> rules.Rule:
    def allows(values: Any) -> bool:
        listed = isinstance(values, list | tuple | range) or getattr(values, "ndim", 0) == 1
        return listed and len(values) > 0 and all(map(rule.allows, values))

    return rules.NONE | rules.Rule(allows, f"a non-empty list, each entry {rule.words}")


_RULES = {
    **KERNEL_RULES,
    "Cs": _list_of(rules.POSITIVE),
    "gammas": _list_of(KERNEL_RULES["gamma"]),
    "scoring": rules.NONE | rules.Rule(lambda v: isinstance(v, str), "a name") | rules.CALLABLE,
}


def _results(Cs: Floats, gammas: Floats, cells: Cells) -> dict[str, Any]:
    """Lay the cells out as GridSearchCV does: C by C, and gamma by gamma within each."""
    count = len(Cs) * len(gammas)
    results: dict[str, Any] = {}
    for name, times in (("fit", cells.fit_times), ("score", cells.score_times)):
        results[f"mean_{name}_time"] = times.mean(axis=2).ravel()
        results[f"std_{name}_time"] = times.std(axis=2).ravel()
    results["param_C"] = np.ma.MaskedArray(np.repeat(Cs, len(gammas)), mask=False)
    results["param_gamma"] = np.ma.MaskedArray(np.tile(gammas, len(Cs)), mask=False)
    results["params"] = [{"C": C, "gamma": gamma} for C in Cs.tolist() for gamma in gammas.tolist()]
    scores = cells.scores.reshape(count, -1)
    for fold, column in enumerate(scores.T):
        results[f"split{fold}_test_score"] = column.copy()
    results["mean_test_score"] = means = scores.mean(axis=1)
    results["std_test_score"] = scores.std(axis=1)
    ranks = rankdata(np.where(np.isnan(means), np.inf, -means), method="min")
    results["rank_test_score"] = ranks.astype(np.int32)
    return results


@public(**KERNEL_DOCS, **CLASSIFIER_DOCS)
class SVCCV(Classifier):
    """An `SVC` whose C and gamma are chosen by cross-validation on a grid.

    It gives the scores of ``GridSearchCV(SVC())`` sooner. Each fold walks up the values of C from
    its last solution, and reuses its kernel values if they fit in the cache and there is no
    ``max_time``. Every fit meets the same certificate as `SVC`.

    Parameters
    ----------
    Cs : list of float, default=None
        The values of C. None is 2⁻⁴, 2⁻², …, 2¹⁰.
    gammas : list of float, "scale" or "auto", default=None
        The values of gamma, fixed once from all rows. None is "scale" times 2⁻⁶, 2⁻⁴, …, 2⁴,
        or a single unused value for a kernel that has no gamma.
    cv : int, splitter or iterable of splits, default=5
        As in scikit-learn. An integer means that many stratified folds.
    scoring : str or callable, default=None
        A scikit-learn scorer. None is accuracy. It gets the weights if it takes them.
    {kernel}
    {smo}
    {class_weight}
    {voting}
    {n_jobs}
    {max_time}
    warm_start : bool, default=False
        Start the fit on all rows from the last ``best_estimator_``.
    {verbose}

    Attributes
    ----------
    C_, gamma_ : float
        The first cell of the grid with the best mean score.
    best_params_ : dict
        The same, under the keys "C" and "gamma".
    best_score_ : float
        That cell's mean score.
    best_index_ : int
        Its position in ``cv_results_``.
    best_estimator_ : SVC
        The fit on all rows, which makes the predictions.
    cv_results_ : dict
        In GridSearchCV's layout. A cell that ``max_time`` cut short has the score NaN. Values of
        C that are solved together share out their time by pair updates.
    n_splits_ : int
        The number of folds.
    classes_, objective_, optimality_gap_, margin_, n_iter_
        Those of ``best_estimator_``.
    converged_ : bool
        Whether that fit and every fit of the search met ``tol``.
    {features_in}

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastsvm import SVCCV
    >>> model = SVCCV(Cs=[0.01, 1], gammas=[0.5, 500]).fit(*load_iris(return_X_y=True))
    >>> model.best_params_
    {'C': 1.0, 'gamma': 0.5}
    """

    best_estimator_: SVC

    def __init__(
        self,
        *,
        Cs: Any = None,
        gammas: Any = None,
        cv: Any = 5,
        scoring: Any = None,
        kernel: str | Callable[..., Any] = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Any = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        max_time: float | None = None,
        warm_start: bool = False,
    ) -> None:
        self.Cs = Cs
        self.gammas = gammas
        self.cv = cv
        self.scoring = scoring
        self.kernel = kernel
        self.degree = degree
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.max_time = max_time
        self.warm_start = warm_start

    def _svc(self) -> SVC:
        """Return an SVC with the arguments that are not searched."""
        own = ("Cs", "gammas", "cv", "scoring")
        return SVC(**{k: v for k, v in self.get_params(deep=False).items() if k not in own})

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = self._svc().__sklearn_tags__().input_tags
        return tags

    def _grid(self, X: Any, weights: Floats) -> tuple[Floats, Floats]:
        Cs = np.array(_DEFAULT_CS if self.Cs is None else self.Cs, dtype=np.float64)
        if "gamma" not in KERNELS[kernel_name(self.kernel)].arguments:
            given = [1.0] if self.gammas is None else self.gammas
            return Cs, np.array([1.0 if isinstance(g, str) else float(g) for g in given])
        if self.gammas is None:
            return Cs, resolve_gamma("scale", X, weights) * _DEFAULT_GAMMA_FACTORS
        return Cs, np.array([resolve_gamma(gamma, X, weights) for gamma in self.gammas])

    @atomic
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Search the grid, then fit the best cell on all rows. `groups` goes to the splitter."""
        check_arguments(self, _RULES)
        with controlled(self) as control:
            template = self._svc()
            # Only a scorer can need the probabilities of a fold's model.
            template.probability = self.probability and self.scoring is not None
            rows, labels = template._check_training(X, y)
            template.__dict__.pop("feature_names_in_", None)  # The folds are plain arrays.
            weights = check_weights(sample_weight, len(labels))
            Cs, gammas = self._grid(rows, weights)
            kept = SortedRows.of(encode_labels(labels, weights, self.class_weight))
            row_bounds(Cs.max(), kept.weights)
            splits = check_cv(self.cv, labels, classifier=True).split(rows, labels, groups)
            folds = [make_fold(labels, weights, self.class_weight, split) for split in splits]
            if not folds:
                raise ValueError(f"cv={self.cv!r} gives no splits.")
            scorer = None if self.scoring is None else check_scoring(template, self.scoring)

            control.count(len(Cs) * len(gammas) * len(folds) + 1)
            search = Search(template, (rows, labels, weights), folds, scorer)
            cells = search.run(Cs, gammas, control, _SEARCH_SHARE * control.seconds_left())
            self.cv_results_, self.n_splits_ = _results(Cs, gammas, cells), len(folds)
            self._choose(len(Cs), len(gammas))
            self._refit(X, y, sample_weight, control)
            control.advance()
        self._report(cells)
        return self

    def _choose(self, n_Cs: int, n_gammas: int) -> None:
        means = self.cv_results_["mean_test_score"]
        # With no score to go by, the middle of the grid is the safest cell.
        middle = n_Cs // 2 * n_gammas + n_gammas // 2
        self.best_index_ = middle if np.isnan(means).all() else int(np.nanargmax(means))
        self.best_score_ = float(means[self.best_index_])
        self.best_params_ = dict(self.cv_results_["params"][self.best_index_])
        self.C_, self.gamma_ = self.best_params_["C"], self.best_params_["gamma"]

    def _refit(self, X: Any, y: Any, sample_weight: ArrayLike | None, control: Control) -> None:
        best = self._svc().set_params(**self.best_params_)
        if self.warm_start and hasattr(self, "best_estimator_"):
            best = copy.copy(self.best_estimator_).set_params(**best.get_params(deep=False))
        best._fit(X, y, sample_weight, control)
        self.best_estimator_ = best
        shared = ("classes_", "n_features_in_", "feature_names_in_", "n_iter_", "margin_")
        for name in (*shared, "objective_", "optimality_gap_", "converged_"):
            self.__dict__.pop(name, None)
            if hasattr(best, name):
                setattr(self, name, getattr(best, name))

    def _report(self, cells: Cells) -> None:
        skipped, loose = np.isnan(cells.gaps), cells.gaps > self.tol
        self.converged_: bool = self.converged_ and not (skipped.any() or loose.any())
        if skipped.any():
            warn_unconverged(
                f"SVCCV reached max_time={self.max_time} with {skipped.sum()} of {skipped.size} "
                "fits to go; their cells score NaN. Allow more time, or search a smaller grid."
            )
            return
        if loose.any():
            warn_unconverged(
                f"{loose.sum()} of SVCCV's {loose.size} fits ended above tol={self.tol:g}, with "
                f"optimality gaps up to {cells.gaps.max():.3g}. Raise max_iter, or scale X."
            )
        if np.isnan(self.best_score_):
            warnings.warn("Every cell of SVCCV scores NaN; it took the middle one.", stacklevel=4)
            return
        means = cells.scores.mean(axis=2)
        for axis, (name, given) in enumerate((("C", self.Cs), ("gamma", self.gammas))):
            inner = np.delete(means, [0, -1], axis=axis)
            # A tie with an inner cell is a plateau, and a wider grid would gain nothing.
            if given is None and inner.size and not (inner >= self.best_score_).any():
                warnings.warn(
                    f"The best {name}, {self.best_params_[name]:g}, is at the edge of the default "
                    f"grid. Widen it with the {name}s argument.",
                    stacklevel=4,
                )

    def _best(self) -> SVC:
        if "best_estimator_" not in self.__dict__:
            check_is_fitted(self, "best_estimator_")
        return self.best_estimator_

    def decision_function(self, X: Any) -> Floats:
        """Return the decision values of ``best_estimator_``."""
        return self._best().decision_function(X)

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the labels that ``best_estimator_`` predicts."""
        return self._best().predict(X)

    @available_if(wants_probability)
    def predict_proba(self, X: Any) -> Floats:
        """Return the probabilities of ``best_estimator_``. Needs ``probability=True``."""
        return self._best().predict_proba(X)

    @available_if(wants_probability)
    def predict_log_proba(self, X: Any) -> Floats:
        """Return the logarithm of ``predict_proba``."""
        return self._best().predict_log_proba(X)

"""LogisticRegressionCV: logistic regression that chooses its penalty by cross-validation."""

from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import Tags

from fastsvm._common import arguments as rule
from fastsvm._common.arrays import Floats
from fastsvm._common.control import Control
from fastsvm._common.folds import FoldLoop, Visit
from fastsvm._estimator.base import public
from fastsvm._estimator.folds import Family, Fold, Path
from fastsvm._estimator.inputs import check_X
from fastsvm._estimator.linear_search import LinearFamily, LinearSearch
from fastsvm._estimator.scorers import over_all_labels, takes_weights
from fastsvm._estimator.search import SEARCH_DOCS, grid_of, list_of
from fastsvm.linear_model._logistic import LOGISTIC_RULES, LogisticRegression

_DEFAULT_COUNT = 10
# scikit-learn's default for an argument whose default is about to change. It means the old one.
_CHANGING = rule.one_of("warn")


class Paths(NamedTuple):
    """What the folds found. Each array's axes begin with folds, l1_ratios and Cs."""

    scores: Floats
    coefs: Floats  # Then scores, and features followed by any intercept.
    n_iter: NDArray[np.int32]


@public(**SEARCH_DOCS)
class LogisticRegressionCV(LinearSearch):
    """A `LogisticRegression` whose C and l1_ratio are chosen by cross-validation on a grid.

    It gives the scores of ``GridSearchCV(LogisticRegression())`` sooner. Each fold walks up the
    values of C from its last solution, and every fit meets the same certificate as the plain model.

    Parameters
    ----------
    Cs : int or list of float, default=10
        The values of C. A count spreads that many from 10⁻⁴ to 10⁴, on a logarithmic scale.
    alphas : int or list of float, default=None
        1 / `Cs`, for code that names them so. At most one of the two may differ from 10.
    l1_ratios : list of float, default=None
        The shares of L1 in the penalty. None is the L2 penalty. A `penalty` of "l1" or "l2"
        takes their place.
    {cv}
    refit : bool, default=True
        Fit the best cell on all rows. False takes the mean of the folds' own best models instead,
        which has no ``objective_`` or ``optimality_gap_``.
    use_legacy_attributes : bool, default=True
        True gives the attributes their shapes up to scikit-learn 1.9, False those from 1.10.
    penalty, dual, tol, fit_intercept, intercept_scaling, class_weight, random_state
        As in `LogisticRegression`.
    solver, max_iter, multi_class
        Likewise.
    {n_jobs max_time verbose}

    Attributes
    ----------
    C_, alpha_, l1_ratio_ : float
        The first cell of the grid with the best mean score; without `refit`, the mean of the folds'
        best cells. Legacy: arrays that repeat it for each row of ``coef_``.
    {choice}
    Cs_, alphas_, l1_ratios_ : ndarray
        The grid. ``l1_ratios=None`` gives ``[None]``.
    scores_, n_iter_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs)
        Each fit's score and iterations. See the notes for their legacy forms.
    coefs_paths_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs, len(coef_), n_dof)
        Each fit's coefficients, followed by any intercept. NaN if ``max_time`` cut it short.
    classes_, coef_, intercept_, objective_, optimality_gap_
        Those of ``best_estimator_``.
    {features_in}

    Notes
    -----
    In the legacy forms the axes begin (n_folds, n_Cs, n_l1_ratios), less the last if `l1_ratios` is
    None. ``scores_`` and ``coefs_paths_`` are dicts with an entry for the class of each row of
    ``coef_``, and ``n_iter_`` has a first axis of length 1.

    As in scikit-learn's class, a fold that has only two of several classes stays multinomial.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastsvm import LogisticRegressionCV
    >>> model = LogisticRegressionCV(Cs=[0.001, 10]).fit(*load_iris(return_X_y=True))
    >>> model.best_params_, model.scores_[0].shape
    ({'C': 10.0}, (5, 2))
    """

    _plain = LogisticRegression
    _rules = LOGISTIC_RULES | {
        "Cs": grid_of(rule.real(0, ends="(]")) | rule.RETIRED,
        "alphas": grid_of(rule.NON_NEGATIVE),
        "l1_ratios": list_of(rule.real(0, 1, "[]")) | _CHANGING,
        "penalty": rule.one_of("l1", "l2", "elasticnet") | rule.RETIRED,
        "refit": rule.BOOLEAN,
        "use_legacy_attributes": rule.BOOLEAN | _CHANGING | rule.RETIRED,
    }
    warm_start = False

    _: KW_ONLY
    Cs: Any = _DEFAULT_COUNT
    alphas: Any = None
    l1_ratios: Any = None
    cv: Any = None
    scoring: Any = None
    refit: bool = True
    use_legacy_attributes: bool = True
    penalty: str = "deprecated"
    dual: bool = False
    intercept_scaling: float = 1.0
    class_weight: Any = None
    solver: str = "auto"
    multi_class: str = "deprecated"

    def predict_proba(self, X: Any) -> Floats:
        """Return the probabilities of ``best_estimator_``."""
        return self._best().predict_proba(X)

    def predict_log_proba(self, X: Any) -> Floats:
        """Return the logarithm of ``predict_proba``."""
        return self._best().predict_log_proba(X)

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the score that `scoring` names, as scikit-learn's LogisticRegressionCV does."""
        if (scorer := self._scorer()) is None:
            return super().score(X, y, sample_weight)
        weighted = sample_weight is not None and takes_weights(scorer)
        return float(scorer(self, X, y, **{"sample_weight": sample_weight} if weighted else {}))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags = self._template().__sklearn_tags__().classifier_tags
        return tags

    def _scorer(self) -> Callable[..., float] | None:
        return None if _CHANGING.allows(self.scoring) else super()._scorer()

    def _fold_scorer(self) -> Callable[..., float] | None:
        return over_all_labels(self._scorer())

    def _grid(self) -> dict[str, Floats]:
        Cs, alphas = (
            _unless_default(values) for values in (rule.given(self.Cs, None), self.alphas)
        )
        if Cs is not None and alphas is not None:
            raise ValueError(
                f"Give Cs or alphas (which are 1 / Cs), not both; got Cs={Cs!r} and "
                f"alphas={alphas!r}."
            )
        values = next(given for given in (Cs, alphas, _DEFAULT_COUNT) if given is not None)
        if isinstance(values, Integral):
            grid = {"C": np.logspace(-4, 4, int(values))}
        else:
            values = np.array(values, np.float64)
            grid = {"C": values if alphas is None else _inverse(values)}
        if self.penalty in ("l1", "l2"):
            return grid
        if self.l1_ratios is not None and not _CHANGING.allows(self.l1_ratios):
            grid["l1_ratio"] = np.array(self.l1_ratios, np.float64)
        elif self.penalty == "elasticnet":
            raise ValueError(f"penalty='elasticnet' needs l1_ratios; got {self.l1_ratios!r}.")
        return grid

    def _family(self, X: Any, y: Any, sample_weight: ArrayLike | None) -> Family:
        return _PenaltyPaths(self._template(), self._grid(), X, y, sample_weight)

    def _refit(
        self, X: Any, y: Any, sample_weight: ArrayLike | None, family: Any, control: Control
    ) -> None:
        paths = family.paths(self.n_splits_)
        scores = [self.cv_results_[f"split{f}_test_score"] for f in range(self.n_splits_)]
        by_C = paths.scores.swapaxes(1, 2)
        by_C[:] = np.reshape(scores, by_C.shape)
        # The folds that have a score, each with its best cell. With none, there is only the refit.
        own = [
            (f, int(np.nanargmax(row))) for f, row in enumerate(scores) if not np.isnan(row).all()
        ]
        if self.refit or not own:
            super()._refit(X, y, sample_weight, family, control)
        else:
            folds, cells = np.transpose(own)
            Cs, ratios = np.divmod(cells, paths.scores.shape[1])
            best = self._template()
            for (name, values), places in zip(family.grid.items(), (Cs, ratios), strict=False):
                setattr(best, name, float(values[places].mean()))
            check_X(best, X, reset=True)
            models = paths.coefs[folds, ratios, Cs].mean(axis=0)
            best.classes_ = family.classes
            best.coef_ = models[:, : best.n_features_in_].copy()
            best.intercept_ = models[:, best.n_features_in_ :].sum(axis=1)
            self._adopt(best)
            self.converged_ = True  # Unless one of the folds' fits was not.
        self._publish(paths)

    def _publish(self, paths: Paths) -> None:
        """Set scikit-learn's attributes, in the shapes that `use_legacy_attributes` asks for."""
        best, grid = self.best_estimator_, self._grid()
        searched = "l1_ratio" in grid
        self.Cs_, self.alphas_ = grid["C"], _inverse(grid["C"])
        self.l1_ratios_ = grid["l1_ratio"] if searched else np.array([None])
        ratio = {"l1": 1.0, "l2": 0.0}.get(self.penalty, best.l1_ratio)
        chosen = {"C_": best.C, "alpha_": 1 / best.C, "l1_ratio_": ratio}
        arrays: tuple[NDArray[Any], ...] = paths
        scores, coefs, n_iter = arrays
        if not rule.given(self.use_legacy_attributes):
            self.__dict__.update(chosen, scores_=scores, coefs_paths_=coefs, n_iter_=n_iter)
            return
        scores, coefs, n_iter = (a.swapaxes(1, 2) if searched else a[:, 0] for a in arrays)
        labels = best.classes_[-coefs.shape[-2] :]
        chosen["l1_ratio_"] = ratio if searched or not self.refit else None
        self.__dict__.update(
            {name: np.full(len(labels), value) for name, value in chosen.items()},
            scores_={label: scores.copy() for label in labels},
            coefs_paths_={label: coefs[..., k, :] for k, label in enumerate(labels)},
            n_iter_=n_iter[None],
        )


def _unless_default(values: Any) -> Any:
    return None if isinstance(values, Integral) and values == _DEFAULT_COUNT else values


@np.errstate(divide="ignore", over="ignore")
def _inverse(values: Floats) -> Floats:
    return 1 / values


class _PenaltyPaths(LinearFamily):
    """LogisticRegressionCV's `Family`, which also keeps every fit's coefficients and iterations.

    A fold has a score for every class of y, even for one that its training rows lack.
    """

    _paths: Paths | None = None

    def paths(self, n_folds: int) -> Paths:
        """Return the arrays that the walks fill."""
        if self._paths is None:
            cells = n_folds, len(self.grid.get("l1_ratio", [0])), len(self.grid["C"])
            count, width = len(self.classes), self.X.shape[1] + self.template.fit_intercept
            coefs = np.full((*cells, count if count > 2 else 1, width), np.nan)
            self._paths = Paths(np.empty(cells), coefs, np.zeros(cells, np.int32))
        return self._paths

    def open(self, setting: dict[str, float], folds: list[Fold], loop: FoldLoop) -> Path:
        paths, order = self.paths(len(folds)), np.argsort(self.grid["C"], kind="stable")
        ratios = self.grid.get("l1_ratio", np.zeros(1)) == setting.get("l1_ratio", 0)

        def recorded(f: int) -> Iterator[Visit]:
            for c, visit in zip(order, self._walk(setting, folds[f], loop), strict=False):
                model = visit.model
                paths.n_iter[f, ratios, c] = model.n_iter_[0]
                paths.coefs[f, ratios, c, :, : model.n_features_in_] = model.coef_
                paths.coefs[f, ratios, c, :, model.n_features_in_ :] = model.intercept_[:, None]
                yield visit

        return recorded

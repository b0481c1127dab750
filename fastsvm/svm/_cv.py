"""SVCCV and SVRCV: kernel machines that choose their arguments by cross-validation."""

from dataclasses import KW_ONLY
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from fastsvm._common.arguments import POSITIVE
from fastsvm._common.arrays import Floats, Matrix
from fastsvm._estimator.base import Classifier, public
from fastsvm._estimator.folds import Family
from fastsvm._estimator.search import SEARCH_DOCS, SearchEstimator, grid_of, list_of
from fastsvm.svm._best import MarginSearch
from fastsvm.svm._kernel import KERNEL_DOCS, KERNEL_RULES, KernelArguments
from fastsvm.svm._kernel_paths import PairPaths, TubePaths
from fastsvm.svm._one_vs_one import CLASSIFIER_DOCS, VotingArguments
from fastsvm.svm._svc import SVC
from fastsvm.svm._svr import SVR

_RULES = KERNEL_RULES | {"Cs": grid_of(POSITIVE), "gammas": grid_of(KERNEL_RULES["gamma"])}
_DOCS = KERNEL_DOCS | SEARCH_DOCS
_DOCS["grid"] = """\
Cs : list of float or int, default=None
    The values of C, or how many to space evenly in logarithm from 2⁻⁴ to 2¹⁰. None is 8.
gammas : list or int, default=None
    The values of gamma, where each fold finds its own "scale"; or how many to space
    from 2⁻⁶ to 2⁴ times "scale". None is 6, or one for a kernel that has no gamma."""


class _KernelSearch(KernelArguments, SearchEstimator):
    @property
    def coef_(self) -> Matrix:
        """The weight vectors of ``best_estimator_``. Only the linear kernel has them."""
        return self._best().coef_


@public(**_DOCS, **CLASSIFIER_DOCS)
class SVCCV(Classifier, MarginSearch, _KernelSearch, VotingArguments):
    """An `SVC` whose C and gamma are chosen by cross-validation on a grid.

    It gives the scores of ``GridSearchCV(SVC())`` sooner. Each fold walks up the values of C from
    its last solution, and reuses its kernel values if they fit in the cache and there is no
    ``max_time``. Every fit meets the same certificate as `SVC`.

    Parameters
    ----------
    {grid cv}
    {intercept kernel smo class_weight voting n_jobs max_time}
    {warm_refit verbose}

    Attributes
    ----------
    C_, gamma_ : float
        The first cell of the grid with the best mean score.
    {choice}
    classes_, coef_, objective_, optimality_gap_, margin_, n_iter_
        Those of ``best_estimator_``.
    {features_in}

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastsvm import SVCCV
    >>> model = SVCCV(Cs=[0.01, 1], gammas=[0.5, 500]).fit(*load_iris(return_X_y=True))
    >>> model.best_params_
    {'C': 1.0, 'gamma': 0.5}
    """

    _plain = SVC
    _rules = _RULES

    _: KW_ONLY
    Cs: Any = None
    gammas: Any = None
    cv: Any = 5
    scoring: Any = None
    fit_intercept: bool = True

    def _family(self, X: Any, y: Any, sample_weight: ArrayLike | None) -> Family:
        grid = {"C": self.Cs, "gamma": self.gammas}
        return PairPaths(self._fold_template(), grid, X, y, sample_weight)

    def decision_function(self, X: Any) -> Floats:
        """Return the decision values of ``best_estimator_``."""
        return self._best().decision_function(X)


@public(**_DOCS)
class SVRCV(RegressorMixin, _KernelSearch):
    """An `SVR` whose C, gamma and epsilon are chosen by cross-validation on a grid.

    It gives the scores of ``GridSearchCV(SVR())`` sooner, in the way of `SVCCV`. C and epsilon are
    in the units of y, and their defaults suit a standardised target.

    Parameters
    ----------
    {grid}
    epsilons : list of float, default=None
        The widths of the tube. None is `SVR`'s 0.1 alone.
    {cv intercept kernel smo n_jobs max_time warm_refit verbose}

    Attributes
    ----------
    C_, gamma_, epsilon_ : float
        The first cell of the grid with the best mean score.
    {choice}
    coef_, objective_, optimality_gap_, n_iter_
        Those of ``best_estimator_``.
    {features_in}

    Examples
    --------
    >>> import numpy as np
    >>> from fastsvm import SVRCV
    >>> X = np.random.default_rng(0).uniform(0, 6, (200, 1))
    >>> SVRCV(Cs=[0.01, 1], gammas=[1], epsilons=[0.05, 0.5]).fit(X, np.sin(X[:, 0])).best_params_
    {'C': 1.0, 'epsilon': 0.05, 'gamma': 1.0}
    """

    _plain = SVR
    _rules = _RULES | {"epsilons": list_of(KERNEL_RULES["epsilon"])}

    _: KW_ONLY
    Cs: Any = None
    gammas: Any = None
    epsilons: Any = None
    cv: Any = 5
    scoring: Any = None
    fit_intercept: bool = True

    def _family(self, X: Any, y: Any, sample_weight: ArrayLike | None) -> Family:
        epsilons = np.array([SVR.epsilon] if self.epsilons is None else self.epsilons, np.float64)
        grid = {"C": self.Cs, "epsilon": epsilons, "gamma": self.gammas}
        return TubePaths(self._template(), grid, X, y, sample_weight)

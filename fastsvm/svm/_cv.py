"""SVCCV: an SVC that chooses C and gamma by cross-validation."""

import copy
import itertools
import math
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import KW_ONLY
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metaestimators import available_if

from fastsvm._common import arguments as rules
from fastsvm._common.arguments import given
from fastsvm._common.arrays import Floats, Labels
from fastsvm._common.control import Control
from fastsvm._estimator.base import Classifier, public, wants_probability
from fastsvm._estimator.folds import Family, Fold, Visit, Walk, wait_for
from fastsvm._estimator.inputs import check_weights, encode_labels
from fastsvm._estimator.search import SearchEstimator, grid_of, grid_values
from fastsvm._solvers.kernel.frame import resolve_gamma
from fastsvm._solvers.kernel.functions import KERNELS, kernel_name
from fastsvm._solvers.kernel.one_vs_one import SortedRows
from fastsvm._solvers.kernel.path import FoldPath, Step
from fastsvm._solvers.kernel.smo import KernelSolver, row_bounds
from fastsvm.svm._kernel import KERNEL_DOCS, KERNEL_RULES
from fastsvm.svm._one_vs_one import CLASSIFIER_DOCS
from fastsvm.svm._svc import SVC

_DEFAULT_CS = 2.0 ** np.arange(-4, 11, 2)
_DEFAULT_GAMMA_FACTORS = 2.0 ** np.arange(-6, 5, 2)


# With data of fewer entries than this, the next gamma starts while the last one's folds finish.
# That keeps all threads busy, at the price of a second copy of the data.
_OVERLAP_ENTRIES = 2_000_000


@public(**KERNEL_DOCS, **CLASSIFIER_DOCS)
class SVCCV(Classifier, SearchEstimator):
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
        A scikit-learn scorer. None is accuracy. It gets the weights if its signature, or that of
        its metric, takes ``sample_weight``.
    {kernel smo class_weight voting n_jobs max_time}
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

    _plain = SVC
    _rules = KERNEL_RULES | {
        "Cs": grid_of(rules.POSITIVE),
        "gammas": grid_of(KERNEL_RULES["gamma"]),
    }

    _: KW_ONLY
    Cs: Any = None
    gammas: Any = None
    cv: Any = 5
    scoring: Any = None
    kernel: str | Callable[..., Any] = "rbf"
    degree: int = 3
    coef0: float = 0.0
    shrinking: bool = True
    probability: bool = False
    tol: float = 1e-3
    cache_size: float = 200
    class_weight: Any = None
    verbose: bool | int = False
    max_iter: int = -1
    decision_function_shape: str = "ovr"
    break_ties: bool = False
    random_state: Any = None
    n_jobs: int | None = None
    max_time: float | None = None
    warm_start: bool = False

    def _family(self, X: Any, y: Any, sample_weight: ArrayLike | None) -> Family:
        return _PairPaths(self, X, y, sample_weight)

    def decision_function(self, X: Any) -> Floats:
        """Return the decision values of ``best_estimator_``."""
        return self._best().decision_function(X)

    @available_if(wants_probability)
    def predict_proba(self, X: Any) -> Floats:
        """Return the probabilities of ``best_estimator_``. Needs ``probability=True``."""
        return self._best().predict_proba(X)

    @available_if(wants_probability)
    def predict_log_proba(self, X: Any) -> Floats:
        """Return the logarithm of ``predict_proba``."""
        return self._best().predict_log_proba(X)


class _PairPaths:
    """SVCCV's `Family`."""

    def __init__(self, search: SVCCV, X: Any, y: Any, sample_weight: ArrayLike | None) -> None:
        self._template = model = search._template()
        # Only a scorer can need the probabilities of a fold's model.
        model.probability = given(search.probability) and search.scoring is not None
        model.random_state = rules.seed_of(model.random_state)  # No thread may draw from it.
        self.X, self.y = model._check_training(X, y)
        vars(model).pop("feature_names_in_", None)  # The folds are plain arrays.
        self.weights = check_weights(sample_weight, len(self.y))
        Cs = np.array(grid_values(search.Cs, _DEFAULT_CS), dtype=np.float64)
        self.grid = {"C": Cs, "gamma": self._gammas(search.gammas)}
        row_bounds(Cs.max(), self._sorted(self.weights)[1].weights)
        small = getattr(self.X, "size", math.inf) < _OVERLAP_ENTRIES
        self.at_once = 2 if small and not callable(model.kernel) else 1
        self._folds: list[tuple[Labels, SortedRows, Floats]] = []

    def _gammas(self, given: Any) -> Floats:
        if "gamma" not in KERNELS[kernel_name(self._template.kernel)].arguments:
            listed = given if np.iterable(given) else [1]
            return np.array([1.0 if isinstance(g, str) else g for g in listed], float)
        if not np.iterable(given):
            factors = grid_values(given, _DEFAULT_GAMMA_FACTORS)
            return resolve_gamma("scale", self.X, self.weights) * factors
        return np.array([resolve_gamma(gamma, self.X, self.weights) for gamma in given])

    def _sorted(self, weights: Floats) -> tuple[Labels, SortedRows, Floats]:
        labels = encode_labels(self.y, weights, self._template.class_weight)
        return labels, SortedRows.of(labels), weights

    def open(self, setting: dict[str, float], folds: list[Fold], control: Control) -> Walk:
        self._folds = self._folds or [self._sorted(fold.weights) for fold in folds]
        model, walkers = copy.copy(self._template), min(control.threads, len(folds))
        model.gamma, model.n_jobs = setting["gamma"], control.threads // walkers
        solver = model._open_solver(self.X, np.flatnonzero(self.weights), self.weights, control)
        solver.share(walkers, self.at_once)
        return partial(self._walk, model, solver, Future())

    def _walk(
        self, model: SVC, solver: KernelSolver, seed: Future[Floats | None], f: int
    ) -> Iterator[Visit]:
        """The first fold's first solution seeds the others, unless they reuse their kernel values.

        Then it would come a whole leg late, and they need its rows of the kernel anyway.
        """
        model, (labels, kept, weights) = copy.copy(model), self._folds[f]
        model.classes_, model.class_weight_ = labels.classes, labels.class_weight
        try:
            if solver.control.expired():
                return
            path = FoldPath(solver, kept, np.sort(self.grid["C"]), model.tol)
            if seeded := f > 0 and not path.reuses_values:
                wait_for([seed], solver.control)  # The first fold may be cancelled unstarted.
            steps = path.steps(seed.result() if seeded else None)
            if f == 0 and not path.reuses_values:
                first = next(steps)
                seed.set_result(path.seed_from(first, len(self.y)))
                steps = itertools.chain([first], steps)
        finally:
            if f == 0 and not seed.done():
                seed.set_result(None)

        def finish(step: Step) -> tuple[SVC, float]:
            model.C = step.C
            return model, model._assemble(self.X, solver, kept, weights, step.solved)[0].gap.max()

        last = None
        for step in itertools.takewhile(lambda step: not step.cut_short(), steps):
            yield Visit(
                last is not None and step.repeats(last), step.seconds, partial(finish, step)
            )
            last = step

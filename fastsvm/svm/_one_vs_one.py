"""What SVC and NuSVC share: a subproblem for each pair of classes, votes and probabilities."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from fastsvm._common.arguments import given, seed_of
from fastsvm._common.arrays import Floats, Indices
from fastsvm._common.control import Control
from fastsvm._estimator.base import Classifier, shared_arguments, wants_probability
from fastsvm._estimator.certify import warn_unconverged
from fastsvm._estimator.inputs import check_weights, codes_among, encode_labels
from fastsvm._solvers.calibration import couple, pair_probabilities
from fastsvm._solvers.kernel.classification import Formulation, Pairs, late_folds
from fastsvm._solvers.kernel.functions import kernel_name
from fastsvm._solvers.kernel.one_vs_one import SortedRows, orientation
from fastsvm._solvers.kernel.pairs import class_pairs, count_votes, one_vs_rest
from fastsvm._solvers.kernel.smo import FitRecord, KernelSolver
from fastsvm.svm._kernel import KernelEstimator

CLASSIFIER_DOCS = {
    "voting": """\
probability : bool, default=False
    Also fit ``predict_proba``, by Platt scaling on five stratified folds. ``predict`` stays as
    it is, and can differ from the most probable class.
decision_function_shape : {"ovr", "ovo"}, default="ovr"
    Give a decision for each class, or for each pair of classes.
break_ties : bool, default=False
    Break tied votes by the decision values, instead of for the first class.
random_state : int or RandomState, default=None
    Shuffles the folds of ``probability=True``. None is seed 0.""",
    "classes": """\
classes_ : ndarray of shape (n_classes,)
    The labels. One whose rows have no weight loses to all that have some.
class_weight_ : ndarray of shape (n_classes,)
    The factor on each class's weights.
margin_ : ndarray of shape (n_subproblems,)
    1/‖w‖ for each pair of classes; NaN where ‖w‖² is not positive.
probA_, probB_ : ndarray of shape (n_subproblems,)
    The sigmoids of ``probability=True``, with LIBSVM's signs; otherwise empty.""",
}


@shared_arguments
class VotingArguments:
    """Those of a kernel classifier, and of its search."""

    class_weight: Any = None
    probability: bool = False
    decision_function_shape: str = "ovr"
    break_ties: bool = False
    random_state: Any = None


class OneVsOneClassifier(Classifier, KernelEstimator, VotingArguments):
    """Subclasses supply the formulation: C-SVC or ν-SVC.

    `_tie_order`, if set, lists the classes by their priority in a tied vote.
    """

    classes_: NDArray[Any]
    _tie_order: Indices | None = None

    def _formulation(self) -> Formulation:
        raise NotImplementedError

    def _fit(self, X: Any, y: Any, sample_weight: ArrayLike | None, control: Control) -> None:
        X, y = self._check_training(X, y)
        weights = check_weights(sample_weight, len(y))
        labels = encode_labels(y, weights, self.class_weight)
        kept, formulation = SortedRows.of(labels), self._formulation()
        formulation.check(labels, kernel_name(self.kernel))
        solver, start = self._open_solver(X, kept.rows, weights, control), None
        if self.warm_start and np.array_equal(getattr(self, "classes_", ()), labels.classes):
            start = self._start(X, solver, orientation(len(labels.classes)))
        self.classes_, self.class_weight_ = labels.classes, labels.class_weight
        pairs = self._pairs(solver, kept, weights)
        pairs.solve(formulation, start)
        solver.close()
        self._store_pairs(X, pairs)
        self._certify(pairs.ended, pairs.cause)
        if given(self.probability) and self.converged_ and control.expired():
            warn_unconverged(late_folds(type(self).__name__, "probability=True"))

    def _pairs(self, solver: KernelSolver, kept: SortedRows, sample_weight: Floats) -> Pairs:
        seed = seed_of(self.random_state) if given(self.probability) else None
        return Pairs(solver, kept, sample_weight, seed)

    def _store_pairs(self, X: Any, pairs: Pairs) -> None:
        self._store(X, pairs.solver, *pairs.model())
        self._record_pairs(pairs.ended, pairs.bounds, pairs.sigmoids, pairs.growth)

    def _record_pairs(
        self, outcomes: FitRecord, bounds: Floats, sigmoids: Floats, growth: float = 1.0
    ) -> None:
        self.n_iter_ = np.minimum(outcomes.updates, 2**31 - 1).astype(np.int32)
        self.margin_ = np.where(outcomes.quadratic > 0, outcomes.quadratic, np.nan) ** -0.5
        self._bounds, self._growth, (self.probA_, self.probB_) = bounds, growth, sigmoids
        self.__dict__.pop("_tie_order", None)

    def decision_function(self, X: Any) -> Floats:
        """Return the decision values, accurate to float64.

        Two classes give one value a row, positive for ``classes_[1]``. More give a column for each
        class ("ovr") or each pair ("ovo", positive for the pair's first class).
        """
        (model, X), k = self._prepare(X), len(self.classes_)
        if k == 2:
            return model.decisions(X, self.n_jobs)[:, 0]
        if self.decision_function_shape == "ovo" or k == 1:  # A LIBSVM file may have one.
            return model.decisions(X, self.n_jobs)
        return model.summaries(X, lambda decisions: one_vs_rest(decisions, k), self.n_jobs)

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the class that wins the most pairs in each row."""
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        k = len(self.__dict__.get("classes_", ()))
        if k > 2 and self.break_ties:
            return self.classes_.take(self.decision_function(X).argmax(axis=1))
        model, X = self._prepare(X)
        if k > 2 and self._tie_order is not None:
            votes = model.summaries(X, lambda values: count_votes(values > 0, k), self.n_jobs)
            winners = self._tie_order[votes[:, self._tie_order].argmax(axis=1)]
        else:
            winners = model.winners(X, orientation(k), self.n_jobs)
        return self.classes_.take(winners)

    def slack(self, X: Any, y: ArrayLike) -> Floats:
        """Return ξ = max(0, 1 − y·f(x)): how far each row falls short of its margin.

        Two classes give one value a row. More give a column for each pair of classes, with 0 for
        the rows of other classes.
        """
        decisions, k = self._decisions(X), len(self.classes_)
        codes = codes_among(self.classes_, y, len(decisions))[:, None]
        first, second = class_pairs(k)
        signs = orientation(k) * ((codes == first) * 1.0 - (codes == second))
        slack = np.maximum(np.abs(signs) - signs * decisions, 0.0)
        return slack[:, 0] if k == 2 else slack

    @available_if(wants_probability)
    def predict_proba(self, X: Any) -> Floats:
        """Return the probability of each class in each row. Needs ``probability=True``."""
        (model, X), k = self._prepare(X), len(self.classes_)
        if not len(self.probA_):
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        A, B = orientation(k) * self.probA_, self.probB_
        return model.summaries(X, lambda d: couple(pair_probabilities(d, A, B), k), self.n_jobs)

    @available_if(wants_probability)
    def predict_log_proba(self, X: Any) -> Floats:
        """Return the logarithm of ``predict_proba``."""
        return np.log(self.predict_proba(X))

"""What SVC and NuSVC share: a subproblem for each pair of classes, votes and probabilities."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from fastsvm._common.arguments import seed_of
from fastsvm._common.arrays import Floats, Indices, Labels
from fastsvm._common.control import Control
from fastsvm._estimator.base import Classifier, atomic, wants_probability
from fastsvm._estimator.certify import controlled, warn_unconverged
from fastsvm._estimator.inputs import check_arguments, check_weights, encode_labels
from fastsvm._solvers.calibration import couple, fit_sigmoids, pair_probabilities, stratified_folds
from fastsvm._solvers.kernel.frame import Frame
from fastsvm._solvers.kernel.one_vs_one import SortedRows
from fastsvm._solvers.kernel.pair_problems import PairFits, held_out_decisions
from fastsvm._solvers.kernel.pairs import (
    PairBatch,
    count_votes,
    one_vs_rest,
    pair_batches,
)
from fastsvm._solvers.kernel.smo import KernelSolver, Outcomes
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
    The labels that have a positive sample weight.
class_weight_ : ndarray of shape (n_classes,)
    The factor on each class's weights.
margin_ : ndarray of shape (n_subproblems,)
    1/‖w‖ for each pair of classes; NaN where ‖w‖² is not positive.
probA_, probB_ : ndarray of shape (n_subproblems,)
    The sigmoids of ``probability=True``, with LIBSVM's signs; otherwise empty.""",
}


@dataclass(frozen=True)
class Expansion:
    """The non-zero coefficients of some pairs: each one's row of `dual_coef_`, row and value."""

    outputs: Indices
    rows: Indices
    values: Floats

    @classmethod
    def of(cls, batch: PairBatch, coefficients: Floats) -> Self:
        used = np.flatnonzero(coefficients)
        return cls(batch.outputs[used], batch.rows[used], coefficients[used])


class OneVsOneClassifier(Classifier, KernelEstimator):
    """Subclasses say how a batch of pairs is solved.

    Pairs are solved with the first class positive. With two classes scikit-learn's attributes and
    decisions have the opposite sign. `_tie_order`, if set, lists the classes by their priority in
    a tied vote.
    """

    probability: bool
    class_weight: Any
    decision_function_shape: str
    break_ties: bool
    random_state: Any
    classes_: NDArray[Any]
    _tie_order: Indices | None = None

    def _check_problem(self, labels: Labels) -> None:
        """Raise if the arguments ask the impossible of these labels."""

    def _fit_pairs(
        self, solver: KernelSolver, batch: PairBatch, weights: Floats, last: Floats | None
    ) -> PairFits:
        """Solve a batch, given each entry's weight and, for a warm start, its last coefficient."""
        raise NotImplementedError

    @atomic
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit on rows `X` with labels `y`. A row of weight k counts as k copies."""
        check_arguments(self, self._rules)
        with controlled(self) as control:
            self._fit(X, y, sample_weight, control)
        return self

    def _fit(self, X: Any, y: Any, sample_weight: ArrayLike | None, control: Control) -> None:
        X, y = self._check_training(X, y)
        weights = check_weights(sample_weight, len(y))
        labels = encode_labels(y, weights, self.class_weight)
        kept = SortedRows.of(labels)
        self._check_problem(labels)
        last = self._last_solution(len(y))
        if last is not None and not np.array_equal(self.classes_, labels.classes):
            last = None
        solver = self._open_solver(X, kept.rows, weights, control)
        self.classes_, self.class_weight_ = labels.classes, labels.class_weight

        def solve(batch: PairBatch) -> tuple[PairBatch, PairFits]:
            before = None
            if last is not None:
                before = self._orientation() * last[batch.outputs, kept.rows[batch.rows]]
            return batch, self._fit_pairs(solver, batch, kept.weights[batch.rows], before)

        solved = map(solve, pair_batches(kept.sizes))
        self._certify(*self._assemble(X, solver, kept, weights, solved))
        if self.probability and self.converged_ and control.expired():
            warn_unconverged(
                f"{type(self).__name__} reached max_time while fitting the folds of "
                "probability=True, so its probabilities may be overconfident. Allow more time."
            )

    def _assemble(
        self,
        X: Any,
        solver: KernelSolver,
        kept: SortedRows,
        sample_weight: Floats,
        solved: Iterable[tuple[PairBatch, PairFits]],
    ) -> tuple[Outcomes, str | None]:
        """Calibrate and store the solved pairs; return how they ended, and why."""
        folds = None
        if self.probability:
            folds = stratified_folds(kept.codes, seed_of(self.random_state))
        expansions, outcomes, bounds, sigmoids, cause = [], [], [], [], None
        for batch, fits in solved:
            expansions.append(Expansion.of(batch, fits.iterate.coefficients))
            outcomes.append(fits.outcomes)
            bounds.append(fits.bounds)
            cause = cause or fits.cause
            if folds is not None:
                scores = held_out_decisions(solver, fits, folds[batch.rows])
                weights = sample_weight[kept.rows[batch.rows]]
                sigmoids.append(fit_sigmoids(scores, batch.signs > 0, weights, batch.starts))
        ended = Outcomes.join(outcomes)
        self._store_pairs(X, solver.frame, kept, expansions, ended)
        self._bounds = np.concatenate(bounds)
        self.probA_, self.probB_ = np.hstack(sigmoids) if sigmoids else np.empty((2, 0))
        return ended, cause

    def _store_pairs(
        self,
        X: Any,
        frame: Frame | None,
        kept: SortedRows,
        expansions: list[Expansion],
        outcomes: Outcomes,
    ) -> None:
        sign, n_classes = self._orientation(), len(self.classes_)
        is_support = np.zeros(len(kept.rows), dtype=bool)
        for part in expansions:
            is_support[part.rows] = True
        columns = np.cumsum(is_support) - 1
        dual_coef = np.zeros((n_classes - 1, columns[-1] + 1))
        for part in expansions:
            dual_coef[part.outputs, columns[part.rows]] = sign * part.values
        self.n_support_ = np.bincount(kept.codes[is_support], minlength=n_classes).astype(np.int32)
        self._store(X, frame, kept.rows[is_support], dual_coef, sign * outcomes.intercept)
        self.n_iter_ = np.minimum(outcomes.updates, 2**31 - 1).astype(np.int32)
        self.margin_ = np.where(outcomes.quadratic > 0, outcomes.quadratic, np.nan) ** -0.5
        self.__dict__.pop("_tie_order", None)

    def _orientation(self) -> float:
        """Return the sign of a decision that favours the first class of its pair."""
        return -1.0 if len(self.classes_) == 2 else 1.0

    def decision_function(self, X: Any) -> Floats:
        """Return the decision values, accurate to float64.

        Two classes give one value a row, positive for ``classes_[1]``. More give a column for each
        class ("ovr") or each pair ("ovo", positive for the pair's first class).
        """
        X, n_classes = self._check_rows(X), len(self.classes_)
        if n_classes == 2:
            return self._decide(X)[:, 0]
        if self.decision_function_shape == "ovo":
            return self._decide(X)
        return self._summarise(X, lambda decisions: one_vs_rest(decisions, n_classes))

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the class that wins the most pairs in each row."""
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        n_classes = len(self.__dict__.get("classes_", ()))
        if n_classes > 2 and self.break_ties:
            winners = self.decision_function(X).argmax(axis=1)
        elif n_classes > 2 and self._tie_order is not None:
            votes = self._summarise(self._check_rows(X), lambda d: count_votes(d > 0, n_classes))
            winners = self._tie_order[votes[:, self._tie_order].argmax(axis=1)]
        else:
            winners = self._winners(X, -1.0 if n_classes == 2 else 1.0)
        return self.classes_.take(winners)

    @available_if(wants_probability)
    def predict_proba(self, X: Any) -> Floats:
        """Return the probability of each class in each row. Needs ``probability=True``."""
        X = self._check_rows(X)
        if not len(self.probA_):
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        A, B = self._orientation() * self.probA_, self.probB_
        return self._summarise(X, lambda d: couple(pair_probabilities(d, A, B), len(self.classes_)))

    @available_if(wants_probability)
    def predict_log_proba(self, X: Any) -> Floats:
        """Return the logarithm of ``predict_proba``."""
        return np.log(self.predict_proba(X))

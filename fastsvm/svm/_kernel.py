"""The steps of `fit` that all kernel machines share, and the text of their common arguments."""

from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.utils import _safe_indexing, check_consistent_length
from sklearn.utils.validation import validate_data

from fastsvm._common import arguments as rules
from fastsvm._common.arrays import Floats, Indices, Matrix
from fastsvm._common.control import Control
from fastsvm._estimator.certify import certify
from fastsvm._estimator.inputs import check_X, check_X_y
from fastsvm._solvers.kernel.frame import Frame, resolve_gamma
from fastsvm._solvers.kernel.functions import COMPILED_KERNELS, KernelFunction
from fastsvm._solvers.kernel.smo import Iterate, KernelSolver, Outcomes, Settings
from fastsvm.svm._kernel_model import KernelModel, call_kernel, count_rows

KERNEL_RULES = {
    "kernel": rules.one_of(*COMPILED_KERNELS, "precomputed") | rules.CALLABLE,
    "degree": rules.Rule(
        lambda v: rules.integer(0).allows(v) and v < 2**31, "an integer in [0, 2**31)"
    ),
    "gamma": rules.one_of("scale", "auto") | rules.NON_NEGATIVE,
    "coef0": rules.real(),
    "nu": rules.real(0, 1, "(]"),
    "epsilon": rules.NON_NEGATIVE,
    "shrinking": rules.BOOLEAN,
    "cache_size": rules.POSITIVE,
    "max_iter": rules.integer(-1),
    "decision_function_shape": rules.one_of("ovo", "ovr"),
    "break_ties": rules.BOOLEAN,
}

KERNEL_DOCS = {
    "kernel": """\
kernel : {"rbf", "linear", "poly", "sigmoid", "laplacian", "precomputed"} or callable
    exp(−γ‖x − z‖²) (the default), x·z, (γ x·z + coef0)^degree, tanh(γ x·z + coef0) or
    exp(−γ‖x − z‖₁). With "precomputed", ``X`` holds kernel values against the training rows.
    A callable takes two sets of rows and returns the matrix of their values.
degree : int, default=3
    The polynomial kernel's degree.
coef0 : float, default=0.0
    The constant in the polynomial and sigmoid kernels.""",
    "gamma": """\
gamma : {"scale", "auto"} or float, default="scale"
    γ. "scale" is 1 / (n_features × the weighted variance of ``X``); "auto" is 1 / n_features.""",
    "smo": """\
tol : float, default=1e-3
    The bound on the maximal violating pair's gap.
shrinking : bool, default=True
    Set aside rows that are far from violating. The optimum is the same.
cache_size : float, default=200
    The most MB of kernel values that the whole fit keeps.
max_iter : int, default=-1
    The most pair updates in each subproblem; -1 for no limit.""",
    "expansion": """\
support_ : ndarray of shape (n_SV,)
    The positions of the support vectors among the rows given to ``fit``.
support_vectors_ : ndarray or CSR matrix of shape (n_SV, n_features)
    Those rows. Empty for a precomputed or callable kernel.
n_support_ : ndarray
    Their number; in a classifier, for each class.
dual_coef_ : ndarray or CSR matrix of shape (max(1, n_classes - 1), n_SV)
    Their coefficients, laid out as in scikit-learn.
intercept_ : ndarray of shape (n_subproblems,)
    The constant in each decision function.
coef_ : ndarray or CSR matrix of shape (n_subproblems, n_features)
    The weight vectors. Linear kernel only.
n_iter_ : int or ndarray
    The pair updates made; in a classifier, for each pair of classes.
fit_status_ : int
    0 if converged, else 1.
shape_fit_ : tuple
    The shape of the training data.""",
}


class KernelEstimator(KernelModel):
    """A kernel machine that fits by the one solver.

    `_bounds` records each subproblem's bound on the coefficient of a row of weight 1, by which a
    warm start rescales the solution.
    """

    degree: int
    gamma: str | float
    coef0: float
    tol: float
    shrinking: bool
    cache_size: float
    max_iter: int
    warm_start: bool
    converged_: bool
    n_iter_: Any
    shape_fit_: tuple[int, ...]
    _bounds: Floats
    _rules: ClassVar[Mapping[str, rules.Rule]] = KERNEL_RULES

    def _check_training(self, X: Any, y: Any, **options: Any) -> tuple[Any, Any]:
        """Validate the data. Rows for a callable kernel can be anything, and stay as they are."""
        unsupervised = not self.__sklearn_tags__().target_tags.required
        if callable(self.kernel):
            if not unsupervised:
                y = validate_data(self, y=y, **options)
                check_consistent_length(X, y)
            self.__dict__.pop("n_features_in_", None)
            if hasattr(X, "shape"):
                validate_data(self, X, skip_check_array=True)
            if not count_rows(X):
                raise ValueError("X has 0 samples; at least 1 is required.")
            return X, y
        if self.kernel == "precomputed" and sp.issparse(X):
            raise rules.InvalidArgumentError("Sparse precomputed kernels are not supported.")
        X, y = (
            (check_X(self, X, reset=True), y) if unsupervised else check_X_y(self, X, y, **options)
        )
        if self.kernel == "precomputed" and X.shape[0] != X.shape[1]:
            raise ValueError(
                "Precomputed matrix must be a square matrix. "
                f"Input is a {X.shape[0]}x{X.shape[1]} matrix."
            )
        return X, y

    def _settings(self) -> Settings:
        return Settings.of(self.max_iter, self.shrinking, self.cache_size)

    def _open_solver(
        self, X: Any, rows: Indices, sample_weight: Floats, control: Control, balanced: bool = True
    ) -> KernelSolver:
        """Fix the kernel, and return a solver on these rows. `balanced` says that Σβ = 0."""
        gamma = partial(resolve_gamma, self.gamma, X, sample_weight)
        function = KernelFunction.of(self.kernel, gamma, self.coef0, self.degree)
        self._kernel, self._gamma, self._coef0, self._degree = function
        if self._kernel == "callable":
            X = call_kernel(self.kernel, X, X, (len(sample_weight),) * 2)
        return KernelSolver(X, rows, self._function(), self._settings(), control, balanced)

    def _last_solution(self, n_rows: int) -> Floats | None:
        """If a warm start applies, return `dual_coef_` with a column for each training row."""
        if not (self.warm_start and hasattr(self, "_bounds") and self.shape_fit_[0] == n_rows):
            return None
        coefficients = self._coefficients()
        spread = np.zeros((len(coefficients), n_rows))
        spread[:, self.support_] = coefficients
        return spread

    def _store(
        self, X: Any, frame: Frame | None, support: Indices, dual_coef: Floats, intercept: Floats
    ) -> None:
        """Store the expansion over these training rows, given `n_support_`."""
        for stale in ("_coef", "_support_items"):
            self.__dict__.pop(stale, None)
        self.shape_fit_ = tuple(X.shape) if hasattr(X, "shape") else (len(X),)
        self.support_ = support.astype(np.int32 if self.shape_fit_[0] < 2**31 else np.int64)
        vectors: Matrix = np.empty((0, 0))
        if self._kernel == "callable":
            self._support_items = _safe_indexing(X.tocsr() if sp.issparse(X) else X, support)
        elif self._kernel != "precomputed":
            vectors = X[support]
        self._set_expansion(vectors, dual_coef, intercept, frame)

    def _store_single(
        self, X: Any, solver: KernelSolver, iterate: Iterate, outcomes: Outcomes, bound: float
    ) -> None:
        """Store and certify the solution of a machine that has one subproblem."""
        coefficients = iterate.coefficients
        used = np.flatnonzero(coefficients)
        self.n_support_ = np.array([len(used)], dtype=np.int32)
        self._store(
            X, solver.frame, solver.rows[used], coefficients[None, used], outcomes.intercept
        )
        self.n_iter_ = int(outcomes.updates[0])
        self._bounds = np.array([bound])
        self._certify(outcomes)

    def _certify(self, outcomes: Outcomes, cause: str | None = None) -> None:
        certify(self, outcomes.objective, outcomes.gap, outcomes.status, cause)
        self.fit_status_ = int(not self.converged_)


def row_bounds(C: float, weights: Floats) -> Floats:
    """Return C times each weight, which overflows only if C is infinite."""
    with np.errstate(over="ignore"):
        bounds = C * weights
    if np.isfinite(C) and not np.isfinite(bounds).all():
        raise ValueError(f"C={C:g} times the largest weight, {weights.max():g}, overflows float64.")
    return bounds


def rescaling(old_bounds: Floats, new_bound: float) -> NDArray[Any]:
    """Return the factors that keep a solution's bounded coefficients on their new bounds."""
    usable = np.isfinite(old_bounds) & np.isfinite(new_bound)
    return np.divide(new_bound, old_bounds, out=np.ones(len(old_bounds)), where=usable)

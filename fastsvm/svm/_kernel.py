"""What all kernel machines share: the steps of `fit`, and the text of their common arguments."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.base import OutlierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fastsvm._common import arguments as rules
from fastsvm._common.arrays import Floats, Indices, Matrix, dense
from fastsvm._common.control import Control
from fastsvm._common.device import DEVICE, Device, on_host
from fastsvm._estimator.base import CertifiedEstimator, shared_arguments
from fastsvm._estimator.certify import certify
from fastsvm._estimator.inputs import check_X, check_X_y
from fastsvm._solvers.kernel.expansion import Expansion, as_support
from fastsvm._solvers.kernel.frame import few_by_rows, resolve_gamma
from fastsvm._solvers.kernel.functions import (
    COMPILED_KERNELS,
    DEGREE,
    KernelFunction,
    kernel_name,
    kind_of,
)
from fastsvm._solvers.kernel.smo import FitRecord, KernelSolver, Settings
from fastsvm._solvers.kernel.stages import Solutions, Start
from fastsvm.svm import _callables as callables

KERNEL_RULES = {
    "kernel": rules.one_of(*COMPILED_KERNELS, "precomputed") | rules.CALLABLE,
    "degree": DEGREE,
    "gamma": rules.one_of("scale", "auto") | rules.NON_NEGATIVE,
    "coef0": rules.real(),
    "nu": rules.real(0, 1, "(]"),
    "epsilon": rules.NON_NEGATIVE,
    "shrinking": rules.BOOLEAN,
    "cache_size": rules.POSITIVE,
    "max_iter": rules.integer(-1),
    "decision_function_shape": rules.one_of("ovo", "ovr"),
    "break_ties": rules.BOOLEAN,
    "device": DEVICE,
}

KERNEL_DOCS = {
    "kernel": """\
kernel : str or callable, default="rbf"
    "rbf" is exp(−γ‖x − z‖²), "laplacian" exp(−γ‖x − z‖₁), "linear" x·z, "poly"
    (γ x·z + coef0)^degree and "sigmoid" tanh(γ x·z + coef0). "cosine" is x·z / (‖x‖‖z‖) and
    "tanimoto" x·z / (x·x + z·z − x·z); both are 0 for a row of zeros. "chi2" is
    exp(−γ Σ (x − z)² / (x + z)), and refuses negative values.
    With "precomputed", ``X`` holds kernel values against the training rows.
    A callable takes two sets of rows and returns the matrix of their values. It is called block
    by block if the whole matrix would exceed both 1 GB and ``cache_size``.
degree : int, default=3
    The polynomial kernel's degree.
coef0 : float, default=0.0
    The constant in the polynomial and sigmoid kernels.""",
    "intercept": """\
fit_intercept : bool, default=True
    False drops the intercept, and with it the constraint Σβ = 0.""",
    "gamma": """\
gamma : {"scale", "auto"} or float, default="scale"
    γ. "scale" is 1 / (n_features × the weighted variance of ``X``); "auto" is 1 / n_features.
    For "chi2", "scale" is 1 / the weighted mean of the rows' sums: 1 if each sums to 1.""",
    "smo": """\
tol : float, default=1e-3
    The bound on the maximal violating pair's gap. A regressor whose target's spread is below 1
    aims at ``tol`` times that spread.
shrinking : bool, default=True
    Set aside rows that are far from violating. The optimum is the same.
cache_size : float, default=200
    The most MB of kernel values that the whole fit keeps.
max_iter : int, default=-1
    The most pair updates in each subproblem; -1 for no limit.""",
    "device": """\
device : {"cpu", "cuda", "cuda:N"}, default="cpu"
    Where kernel values are computed: the current CUDA card or card N needs CuPy, dense rows and a
    built-in kernel. The optimum is the same, and the model also predicts without a GPU.""",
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


# So many support vectors tell whether X still has them in their places.
_COMPARED_VECTORS = 32
# If the rows' number, γ and C change by no more than this share, a fit resumes the last one.
_SLIGHT = 0.25


def _stayed(model: Expansion, kept: Indices, X: Any) -> bool:
    """Say whether these support vectors are still in their rows of X, as after appending rows.

    They may have moved a little, as a refitted scaler moves them. A wrong answer costs only time.
    """
    if not model.function.compiled:
        return True
    if len(kept) < 2 or X.shape[1:] != model.vectors.shape[1:]:
        return False
    some = kept[:: len(kept) // _COMPARED_VECTORS + 1]
    now, before = sp.csr_array(X[model.support[some]]), sp.csr_array(model.vectors[some])
    return bool(abs(now - before).sum() <= abs(before[1:] - before[:-1]).sum() / 4)


@shared_arguments
class KernelArguments:
    """Those of every kernel machine, and of its search."""

    kernel: str | Callable[..., Any] = "rbf"
    degree: int = 3
    coef0: float = 0.0
    tol: float = 1e-3
    shrinking: bool = True
    cache_size: float = 200
    max_iter: int = -1
    n_jobs: int | None = None
    max_time: float | None = None
    warm_start: bool = False
    verbose: bool | int = False


@shared_arguments
class _PlainArguments(KernelArguments):
    gamma: str | float = "scale"
    device: str = "cpu"


class KernelEstimator(_PlainArguments, CertifiedEstimator):
    """A kernel machine. Its fitted state is an `Expansion`, beside the record of the fit.

    `_bounds` has each subproblem's bound on the coefficient of a row of weight 1, by which a warm
    start rescales the solution. `_growth` is that of the fit's `Solutions`.
    """

    converged_: bool
    intercept_: Floats
    n_iter_: Any
    shape_fit_: tuple[int, ...]
    _bounds: Floats
    _growth = 1.0
    _rules = KERNEL_RULES

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = kernel_name(self.kernel) == "precomputed"
        tags.input_tags.sparse = not tags.input_tags.pairwise and self.device == "cpu"
        tags.input_tags.positive_only = kind_of(self.kernel).histograms
        return tags

    @property
    def coef_(self) -> Matrix:
        """The weight vector of each decision. Only the linear kernel has one."""
        if self.kernel != "linear" or not (model := self._expansion()).function.kind.has_weights:
            raise AttributeError("coef_ is only available when using a linear kernel")
        weights = model.weight_vectors()
        if sp.issparse(weights):
            return weights.copy()
        view = weights.view()
        view.flags.writeable = False
        return view

    def _expansion(self) -> Expansion:
        if "support_" not in self.__dict__:
            check_is_fitted(self, "support_")
        return Expansion.from_state(self.__dict__)

    def _prepare(self, X: Any) -> tuple[Expansion, Matrix]:
        """Return the fitted model, and checked rows in the form that it takes."""
        model = self._expansion()
        if model.function.name == "callable":
            X = callables.values_to_predict(self, X, model)
        elif model.function.name == "precomputed":
            X = check_X(self, on_host(X), sparse=False)[:, model.support]
        else:
            X = check_X(self, on_host(X))
        if self.device == "cpu":
            return model, X
        self._check_device(model.function.name, model.vectors, "support_vectors_")
        return model.on_device(self.device, X.shape[0]), X

    def _check_device(self, kernel: str, rows: Matrix, name: str) -> None:
        """Raise unless the GPU can compute this kernel from these rows."""
        DEVICE.check("device", self.device, type(self).__name__)
        if kernel not in COMPILED_KERNELS:
            fault = f"computes only built-in kernels, not a {kernel} one. Use"
        elif sp.issparse(rows):
            fault = f"takes no sparse input, and {name} is sparse. Fit on X.toarray(), or use"
        else:
            return
        raise rules.InvalidArgumentError(f"device={self.device!r} {fault} device='cpu'.")

    def _decisions(self, X: Any) -> Floats:
        model, X = self._prepare(X)
        return model.decisions(X, self.n_jobs)

    def _check_training(self, X: Any, y: Any, **options: Any) -> tuple[Any, Any]:
        if callable(self.kernel):
            return callables.check_training(self, X, on_host(y), **options)
        if (is_gram := self.kernel == "precomputed") and sp.issparse(X):
            raise rules.InvalidArgumentError("Sparse precomputed kernels are not supported.")
        if isinstance(self, OutlierMixin):
            X = check_X(self, on_host(X), reset=True)
        else:
            X, y = check_X_y(self, on_host(X), on_host(y), **options)
        if is_gram and X.shape[0] != X.shape[1]:
            raise ValueError(
                "Precomputed matrix must be a square matrix. "
                f"Input is a {X.shape[0]}x{X.shape[1]} matrix."
            )
        return few_by_rows(X), y

    def _settings(self) -> Settings:
        return Settings.of(self.max_iter, self.shrinking, self.cache_size)

    def _open_solver(
        self, X: Any, rows: Indices, sample_weight: Floats, control: Control, balanced: bool = True
    ) -> KernelSolver:
        """Fix the kernel, and return a solver on these rows. `balanced` says that Σβ = 0."""
        gamma = partial(resolve_gamma, self.gamma, kind_of(self.kernel), X, sample_weight, control)
        function = KernelFunction.of(self.kernel, gamma, self.coef0, self.degree)
        device = None
        if self.device != "cpu":
            self._check_device(function.name, X, "X")
            device = control.enter_context(Device(self.device).using())
        X = callables.training_values(self, X) if callable(self.kernel) else X
        balanced &= bool(getattr(self, "fit_intercept", True))
        return KernelSolver(X, rows, function, self._settings(), control, balanced, device=device)

    def _start(self, X: Any, solver: KernelSolver, sign: float = 1.0) -> Start | None:
        """If a warm start applies, return the last solution on the solver's rows, times `sign`."""
        if not (self.warm_start and hasattr(self, "_bounds")):
            return None
        model, n_rows = self._expansion(), callables.count_rows(X)
        (kept,) = (model.support < n_rows).nonzero()
        resized, timed = self.shape_fit_[0] != n_rows, solver.control.max_time < math.inf
        stayed = (resized or timed) and (callable(self.kernel) or _stayed(model, kept, X))
        if resized and not stayed:
            return None
        table = np.zeros((model.dual_coef.shape[0], n_rows))
        table[:, model.support[kept]] = sign * dense(model.dual_coef)[:, kept]
        start = Start(table[:, solver.rows], self._bounds)
        if timed and stayed and self._changed_slightly(model.function, solver.function, n_rows):
            intercept = None if model.function.kind.has_weights else sign * model.intercept
            return start._replace(growth=self._growth, intercept=intercept)
        return start

    def _changed_slightly(self, old: KernelFunction, new: KernelFunction, n_rows: int) -> bool:
        """Say whether the last solution is near enough to stay a good model on its way."""
        C = getattr(self, "C", None)
        return (
            old._replace(gamma=new.gamma) == new
            and math.isclose(old.gamma, new.gamma, rel_tol=_SLIGHT)
            and n_rows <= (1 + _SLIGHT) * self.shape_fit_[0]
            and (C is None or (math.inf > C and np.isclose(self._bounds, C, _SLIGHT, 0).any()))
        )

    def _store(self, X: Any, solver: KernelSolver, rows: Indices, *arrays: NDArray[Any]) -> None:
        """Store the expansion over these training rows, given its sizes, β and intercepts."""
        self.shape_fit_ = tuple(X.shape) if hasattr(X, "shape") else (len(X),)
        (sizes, dual_coef, intercept), support = arrays, as_support(rows, self.shape_fit_[0])
        vectors = X[rows] if solver.function.compiled else np.empty((0, 0))
        items = callables.row_taker(X)(rows) if callable(self.kernel) else None
        model = Expansion(
            solver.function, support, sizes, vectors, dual_coef, intercept, None, items
        )
        model.canonical(solver.frame).to_state(self.__dict__)
        for outdated in "_noise", "_density_marks":  # The probabilities of a LIBSVM file's model.
            self.__dict__.pop(outdated, None)

    def _store_single(
        self, X: Any, solver: KernelSolver, rows: Indices, coefficients: Floats, ended: FitRecord
    ) -> None:
        """Store the solution, on these rows, of a machine that has one subproblem."""
        used = coefficients.nonzero()[0]
        arrays = np.array([len(used)]), coefficients[None, used], ended.intercept
        self._store(X, solver, rows[used], *arrays)
        self.n_iter_ = int(ended.updates[0])

    def _finish_single(self, X: Any, solver: KernelSolver, solutions: Solutions) -> None:
        solver.close()
        self._store_single(X, solver, solver.rows, solutions.table[0], solutions.ended)
        self._bounds, self._growth = solutions.bounds, solutions.growth
        self._certify(solutions.ended, solutions.cause)

    def _certify(self, outcomes: FitRecord, cause: str | None = None) -> None:
        certify(self, outcomes.objective, outcomes.gap, outcomes.status, cause)
        self.fit_status_ = int(not self.converged_)

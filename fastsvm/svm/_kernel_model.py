"""A fitted kernel machine: its state, and its predictions."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from fastsvm._common.arrays import (
    Floats,
    Indices,
    Matrix,
    canonical,
    check_structure,
    dense,
    row_blocks,
    widened,
)
from fastsvm._common.control import Control
from fastsvm._core import solvers
from fastsvm._estimator.base import Estimator
from fastsvm._estimator.inputs import check_X
from fastsvm._solvers.kernel.frame import Frame, choose_frame, used_columns, without_empty_columns
from fastsvm._solvers.kernel.functions import COMPILED_KERNELS, KernelFunction
from fastsvm._solvers.kernel.pairs import by_pair, count_votes

# Up to this many rows, preparing the support vectors for tiles would cost more than it saves.
_FEW_ROWS = 16
# Decisions held at once where only a summary of each row's is wanted.
_BLOCK_DECISIONS = 1 << 21
# Up to this size, a copy of X costs less than scikit-learn's validation.
_QUICK_CHECK_ENTRIES = 1 << 16
_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))


def call_kernel(kernel: Any, X: Any, Z: Any, shape: tuple[int, int]) -> Matrix:
    """Return the checked, dense values of a callable kernel."""
    values = dense(kernel(X, Z))
    if values.shape != shape:
        raise ValueError(f"The callable kernel returned shape {values.shape}; expected {shape}.")
    return canonical(check_array(values, dtype=list(_FLOATS), input_name="kernel"))


def count_rows(X: Any) -> int:
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


class KernelModel(Estimator):
    """Predicts from support vectors and their coefficients.

    Beside the public attributes, the state holds the kernel as it was fitted (`_kernel`, a name or
    "callable", with `_gamma`, `_coef0` and `_degree`), `_coef` for the linear kernel, and
    `_support_items` for a callable one.
    """

    kernel: Any
    n_jobs: int | None
    n_features_in_: int
    support_: NDArray[Any]
    support_vectors_: Matrix
    n_support_: NDArray[np.int32]
    dual_coef_: Matrix
    intercept_: Floats
    _kernel: str
    _gamma: float
    _coef0: float
    _degree: int
    _support_items: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = isinstance(self.kernel, str) and self.kernel == "precomputed"
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags

    @property
    def coef_(self) -> Matrix:
        """The weight vector of each decision. Only the linear kernel has one."""
        if self.kernel != "linear" or getattr(self, "_kernel", "linear") != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        check_is_fitted(self)
        if sp.issparse(self._coef):
            return self._coef.copy()
        view = self._coef.view()
        view.flags.writeable = False
        return view

    def _function(self) -> KernelFunction:
        return KernelFunction(self._kernel, self._gamma, self._coef0, self._degree)

    def _coefficients(self) -> Floats:
        dual_coef = self.dual_coef_
        return dual_coef if isinstance(dual_coef, np.ndarray) else dual_coef.toarray()

    def _set_expansion(
        self, vectors: Matrix, dual_coef: Floats, intercept: Floats, frame: Frame | None = None
    ) -> None:
        """Store the model, given `n_support_`. A linear kernel's intercept is that of `frame`."""
        sparse = sp.issparse(vectors)
        self.support_vectors_ = (
            sp.csr_matrix(vectors, dtype=np.float64)
            if sparse
            else np.ascontiguousarray(vectors, dtype=np.float64)
        )
        self.dual_coef_ = sp.csr_matrix(dual_coef) if sparse else np.ascontiguousarray(dual_coef)
        self.intercept_ = np.ascontiguousarray(intercept, dtype=np.float64)
        if self._kernel != "linear":
            return
        weights = by_pair(dual_coef, self.n_support_)
        (narrow,) = without_empty_columns(self.support_vectors_)
        self._coef = coef = weights @ narrow
        if narrow is not self.support_vectors_:
            self._coef = widened(coef, used_columns(self.support_vectors_), vectors.shape[1])
        if sparse:
            self._coef.sort_indices()
        if frame is not None and len(frame.columns):
            # Summing centred rows keeps the digits that a large offset would cancel.
            shifted = self.support_vectors_[:, frame.columns]
            centred = weights @ (dense(shifted) - frame.shift)
            coef = self._coef.tolil() if sparse else self._coef
            coef[:, frame.columns] = centred
            self._coef = coef.tocsr() if sparse else coef
            self.intercept_ = self.intercept_ - (centred * frame.shift).sum(axis=1)

    def _check_state(self) -> None:
        """Raise ValueError unless the expansion's arrays fit one another, as after loading."""
        count, classes = len(self.support_), len(self.n_support_)
        decisions = max(1, classes * (classes - 1) // 2)
        shapes = {"dual_coef_": (max(1, classes - 1), count), "intercept_": (decisions,)}
        if self._kernel in COMPILED_KERNELS:
            shapes["support_vectors_"] = (count, self.n_features_in_)
        elif self._kernel != "precomputed" or not np.all(self.support_ < self.n_features_in_):
            raise ValueError(f"The kernel {self._kernel!r} does not fit the stored support_.")
        if self._kernel == "linear":
            shapes["_coef"] = (decisions, self.n_features_in_)
        for name, shape in shapes.items():
            value = getattr(self, name)
            check_structure(value)
            if value.shape != shape or value.dtype != np.float64:
                raise ValueError(f"{name} must be float64 of shape {shape}; got {value.shape}.")
        sizes = self.n_support_
        if sizes.sum() != count or sizes.min() < 0 or np.any(self.support_ < 0):
            raise ValueError("n_support_ and support_ do not describe the same support vectors.")

    def _check_rows(self, X: Any) -> Matrix:
        """Validate rows to predict. A precomputed or callable kernel gives the support's values."""
        state = self.__dict__
        if "support_" not in state:
            check_is_fitted(self, "support_")
        if self._kernel == "callable":
            if not callable(self.kernel):
                raise ValueError(
                    "This model was fitted with a callable kernel; refit, or restore it."
                )
            if hasattr(X, "shape"):
                validate_data(self, X, reset=False, skip_check_array=True)
            shape = count_rows(X), len(self.support_)
            if not shape[1]:
                return np.zeros(shape)
            return call_kernel(self.kernel, X, self._support_items, shape)
        if self._kernel == "precomputed":
            return check_X(self, X, accept_sparse=False)[:, self.support_]
        # scikit-learn's validation takes many times as long as predicting a row. Whatever fails
        # this short form of it goes through the long one, for the error message.
        if (
            type(X) is np.ndarray
            and X.shape[1:] == (self.n_features_in_,)
            and 0 < X.size <= _QUICK_CHECK_ENTRIES
            and X.dtype.kind in "fiub"
            and "feature_names_in_" not in state
        ):
            rows = X.astype(np.float64)
            if np.count_nonzero(np.isfinite(rows)) == rows.size:
                return rows
        return check_X(self, X)

    def _is_compiled(self) -> bool:
        return (
            self._kernel in COMPILED_KERNELS and self._kernel != "linear" and len(self.support_) > 0
        )

    def _evaluate(self, X: Matrix, out: NDArray[Any], orientation: float) -> None:
        function, vectors = self._function(), self.support_vectors_
        frame = control = None
        both_dense = isinstance(X, np.ndarray) and isinstance(vectors, np.ndarray)
        if not (both_dense and len(X) <= _FEW_ROWS):
            X, vectors = without_empty_columns(X, vectors)
            frame = choose_frame(vectors, np.arange(vectors.shape[0]), function, balanced=False)
            control = Control(self.n_jobs)
        model = function, vectors, self.n_support_, self._coefficients(), self.intercept_
        solvers.kernel_predict((*model, orientation), X, out, frame, control)

    def _decisions(self, X: Any) -> Floats:
        """Return the decision of each subproblem in each row, signed as `dual_coef_` is."""
        return self._decide(self._check_rows(X))

    def _summarise(self, X: Matrix, summary: Callable[[Floats], NDArray[Any]]) -> NDArray[Any]:
        """Apply `summary` to the decisions of checked rows, a block of rows at a time."""
        step = max(2 * _FEW_ROWS, _BLOCK_DECISIONS // len(self.intercept_))
        if X.shape[0] <= step:
            return summary(self._decide(X))
        blocks = row_blocks(X.shape[0], 1, step)
        return np.concatenate([summary(self._decide(X[rows])) for rows in blocks])

    def _decide(self, X: Matrix) -> Floats:
        if self._is_compiled():
            out = np.empty((X.shape[0], len(self.intercept_)))
            self._evaluate(X, out, 1.0)
            return out
        if self._kernel == "linear":
            X, coef = without_empty_columns(X, self._coef)
            sums = X @ coef.T
            sums = sums if isinstance(sums, np.ndarray) else sums.toarray()
        elif len(self.support_):
            sums = X @ by_pair(self._coefficients(), self.n_support_).T
        else:
            sums = np.zeros((X.shape[0], 1))
        if not np.isfinite(sums).all():
            raise ValueError("The kernel overflows float64 on X. Scale the features.")
        return sums + self.intercept_

    def _winners(self, X: Any, orientation: float) -> Indices:
        """Return the first class with the most votes; decisions of this sign vote for the first."""
        X = self._check_rows(X)
        if self._is_compiled():
            out = np.empty(X.shape[0], np.int64)
            self._evaluate(X, out, orientation)
            return out
        n_classes = len(self.n_support_)
        if n_classes <= 2:
            return (orientation * self._decide(X)[:, 0] <= 0).astype(np.int64)
        return self._summarise(X, lambda values: count_votes(values > 0, n_classes).argmax(axis=1))

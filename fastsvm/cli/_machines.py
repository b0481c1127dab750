"""Kernel machines as `train`'s options describe them, straight on the solvers.

Rows are a CSR matrix or, for a precomputed kernel, an array with a column for each training row.
"""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastsvm._common.arrays import Floats, Indices, Labels, Matrix, canonical
from fastsvm._common.control import Control, shortfall
from fastsvm._common.folds import FoldModel, Visit
from fastsvm._solvers.calibration import N_FOLDS
from fastsvm._solvers.kernel.classification import (
    CFormulation,
    Formulation,
    NuFormulation,
    Pairs,
    late_folds,
)
from fastsvm._solvers.kernel.expansion import Expansion
from fastsvm._solvers.kernel.frame import Frame
from fastsvm._solvers.kernel.functions import KernelFunction
from fastsvm._solvers.kernel.one_class import fit_one_class
from fastsvm._solvers.kernel.one_vs_one import SortedRows
from fastsvm._solvers.kernel.pairs import one_vs_rest
from fastsvm._solvers.kernel.regression import FixedTube, NuTube, fit_tube
from fastsvm._solvers.kernel.smo import FitRecord, KernelSolver, Settings
from fastsvm._solvers.kernel.uncertainty import N_MARKS, density_marks, laplace_scale
from fastsvm.cli._folds import CrossValidation
from fastsvm.cli._reports import warn
from fastsvm.cli._training import control_of
from fastsvm.io._text.model_format import (
    CLASSIFIER_TYPES,
    ESTIMATOR_NAMES,
    KERNEL_TYPES,
    REGRESSOR_TYPES,
    LibsvmModel,
)

# A model, how its problems ended, and the likely cause if they fell short.
_Solved = tuple[LibsvmModel, FitRecord, str | None]


@dataclass(frozen=True)
class Machine:
    options: Namespace  # Its gamma is a number.
    factors: dict[int, float]  # On C, for the labels that have one.

    def changed(self, **options: Any) -> Self:
        return replace(self, options=Namespace(**vars(self.options) | options))

    def solve(self, X: Matrix, y: Floats, control: Control) -> tuple[LibsvmModel, float, str]:
        """Return the model with its classes sorted, its optimality gap, and any shortfall."""
        options, classified = self.options, self.options.svm_type in CLASSIFIER_TYPES
        if classified and y.min() == y.max():
            return self._constant(X, int(y[0])), 0.0, ""
        model, ended, cause = (self._fit_pairs if classified else self._fit_single)(X, y, control)
        name, gap, complaint = ESTIMATOR_NAMES[options.svm_type], float(ended.gap.max()), ""
        if not gap <= options.tolerance:
            limits = {"tol": options.tolerance, "max_time": options.max_time, "max_iter": -1}
            complaint = shortfall(name, ended.gap, ended.status, limits, cause)
        elif model.sigmoids is not None and control.expired():
            complaint = late_folds(name, "-b 1")
        return model, gap, complaint

    def fit(self, X: Matrix, y: Floats) -> tuple[LibsvmModel, float]:
        """Solve with a progress bar and a warning, and add all probabilities that are asked for."""
        options = self.options
        with control_of(options, ESTIMATOR_NAMES[options.svm_type]) as control:
            model, gap, complaint = self.solve(X, y, control)
            control.report(gap)
        if complaint:
            warn(complaint)
        if options.probability and model.labels is None:
            model = self._with_uncertainty(model, X, y)
        return model, gap

    def training_part(self, X: Matrix, rows: Indices) -> Matrix:
        """Return what a fit on only these rows takes."""
        return X[np.ix_(rows, rows)] if self.options.kernel == "precomputed" else X[rows]

    def fold_model(self, model: LibsvmModel, training: Indices) -> FoldModel:
        """Take a model that was fitted on the `training_part` for these rows."""
        options = self.options

        def own(X: Matrix) -> Matrix:
            return X[:, training] if options.kernel == "precomputed" else X

        def predict(X: Matrix) -> NDArray[Any]:
            return model.predict(own(X), options.probability, options.threads)[0]

        def decision_function(X: Matrix) -> Floats:
            decisions, k = model.decisions(own(X), options.threads), len(model.sizes)
            return one_vs_rest(decisions, k) if k > 2 else decisions[:, 0]

        classes = np.array([-1, 1]) if model.svm_type == "one_class" else model.labels
        return FoldModel(classes, predict, decision_function)

    def cross_validation(self, X: Matrix, y: Floats, n_folds: int) -> CrossValidation:
        options, classified = self.options, self.options.svm_type in CLASSIFIER_TYPES
        machine = self.changed(quiet=True, probability=options.probability and classified)

        def visits(rows: Indices) -> Iterator[Visit]:
            model, gap = machine.fit(self.training_part(X, rows), y[rows])
            yield Visit(machine.fold_model(model, rows), gap)

        return CrossValidation(options, X, y, n_folds, classified, visits)

    def _function(self) -> KernelFunction:
        kernel, coef0, degree = self.options.kernel, self.options.coef0, self.options.degree
        return KernelFunction.of(KERNEL_TYPES[kernel], lambda: self.options.gamma, coef0, degree)

    def _solver(self, X: Matrix, rows: Indices, control: Control) -> KernelSolver:
        options = self.options
        settings = Settings.of(-1, options.shrinking, options.cache_size)
        balanced = options.svm_type != "one_class"
        return KernelSolver(canonical(X), rows, self._function(), settings, control, balanced)

    def _model(
        self, X: Matrix, frame: Frame | None, rows: Indices, *arrays: NDArray[Any]
    ) -> LibsvmModel:
        """Return the model over these training rows, given its sizes, β and intercepts."""
        function, (sizes, dual_coef, intercept) = self._function(), arrays
        vectors = X[rows] if function.compiled else np.empty((0, 0))
        expansion = Expansion(function, rows, sizes, vectors, dual_coef, intercept)
        return LibsvmModel.of(self.options.svm_type, expansion.canonical(frame))

    def _constant(self, X: Matrix, label: int) -> LibsvmModel:
        arrays = np.zeros(1, np.int64), np.empty((1, 0)), np.ones(1)
        model = self._model(X, None, np.empty(0, np.int64), *arrays)
        sigmoids = np.empty((2, 0)) if self.options.probability else None
        return replace(model, labels=np.array([label]), sigmoids=sigmoids)

    def _fit_pairs(self, X: Matrix, y: Floats, control: Control) -> _Solved:
        options = self.options
        classes, codes = np.unique(y.astype(np.int64), return_inverse=True)
        factors = np.array([self.factors.get(label, 1.0) for label in classes.tolist()])
        labels = Labels(classes, codes, factors, factors[codes])
        formulation: Formulation = NuFormulation(options.nu, options.tolerance)
        if options.svm_type == "c_svc":
            formulation = CFormulation(float(options.cost), options.tolerance)
        kept = SortedRows.of(labels)
        formulation.check(labels, KERNEL_TYPES[options.kernel])
        solver, seed = self._solver(X, kept.rows, control), 0 if options.probability else None
        pairs = Pairs(solver, kept, np.ones(len(y)), seed)
        pairs.solve(formulation)
        model = self._model(X, solver.frame, *pairs.model())
        sigmoids = pairs.sigmoids if options.probability else None
        return replace(model, labels=classes, sigmoids=sigmoids), pairs.ended, pairs.cause

    def _fit_single(self, X: Matrix, y: Floats, control: Control) -> _Solved:
        options, weights = self.options, np.ones(len(y))
        solver, tol = self._solver(X, np.arange(len(y)), control), options.tolerance
        if options.svm_type == "one_class":
            found = fit_one_class(solver, weights, options.nu, tol)
        else:
            tube = (
                NuTube(options.nu) if options.svm_type == "nu_svr" else FixedTube(options.epsilon)
            )
            found = fit_tube(solver, tube, y, weights, float(options.cost), tol)
        (used,) = found.table[0].nonzero()
        arrays = np.array([len(used)]), found.table[:, used], found.ended.intercept
        return self._model(X, solver.frame, used, *arrays), found.ended, found.cause

    def _with_uncertainty(self, model: LibsvmModel, X: Matrix, y: Floats) -> LibsvmModel:
        if model.svm_type in REGRESSOR_TYPES:
            errors = y - self.cross_validation(X, y, N_FOLDS).predictions()
            return replace(model, noise=laplace_scale(errors))
        marks = density_marks(model.decisions(X, self.options.threads)[:, 0])
        if marks is None:
            warn(
                f"the model gets no probabilities, which need {N_MARKS // 2} training rows inside "
                "the region and as many outside."
            )
        return replace(model, marks=marks)

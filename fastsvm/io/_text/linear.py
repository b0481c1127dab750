"""Linear models to and from LIBLINEAR's model files."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils.validation import check_is_fitted

from fastsvm._common.arguments import given
from fastsvm._common.arrays import Floats, Indices, dense
from fastsvm.io._files import File, name_of
from fastsvm.io._text.data import class_labels
from fastsvm.io._text.linear_format import ONE_CLASS, SOLVER_TYPES, LiblinearModel, SolverType
from fastsvm.io._text.model import from_estimator, to_estimator
from fastsvm.io._text.model_format import LibsvmModel
from fastsvm.io._text.rows import check_columns
from fastsvm.linear_model import LogisticRegression
from fastsvm.svm import LinearSVC, LinearSVR, OneClassSVM

# Multiples of this in the intercepts decide a tie at zero, such as an empty row's, as the file's
# label order does. Any other sum rounds them away.
_NUDGE = np.finfo(np.float64).smallest_normal


def read_liblinear_model(path: File, n_features: int | None = None) -> Any:
    """Read a model file that LIBLINEAR's train, or `write_liblinear_model`, wrote.

    Parameters
    ----------
    path : str, path or open file
        The file. The extensions .gz, .bz2 and .xz select a decompressor.
    n_features : int, default=None
        The width of the rows to predict, if it is more than the file's. Column j has index j + 1.

    Returns
    -------
    LinearSVC, LinearSVR, LogisticRegression, OneClassSVM or OneVsRestClassifier
        Ready to predict, with ``classes_`` sorted. A logistic model of three or more classes is
        scikit-learn's ``OneVsRestClassifier`` over `LogisticRegression`. A one-class model has a
        linear kernel, and its weights for its one support vector. The file has no record of
        training: ``C``, ``nu`` and ``epsilon`` are the defaults, and there is no certificate.

    Raises
    ------
    ValueError
        With the file, the line and the cause, if the file is malformed.

    Examples
    --------
    >>> import io
    >>> from fastsvm.io import read_liblinear_model
    >>> text = "solver_type L2R_LR\\nnr_class 2\\nlabel 1 0\\nnr_feature 1\\nbias 1\\nw\\n2\\n-1"
    >>> read_liblinear_model(io.StringIO(text)).predict_proba([[0.5]])
    array([[0.5, 0.5]])
    """
    check_columns("read_liblinear_model", False, n_features)
    stored = LiblinearModel.read(path)
    if n_features is not None and n_features < stored.n_features:
        raise ValueError(f"{name_of(path)} has {stored.n_features} features, above {n_features=}.")
    coef = np.zeros((stored.weights.shape[1], n_features or max(1, stored.n_features)))
    coef[:, : stored.n_features] = stored.weights[: stored.n_features].T
    intercept, labels, solver = stored.intercepts, stored.labels, stored.solver
    if solver is ONE_CLASS:
        sums = sp.csr_array(coef), np.ones((1, 1)), -intercept, np.ones(1, np.int64)
        return to_estimator(LibsvmModel("one_class", "linear", {}, *sums), coef.shape[1])
    if labels is None:
        return _fitted(solver, stored.bias, coef[0], intercept, None)
    order, k = np.argsort(labels), len(labels)
    if k == 1:
        constant = SOLVER_TYPES["L2R_L2LOSS_SVC_DUAL"]
        return _fitted(constant, -1, np.zeros_like(coef), np.zeros(1), labels)
    if k == 2:
        # Crammer and Singer's two columns are opposite, and a score is their difference.
        factor = len(coef) * (1.0 if order[0] else -1.0)
        nudged = factor * intercept[:1] + (0 if order[0] else _NUDGE)
        return _fitted(solver, stored.bias, factor * coef[:1], nudged, labels[order])
    if stored.has_probabilities or np.any(np.diff(order) < 0):
        intercept = intercept - _NUDGE * np.arange(k)
    if not stored.has_probabilities:
        return _fitted(solver, stored.bias, coef[order], intercept[order], labels[order])
    model = OneVsRestClassifier(_unfitted(solver, stored.bias))
    model.label_binarizer_ = LabelBinarizer(sparse_output=True).fit(labels)
    model.classes_, model.n_features_in_ = labels[order], coef.shape[1]
    model.estimators_ = [
        _fitted(solver, stored.bias, coef[[j]], intercept[[j]], np.arange(2)) for j in order
    ]
    return model


def write_liblinear_model(model: Any, path: File) -> None:
    """Write a fitted linear model for LIBLINEAR's predict, losing no digit.

    Parameters
    ----------
    model : LinearSVC, LinearSVR, LogisticRegression, OneClassSVM or OneVsRestClassifier
        The last is scikit-learn's, over one of the two classifiers. A search is written as its
        ``best_estimator_``.
    path : str, path or open file
        The file, which is replaced whole or not at all.

    Raises
    ------
    ValueError
        For what the format cannot hold: labels other than 32-bit integers, the softmax of a
        `LogisticRegression` with three or more classes, an SVM's probabilities, and any kernel
        but the linear one.

    Examples
    --------
    >>> import io
    >>> from fastsvm import LinearSVC
    >>> from fastsvm.io import write_liblinear_model
    >>> write_liblinear_model(LinearSVC().fit([[0], [1]], [3, 7]), file := io.StringIO())
    >>> file.getvalue().splitlines()[:3]
    ['solver_type L2R_L2LOSS_SVC_DUAL', 'nr_class 2', 'label 7 3']
    """
    model = getattr(model, "best_estimator_", model)
    stored = _from_one_class(model) if isinstance(model, OneClassSVM) else _from_linear(model)
    stored.write(path)


def _from_one_class(model: OneClassSVM) -> LiblinearModel:
    stored = from_estimator(model)
    if stored.kernel_type != "linear" or stored.has_probabilities:
        lost = "probabilities" if stored.has_probabilities else f"the {stored.kernel_type} kernel"
        raise ValueError(f"A LIBLINEAR model cannot hold {lost}. Use write_libsvm_model.")
    weights = dense(model._expansion().weight_vectors())
    return LiblinearModel(ONE_CLASS, None, weights.T, -1.0, float(stored.rho[0]))


def _from_linear(model: Any) -> LiblinearModel:
    parts = _parts(model)
    solver = _solver_type(parts[0])
    coef = np.vstack([dense(part.coef_) for part in parts]).astype(np.float64, copy=False)
    intercept = np.hstack([np.zeros(len(coef) // len(parts)) + p.intercept_ for p in parts])
    if not (np.isfinite(coef).all() and np.isfinite(intercept).all()):
        raise ValueError("The model's coef_ or intercept_ holds NaN or infinity.")
    nudges = np.where(abs(intercept) <= _NUDGE * len(coef), intercept, 0)
    weights, labels = np.column_stack([coef, intercept - nudges]), None
    if not solver.regresses:
        labels = class_labels(model.classes_, "LIBLINEAR")
        if len(labels) != 2:
            order = np.argsort(-nudges, kind="stable")
            labels, weights = labels[order], weights[order]
        else:
            labels, weights = (labels, -weights) if nudges[0] > 0 else (labels[::-1], weights)
            if solver.n_columns(2) == 2:
                weights = np.vstack([weights, -weights]) / 2
    if not (parts[0].fit_intercept or weights[:, -1].any()):
        return LiblinearModel(solver, labels, weights.T[:-1], -1.0)
    bias = _bias(parts[0].intercept_scaling, weights[:, -1])
    weights[:, -1] /= bias
    return LiblinearModel(solver, labels, weights.T, bias)


@np.errstate(all="ignore")
def _bias(scaling: float, intercepts: Floats) -> float:
    """Return the model's own bias if some weights times it are exactly the intercepts, else 1."""
    exact = scaling > 0 and np.array_equal(intercepts / scaling * scaling, intercepts)
    return float(scaling) if exact else 1.0


def _unfitted(solver: SolverType, bias: float) -> Any:
    """Return the estimator that has this objective."""
    shared: dict[str, Any] = {"intercept_scaling": bias} if bias > 0 else {"fit_intercept": False}
    if solver is not _types_of(solver.loss, solver.l1)[0]:
        shared["dual"] = solver.dual
    if solver.regresses:
        return LinearSVR(loss=solver.loss, **shared)
    if solver.loss == "logistic":
        return LogisticRegression(solver="liblinear", l1_ratio=float(solver.l1), **shared)
    if solver.loss == "crammer_singer":
        return LinearSVC(multi_class=solver.loss, **shared)
    return LinearSVC("l1" if solver.l1 else "l2", solver.loss, **shared)


def _fitted(
    solver: SolverType, bias: float, coef: Floats, intercept: Floats, classes: Indices | None
) -> Any:
    model = _unfitted(solver, bias)
    model.coef_, model.intercept_, model.n_features_in_ = coef, intercept, coef.shape[-1]
    if classes is not None:
        model.classes_ = classes
    if isinstance(model, LinearSVC):
        model.probA_, model.probB_ = np.empty((2, 0))
    return model


def _parts(model: Any) -> list[Any]:
    """Return the estimators whose rows of weights make up a model that the format can hold."""
    parts, kinds = [model], (LinearSVC, LogisticRegression, LinearSVR)
    if isinstance(model, OneVsRestClassifier):
        check_is_fitted(model)
        if model.multilabel_:
            raise ValueError("A LIBLINEAR model gives one label a row, and this one is multilabel.")
        parts = [getattr(part, "best_estimator_", part) for part in model.estimators_]
    for part in parts:
        if not isinstance(part, kinds if part is model else kinds[:2]):
            raise TypeError(
                "A LIBLINEAR model file holds a fitted LinearSVC, LinearSVR, LogisticRegression or "
                f"OneClassSVM of fastsvm's, not a {type(part).__name__}. Convert scikit-learn's by "
                "from_sklearn, and keep other models by fastsvm.io.save or pickle."
            )
        check_is_fitted(part, "coef_")
        if len(getattr(part, "probA_", ())) and given(part.probability):
            raise ValueError(
                "A LIBLINEAR model cannot hold an SVM's probabilities. Use fastsvm.io.save, or "
                "set probability=False on the fitted LinearSVC to leave them out."
            )
    if isinstance(model, LogisticRegression) and len(model.classes_) > 2:
        raise ValueError(
            "A LIBLINEAR model cannot hold a softmax: its logistic regression is one against the "
            "rest. Fit OneVsRestClassifier(LogisticRegression()), or use fastsvm.io.save."
        )
    return parts


def _solver_type(model: Any) -> SolverType:
    if isinstance(model, LogisticRegression):
        objective = "logistic", model._penalties()[1] > 0
    elif getattr(model, "multi_class", None) == "crammer_singer":
        objective = "crammer_singer", False
    else:
        objective = model.loss, getattr(model, "penalty", None) == "l1"
    types = _types_of(*objective)
    return next((each for each in types if each.dual == model.dual), types[0])


def _types_of(loss: str, l1: bool) -> list[SolverType]:
    """Return the types with this objective. The first stands for the estimator's default `dual`."""
    return [each for each in SOLVER_TYPES.values() if (each.loss, each.l1) == (loss, l1)]

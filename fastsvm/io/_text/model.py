"""Kernel machines to and from LIBSVM's model files."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastsvm import svm
from fastsvm.io._files import File
from fastsvm.io._text.data import class_labels
from fastsvm.io._text.model_format import (
    CLASSIFIER_TYPES,
    ESTIMATOR_NAMES,
    KERNEL_TYPES,
    LibsvmModel,
)
from fastsvm.io._text.rows import check_columns

MACHINES: dict[str, Any] = {kind: getattr(svm, name) for kind, name in ESTIMATOR_NAMES.items()}


def read_libsvm_model(path: File, n_features: int | None = None, zero_based: bool = False) -> Any:
    """Read a model file that svm-train, or `write_libsvm_model`, wrote.

    Parameters
    ----------
    path : str, path or open file
        The file. The extensions .gz, .bz2 and .xz select a decompressor.
    n_features : int, default=None
        The width of the rows to predict (for a precomputed kernel, the number of training rows).
        By default the largest index in the file decides.
    zero_based : bool, default=False
        Whether the first column has index 0 rather than 1.

    Returns
    -------
    SVC, NuSVC, OneClassSVM, SVR or NuSVR
        Ready to predict. ``classes_`` is sorted, and tied votes follow the file's label order.
        The file has no record of training: ``C``, ``nu`` and ``epsilon`` are the defaults,
        ``support_`` counts the file's vectors, and there is no certificate. A classifier of one
        class predicts that class. The probability data of a regression or one-class model is kept
        for `write_libsvm_model`.

    Raises
    ------
    ValueError
        With the file, the line and the cause, if the file is malformed.
    """
    columns = check_columns("read_libsvm_model", zero_based, n_features)
    return to_estimator(LibsvmModel.read(path, columns), n_features)


def write_libsvm_model(model: Any, path: File, *, zero_based: bool = False) -> None:
    """Write a fitted kernel machine for svm-predict, losing no digit.

    Parameters
    ----------
    model : SVC, NuSVC, OneClassSVM, SVR, NuSVR or SVCCV
    path : str, path or open file
        The file, which is replaced whole or not at all.
    zero_based : bool, default=False
        Whether the first column gets index 0 rather than 1.

    Raises
    ------
    ValueError
        For what the format cannot hold: labels other than 32-bit integers, a kernel that LIBSVM
        lacks (Laplacian, cosine, Tanimoto, chi-squared or callable), and ``break_ties=True``.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from fastsvm import SVC
    >>> from fastsvm.io import read_libsvm_model, write_libsvm_model
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "svc.model")
    ...     write_libsvm_model(SVC().fit([[0], [1]], [3, 7]), path)
    ...     read_libsvm_model(path).predict([[0.9]])
    array([7])
    """
    columns = check_columns("write_libsvm_model", zero_based)
    from_estimator(getattr(model, "best_estimator_", model)).write(path, columns)


def to_estimator(stored: LibsvmModel, n_features: int | None) -> Any:
    model = MACHINES[stored.svm_type](kernel=KERNEL_TYPES[stored.kernel_type], **stored.arguments)
    if stored.labels is not None:
        order = np.argsort(stored.labels)
        stored = stored.reordered(order)
        model.classes_, model.probability = stored.labels, stored.sigmoids is not None
        model.probA_, model.probB_ = (
            np.empty((2, 0)) if stored.sigmoids is None else stored.sigmoids
        )
        if model.probability and len(order) == 1:  # Its one decision needs a sigmoid.
            model.probA_, model.probB_ = np.zeros((2, 1))
        if np.any(np.diff(order) < 0):
            model._tie_order = np.argsort(order)
    if stored.kernel_type == "precomputed":
        needed = int(stored.vectors.max(initial=1))
        if n_features is not None and n_features < needed:
            raise ValueError(f"The model uses training row {needed}, beyond {n_features=}.")
        model.n_features_in_ = n_features or needed
    else:
        model.n_features_in_ = width = n_features or max(1, stored.vectors.shape[1])
        stored = replace(stored, vectors=stored.vectors.copy())
        stored.vectors.resize(stored.vectors.shape[0], width)
    stored.expansion().to_state(vars(model))
    if stored.svm_type == "one_class":
        model.offset_ = -model.intercept_
    if stored.noise is not None:
        model._noise = stored.noise
    if stored.marks is not None:
        model._density_marks = stored.marks
    return model


def from_estimator(model: Any) -> LibsvmModel:
    svm_type = next((name for name, kind in MACHINES.items() if isinstance(model, kind)), None)
    if svm_type is None:
        raise TypeError(
            "A LIBSVM model file holds a fitted SVC, NuSVC, OneClassSVM, SVR or NuSVR of "
            f"fastsvm's, not a {type(model).__name__}. Convert scikit-learn's by from_sklearn, "
            "and keep other models by fastsvm.io.save or pickle."
        )
    stored = LibsvmModel.of(svm_type, model._expansion())
    if svm_type in CLASSIFIER_TYPES:
        return _with_classes(stored, model)
    return replace(stored, noise=vars(model).get("_noise"), marks=vars(model).get("_density_marks"))


def _with_classes(stored: LibsvmModel, model: Any) -> LibsvmModel:
    labels = class_labels(model.classes_, "LIBSVM")
    if model.break_ties and len(labels) > 2:
        raise ValueError(
            "A LIBSVM model cannot hold break_ties=True: tied votes go to the first label. Call "
            "set_params(break_ties=False) to accept that."
        )
    sigmoids = np.array([model.probA_, model.probB_])[:, : len(stored.rho)]
    stored = replace(stored, labels=labels, sigmoids=sigmoids if len(model.probA_) else None)
    return stored if model._tie_order is None else stored.reordered(model._tie_order)

"""What `fastsvm train` and `fastsvm predict` do. Here a file's index j is always column j."""

import os
import sys
import warnings
from argparse import Namespace
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone
from tqdm import tqdm

from fastsvm._common.arrays import Floats, Indices, Matrix, narrowed, widened
from fastsvm.cli._reports import REGRESSOR_TYPES, are_classes, print_report, score_lines
from fastsvm.io._files import check_writable, writing_text
from fastsvm.io._text.data import read_libsvm
from fastsvm.io._text.model import MACHINES, from_estimator, to_estimator
from fastsvm.io._text.model_format import LibsvmModel, are_row_numbers
from fastsvm.io._text.names import CLASSIFIER_TYPES, KERNEL_TYPES
from fastsvm.io._text.rows import Columns

_EVERY_INDEX = Columns(first_index=0)


def train(options: Namespace) -> None:
    _check_probability(options, options.svm_type)
    path = options.model or os.path.basename(options.data) + ".model"
    if options.folds is None:
        _check_output(path, options.data)
    X, y = _read(options.data)
    if options.svm_type in CLASSIFIER_TYPES:
        _check_classes(y, options.data)
    model, width = _estimator(options, X.shape[1] - 1, y), X.shape[1]
    if options.kernel == "precomputed":
        serials = _select(X, np.array([0]))[:, 0]
        if not are_row_numbers(serials, width - 1):
            raise ValueError(
                f"{options.data}: with a precomputed kernel each row starts with 0:N, where N is "
                f"the row's own index among the kernel values, from 1 to {width - 1}."
            )
        X = _select(X, serials.astype(np.int64))
    else:
        used = np.union1d([0], X.indices)
        X = narrowed(X, used)
    if options.folds is not None:
        predicted = _held_out_predictions(model, X, y, options)
        print(score_lines(y, predicted, options.svm_type, cross_validated=True))
        return

    stored = from_estimator(model.fit(X, y))
    if options.kernel == "precomputed":
        stored = replace(stored, vectors=serials[model.support_, None])
    else:
        stored = replace(stored, vectors=widened(stored.vectors, used, used[-1] + 1))
    if stored.labels is not None:
        stored = stored.reordered(_order_of_appearance(y))
    stored.write(path, _EVERY_INDEX)
    if not options.quiet:
        print(f"Total nSV = {len(model.support_)}")
        print(f"Optimality gap = {model.optimality_gap_.max():g} (tolerance {model.tol:g})")


def predict(options: Namespace) -> None:
    _check_output(options.output, options.data, options.model)
    stored = LibsvmModel.read(options.model, _EVERY_INDEX)
    _check_probability(options, stored.svm_type)
    if options.probability and stored.sigmoids is None:
        raise ValueError(f"{options.model} has no probabilities; train it with -b 1.")
    X, y = _read(options.data)
    if stored.kernel_type == "precomputed":
        serials = stored.vectors[:, 0].astype(np.int64)
        if (needed := serials.max(initial=0)) >= X.shape[1]:
            raise ValueError(f"{options.data} lacks the kernel values of index {needed}.")
        X = _select(X, serials if len(serials) else np.array([0]))
        stored = replace(stored, vectors=np.arange(1, len(serials) + 1)[:, None])
    else:
        used = np.unique(np.concatenate([[0], X.indices, stored.vectors.indices]))
        X, stored = narrowed(X, used), replace(stored, vectors=narrowed(stored.vectors, used))
    model = to_estimator(stored, X.shape[1]).set_params(n_jobs=options.threads)

    if options.probability and stored.labels is not None:
        probabilities = model.predict_proba(X)[:, np.searchsorted(model.classes_, stored.labels)]
        predicted = stored.labels[probabilities.argmax(axis=1)]
        table, formats = np.column_stack([predicted, probabilities]), ["%g"] * len(stored.labels)
        header = " ".join(["labels", *map(str, stored.labels)])
    else:
        table = predicted = model.predict(X)
        formats, header = [], ""
    with writing_text(options.output) as file:
        np.savetxt(file, table, ["%.17g", *formats], header=header, comments="")
    if not options.quiet:
        print(score_lines(y, predicted, stored.svm_type, cross_validated=False))
        if stored.svm_type not in REGRESSOR_TYPES:
            print_report(y, predicted)


def _read(path: str) -> tuple[Matrix, Floats]:
    X, y = read_libsvm(path, zero_based=True)
    if not len(y):
        raise ValueError(f"{path} has no rows.")
    return X, y


def _check_output(path: str, *inputs: str) -> None:
    """Fail before the work, not after it."""
    check_writable(path)
    if os.path.isfile(path) and any(os.path.samefile(path, source) for source in inputs):
        raise ValueError(f"{path} is an input, and would be overwritten; name another output.")


def _check_probability(options: Namespace, svm_type: str) -> None:
    if options.probability and svm_type not in CLASSIFIER_TYPES:
        raise ValueError(f"-b 1 gives class probabilities, which {svm_type} models do not have.")


def _check_classes(y: Floats, path: str) -> None:
    if not (whole := are_classes(y)).all():
        raise ValueError(
            f"{path}: a class label must be a 32-bit integer, but row {whole.argmin() + 1} has "
            f"{y[whole.argmin()]}. For regression use -s 3."
        )
    if y.min() == y.max():
        raise ValueError(f"{path}: every row has label {y[0]:g}. For a one-class model use -s 2.")


def _estimator(options: Namespace, largest_index: int, y: Floats) -> Any:
    arguments = {
        "kernel": KERNEL_TYPES[options.kernel],
        "degree": options.degree,
        "gamma": options.gamma or (1 / largest_index if largest_index > 0 else 0.0),
        "coef0": options.coef0,
        "C": options.cost,
        "nu": options.nu,
        "epsilon": options.epsilon,
        "cache_size": options.cache_size,
        "tol": options.tolerance,
        "shrinking": bool(options.shrinking),
        "probability": bool(options.probability),
        "class_weight": _class_weight(options, y),
        "max_time": options.max_time,
        "n_jobs": options.threads,
        "verbose": _shows_progress(options),
    }
    model = MACHINES[options.svm_type]()
    return model.set_params(**{name: arguments[name] for name in arguments.keys() & vars(model)})


def _shows_progress(options: Namespace) -> bool:
    return not options.quiet and sys.stderr.isatty()


def _class_weight(options: Namespace, y: Floats) -> dict[int, float] | None:
    if not options.weight:
        return None
    if options.svm_type != "c_svc":
        warnings.warn(f"-w applies to c_svc only; {options.svm_type} ignores it.", stacklevel=1)
        return None
    # Every class is named, so that a fold may lack one.
    factors = dict.fromkeys(map(int, np.unique(y)), 1.0)
    for label, factor in options.weight:
        if label in factors:
            factors[label] *= factor
        else:
            warnings.warn(f"-w{label} is ignored: no row has label {label}.", stacklevel=1)
    return factors


def _select(X: Matrix, columns: Indices) -> Floats:
    """Return some columns as an array, at a cost that does not grow with the largest index."""
    used = np.union1d(columns, X.indices)
    return narrowed(X, used)[:, np.searchsorted(used, columns)].toarray()


def _order_of_appearance(y: Floats) -> Indices:
    """Return svm-train's order of the sorted classes, in which +1 always comes before −1."""
    classes, first_rows = np.unique(y, return_index=True)
    return np.array([1, 0]) if classes.tolist() == [-1, 1] else np.argsort(first_rows)


def _held_out_predictions(model: Any, X: Matrix, y: Floats, options: Namespace) -> Floats:
    """Predict each row by a model fitted on the other folds, which are seeded and stratified."""
    if len(y) < 2:
        raise ValueError(f"{options.data}: cross-validation needs at least two rows.")
    classified, n_folds = options.svm_type in CLASSIFIER_TYPES, min(options.folds, len(y))
    dealt = np.random.default_rng(0).permutation(len(y))
    if classified:
        dealt = dealt[np.argsort(y[dealt], kind="stable")]
    predicted = np.empty(len(y))
    for fold in tqdm(range(n_folds), "Folds", disable=not _shows_progress(options)):
        held = dealt[fold::n_folds]
        rest = np.setdiff1d(np.arange(len(y)), held)
        if classified and np.ptp(y[rest]) == 0:
            predicted[held] = y[rest[0]]
            continue
        rows = X[:, rest] if options.kernel == "precomputed" else X
        fitted = clone(model).set_params(verbose=False).fit(rows[rest], y[rest])
        if options.probability:
            predicted[held] = fitted.classes_[fitted.predict_proba(rows[held]).argmax(axis=1)]
        else:
            predicted[held] = fitted.predict(rows[held])
    return predicted

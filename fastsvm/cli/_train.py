"""`fastsvm train`: svm-train's options and output."""

import math
import os
import sys
import warnings
from argparse import Namespace
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone
from tqdm import tqdm

from fastsvm._common.arguments import NON_NEGATIVE, POSITIVE, integer, real
from fastsvm._common.arrays import Floats, Indices, Matrix, narrowed, widened
from fastsvm.cli._inputs import EVERY_INDEX, check_output, check_probability, read_rows, select
from fastsvm.cli._options import SWITCH, THREADS, Option, Parser, listed, named, number
from fastsvm.cli._reports import are_classes, score_lines
from fastsvm.io._text.model import MACHINES, from_estimator
from fastsvm.io._text.model_format import are_row_numbers
from fastsvm.io._text.names import CLASSIFIER_TYPES, KERNEL_TYPES, SVM_TYPES

_KERNELS = list(KERNEL_TYPES)
OPTIONS: list[Option] = [
    ("-s --svm-type", "TYPE", named(SVM_TYPES), "c_svc", listed(SVM_TYPES)),
    ("-t --kernel", "TYPE", named(_KERNELS, poly="polynomial"), "rbf", listed(_KERNELS)),
    ("-d --degree", "N", number(integer(0), int), 3, "degree of the polynomial kernel"),
    ("-g --gamma", "X", number(NON_NEGATIVE), None, "default, or 0: 1 over the largest index"),
    ("-r --coef0", "X", number(real()), 0, "constant of the polynomial and sigmoid kernels"),
    ("-c --cost", "X", number(real(0, math.inf, "(]")), 1, "C of c_svc, epsilon_svr and nu_svr"),
    ("-n --nu", "X", number(real(0, 1, "(]")), 0.5, "nu of nu_svc, one_class and nu_svr"),
    ("-p --epsilon", "X", number(NON_NEGATIVE), 0.1, "half-width of epsilon_svr's tube"),
    ("-m --cache-size", "MB", number(POSITIVE), 100, "memory for kernel values"),
    ("-e --tolerance", "X", number(POSITIVE), 0.001, "optimality gap at which to stop"),
    ("-h --shrinking", "0|1", SWITCH, 1, "set aside rows that are far from violating"),
    ("-b --probability", "0|1", SWITCH, 0, "also fit class probabilities"),
    ("-v --folds", "N", number(integer(2), int), None, "cross-validate, and write no model"),
    ("--max-time", "SECONDS", number(POSITIVE), None, "stop each fit after this long, and warn"),
    THREADS,
]


def declare(parser: Parser) -> None:
    parser.add_options(OPTIONS)
    parser.add_weights("multiply C by X for one class of c_svc")
    parser.add_quiet_and_data()
    parser.add_argument("model", metavar="MODEL", nargs="?", help="default: DATA's name + .model")


def run(options: Namespace) -> None:
    check_probability(options, options.svm_type)
    path = options.model or os.path.basename(options.data) + ".model"
    if options.folds is None:
        check_output(path, options.data)
    X, y = read_rows(options.data)
    if options.svm_type in CLASSIFIER_TYPES:
        check_classes(y, options.data)
    model, width = _estimator(options, X.shape[1] - 1, y), X.shape[1]
    if options.kernel == "precomputed":
        serials = select(X, np.array([0]))[:, 0]
        if not are_row_numbers(serials, width - 1):
            raise ValueError(
                f"{options.data}: with a precomputed kernel each row starts with 0:N, where N is "
                f"the row's own index among the kernel values, from 1 to {width - 1}."
            )
        X = select(X, serials.astype(np.int64))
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
    stored.write(path, EVERY_INDEX)
    if not options.quiet:
        print(f"Total nSV = {len(model.support_)}")
        print(f"Optimality gap = {model.optimality_gap_.max():g} (tolerance {model.tol:g})")


def check_classes(y: Floats, path: str) -> None:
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
        "class_weight": class_weight(options, y),
        "max_time": options.max_time,
        "n_jobs": options.threads,
        "verbose": shows_progress(options),
    }
    model = MACHINES[options.svm_type]()
    return model.set_params(**{name: arguments[name] for name in arguments.keys() & vars(model)})


def shows_progress(options: Namespace) -> bool:
    return not options.quiet and sys.stderr.isatty()


def class_weight(options: Namespace, y: Floats) -> dict[int, float] | None:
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
    for fold in tqdm(range(n_folds), "Folds", disable=not shows_progress(options)):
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

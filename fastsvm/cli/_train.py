"""`fastsvm train`: svm-train's options and output."""

import math
import os
from argparse import Namespace
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fastsvm._common.arguments import NON_NEGATIVE, POSITIVE, integer, real
from fastsvm._common.arrays import Floats, Indices, Matrix, narrowed, widened
from fastsvm._solvers.kernel.frame import used_columns
from fastsvm._solvers.kernel.functions import DEGREE, KERNELS
from fastsvm.cli._folds import SCORING, check_scoring
from fastsvm.cli._inputs import EVERY_INDEX, read_rows, select
from fastsvm.cli._machines import Machine
from fastsvm.cli._options import (
    INTEGER,
    NUMBER,
    SWITCH,
    THREADS,
    Option,
    Parser,
    defaults,
    listed,
    named,
    number,
    require,
)
from fastsvm.cli._outputs import MODEL, check_output
from fastsvm.cli._reports import noise_lines, warn
from fastsvm.cli._training import check_classes, class_factors, order_of_appearance
from fastsvm.io._text.model_format import (
    CLASSIFIER_TYPES,
    ESTIMATOR_NAMES,
    KERNEL_TYPES,
    REGRESSOR_TYPES,
    SVM_TYPES,
    are_row_numbers,
)

_KERNELS = list(KERNEL_TYPES)
OPTIONS: list[Option] = [
    ("-s --svm-type", "TYPE", named(SVM_TYPES), "c_svc", listed(SVM_TYPES)),
    ("-t --kernel", "TYPE", named(_KERNELS, poly="polynomial"), "rbf", listed(_KERNELS)),
    ("-d --degree", "N", INTEGER, 3, "degree of the polynomial kernel"),
    ("-g --gamma", "X", NUMBER, None, "default, or 0: 1 over the largest index"),
    ("-r --coef0", "X", NUMBER, 0, "constant of the polynomial and sigmoid kernels"),
    ("-c --cost", "X", NUMBER, 1, "C of c_svc, epsilon_svr and nu_svr"),
    ("-n --nu", "X", NUMBER, 0.5, "nu of nu_svc, one_class and nu_svr"),
    ("-p --epsilon", "X", NUMBER, 0.1, "half-width of epsilon_svr's tube"),
    ("-m --cache-size", "MB", number(POSITIVE), 100, "memory for kernel values"),
    ("-e --tolerance", "X", number(POSITIVE), 0.001, "optimality gap at which to stop"),
    ("-h --shrinking", "0|1", SWITCH, 1, "set aside rows that are far from violating"),
    ("-b --probability", "0|1", SWITCH, 0, "also fit probabilities"),
    ("-v --folds", "N", number(integer(2), int), None, "cross-validate, and write no model"),
    SCORING,
    ("--max-time", "SECONDS", number(POSITIVE), None, "stop each fit after this long, and warn"),
    THREADS,
]
WEIGHTS = "multiply C by X for one class of c_svc"
NU = real(0, 1, "(]")

# The options that only some types or kernels read, with their short flags and what they allow.
_RULES = {
    "degree": ("-d", DEGREE),
    "gamma": ("-g", NON_NEGATIVE),
    "coef0": ("-r", real()),
    "cost": ("-c", real(0, math.inf, "(]")),
    "nu": ("-n", NU),
    "epsilon": ("-p", NON_NEGATIVE),
}
_READ_BY_TYPE = {
    "c_svc": ("cost",),
    "nu_svc": ("nu",),
    "one_class": ("nu",),
    "epsilon_svr": ("cost", "epsilon"),
    "nu_svr": ("cost", "nu"),
}


def declare(parser: Parser) -> None:
    parser.add_options(OPTIONS)
    parser.add_weights(WEIGHTS)
    parser.add_quiet_and_data()
    parser.add_argument("model", metavar="MODEL", nargs="?", help="default: DATA's name + .model")


def options_read(options: Namespace) -> tuple[str, ...]:
    """Return the names of the options that have an effect on this type and kernel."""
    return (*_READ_BY_TYPE[options.svm_type], *KERNELS[KERNEL_TYPES[options.kernel]].arguments)


def _checked(options: Namespace) -> Namespace:
    """Check the options that have an effect. A wrong value of another becomes its default."""
    values = dict(vars(options))
    for name, (flag, rule) in _RULES.items():
        if values[name] is None:
            continue
        if name in options_read(options):
            require(f"{flag}/--{name}", values[name], rule)
        elif not rule.allows(values[name]):
            values[name] = getattr(defaults(OPTIONS), name)
    return Namespace(**values)


@dataclass(frozen=True)
class Job:
    """A machine, and a training file in the form that it takes."""

    machine: Machine
    X: Matrix
    y: Floats
    indices: Indices  # The file's index for each column.

    @classmethod
    def read(cls, options: Namespace) -> Self:
        options = _checked(options)
        if options.svm_type in REGRESSOR_TYPES:
            POSITIVE.check("C", options.cost, ESTIMATOR_NAMES[options.svm_type])
        X, y = read_rows(options.data, "unused" if options.svm_type == "one_class" else "finite")
        if options.svm_type in CLASSIFIER_TYPES:
            check_classes(y, options.data, "-s 3")
        largest = X.shape[1] - 1
        gamma = options.gamma or (1 / largest if largest > 0 else 0.0)
        machine = Machine(options, class_weight(options, y)).changed(gamma=gamma)
        if options.kernel != "precomputed":
            used = used_columns(X)
            return cls(machine, narrowed(X, used), y, used)
        serials = select(X, np.array([0]))[:, 0]
        if not are_row_numbers(serials, largest):
            raise ValueError(
                f"{options.data}: with a precomputed kernel each row starts with 0:N, where N is "
                f"the row's own index among the kernel values, from 1 to {largest}."
            )
        indices = serials.astype(np.int64)
        return cls(machine, select(X, indices), y, indices)

    def write_model(self, path: str) -> None:
        options, indices = self.machine.options, self.indices
        model, gap = self.machine.fit(self.X, self.y)
        if options.kernel == "precomputed":
            model = replace(model, vectors=indices[model.vectors.astype(np.int64) - 1])
        else:
            model = replace(model, vectors=widened(model.vectors, indices, indices[-1] + 1))
        if model.labels is not None:
            model = model.reordered(order_of_appearance(self.y))
        model.write(path, EVERY_INDEX)
        if not options.quiet:
            if model.noise is not None:
                print(noise_lines(f" {model.noise:g}"))
            print(f"Total nSV = {model.vectors.shape[0]}")
            print(f"Optimality gap = {gap:g} (tolerance {options.tolerance:g})")


def run(options: Namespace) -> None:
    check_scoring(options)
    if options.folds is None:
        path = options.model or os.path.basename(options.data) + ".model"
        check_output(path, MODEL, options.data)
        Job.read(options).write_model(path)
    else:
        job = Job.read(options)
        validation = job.machine.cross_validation(job.X, job.y, options.folds)
        print(validation.report(options.svm_type in REGRESSOR_TYPES))


def class_weight(options: Namespace, y: Floats) -> dict[int, float]:
    if not options.weight:
        return {}
    if options.svm_type != "c_svc":
        warn(f"-w applies to c_svc only; {options.svm_type} ignores it.")
        return {}
    return class_factors(options.weight, y)

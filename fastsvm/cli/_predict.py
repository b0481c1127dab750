"""`fastsvm predict`: the options and output of svm-predict, and of LIBLINEAR's predict."""

from argparse import Namespace
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastsvm._common.arrays import Floats, Matrix, narrowed
from fastsvm._solvers.kernel.frame import used_columns
from fastsvm.cli._inputs import EVERY_INDEX, check_first_index, read_rows, select
from fastsvm.cli._options import SWITCH, THREADS, Option, Parser
from fastsvm.cli._outputs import PREDICTIONS, check_output
from fastsvm.cli._reports import noise_lines, print_report, score_lines
from fastsvm.io._files import reading_text, writing_text
from fastsvm.io._text.header import LIBLINEAR, LIBSVM, Header
from fastsvm.io._text.linear_format import LiblinearModel, winners
from fastsvm.io._text.model_format import REGRESSOR_TYPES, LibsvmModel

_OPTIONS: list[Option] = [
    ("-b --probability", "0|1", SWITCH, 0, "write probabilities too"),
    THREADS,
]


def declare(parser: Parser) -> None:
    parser.add_options(_OPTIONS)
    parser.add_quiet_and_data()
    parser.add_argument("model", metavar="MODEL", help="a LIBSVM or LIBLINEAR model file")
    parser.add_argument("output", metavar="OUTPUT", help="gets one prediction a row")


def run(options: Namespace) -> None:
    check_output(options.output, PREDICTIONS, options.data, options.model)
    stored = _read_model(options.model)
    if options.probability and not stored.has_probabilities:
        remedy = "-s 0, 6 or 7" if isinstance(stored, LiblinearModel) else "-b 1"
        raise ValueError(f"{options.model} has no probabilities; train it with {remedy}.")
    X, y = read_rows(options.data, "unused")
    if isinstance(stored, LiblinearModel):
        regression, noise = stored.solver.regresses, None
        predicted, probabilities = _linear_predictions(stored, X, options.probability, options.data)
    else:
        regression, noise = stored.svm_type in REGRESSOR_TYPES, stored.noise
        stored, X = _on_shared_columns(stored, X, options.data)
        predicted, probabilities = stored.predict(X, options.probability, options.threads)
    table, formats, header = predicted, [], ""
    if probabilities is not None:
        table, formats = np.column_stack([predicted, probabilities]), ["%g"] * len(probabilities.T)
        header = "label normal outlier"
        if stored.labels is not None:
            header = " ".join(["labels", *map(str, stored.labels)])
    with writing_text(options.output) as file:
        np.savetxt(file, table, ["%.17g", *formats], header=header, comments="")
    if not options.quiet:
        if options.probability and noise is not None:
            print(noise_lines(f"{noise:g}"))
        liblinear = isinstance(stored, LiblinearModel)
        print(score_lines(y, predicted, regression, cross_validated=False, liblinear=liblinear))
        if not regression:
            print_report(y, predicted)


def _read_model(path: str) -> LibsvmModel | LiblinearModel:
    with reading_text(path) as file:
        header = Header(file, path, LIBSVM, LIBLINEAR)
        if header.dialect is LIBLINEAR:
            return LiblinearModel.parse(file, header)
        return LibsvmModel.parse(file, header, EVERY_INDEX)


def _on_shared_columns(stored: LibsvmModel, X: Matrix, path: str) -> tuple[LibsvmModel, Matrix]:
    if stored.kernel_type == "precomputed":
        serials = stored.vectors[:, 0].astype(np.int64)
        if (needed := serials.max(initial=0)) >= X.shape[1]:
            raise ValueError(f"{path} lacks the kernel values of index {needed}.")
        X = select(X, serials if len(serials) else np.array([0]))
        stored = replace(stored, vectors=np.arange(1, len(serials) + 1)[:, None])
    else:
        used = used_columns(X, stored.vectors)
        X, stored = narrowed(X, used), replace(stored, vectors=narrowed(stored.vectors, used))
    return stored, X


@np.errstate(all="ignore")
def _linear_predictions(
    model: LiblinearModel, X: Matrix, probability: bool, path: str
) -> tuple[NDArray[Any], Floats | None]:
    """Return each row's prediction and, if asked for, its probabilities in the model's order."""
    check_first_index(X, path)
    X = X[:, 1 : model.n_features + 1]
    scores = X @ model.weights[: X.shape[1]] + model.intercepts
    if not (finite := np.isfinite(scores).all(axis=1)).all():
        raise ValueError(f"{path}: the score of row {finite.argmin() + 1} overflows float64.")
    if model.labels is None:
        return scores[:, 0] if model.solver.regresses else np.where(scores[:, 0] > 0, 1, -1), None
    if not probability:
        return winners(scores, model.labels), None
    logs = -np.logaddexp(0, np.hstack([-scores, scores]) if len(model.labels) == 2 else -scores)
    odds = np.exp(logs - logs.max(axis=1, keepdims=True))
    return winners(scores, model.labels), odds / odds.sum(axis=1, keepdims=True)

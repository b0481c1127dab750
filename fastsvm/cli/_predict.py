"""`fastsvm predict`: svm-predict's options and output."""

from argparse import Namespace
from dataclasses import replace

import numpy as np

from fastsvm._common.arrays import narrowed
from fastsvm._solvers.kernel.frame import used_columns
from fastsvm.cli._inputs import EVERY_INDEX, check_output, read_rows, select
from fastsvm.cli._options import SWITCH, THREADS, Option, Parser
from fastsvm.cli._predictions import predictions
from fastsvm.cli._reports import noise_lines, print_report, score_lines
from fastsvm.io._files import writing_text
from fastsvm.io._text.model_format import LibsvmModel
from fastsvm.io._text.names import REGRESSOR_TYPES

_OPTIONS: list[Option] = [
    ("-b --probability", "0|1", SWITCH, 0, "write probabilities too"),
    THREADS,
]


def declare(parser: Parser) -> None:
    parser.add_options(_OPTIONS)
    parser.add_quiet_and_data()
    parser.add_argument("model", metavar="MODEL", help="a LIBSVM model file")
    parser.add_argument("output", metavar="OUTPUT", help="gets one prediction a row")


def run(options: Namespace) -> None:
    check_output(options.output, options.data, options.model)
    stored = LibsvmModel.read(options.model, EVERY_INDEX)
    if options.probability and not stored.has_probabilities:
        raise ValueError(f"{options.model} has no probabilities; train it with -b 1.")
    X, y = read_rows(options.data, "unused")
    if stored.kernel_type == "precomputed":
        serials = stored.vectors[:, 0].astype(np.int64)
        if (needed := serials.max(initial=0)) >= X.shape[1]:
            raise ValueError(f"{options.data} lacks the kernel values of index {needed}.")
        X = select(X, serials if len(serials) else np.array([0]))
        stored = replace(stored, vectors=np.arange(1, len(serials) + 1)[:, None])
    else:
        used = used_columns(X, stored.vectors)
        X, stored = narrowed(X, used), replace(stored, vectors=narrowed(stored.vectors, used))

    predicted, probabilities = predictions(stored, X, options.probability, options.threads)
    table, formats, header = predicted, [], ""
    if probabilities is not None:
        table, formats = np.column_stack([predicted, probabilities]), ["%g"] * len(probabilities.T)
        header = "label normal outlier"
        if stored.labels is not None:
            header = " ".join(["labels", *map(str, stored.labels)])
    with writing_text(options.output) as file:
        np.savetxt(file, table, ["%.17g", *formats], header=header, comments="")
    if not options.quiet:
        if options.probability and stored.noise is not None:
            print(noise_lines(f"{stored.noise:g}"))
        print(score_lines(y, predicted, stored.svm_type, cross_validated=False))
        if stored.svm_type not in REGRESSOR_TYPES:
            print_report(y, predicted)

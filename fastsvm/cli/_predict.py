"""`fastsvm predict`: svm-predict's options and output."""

from argparse import Namespace
from dataclasses import replace

import numpy as np

from fastsvm._common.arrays import narrowed
from fastsvm.cli._inputs import EVERY_INDEX, check_output, check_probability, read_rows, select
from fastsvm.cli._options import SWITCH, THREADS, Option, Parser
from fastsvm.cli._reports import REGRESSOR_TYPES, print_report, score_lines
from fastsvm.io._files import writing_text
from fastsvm.io._text.model import to_estimator
from fastsvm.io._text.model_format import LibsvmModel

_OPTIONS: list[Option] = [
    ("-b --probability", "0|1", SWITCH, 0, "write probabilities and the most probable class"),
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
    check_probability(options, stored.svm_type)
    if options.probability and stored.sigmoids is None:
        raise ValueError(f"{options.model} has no probabilities; train it with -b 1.")
    X, y = read_rows(options.data)
    if stored.kernel_type == "precomputed":
        serials = stored.vectors[:, 0].astype(np.int64)
        if (needed := serials.max(initial=0)) >= X.shape[1]:
            raise ValueError(f"{options.data} lacks the kernel values of index {needed}.")
        X = select(X, serials if len(serials) else np.array([0]))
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

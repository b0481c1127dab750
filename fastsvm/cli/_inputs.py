"""What the commands ask of their files. Here a file's index j is always column j."""

import os
from argparse import Namespace

import numpy as np

from fastsvm._common.arrays import Floats, Indices, Matrix, narrowed
from fastsvm.io._files import check_writable
from fastsvm.io._text.data import read_libsvm
from fastsvm.io._text.names import CLASSIFIER_TYPES
from fastsvm.io._text.rows import Columns

EVERY_INDEX = Columns(first_index=0)


def read_rows(path: str) -> tuple[Matrix, Floats]:
    X, y = read_libsvm(path, zero_based=True)
    if not len(y):
        raise ValueError(f"{path} has no rows.")
    return X, y


def check_output(path: str, *inputs: str) -> None:
    """Fail before the work, not after it."""
    check_writable(path)
    if os.path.isfile(path) and any(os.path.samefile(path, source) for source in inputs):
        raise ValueError(f"{path} is an input, and would be overwritten; name another output.")


def check_probability(options: Namespace, svm_type: str) -> None:
    if options.probability and svm_type not in CLASSIFIER_TYPES:
        raise ValueError(f"-b 1 gives class probabilities, which {svm_type} models do not have.")


def select(X: Matrix, columns: Indices) -> Floats:
    """Return some columns as an array, at a cost that does not grow with the largest index."""
    used = np.union1d(columns, X.indices)
    return narrowed(X, used)[:, np.searchsorted(used, columns)].toarray()

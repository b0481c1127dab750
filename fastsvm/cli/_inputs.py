"""What the commands ask of their files. Here a file's index j is always column j."""

import os

import numpy as np

from fastsvm._common.arrays import Floats, Indices, Matrix, narrowed
from fastsvm.io._files import check_writable, reading_text
from fastsvm.io._text import rows

EVERY_INDEX = rows.Columns(first_index=0)


def read_rows(path: str, labels: rows.Labels = "finite") -> tuple[Matrix, Floats]:
    with reading_text(path) as file:
        X, y = rows.read_rows(file, path, EVERY_INDEX, labels=labels)
    if not len(y):
        raise ValueError(f"{path} has no rows.")
    return X, y[:, 0]


def check_output(path: str, *inputs: str) -> None:
    """Fail before the work, not after it."""
    check_writable(path)
    present = filter(os.path.isfile, inputs)  # An absent input is its reader's to report.
    if os.path.isfile(path) and any(os.path.samefile(path, source) for source in present):
        raise ValueError(f"{path} is an input, and would be overwritten; name another output.")


def select(X: Matrix, columns: Indices) -> Floats:
    """Return some columns as an array, at a cost that does not grow with the largest index."""
    used = np.union1d(columns, X.indices)
    return narrowed(X, used)[:, np.searchsorted(used, columns)].toarray()

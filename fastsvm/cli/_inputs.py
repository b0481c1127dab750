"""What the commands ask of their inputs. Here a file's index j is always column j."""

import numpy as np

from fastsvm._common.arrays import Floats, Indices, Matrix, narrowed
from fastsvm.io._files import reading_text
from fastsvm.io._text import rows

EVERY_INDEX = rows.Columns(first_index=0)


def read_rows(path: str, labels: rows.Labels = "finite") -> tuple[Matrix, Floats]:
    found = read_all_fields(path, labels)
    return found.X, found.targets[:, 0]


def read_all_fields(path: str, labels: rows.Labels) -> rows.Rows:
    with reading_text(path) as file:
        found = rows.read_rows(file, path, EVERY_INDEX, labels=labels)
    if not len(found.targets):
        raise ValueError(f"{path} has no rows.")
    return found


def check_first_index(X: Matrix, path: str) -> None:
    if len(first := np.flatnonzero(X.indices == 0)):
        row = np.searchsorted(X.indptr, first[0], "right")
        raise ValueError(f"{path}: row {row} has index 0, but LIBLINEAR's indices start at 1.")


def select(X: Matrix, columns: Indices) -> Floats:
    """Return some columns as an array, at a cost that does not grow with the largest index."""
    used = np.union1d(columns, X.indices)
    return narrowed(X, used)[:, np.searchsorted(used, columns)].toarray()

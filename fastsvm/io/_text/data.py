"""Data files in LIBSVM's text format."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array, column_or_1d

from fastsvm._common.arrays import Floats, Matrix, as_result, canonical, check_structure
from fastsvm.io._files import File, reading_text, writing_text
from fastsvm.io._text.rows import check_columns, read_rows, write_rows


def read_libsvm(
    path: File, n_features: int | None = None, zero_based: bool = False
) -> tuple[Matrix, Floats]:
    """Read a data file whose lines are ``label index:value index:value ...``.

    Parameters
    ----------
    path : str, path or open file
        The file. The extensions .gz, .bz2 and .xz select a decompressor.
    n_features : int, default=None
        The number of columns; by default the largest index decides. Give the training file's
        when you read a test file.
    zero_based : bool, default=False
        Whether the first column has index 0 rather than 1. It is never guessed.

    Returns
    -------
    X : scipy.sparse.csr_matrix of shape (n_samples, n_features)
        In float64, with sorted indices and no stored zeros. It is a ``csr_array`` under
        scikit-learn's ``sparse_interface="sparray"``.
    y : ndarray of shape (n_samples,)
        In float64.

    Raises
    ------
    ValueError
        With the file, the line and the cause, if a line is malformed.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from fastsvm.io import read_libsvm
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "train.txt")
    ...     _ = path.write_text("+1 3:0.5 1:2 # any order\\n-1 2:7")
    ...     X, y = read_libsvm(path)
    >>> X.toarray().tolist(), y.tolist()
    ([[2.0, 0.0, 0.5], [0.0, 7.0, 0.0]], [1.0, -1.0])
    """
    columns = check_columns("read_libsvm", zero_based, n_features)
    with reading_text(path) as file:
        X, targets = read_rows(file, path, columns)
    return as_result(X), targets[:, 0]


def write_libsvm(X: Any, y: ArrayLike, path: File, *, zero_based: bool = False) -> None:
    """Write a data file from which `read_libsvm` gets the same shape and the same doubles.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        Finite values.
    y : array-like of shape (n_samples,)
        Numeric labels or targets.
    path : str, path or open file
        The file, which is replaced whole or not at all. The extensions .gz, .bz2 and .xz select
        a compressor.
    zero_based : bool, default=False
        Whether the first column gets index 0 rather than 1.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from fastsvm.io import write_libsvm
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "train.txt")
    ...     write_libsvm([[0, 7, 0.1]], [1], path)
    ...     print(path.read_text(), end="")
    1 2:7 3:0.1
    """
    columns = check_columns("write_libsvm", zero_based)
    check_structure(X)
    any_size = {"ensure_min_samples": 0, "ensure_min_features": 0}
    types = [np.float64, np.float32]
    X = canonical(check_array(X, accept_sparse="csr", dtype=types, input_name="X", **any_size))
    targets = numeric_labels(column_or_1d(y), "y")
    if len(targets) != X.shape[0]:
        raise ValueError(f"X has {X.shape[0]} rows, but y has {len(targets)} labels.")
    with writing_text(path) as file:
        write_rows(file, X, targets[:, None], columns)


def numeric_labels(labels: Any, name: str) -> Floats:
    """Return labels as doubles, or raise if that would change one."""
    if labels.dtype == object:
        labels = np.array(labels.tolist())
    if labels.dtype.kind not in "biuf":
        raise ValueError(
            f"LIBSVM files hold only numeric labels, but {name} has {labels[:1].tolist()}. Encode "
            "the labels as integers first."
        )
    numbers = labels.astype(np.float64)
    if not np.isfinite(numbers).all():
        raise ValueError(f"{name} contains NaN or infinity.")
    if labels.dtype.kind in "iu" and np.any(np.abs(numbers) >= 2**53):
        raise ValueError(f"{name} has integers of size 2**53 or more, which a label cannot hold.")
    return numbers

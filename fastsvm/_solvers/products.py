"""Dense float64 products that do not set two pools of threads against each other.

NumPy and SciPy each bring a BLAS, whose threads spin for a while after a call. A threaded call to
one then waits milliseconds for the cores that the other holds. So small products run in the core,
on the calling thread, and large ones in SciPy's BLAS, which the factorisations use too.
"""

import numpy as np
import scipy  # It loads `linalg` on first use, which the commands seldom make.

from fastsvm._common.arrays import Floats
from fastsvm._core import solvers

# This many multiplications take one thread about a millisecond, which is less than such a wait.
MOST_IN_CORE = 2e7


def product(left: Floats, right: Floats) -> Floats:
    """Return ``left @ right``."""
    if left.size * right.shape[1] <= MOST_IN_CORE:
        out = np.zeros((len(left), right.shape[1]))
        solvers.small_add_product(left, right, False, out)
        return out
    (a, flip_a), (b, flip_b) = _by_columns(right.T), _by_columns(left.T)
    return scipy.linalg.blas.dgemm(1.0, a, b, trans_a=flip_a, trans_b=flip_b).T


def add_upper_square(total: Floats, rows: Floats) -> None:
    """Add ``rows.T @ rows`` to the upper triangle of `total`. Call `mirror` after the last."""
    if rows.size * len(total) <= 2 * MOST_IN_CORE:
        solvers.small_add_product(rows.T, rows, True, total)
    else:
        a, flip = _by_columns(rows.T)
        scipy.linalg.blas.dsyrk(1.0, a, 1.0, total.T, trans=flip, lower=True, overwrite_c=True)


def mirror(squares: Floats) -> Floats:
    """Copy the upper triangle of a square, or of each in a stack, onto the lower one."""
    solvers.small_mirror_upper(squares, len(squares) if squares.ndim == 3 else 1, squares.shape[-1])
    return squares


def square(rows: Floats) -> Floats:
    """Return ``rows.T @ rows``."""
    total = np.zeros((rows.shape[1], rows.shape[1]))
    add_upper_square(total, rows)
    return mirror(total)


def _by_columns(matrix: Floats) -> tuple[Floats, bool]:
    """Return what BLAS can read without a copy, and whether that is the transpose."""
    return (matrix, False) if matrix.flags.f_contiguous else (matrix.T, True)

from fastsvm._common.arrays import Floats, Indices
from fastsvm._common.control import Control
from fastsvm._core.stubs.runtime import _Matrix
from fastsvm._solvers.least_squares import Design

def small_add_product(left: Floats, right: Floats, upper: bool, out: Floats) -> None: ...
def small_mirror_upper(squares: Floats, count: int, size: int) -> None: ...
def small_invert_root(
    covariance: Floats, least: float, basis: Floats, control: Control | None
) -> bool: ...
def gaussian_centre(
    X: _Matrix,
    index: Indices,
    codes: Indices,
    weights: Floats,
    counts: Floats,
    means: Floats,
    out: Floats,
) -> None: ...
def gaussian_distances(X: _Matrix, means: Floats, bases: Floats, out: Floats) -> None: ...
def gaussian_log_heights(
    means: Floats, bases: Floats, priors: Floats, counts: Floats, out: Floats
) -> None: ...
def gaussian_add_sparse(
    X: _Matrix, index: Indices, weights: Floats, mean: Floats, scatter: Floats
) -> float: ...
def ridge_solve(
    design: Design, centred: bool, most_iterations: int, coef: Floats, control: Control
) -> bool: ...

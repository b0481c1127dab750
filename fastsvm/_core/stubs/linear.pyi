import numpy as np
from numpy.typing import NDArray

from fastsvm._common.arrays import Floats, Indices
from fastsvm._common.control import Control
from fastsvm._core.stubs.runtime import _Matrix
from fastsvm._solvers.linear.problem import Loss, Options, Problem, Solution
from fastsvm._solvers.linear.shard import Shard

def linear_column_ranges(X: _Matrix, low: Floats, high: Floats, control: Control) -> None: ...
def linear_multiply(
    X: _Matrix,
    centre: Floats | None,
    model: Floats,
    wanted: Floats | None,
    out: Floats,
    control: Control,
) -> None: ...
def linear_sum_rows(
    X: _Matrix, centre: Floats | None, weight: Floats, out: Floats, control: Control
) -> None: ...
def linear_sum_squares(
    X: _Matrix, centre: Floats | None, weight: Floats, out: Floats, control: Control
) -> None: ...
def linear_sum_outer_products(
    X: _Matrix, centre: Floats | None, weight: Floats, out: Floats, control: Control
) -> None: ...
def linear_sum_projections(
    X: _Matrix, centre: Floats | None, weight: Floats, model: Floats, out: Floats, control: Control
) -> None: ...
def linear_probe(
    shard: Shard, sigma: float, step: float, control: Control
) -> tuple[float, float]: ...
def linear_advance(
    shard: Shard, sigma: float, step: float, foreseen: bool, control: Control
) -> None: ...
def linear_assess(
    loss: Loss, residual: Floats, beta: Floats, control: Control
) -> tuple[float, float]: ...
def linear_used_columns(X: _Matrix, columns: Indices, places: NDArray[np.int32]) -> int: ...
def linear_fit(
    X: _Matrix,
    problem: Problem,
    options: Options,
    passes: int,
    largest_allowed: float,
    solution: Solution,
    control: Control,
) -> tuple[float, bool, bool]: ...

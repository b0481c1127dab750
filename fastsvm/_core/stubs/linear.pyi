from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fastsvm._common.arrays import Floats, Indices
from fastsvm._common.control import Control
from fastsvm._core.stubs.runtime import _Matrix
from fastsvm._solvers.linear.problem import Loss, Options, Problem, Solution

MOST_FACTORISED: int

def linear_column_ranges(X: _Matrix, low: Floats, high: Floats, control: Control) -> None: ...

class LinearShard:
    def __init__(self, X: _Matrix, centre: Floats | None, loss: Loss, control: Control) -> None: ...
    def answer(self, request: list[float]) -> bytes: ...

def linear_newton(
    ask: Callable[[list[float]], Floats],
    centre: Floats | None,
    problem: Problem,
    options: Options,
    model: Floats,
    steps: Indices,
    control: Control,
) -> tuple[float, float, int]: ...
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

from fastsvm._common.arrays import Floats
from fastsvm._common.control import Control
from fastsvm._solvers.logistic.problem import LocalRows, Problem

def logistic_solve(
    rows: LocalRows,
    problem: Problem,
    model: tuple[Floats, Floats],
    options: tuple[float, int, bool],
    control: Control,
) -> tuple[float, float, int, int, bool, dict[str, int]]: ...

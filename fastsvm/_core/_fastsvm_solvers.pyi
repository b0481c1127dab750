from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, csr_matrix

from fastsvm._common.arrays import Floats, Indices
from fastsvm._common.control import Control
from fastsvm._solvers.kernel.frame import Frame
from fastsvm._solvers.kernel.functions import KernelFunction
from fastsvm._solvers.kernel.smo import Iterate, Leg, Problems, Settings
from fastsvm._solvers.linear.problem import Loss, Options, Problem, Solution
from fastsvm._solvers.linear.shard import Shard
from fastsvm.dask._pair_shard import Block, Extremes, Plan

_Matrix: TypeAlias = NDArray[np.float64] | NDArray[np.float32] | csr_array | csr_matrix
# Both multipliers, then the fields of `Outcomes` from the gap on.
_Result: TypeAlias = tuple[float, float, float, float, float, int, int, int, bool, int]
# The function, the vectors, the classes' sizes, the coefficients, the intercepts, the orientation.
_Model: TypeAlias = tuple[KernelFunction, _Matrix, NDArray[np.signedinteger], Floats, Floats, float]

MOST_BLOCK_VARIABLES: int

def memory_bytes() -> float: ...
def simd_level() -> str: ...
def limit_simd_level(name: str) -> bool: ...

class TrainingKernel:
    def __init__(
        self,
        X: _Matrix,
        rows: Indices,
        function: KernelFunction,
        frame: Frame | None,
        control: Control,
    ) -> None: ...
    def store_values(self, size: int, control: Control) -> int: ...
    def typical_diagonal(self) -> float: ...
    def reuse_pays(self, rows: int, cache_bytes: int) -> bool: ...
    def solve(
        self, problems: Problems, iterate: Iterate, settings: Settings, control: Control
    ) -> list[_Result]: ...
    def follow(
        self,
        problems: Problems,
        iterate: Iterate,
        leg: Leg,
        out: Floats,
        settings: Settings,
        control: Control,
    ) -> list[_Result]: ...

def kernel_predict(
    expansion: _Model,
    X: _Matrix,
    out: Floats | Indices,
    frame: Frame | None,
    control: Control | None,
) -> None: ...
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
def linear_descend(
    X: _Matrix,
    centre: Floats | None,
    problem: Problem,
    options: Options,
    solution: Solution,
    control: Control,
) -> None: ...

class SharedTeam:
    def __init__(self, control: Control) -> None: ...

class RemoteShard:
    def __init__(
        self,
        X: _Matrix,
        problems: Problems,
        iterate: Iterate,
        all_rows: int,
        plan: Plan,
        team: SharedTeam,
    ) -> None: ...
    def has_single(self) -> bool: ...
    def summary(self) -> tuple[float, float, float, int, float]: ...
    def stock(self) -> tuple[Extremes, Extremes, tuple[float, ...]]: ...
    def add_sources(self, X: _Matrix) -> None: ...
    def apply(self, sources: Indices, variables: Indices, coefficients: Floats) -> None: ...
    def shrink(self, extremes: Extremes, block_size: int) -> None: ...
    def offer(self, extremes: Extremes, size: int, chosen: Sequence[int]) -> list[int]: ...
    def wake(self) -> None: ...
    def refresh(self, certain: Extremes, support: bool) -> None: ...
    def promote(self) -> None: ...

class Coordinator:
    def __init__(
        self, X: _Matrix, has_single: bool, all_rows: int, plan: Plan, team: SharedTeam
    ) -> None: ...
    def set_sources(self, X: _Matrix, kept: int) -> None: ...
    def solve(self, sources: Indices, block: Block, beta: Floats, active: int) -> None: ...
    def next(
        self,
        extremes: Extremes,
        squared_norm: float,
        spare_seconds: float,
        possible: Extremes,
        totals: Floats,
    ) -> int: ...
    def resume(self) -> bool: ...
    def outcome(self, totals: Floats) -> _Result: ...
    def block_size(self) -> int: ...

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastsvm._common.arrays import Floats, Indices
from fastsvm._common.control import Control
from fastsvm._core.stubs.runtime import _Matrix
from fastsvm._solvers.kernel.frame import Frame
from fastsvm._solvers.kernel.functions import KernelFunction
from fastsvm._solvers.kernel.smo import Iterate, Leg, Problems, Settings

# The function, the vectors, the classes' sizes, the coefficients, the intercepts, the orientation.
_Model: TypeAlias = tuple[KernelFunction, _Matrix, NDArray[np.signedinteger], Floats, Floats, float]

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
    ) -> bytearray: ...
    def follow(
        self,
        problems: Problems,
        iterate: Iterate,
        leg: Leg,
        betas: Floats,
        sums: Floats,
        settings: Settings,
        control: Control,
    ) -> bytearray: ...

def kernel_predict(
    expansion: _Model,
    X: _Matrix,
    out: Floats | Indices,
    frame: Frame | None,
    control: Control | None,
) -> None: ...
def pair_winners(decisions: Floats, classes: int, orientation: float, out: Indices) -> None: ...
def linear_scores(
    X: _Matrix, weights: _Matrix, intercepts: Floats, out: Floats, control: Control | None
) -> bool: ...
def frame_of(
    X: _Matrix, rows: Indices, function: KernelFunction, centred: bool
) -> tuple[bytes, bytes, bool, float, float]: ...
def entry_origin(X: _Matrix, weights: Floats) -> float: ...
def entry_moments(
    X: _Matrix, weights: Floats, origin: float, control: Control | None
) -> tuple[float, float, float]: ...
def balancing_level(sketch: Floats) -> float: ...

class MeasuredKernels:
    def __init__(self, values: Floats, function: KernelFunction) -> None: ...
    def typical_diagonal(self) -> float: ...
    def solve(
        self,
        problems: Problems,
        gammas: Floats,
        iterate: Iterate,
        settings: Settings,
        control: Control,
    ) -> bytearray: ...
    def sums(
        self,
        terms: tuple[Indices, Indices, Floats],
        gammas: Floats,
        target_starts: Indices,
        targets: Indices,
        out: Floats,
        control: Control,
    ) -> None: ...

"""What every method of logistic regression takes and returns."""

from dataclasses import dataclass, field

from fastsvm._common.arrays import Floats, Indices, Matrix
from fastsvm._common.control import Status


@dataclass(frozen=True)
class LocalRows:
    """Rows in this process, which every method can take. A row of weight 0 may have any code."""

    X: Matrix
    codes: Indices
    weights: Floats


@dataclass(frozen=True)
class Problem:
    """The total weight of each class, and the form of the model."""

    n_features: int
    class_totals: Floats
    l2: float
    l1: float
    fit_intercept: bool

    @property
    def n_scores(self) -> int:
        return len(self.class_totals) if len(self.class_totals) > 2 else 1

    @property
    def is_one_sided(self) -> bool:
        """Whether one of two classes has no weight."""
        return len(self.class_totals) == 2 and not self.class_totals.all()

    @property
    def total(self) -> float:
        return float(self.class_totals.sum())


@dataclass(frozen=True)
class Options:
    tol: float
    max_iter: int
    lbfgs: bool = False  # Take L-BFGS-B, whatever the problem.


@dataclass(frozen=True)
class Solution:
    coef: Floats  # (n_scores, n_features)
    intercept: Floats
    objective: float  # Σ wᵢ lossᵢ + ½ l2 ‖W‖² + l1 ‖W‖₁
    gap: float
    n_iter: int
    status: Status
    separable: bool  # No penalty and no training error, so there is no optimum.
    method: str = "lbfgs"
    route: dict[str, int] = field(default_factory=dict)  # `Route` of csrc/logistic/solve.hpp.

"""The frame in which the core stores rows for a kernel, and the gamma that suits them."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from fastsvm._common.arrays import Floats, Indices, Matrix, by_rows, narrowed, row_blocks
from fastsvm._common.control import Control
from fastsvm._core import solvers
from fastsvm._solvers.kernel.functions import KernelFunction, Kind

# The core keeps four bytes a column for each thread. Beyond this width, empty columns are dropped.
_WIDEST = 1 << 20
# Below this many rows, the passes over X take about as long as all kernel values.
_FEW_ROWS = 256
# Below this, gamma="scale" would overflow the kernel.
_LEAST_SPREAD = 1e-290


@dataclass(frozen=True)
class Frame:
    """Rows are stored less `shift` in `columns`, for sparse or for dense arithmetic."""

    columns: Indices
    shift: Floats
    sparse: bool
    typical_norm: float  # The size of a shifted row, in the kernel's norm.
    typical_terms: float  # Its stored entries.

    def centre(self, n_features: int) -> Floats:
        centre = np.zeros(n_features)
        centre[self.columns] = self.shift
        return centre

    def lifts(self, X: Matrix) -> Floats:
        """Return (x − centre) · centre for each row."""
        if sp.issparse(X):
            return np.einsum("ij,j->i", X[:, self.columns].toarray() - self.shift, self.shift)
        centre, blocks = self.centre(X.shape[1]), row_blocks(len(X), X.shape[1], 1 << 15)
        return np.concatenate([[], *(np.einsum("ij,j->i", X[b] - centre, centre) for b in blocks)])

    def is_far(self) -> bool:
        """Say whether products of unshifted rows would lose more than four digits."""
        return bool(np.einsum("i,i", self.shift, self.shift) > 1e4 * self.typical_norm)


def choose_frame(X: Matrix, rows: Indices, function: KernelFunction, balanced: bool) -> Frame:
    """Choose the centre and the arithmetic for these rows. `balanced` says that Σβ = 0."""
    centring = function.kind.centring
    centred = centring == "always" or (centring == "balanced" and balanced)
    fields = solvers.frame_of(X, rows, function, centred)
    fields["columns"] = np.frombuffer(fields["columns"], np.int64)
    fields["shift"] = np.frombuffer(fields["shift"])
    return Frame(**fields)


def few_by_rows(X: Matrix) -> Matrix:
    """Copy few, long rows that lie column by column: each pass along one would read all of X."""
    return by_rows(X) if X.shape[0] < min(_FEW_ROWS, X.shape[1]) else X


def used_columns(*matrices: Matrix) -> Indices:
    """Return the columns that `without_empty_columns` keeps: at least one."""
    return np.unique(np.concatenate([[0], *(X.indices for X in matrices)]))


def without_empty_columns(*matrices: Matrix) -> tuple[Matrix, ...]:
    """Drop the columns that none of some very wide sparse matrices uses. No kernel notices."""
    if matrices[0].shape[1] <= _WIDEST or not all(sp.issparse(X) for X in matrices):
        return matrices
    used = used_columns(*matrices)
    return tuple(narrowed(X, used) for X in matrices)


def gamma_from(
    gamma: str | float,
    kind: Kind,
    n_features: int,
    origin: Callable[[], float],
    moments: Callable[[float], Iterable[float]],
) -> float:
    """Turn the `gamma` argument into a number.

    "scale" asks for `entry_moments` about some origin. It is one over n_features times the entries'
    variance or, for histograms, times their mean, which makes it one over the mean row's total.
    """
    if gamma != "scale":
        return float(1 / n_features if gamma == "auto" else gamma)
    count, first, second = map(float, moments(0.0 if kind.histograms else origin()))
    if kind.histograms:
        name, spread = "mean", abs(first / count)
    else:
        name, spread = "variance", second / count - (first / count) * (first / count)
    if not math.isfinite(spread):
        raise ValueError(f'The {name} of X overflows float64 in gamma="scale". Scale X down.')
    if spread < _LEAST_SPREAD and (first or (second and not kind.histograms)):
        raise ValueError(f'X is too small: its {name} underflows in gamma="scale". Scale X up.')
    return float(1 / (n_features * spread)) if spread > 0 else 1.0


def resolve_gamma(
    gamma: str | float, kind: Kind, X: Matrix, weights: Floats, control: Control | None = None
) -> float:
    """Do so for local rows, counting a row of weight k as k copies."""
    return gamma_from(
        gamma,
        kind,
        X.shape[1],
        lambda: solvers.entry_origin(X, weights),
        lambda origin: solvers.entry_moments(X, weights, origin, control),
    )

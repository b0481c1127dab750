"""The logistic loss as a sum over shards of rows.

The solver sees the data only through `Rows`. Every result of that interface adds up, so a cluster
implements it by making the same call on each `Shard` and summing in a fixed order.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import scipy.sparse as sp
from scipy import special
from scipy.linalg import blas

from fastsvm._common.arrays import Floats, Indices, Matrix, row_blocks
from fastsvm._solvers.moments import Layout, Moments, class_moments, shift_full_columns

# A feature this many times further from 0 than its spread is worth a shifted copy of the rows:
# its rounding errors would otherwise swamp the last steps of the solver.
_FAR_OFFSET = 1e3
# Rows that are enough to estimate a spread for that purpose.
_SAMPLE_ROWS = 256
# Entries of dense rows, and of scores, that stay in cache between a block's two products.
_BLOCK_ENTRIES = 1 << 19
_BLOCK_SCORES = 1 << 16
# Rows whose curvature is below this share of the mean are left out of the Hessian's estimate.
_NEGLIGIBLE_BEND = 1e-3
# Probabilities stop at exp of this, since subnormal numbers slow products a hundredfold.
_LOWEST_EXPONENT = -300.0


@dataclass(frozen=True)
class Scorer:
    """The scores ``(x − centre) @ coef + intercept``: one for two classes, else one a class."""

    coef: Floats  # (n_features, n_scores)
    intercept: Floats
    centre: Floats


@dataclass(frozen=True)
class Terms:
    """The weighted sum of the rows' losses, and its gradient in a `Scorer`'s two parts."""

    loss: float
    coef: Floats
    intercept: Floats

    def __add__(self, other: "Terms") -> "Terms":
        return Terms(
            self.loss + other.loss, self.coef + other.coef, self.intercept + other.intercept
        )


class Rows(Protocol):
    """Labelled, weighted rows, wherever they are kept."""

    def n_entries(self) -> int:
        """Count the stored entries of the rows."""

    def moments(self, layout: Layout) -> Moments:
        """Return the moments of all the rows as one class."""

    def terms(self, scorer: Scorer) -> Terms:
        """Return the loss and its gradient, in arrays that the caller may overwrite."""

    def curvature(self, scorer: Scorer) -> Moments:
        """Return for each score, as its "class", the moments of all rows weighted by w p(1 − p)."""

    def n_errors(self, scorer: Scorer) -> int:
        """Count the rows whose own class does not have the strictly highest score."""


class Shard:
    """`Rows` in this process. It holds no row of weight 0, and may hold none at all."""

    def __init__(self, X: Matrix, codes: Indices, weights: Floats) -> None:
        if not weights.all():
            kept = np.flatnonzero(weights)
            X, codes, weights = X[kept], codes[kept], weights[kept]
        shifted = shift_full_columns(X) if sp.issparse(X) else _shift_far_columns(X)
        self._X: Matrix = shifted[0]
        self._origin = shifted[1]
        self._codes, self._weights = codes, weights

    def n_entries(self) -> int:
        return int(self._X.size)

    def moments(self, layout: Layout) -> Moments:
        return self._moments(self._weights, layout)

    def terms(self, scorer: Scorer) -> Terms:
        loss, coef, intercept = 0.0, np.zeros(scorer.coef.shape), np.zeros(len(scorer.intercept))
        loss_of = _sigmoid_loss if len(intercept) == 1 else _softmax_loss
        for rows, X, scores in self._scored_blocks(scorer):
            loss += loss_of(scores, self._codes[rows], self._weights[rows])
            coef += product(X.T, scores.T)
            intercept += scores.sum(axis=1)
        shift = self._origin - scorer.centre
        if shift.any():
            coef += np.outer(shift, intercept)
        return Terms(loss, coef, intercept)

    def curvature(self, scorer: Scorer) -> Moments:
        bends = np.empty((len(scorer.intercept), len(self._codes)))
        for rows, _, scores in self._scored_blocks(scorer):
            p = special.expit(scores) if len(scores) == 1 else special.softmax(scores, axis=0)
            bends[:, rows] = p * (1 - p) * self._weights[rows]
        mean = bends.sum(axis=1, keepdims=True) / max(1, len(self._codes))
        bends[bends < _NEGLIGIBLE_BEND * mean] = 0
        parts = [self._moments(weights, "per_class") for weights in bends]
        return Moments(
            np.concatenate([part.counts for part in parts]),
            np.concatenate([part.means for part in parts]),
            np.concatenate([part.scatter for part in parts]),
        )

    def n_errors(self, scorer: Scorer) -> int:
        errors = 0
        for rows, _, scores in self._scored_blocks(scorer):
            if len(scores) == 1:
                scores = np.vstack([-scores, scores])
            own = scores[self._codes[rows], np.arange(scores.shape[1])]
            errors += int(np.count_nonzero((scores >= own).sum(axis=0) > 1))
        return errors

    def _moments(self, weights: Floats, layout: Layout) -> Moments:
        shifted = class_moments(self._X, np.zeros_like(self._codes), weights, 1, layout)
        return Moments(shifted.counts, shifted.means + self._origin, shifted.scatter)

    def _scored_blocks(self, scorer: Scorer) -> Iterator[tuple[slice, Matrix, Floats]]:
        """Yield blocks of rows with their scores, a class to a row: NumPy reduces those fastest."""
        X, coef, shift = self._X, scorer.coef, self._origin - scorer.centre
        intercept = (scorer.intercept + np.einsum("i,ij->j", shift, coef))[:, None]
        if sp.issparse(X):
            yield slice(None), X, np.add((X @ coef).T, intercept, order="C")
            return
        width = max(X.shape[1], len(intercept) * _BLOCK_ENTRIES // _BLOCK_SCORES)
        # A block of a column-major array is not contiguous, and would be copied at every call.
        entries = _BLOCK_ENTRIES if X.flags.c_contiguous else len(X) * width
        for rows in row_blocks(len(X), width, entries):
            yield rows, X[rows], np.add(product(X[rows], coef).T, intercept, order="C")


def product(a: Matrix, b: Floats) -> Floats:
    """Return ``a @ b`` from SciPy's BLAS.

    NumPy's wheels carry a second BLAS. Alternating between it and the one under L-BFGS-B leaves
    each one's idle threads spinning against the other's, which triples the time of a fit.
    """
    if sp.issparse(a):
        return a @ b
    flip = not a.flags.f_contiguous
    if b.shape[1] == 1:
        return blas.dgemv(1.0, a.T if flip else a, b[:, 0], trans=flip)[:, None]
    return blas.dgemm(1.0, a.T if flip else a, b, trans_a=flip)


def _shift_far_columns(X: Floats) -> tuple[Floats, Floats]:
    """Return dense rows in float64 and in a layout that BLAS takes, and their new origin."""
    origin = np.zeros(X.shape[1])
    if len(X):
        sample = X[:: len(X) // _SAMPLE_ROWS + 1]
        spread = sample.max(axis=0) / 2 - sample.min(axis=0) / 2
        origin += np.where(np.abs(X[0]) / _FAR_OFFSET > spread, X[0], 0)
    if origin.any():
        return X - origin, origin
    return X.astype(np.float64, order="K" if X.flags.forc else "C", copy=False), origin


def _sigmoid_loss(scores: Floats, codes: Indices, weights: Floats) -> float:
    """Return Σ w log(1 + exp(∓score)), and overwrite the scores with its derivatives."""
    signs = 1.0 - 2.0 * codes
    against = signs * scores[0]
    small = np.exp(np.maximum(-np.abs(against), _LOWEST_EXPONENT))
    scores[0] = weights * signs * np.where(against > 0, 1.0, small) / (1.0 + small)
    return float(np.sum(weights * (np.maximum(against, 0) + np.log1p(small))))


def _softmax_loss(scores: Floats, codes: Indices, weights: Floats) -> float:
    """Return Σ w (log Σ exp(scores) − own score), and overwrite the scores with its derivatives."""
    flat, own = scores.reshape(-1), codes * len(codes) + np.arange(len(codes))
    scores -= scores.max(axis=0)
    behind = flat[own]
    np.exp(np.maximum(scores, _LOWEST_EXPONENT, out=scores), out=scores)
    totals = scores.sum(axis=0)
    scores *= weights / totals
    flat[own] -= weights
    return float(np.sum(weights * (np.log(totals) - behind)))

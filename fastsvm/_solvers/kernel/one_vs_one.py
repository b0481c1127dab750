"""One against one: from labelled rows to the coefficients of every pair of classes."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastsvm._common.arrays import Floats, Indices, Labels
from fastsvm._solvers.kernel.pairs import MOST_CLASSES, PairBatch


@dataclass(frozen=True)
class SortedRows:
    """The rows of positive weight, class by class."""

    rows: Indices
    codes: Indices
    weights: Floats
    sizes: Indices

    @classmethod
    def of(cls, labels: Labels) -> Self:
        n_classes = len(labels.classes)
        if n_classes > MOST_CLASSES:
            raise ValueError(
                f"y has {n_classes} classes, and one-vs-one takes at most {MOST_CLASSES}. For a "
                "continuous target use a regressor; for this many classes, a linear model."
            )
        kept = labels.weights.nonzero()[0]
        rows = kept[labels.codes[kept].astype(np.int16).argsort(kind="stable")]
        codes = labels.codes[rows]
        sizes = np.bincount(codes, minlength=n_classes)
        if np.count_nonzero(sizes) < 2:
            raise ValueError("class_weight leaves fewer than two classes with a positive weight.")
        return cls(rows, codes, labels.weights[rows], sizes)


@dataclass(frozen=True)
class Support:
    """The non-zero coefficients of some pairs: each one's row of `dual_coef_`, row and value."""

    outputs: NDArray[np.integer[Any]]
    rows: NDArray[np.integer[Any]]
    values: Floats

    @classmethod
    def of(cls, batch: PairBatch, coefficients: Floats) -> Self:
        used = coefficients.nonzero()[0]
        rows = batch.rows[used].astype(np.min_scalar_type(batch.rows.max()))
        return cls(batch.outputs[used].astype(np.int16), rows, coefficients[used])


def orientation(n_classes: int) -> float:
    """Return the sign of a decision that favours the first class of its pair.

    Pairs are solved with the first class positive. With two, scikit-learn has the opposite sign.
    """
    return -1.0 if n_classes == 2 else 1.0


def gather(kept: SortedRows, parts: list[Support]) -> tuple[Indices, Indices, Floats]:
    """Return the support vectors' rows, their number in each class, and `dual_coef_`."""
    n_classes, is_support = len(kept.sizes), np.zeros(len(kept.rows), dtype=bool)
    for part in parts:
        is_support[part.rows] = True
    columns = is_support.cumsum() - 1
    dual_coef = np.zeros((n_classes - 1, np.count_nonzero(is_support)))
    for part in parts:
        dual_coef[part.outputs, columns[part.rows]] = orientation(n_classes) * part.values
    return kept.rows[is_support], np.bincount(kept.codes[is_support], None, n_classes), dual_coef

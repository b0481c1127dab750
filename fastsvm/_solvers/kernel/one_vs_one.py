"""One against one: from labelled rows to the coefficients of every pair of classes."""

from typing import NamedTuple, Self

import numpy as np

from fastsvm._common.arrays import Floats, Indices, Labels
from fastsvm._solvers.kernel.pairs import MOST_CLASSES


class SortedRows(NamedTuple):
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
        if not len(kept):
            raise ValueError("The weights are zero for every class; one must be above zero.")
        rows = kept[labels.codes[kept].astype(np.int16).argsort(kind="stable")]
        codes = labels.codes[rows]
        return cls(rows, codes, labels.weights[rows], np.bincount(codes, minlength=n_classes))


def orientation(n_classes: int) -> float:
    """Return the sign of a decision that favours the first class of its pair.

    Pairs are solved with the first class positive. With two, scikit-learn has the opposite sign.
    """
    return -1.0 if n_classes == 2 else 1.0


def gather(kept: SortedRows, table: Floats) -> tuple[Indices, Indices, Floats]:
    """Return the support vectors' rows, their number in each class, and `dual_coef_`.

    `table` is laid out as that, with a column for each kept row, and the first class of each pair
    positive. It is used up: with many classes it is most of a fit's memory.
    """
    used, flat = np.nonzero(table.any(axis=0) if len(table) > 1 else table[0])[0], table.ravel()
    if len(used) < table.shape[1]:
        for output, row in enumerate(table):
            flat[output * len(used) : (output + 1) * len(used)] = row[used]
    dual_coef = flat[: len(table) * len(used)].reshape(len(table), len(used))
    if len(table) == 1 or 2 * len(used) < table.shape[1]:
        dual_coef = orientation(len(kept.sizes)) * dual_coef
    return kept.rows[used], np.bincount(kept.codes[used], None, len(kept.sizes)), dual_coef

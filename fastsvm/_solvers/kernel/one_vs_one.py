"""One against one: from labelled rows to the coefficients of every pair of classes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fastsvm._common.arrays import Floats, Indices, Labels
from fastsvm._solvers.kernel.pairs import MOST_CLASSES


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
        kept = np.flatnonzero(labels.weights > 0)
        rows = kept[np.argsort(labels.codes[kept].astype(np.int16), kind="stable")]
        sizes = np.bincount(labels.codes[rows], minlength=n_classes)
        if np.count_nonzero(sizes) < 2:
            raise ValueError("class_weight leaves fewer than two classes with a positive weight.")
        return cls(rows, labels.codes[rows], labels.weights[rows], sizes)

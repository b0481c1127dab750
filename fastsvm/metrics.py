"""Measures of a classifier's quality."""

import numpy as np
from numpy.typing import ArrayLike


def accuracy_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """Return the (weighted) share of predictions that are right."""
    weights = None if sample_weight is None else np.asarray(sample_weight)
    return float(np.average(np.ravel(y_true) == np.ravel(y_pred), weights=weights))

"""scikit-learn's default splits, without its checks of targets that are checked already."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import KFold, StratifiedKFold, check_cv

from fastsvm._common.arrays import Indices

Splits = list[tuple[Any, Any]]


def splitter_of(cv: Any, classifies: bool) -> Any:
    """Do as `check_cv` does for checked targets.

    Its look at them swaps the process's warning filters, which threads would leave in disorder.
    """
    if cv is None or isinstance(cv, Integral):
        return (StratifiedKFold if classifies else KFold)(5 if cv is None else cv)
    return check_cv(cv)


def draw_splits(cv: Any, X: Any, y: Any, groups: Any, codes: Indices | None) -> Splits:
    """Return a splitter's splits. A classifier also gives `codes`, its labels as positions."""
    if type(cv) in (KFold, StratifiedKFold) and not cv.shuffle and groups is None:
        strata = np.zeros(len(y), np.int64) if type(cv) is KFold else codes
        if strata is not None and min(np.bincount(strata).tolist()) >= cv.n_splits:
            return stratified_splits(strata, cv.n_splits)
    return list(cv.split(X, y, groups=groups))


def stratified_splits(codes: Indices, n_splits: int) -> Splits:
    """Return the splits of an unshuffled StratifiedKFold, whose checks outlast five small fits.

    The rows, sorted by their class's first appearance, are dealt round the folds. That fixes each
    fold's share of each class, which it then takes as one run.
    """
    n = len(codes)
    first_seen = np.full(codes.max() + 1, n)
    np.minimum.at(first_seen, codes, np.arange(n))
    keys = first_seen[codes]
    order, fold_of = keys.argsort(kind="stable"), np.empty(n, np.int64)
    fold_of[order] = np.sort(keys[order] * n_splits + np.arange(n) % n_splits) % n_splits
    return [((fold_of != f).nonzero()[0], (fold_of == f).nonzero()[0]) for f in range(n_splits)]

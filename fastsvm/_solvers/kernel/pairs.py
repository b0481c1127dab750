"""One against one: where each pair of classes finds its rows, its coefficients and its votes."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from fastsvm._common.arrays import Floats, Indices, Matrix, with_zeros

# The pairs, and with them the model and a prediction, grow with the square of the classes.
MOST_CLASSES = 4096
# The most that is solved together. Trades some 70 bytes an entry against idle threads.
_BATCH_ENTRIES, _BATCH_PAIRS = 500_000, 2000


@lru_cache(maxsize=8)
def class_pairs(n_classes: int) -> tuple[Indices, Indices]:
    """Return the first and the second class of each pair, in the order of `intercept_`."""
    first, second = np.triu_indices(n_classes, 1)
    return first, second


class PairBatch(NamedTuple):
    """Some pairs, end to end. Each has its first class's rows, then its second's."""

    pairs: Indices
    starts: Indices
    rows: Indices  # Positions among the rows sorted by class.
    signs: Floats  # +1 in the first class, −1 in the second.
    outputs: Indices  # The row of `dual_coef_` that holds the entry's coefficient.


def lay_out(class_sizes: Indices, pairs: Indices, folds: Indices | None = None) -> PairBatch:
    """Given each pair's fold, take a row of sizes for each fold, whose rows follow the last's."""
    first, second = class_pairs(class_sizes.shape[-1])
    count = len(pairs)
    classes, signs = np.empty(2 * count, np.int64), np.ones(2 * count)
    edges = np.zeros(2 * count + 1, np.int64)
    classes[::2], classes[1::2], signs[1::2] = first[pairs], second[pairs], -1
    if folds is not None:
        classes += class_sizes.shape[-1] * folds.repeat(2)
    sizes, outputs = class_sizes.take(classes), classes.copy()
    outputs[::2], outputs[1::2] = second[pairs] - 1, first[pairs]
    sizes.cumsum(out=edges[1:])
    rows = np.arange(edges[-1]) + (class_sizes.cumsum()[classes] - edges[1:]).repeat(sizes)
    return PairBatch(pairs, edges[::2].copy(), rows, signs.repeat(sizes), outputs.repeat(sizes))


def pair_batches(class_sizes: Indices) -> Iterator[PairBatch]:
    """Lay out the pairs in which both classes have rows. The others are `walkovers`."""
    first, second = class_pairs(len(class_sizes))
    (pairs,) = (class_sizes[first] * class_sizes[second]).nonzero()
    cuts = [0, len(pairs)] if len(pairs) else []
    if len(pairs) > _BATCH_PAIRS or sum(class_sizes.tolist()) * len(class_sizes) > _BATCH_ENTRIES:
        entries = np.maximum(
            class_sizes[first[pairs]] + class_sizes[second[pairs]], _BATCH_ENTRIES // _BATCH_PAIRS
        )
        cuts[1:1] = (np.flatnonzero(np.diff((entries.cumsum() - 1) // _BATCH_ENTRIES)) + 1).tolist()
    return (lay_out(class_sizes, pairs[low:high]) for low, high in pairwise(cuts))


def walkovers(class_sizes: Indices) -> Floats:
    """Return +1 for a pair in which only the first class has rows, −1 if only the second, else 0.

    As the decisions of the pairs that are not solved, they make a class without rows lose.
    """
    first, second = class_pairs(len(class_sizes))
    present = np.minimum(class_sizes, 1.0)
    return present[first] - present[second]


def by_pair(dual_coef: Floats, n_support: NDArray[Any]) -> Matrix:
    """Rearrange `dual_coef_` as a CSR matrix with a row for each decision."""
    if len(n_support) <= 2:
        return with_zeros(dual_coef)
    outputs, columns = np.nonzero(dual_coef)
    k = len(n_support)
    own = np.repeat(np.arange(k), n_support)[columns]
    a, b = np.minimum(own, outputs), np.maximum(own, outputs + 1)
    pairs = a * (2 * k - a - 1) // 2 + (b - a - 1)
    shape = (k * (k - 1) // 2, dual_coef.shape[1])
    return sp.csr_array((dual_coef[outputs, columns], (pairs, columns)), shape)


def pair_sums(dual_coef: Floats, n_support: NDArray[Any], values: Floats) -> Floats:
    """Return each decision's sum of coefficients times these values of the support vectors."""
    if len(n_support) <= 2:
        return np.einsum("ij,j->i", dual_coef, values)
    own = map(slice, n_support.cumsum() - n_support, n_support.cumsum())
    by_class = np.array([np.einsum("ij,j->i", dual_coef[:, part], values[part]) for part in own]).T
    first, second = class_pairs(len(n_support))
    return by_class[second - 1, first] + by_class[first, second]


@lru_cache(maxsize=8)
def _incidence(n_classes: int) -> Matrix:
    """Classes by pairs: +1 where the class is the pair's first, −1 where it is the second."""
    classes = np.concatenate(class_pairs(n_classes))
    pairs = np.arange(len(classes) // 2)
    return sp.csr_array((np.repeat([1.0, -1.0], len(pairs)), (classes, np.tile(pairs, 2))))


def count_votes(first_wins: NDArray[np.bool_], n_classes: int) -> Floats:
    """Return each class's votes in each row. Class c is the second of c pairs."""
    return (_incidence(n_classes) @ first_wins.T).T + np.arange(n_classes)


def one_vs_rest(decisions: Floats, n_classes: int) -> Floats:
    """Return the votes, plus summed decisions squashed so that they only break ties."""
    confidence = (_incidence(n_classes) @ decisions.T).T
    return count_votes(decisions >= 0, n_classes) + confidence / (3 * (np.abs(confidence) + 1))

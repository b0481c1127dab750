"""Class moments, from blocks or from sums of pieces, against NumPy's covariance."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from fastsvm._solvers import moments as _moments


@pytest.mark.parametrize("layout", ["diagonal", "pooled", "per_class"])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("cuts", [[], [1, 700, 700]])
def test_blocks_and_pieces_add_up_to_the_whole(layout, container, cuts, monkeypatch):
    monkeypatch.setattr(_moments, "_BLOCK_ENTRIES", 5000)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 50)) * (rng.random((2000, 50)) < 0.02)
    X[:, 0], X[:, 1] = 0.1, 1e8 + rng.normal(size=2000)
    y, weights = rng.integers(0, 3, 2000), rng.random(2000) * (rng.random(2000) < 0.9)
    first, *rest = (
        _moments.class_moments(container(X[rows]), y[rows], weights[rows], 3, layout)
        for rows in np.split(np.arange(2000), cuts)
    )
    found, counts = sum(rest, first), np.bincount(y, weights)
    each = [counts[k] * np.cov(X.T, aweights=weights * (y == k), bias=True) for k in range(3)]
    expected = {"diagonal": sum(each).diagonal(), "pooled": sum(each), "per_class": each}[layout]
    assert_allclose(found.counts, counts)
    assert_allclose(found.means, [np.average(X, 0, weights * (y == k)) for k in range(3)])
    assert_allclose(found.scatter, expected, atol=1e-5)
    assert found.diagonal()[0] == 0


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_order_of_the_cells_in_memory_changes_no_bit(dtype):
    X = np.random.default_rng(0).normal(size=(100, 14)).astype(dtype)[::-1, ::2]
    first, *rest = (
        _moments.class_moments(rows, np.arange(100) % 3, np.ones(100), 3, "per_class").scatter
        for rows in (X, X.copy("F"), X.astype(np.float64, "C"))
    )
    assert all(np.array_equal(first, other) for other in rest)

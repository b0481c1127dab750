"""Micro-benchmarks through the public API, each on a problem shaped so that one part dominates."""

import numpy as np
import pytest
import scipy.sparse as sp

from fastsvm import SVC


def noise(rows, features):
    """Labels that are independent of the rows make nearly every row a support vector."""
    return np.random.default_rng(0).normal(size=(rows, features)), np.arange(rows) % 2


@pytest.mark.parametrize("method", ["predict", "decision_function"])
@pytest.mark.parametrize("features", [8, 128, 784])
def test_dense_tile(benchmark, features, method):
    """A batch prediction is tiles and little else. Few features stress exp; many, the product."""
    X, y = noise(2048, features)
    model = SVC(n_jobs=1).fit(X, y)
    benchmark.extra_info["kernel values"] = len(X) * len(model.support_)
    assert len(benchmark(getattr(model, method), X)) == len(X)


def test_sparse_tile(benchmark):
    X = sp.random(2048, 20_000, density=0.002, format="csr", random_state=np.random.default_rng(0))
    model = SVC(n_jobs=1).fit(X, np.arange(2048) % 2)
    benchmark.extra_info["kernel values"] = 2048 * len(model.support_)
    assert len(benchmark(model.predict, X)) == 2048


@pytest.mark.parametrize("rows", [128, 512])
def test_subproblem(benchmark, rows):
    """So few rows fit one block, and at this C the pair updates far outweigh forming it."""
    X, y = noise(rows, 4)
    model = benchmark(SVC(C=100, n_jobs=1).fit, X, y)
    benchmark.extra_info["pair updates"] = int(model.n_iter_[0])
    assert model.converged_


@pytest.mark.parametrize("classes", [2, 10])
def test_one_row_predict(benchmark, classes):
    X, _ = noise(300, 16)
    model = SVC().fit(X, np.arange(300) % classes)
    assert benchmark(model.predict, X[:1]) == model.predict(X)[0]

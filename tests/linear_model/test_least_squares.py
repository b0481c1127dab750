"""The least-squares classifier against the pseudo-inverse."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import RidgeClassifier
from support import blobs

from fastsvm import LeastSquaresClassifier, LinearDiscriminantAnalysis
from fastsvm.linear_model import _least_squares


@pytest.mark.parametrize("alpha", [0, 3.0])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("d", [5, 100, 1100])
def test_it_is_the_shortest_least_squares_fit_to_the_indicators(alpha, fit_intercept, container, d):
    X, y = blobs(45, k=3, d=d, sep=0.5)
    X[:, 0], X[:, 1] = 0.1, 10 * X[:, 2]
    weights = np.random.default_rng(1).integers(0, 4, 45)
    rows, targets = X.repeat(weights, axis=0), np.eye(3)[y.repeat(weights)]
    centre, mean = rows.mean(axis=0) * fit_intercept, targets.mean(axis=0) * fit_intercept
    rows = rows - centre
    coef = rows.T @ np.linalg.pinv(rows @ rows.T + alpha * np.eye(len(rows)), 1e-11)
    coef = coef @ (targets - mean)
    model = LeastSquaresClassifier(alpha, fit_intercept=fit_intercept).fit(container(X), y, weights)
    assert_allclose(model.coef_, coef.T, atol=1e-8)
    assert_allclose(model.intercept_, mean - centre @ coef, atol=1e-8)


def test_two_classes_give_the_ridge_classifier():
    X, y = blobs(61)
    ours, peer = LeastSquaresClassifier(2.0).fit(X, y), RidgeClassifier(2.0).fit(X, y)
    assert ours.coef_.shape == (1, 3)
    assert_allclose(ours.decision_function(X), peer.decision_function(X))


def test_a_middle_class_is_masked_where_lda_finds_it():
    X, y = blobs(300, k=3, d=1, sep=10)
    assert np.mean(LeastSquaresClassifier().fit(X, y).predict(X) == 1) < 0.05
    assert LinearDiscriminantAnalysis().fit(X, y).score(X, y) == 1


def wide_with_timestamps():
    rng = np.random.default_rng(0)
    stamps = 1.7e9 + 1e8 * rng.random((200, 1))
    words = sp.csr_array((np.ones(2000), rng.integers(0, 10**5, 2000), np.arange(201) * 10))
    return sp.hstack([stamps, words], "csr"), np.arange(200) % 2


def test_a_column_of_timestamps_does_not_hide_wide_sparse_features():
    X, y = wide_with_timestamps()
    assert_allclose(LeastSquaresClassifier().fit(X, y).decision_function(X), 2 * y - 1, atol=1e-6)


def test_running_out_of_iterations_warns(monkeypatch):
    monkeypatch.setattr(_least_squares, "_LSQR_SWEEPS", 0)
    X = sp.hstack([sp.diags(np.geomspace(1, 1e5, 1100)), np.ones((1100, 1))])
    with pytest.warns(ConvergenceWarning, match="raise alpha"):
        LeastSquaresClassifier().fit(X, np.arange(1100) % 2)

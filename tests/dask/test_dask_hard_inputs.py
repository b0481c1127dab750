"""The linear models keep their proof on a cluster, on the inputs that are hardest for it."""

import numpy as np
import pytest
import scipy.sparse as sp
from awkward_rows import assert_solved, partly_separable, scaled_cancer, visits, wild_cancer
from cluster_support import chunked
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from support import PATIENCE, blobs

import fastsvm
from fastsvm._core import solvers
from fastsvm.dask import LinearSVC, LogisticRegression
from fastsvm.svm import l1_min_c

pytestmark = pytest.mark.usefixtures("client")
both_estimators = pytest.mark.parametrize("kind", [LogisticRegression, LinearSVC])


def fitted(model, X, y):
    """Fit on two chunks, and return the local model."""
    return model.fit(chunked(X, [50, len(y) - 50]), y).to_local()


@both_estimators
@pytest.mark.parametrize("container", [np.asarray, sp.csr_matrix])
def test_one_wild_cell_does_not_end_the_fit_early(kind, container):
    X, y = wild_cancer()
    model = fitted(kind(), container(X), y)
    assert model.score(X, y) > 0.9
    assert_solved(model, X, y)


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [(LogisticRegression, {}), (LogisticRegression, {"l1_ratio": 1}), (LinearSVC, {})],
)
def test_a_small_difference_of_large_columns_is_found(kind, arguments):
    X, y = visits()
    model = fitted(kind(**arguments, max_time=PATIENCE), X, y)
    assert model.score(X, y) > 0.85
    assert_solved(model, X, y)


@both_estimators
def test_small_units_get_their_coefficients_from_a_cold_start_and_a_warm_one(kind):
    X, y = scaled_cancer([27, 4, 8])
    X, model = X * 1e-4, kind(warm_start=True)
    for C in (1, 10):
        local = fitted(model.set_params(C=C), X, y)
        assert local.coef_.any()
        assert_solved(local, X, y)


def test_an_l1_model_leaves_zero_at_l1_min_c():
    X, y = scaled_cancer([27, 4, 8])
    C = 1.01 * l1_min_c(X, y, loss="log")
    model = fitted(LogisticRegression(C=C, l1_ratio=1, solver="liblinear"), X, y)
    assert model.coef_.any()
    assert_solved(model, X, y)


@pytest.mark.parametrize("data", [load_iris(return_X_y=True), partly_separable()])
def test_nothing_is_certified_where_no_optimum_exists(data):
    with pytest.warns(ConvergenceWarning):
        model = fitted(LogisticRegression(C=np.inf, max_iter=100), *data)
    assert not model.converged_


@pytest.mark.slow
def test_an_l1_fit_with_too_many_weights_for_a_formed_hessian_finds_the_optimum():
    X, y = blobs(200, k=20, d=120, sep=0.5)
    arguments = {"l1_ratio": 0.01, "C": 0.05}
    model = fitted(LogisticRegression(**arguments), X, y)
    assert np.count_nonzero(model.coef_) > solvers.MOST_FACTORISED
    assert model.converged_
    best = fastsvm.LogisticRegression(**arguments, solver="lbfgs", tol=1e-7).fit(X, y)
    np.testing.assert_allclose(model.objective_, best.objective_, rtol=1e-4)
    np.testing.assert_allclose(model.coef_, best.coef_, atol=2e-3)

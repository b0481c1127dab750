"""Each route of a logistic fit is taken where it should be, and ends at the optimum."""

import numpy as np
import pytest
import scipy.sparse as sp
from logistic_oracle import assert_optimal
from numpy.testing import assert_allclose, assert_array_equal
from support import blobs

from fastsvm import LogisticRegression
from fastsvm.linear_model import _logistic

two_or_more = pytest.mark.parametrize("k", [2, 3])


@pytest.fixture
def route_of(monkeypatch):
    """Fit, check the optimality conditions, and return the route."""
    found, solve = [], _logistic.solve

    def spy(*arguments):
        found.append(solve(*arguments))
        return found[-1]

    def fit(X, y, **arguments):
        model = LogisticRegression(tol=1e-9, **arguments).fit(X, y)
        assert_optimal(model, X, y, atol=1e-5)
        assert model.solver_ == ("newton-cd" if model.l1_ratio else "newton")
        return found[-1].route

    monkeypatch.setattr(_logistic, "solve", spy)
    return fit


def words(n, d, k):
    """Return sparse rows of ten entries, the last of which hints at the class."""
    rng, y = np.random.default_rng(0), np.arange(n) % k
    columns = np.column_stack([rng.integers(20, d, (n, 9)), rng.integers(0, 6, n) + 2 * y])
    X = sp.csr_array((rng.uniform(0.5, 1, 10 * n), columns.ravel(), np.arange(n + 1) * 10), (n, d))
    X.sum_duplicates()
    return X, y


@two_or_more
@pytest.mark.parametrize(("d", "span"), [(59, False), (60, True)])
def test_twice_as_many_features_as_rows_start_in_the_span_of_the_rows(route_of, k, d, span):
    assert route_of(*blobs(30, k, d, sep=0.2))["span"] == span


def test_an_l1_optimum_is_not_sought_in_the_span_of_the_rows(route_of):
    assert not route_of(*blobs(30, d=100, sep=0.2), l1_ratio=0.5)["span"]


@two_or_more
@pytest.mark.parametrize(("d", "columns"), [(40, False), (41, True)])
def test_dense_passes_go_along_the_longer_side(route_of, k, d, columns):
    assert route_of(*blobs(40, k, d, sep=0.2))["columns"] == columns


@two_or_more
def test_wide_sparse_rows_are_transposed_only_for_several_scores(route_of, k):
    assert route_of(*words(100, 2000, k))["columns"] == (k > 2)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_empty_columns_are_dropped(route_of, l1_ratio):
    X, y = words(100, 20_000, 3)
    assert route_of(X, y, l1_ratio=l1_ratio)["features"] == len(np.unique(X.indices))


def test_two_classes_in_few_features_take_exact_newton_steps(route_of):
    route = route_of(*blobs(500, d=5, sep=0.5))
    assert route["hessians"] > 0
    assert route["inner"] == 0


def test_blocks_of_the_hessian_precondition_a_softmax(route_of):
    route = route_of(*blobs(500, k=4, d=5, sep=1))
    assert route["hessians"] > 0
    assert route["inner"] > 0


@two_or_more
def test_many_features_take_conjugate_gradients_alone(route_of, k):
    route = route_of(*words(300, 3000, k))
    assert route["hessians"] == 0
    assert route["inner"] > 0


def test_l1_descent_on_tall_rows_sweeps_the_hessian(route_of):
    route = route_of(*blobs(500, d=5, sep=0.5), l1_ratio=1)
    assert route["hessians"] > 0
    assert route["inner"] == 0


@two_or_more
def test_l1_descent_on_wide_sparse_rows_sweeps_the_columns(route_of, k):
    assert route_of(*words(300, 3000, k), l1_ratio=0.5, C=5)["inner"] > 0


def test_features_too_extreme_for_the_core_go_to_lbfgsb():
    X, y = blobs(200, sep=1)
    plain, huge = (LogisticRegression(C=np.inf, tol=1e-8).fit(X * unit, y) for unit in (1, 1e100))
    assert (plain.solver_, huge.solver_) == ("newton", "lbfgs")
    assert_allclose(huge.coef_ * 1e100, plain.coef_, rtol=1e-5)


@pytest.mark.parametrize(
    ("solver", "method"), [("lbfgs", "lbfgs"), ("saga", "newton"), ("liblinear", "newton")]
)
def test_only_lbfgs_names_another_method(solver, method):
    assert LogisticRegression(solver=solver).fit(*blobs()).solver_ == method


@pytest.mark.parametrize("l1_ratio", [0, 0.5])
@pytest.mark.parametrize("shape", ["tall", "wide", "sparse"])
def test_any_number_of_threads_gives_the_same_bits(shape, l1_ratio):
    n, d = {"tall": (10_000, 30), "wide": (100, 3000), "sparse": (20_000, 5000)}[shape]
    X, y = words(n, d, 3) if shape == "sparse" else blobs(n, 3, d, sep=0.05)
    one, three = (
        LogisticRegression(C=0.1, l1_ratio=l1_ratio, n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 3)
    )
    assert_array_equal(one.coef_, three.coef_)
    assert_array_equal(one.intercept_, three.intercept_)


@two_or_more
@pytest.mark.parametrize("l1_ratio", [0, 0.5])
@pytest.mark.parametrize(("n", "d"), [(301, 7), (43, 61), (21, 301)])
def test_both_orders_of_an_array_give_one_model(n, d, k, l1_ratio):
    X, y = blobs(n, k, d, sep=0.3)
    model = LogisticRegression(l1_ratio=l1_ratio, tol=1e-10)
    by_rows = model.fit(X, y).coef_
    assert_optimal(model.fit(np.asfortranarray(X), y), X, y, atol=1e-6)
    assert_allclose(model.coef_, by_rows, atol=1e-6)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.99])
def test_rare_words_under_a_faint_l1_penalty_take_few_steps(l1_ratio):
    rng, n, d = np.random.default_rng(0), 1500, 3000
    columns = (d ** rng.random(3 * n)).astype(int)  # Zipf's law.
    X = sp.csr_array((rng.uniform(0.3, 1, 3 * n), (np.arange(3 * n) // 3, columns)), (n, d))
    model = LogisticRegression(C=200, l1_ratio=l1_ratio, max_iter=30).fit(X, np.arange(n) % 12)
    assert model.converged_
    assert model.solver_ == "newton-cd"

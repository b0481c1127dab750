"""What is particular to the nu forms, regression and novelty detection."""

import re

import numpy as np
import pytest
import scipy.sparse as sp
from kernel_cases import assert_same_function, machine, problem
from kernel_oracle import assert_certified
from sklearn.exceptions import ConvergenceWarning
from support import blobs

from fastsvm import SVC, SVR, NuSVC, NuSVR, OneClassSVM


@pytest.mark.parametrize("name", ["NuSVC", "NuSVR", "OneClassSVM"])
@pytest.mark.parametrize("nu", [0.3, 0.55, 0.9])
def test_nu_lies_between_the_shares_of_bounded_and_of_all_support_vectors(name, nu):
    X, y = problem(name, n=200, k=2)
    model = machine(name, nu=nu, tol=1e-6).fit(X, y)
    sizes = np.abs(model.dual_coef_[0])
    assert np.sum(sizes >= sizes.max() * (1 - 1e-12)) <= nu * 200 + 1e-9 <= len(sizes) + 2e-9


def test_nu_svc_is_svc_at_the_matching_C():
    X, y = problem("NuSVC", k=2)
    by_nu = NuSVC(tol=1e-9).fit(X, y)
    assert_same_function(by_nu, SVC(C=np.abs(by_nu.dual_coef_).max(), tol=1e-9).fit(X, y), X)


def test_nu_svr_is_svr_at_the_matching_epsilon():
    X, y = problem("NuSVR")
    by_nu = NuSVR(tol=1e-9).fit(X, y)
    free = by_nu.support_[np.abs(by_nu.dual_coef_[0]) < 1]
    epsilon = np.abs(y - by_nu.predict(X))[free].mean()
    assert_same_function(by_nu, SVR(epsilon=epsilon, tol=1e-9).fit(X, y), X)


@pytest.mark.parametrize(
    ("counts", "weights", "largest"),
    [([10, 70], [1, 1], 0.25), ([40, 10, 90], [1, 1, 1], 0.2), ([30, 30], [1, 4], 0.4)],
)
def test_an_infeasible_nu_gives_the_largest_feasible_one_before_any_kernel_work(
    counts, weights, largest
):
    y = np.repeat(np.arange(len(counts)), counts)
    with pytest.raises(ValueError, match=rf"(?s)nu.*{re.escape(str(largest))}"):
        NuSVC(nu=0.5, kernel=lambda A, B: 1 / 0).fit(blobs(len(y))[0], y, np.take(weights, y))


@pytest.mark.parametrize("minority", [10, 7, 40])
def test_the_largest_feasible_nu_is_solved(minority):
    y = np.arange(80) < minority
    X = blobs(80, sep=0)[0] + 2 * y[:, None]
    model = NuSVC(nu=2 * minority / 80).fit(X, y)
    assert_certified(model, X, y)
    assert np.isfinite(model.decision_function(X)).all()


def test_the_nu_that_the_error_offers_is_feasible():
    y = np.arange(90) < 30
    X = blobs(90, sep=0)[0] + 2 * y[:, None]
    with pytest.raises(ValueError, match="nu") as caught:
        NuSVC(nu=0.9).fit(X, y)
    offered = float(re.findall(r"0\.6\d*", str(caught.value))[0])
    assert NuSVC(nu=offered).fit(X, y).converged_


def test_a_nu_too_small_for_any_margin_warns():
    X, y = blobs(200, d=2, sep=0.2)
    with pytest.warns(ConvergenceWarning, match=r"nu.*too small"):
        model = NuSVC(kernel="linear", nu=0.05).fit(X, y)
    assert not model.converged_
    assert np.isfinite(model.decision_function(X)).all()


@pytest.mark.parametrize("container", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_tube_that_holds_every_row_leaves_a_constant(container, kernel):
    X, y = problem("SVR")
    model = SVR(kernel=kernel, epsilon=100).fit(container(X), y)
    assert len(model.support_) == 0
    for rows in (X, X[:1]):
        np.testing.assert_allclose(model.predict(container(rows)), (y.min() + y.max()) / 2)


@pytest.mark.parametrize("name", ["SVR", "NuSVR"])
@pytest.mark.parametrize("n", [1, 2, 50])
def test_a_constant_target_is_predicted(name, n):
    X = blobs(n)[0]
    np.testing.assert_allclose(machine(name).fit(X, np.full(n, 7)).predict(X + 1), 7, atol=2e-3)


@pytest.mark.parametrize("model", [SVR(epsilon=0), NuSVR(nu=1), NuSVR(nu=1e-4)], ids=repr)
def test_the_extremes_of_the_tube_are_certified(model):
    X, y = problem("SVR")
    assert_certified(model.fit(X, y), X, y)


def test_a_linear_regression_solved_by_hand():
    # The flattest line within 0.5 of (0, 0) and (2, 3) passes through (0, 0.5) and (2, 2.5).
    model = SVR(kernel="linear", C=10, epsilon=0.5, tol=1e-9).fit([[0], [2]], [0, 3])
    np.testing.assert_allclose([model.coef_[0, 0], model.intercept_[0]], [1, 0.5])


def test_a_tiny_nu_flags_almost_no_row():
    X = np.random.default_rng(0).uniform(size=(500, 2))
    model = OneClassSVM(nu=1e-6).fit(X)
    assert_certified(model, X)
    assert np.mean(model.predict(X) == -1) < 0.05


@pytest.mark.parametrize("n", [1, 50])
def test_a_nu_of_one_makes_every_row_a_support_vector(n):
    X = blobs(n)[0]
    model = OneClassSVM(nu=1).fit(X)
    np.testing.assert_array_equal(model.dual_coef_, np.ones((1, n)))
    assert np.isfinite(model.decision_function(X)).all()


def test_the_outputs_of_novelty_detection_agree():
    X, fresh = blobs(200, k=1)[0], blobs(50, sep=3)[0] + 0.1
    model = OneClassSVM(nu=0.2).fit(X)
    values = model.decision_function(fresh)
    np.testing.assert_allclose(model.score_samples(fresh) - model.offset_, values, atol=1e-12)
    np.testing.assert_array_equal(model.predict(fresh), np.where(values > 0, 1, -1))
    np.testing.assert_array_equal(OneClassSVM(nu=0.2).fit_predict(X), model.predict(X))
    assert np.mean(model.predict(X) == -1) == pytest.approx(0.2, abs=0.05)


def test_the_linear_one_class_model_is_not_centred():
    X = blobs(k=1)[0] + 10
    assert_certified(OneClassSVM(kernel="linear").fit(X), X, rounding=1e-8)

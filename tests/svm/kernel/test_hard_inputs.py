"""Inputs on which a proof, an intercept or a deadline is easily false."""

import numpy as np
import pytest
import scipy.sparse as sp
from kernel_cases import every_machine, machine, outputs, problem
from kernel_oracle import assert_certified
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from support import blobs, works_at_most

from fastsvm import SVC, SVCCV, SVR, NuSVC, NuSVR, OneClassSVM
from fastsvm._solvers.kernel.functions import COMPILED_KERNELS


@pytest.mark.parametrize("scale", [1, 1e3, 1e6, 1e8])
def test_a_tube_of_no_width_is_solved_however_small_the_coefficients(scale):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(12, 30)) * scale, 3 * rng.normal(size=12)
    model = NuSVR(kernel="linear", C=1000, nu=0.1).fit(X, y)
    assert_certified(model, X, y)
    assert_allclose(model.predict(X), y, atol=model.tol)


@pytest.mark.parametrize("kind", [SVC, SVR, NuSVR])
@pytest.mark.parametrize("scale", [1e4, 1e6, 1e8])
def test_a_start_far_larger_than_the_solution_leaves_no_trace(kind, scale):
    X, y = blobs(12, d=30, sep=0)
    model = kind(kernel="linear", C=1000, warm_start=True).fit(X * 1e-3, y)
    assert_certified(model.fit(X * scale, y), X * scale, y)


def test_a_start_that_leaves_parts_which_cancel_still_converges():
    X, y = np.random.default_rng(142).normal(size=(12, 30)), np.arange(12) % 2
    model = SVR(kernel="linear", C=1000, warm_start=True).fit(X * 1e-3, y)
    assert_certified(model.fit(X * 1e8, y), X * 1e8, y)


@pytest.mark.parametrize("search", [False, True])
def test_with_no_free_coefficient_the_intercept_is_the_middle_of_its_interval(search):
    model = SVC(C=1e-3, gamma=0.5, class_weight="balanced")
    intercepts = []

    def note(fitted, *_):
        intercepts.append(fitted.intercept_[0])
        return 0.0

    for seed in range(100):
        rng = np.random.default_rng(seed)
        X, y, weights = rng.normal(size=(70, 2)), rng.integers(2, size=70), rng.uniform(0.5, 2, 70)
        if search:
            grid = {"Cs": [1e-4, 3e-4, 1e-3], "gammas": [0.5], "cv": 2, "scoring": note}
            SVCCV(**grid, class_weight="balanced").fit(X, y, weights)
            continue
        for order in (np.arange(70), rng.permutation(70)):
            note(model.fit(X[order], y[order], weights[order]))
        values = model.decision_function(X)
        assert values[y == 1].max() == pytest.approx(-values[y == 0].min(), abs=1e-12)
    assert np.abs(intercepts).max() < 0.02


@pytest.mark.parametrize("stop", [{"max_time": 1e-6}, {"max_iter": 5}], ids=str)
def test_an_early_stop_keeps_the_share_that_nu_promises(stop):
    X = np.random.default_rng(0).normal(size=(8000, 10))
    with pytest.warns(ConvergenceWarning):
        novelty = OneClassSVM(nu=0.05, **stop).fit(X)
    assert np.mean(novelty.predict(X) < 0) == pytest.approx(0.05, abs=0.01)


@pytest.mark.parametrize("kind", [SVR, NuSVR])
@pytest.mark.parametrize("stop", [{"max_time": 1e-6}, {"max_iter": 5}], ids=str)
def test_an_early_stop_leaves_a_regressor_amid_its_targets(kind, stop):
    X = np.random.default_rng(0).normal(size=(8000, 10))
    y = np.exp(2 * X[:, 0])
    with pytest.warns(ConvergenceWarning):
        residuals = y - kind(**stop).fit(X, y).predict(X)
    assert 0.25 < np.mean(residuals > 0) < 0.75


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize("nu", [0.01, 0.1, 0.5])
def test_rows_on_the_boundary_are_inliers(kernel, nu):
    X = np.random.default_rng(0).integers(2, size=(200, 2))
    model = OneClassSVM(kernel=kernel, nu=nu).fit(X)
    assert_certified(model, X)
    for labels in (model.predict(X), [model.predict(row[None])[0] for row in X]):
        assert np.mean(np.less(labels, 0)) <= nu


@every_machine
@pytest.mark.parametrize("kernel", COMPILED_KERNELS)
@pytest.mark.parametrize("cell", [1e60, 1e200, -1.7e308])
def test_a_huge_cell_has_one_outcome_in_any_batch_and_container(name, kernel, cell):
    X, y = problem(name, k=2)
    if kernel == "chi2":
        X, cell = np.abs(X), abs(cell)
    rows, outcomes = X[:40].copy(), []
    rows[0, 0] = cell
    for stored in (np.asarray, sp.csr_array):
        model = machine(name, kernel=kernel, gamma=0.01, tol=1e-9).fit(stored(X), y)
        for batch in (rows[:1], rows[:16], rows[:17], sp.csr_array(rows[:1]), sp.csr_array(rows)):
            try:
                outcomes.append(np.append(outputs(model, batch)[0], model.predict(batch)[0]))
            except ValueError as error:
                assert "overflows" in str(error)
                assert kernel in ("poly", "sigmoid", "linear", "tanimoto")
                outcomes.append(None)
    for outcome in outcomes:
        assert (outcome is None) == (outcomes[0] is None)
        if outcome is not None:
            assert np.isfinite(outcome).all()
            assert_allclose(outcome, outcomes[0], rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(
    "model", [SVC(), SVC(kernel="linear"), SVC(C=np.inf), NuSVC(), SVC(probability=True)], ids=repr
)
def test_pairs_that_the_deadline_leaves_no_time_for_still_classify(model):
    rng, y = np.random.default_rng(0), np.arange(2400) % 40
    means = rng.normal(size=(40, 50))
    X, fresh = (means[y] + rng.normal(size=(2400, 50)) + 100 for _ in range(2))
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model.set_params(max_time=1e-9).fit(X, y)
    assert not model.n_iter_.any() and np.isinf(model.optimality_gap_).all()
    assert model.score(fresh, y) > 0.97
    if model.probability:
        assert_array_equal(model.predict_proba(means + 100).argmax(axis=1), np.arange(40))


def test_many_classes_keep_to_the_deadline():
    X, y = blobs(4800, k=120, d=800)
    with works_at_most(3), pytest.warns(ConvergenceWarning, match="max_time"):
        model = SVC(max_time=0.05).fit(X, y)
    assert np.mean(model.n_iter_ == 0) > 0.5 and model.score(X[:240], y[:240]) > 0.9


def test_an_early_stop_does_not_give_every_row_to_the_larger_class():
    X, y = blobs(3000, k=3, sep=1)
    with pytest.warns(ConvergenceWarning):
        model = SVC(C=0.01, max_iter=20).fit(X, y > 0)
    assert np.mean(model.predict(X)) == pytest.approx(2 / 3, abs=0.01)

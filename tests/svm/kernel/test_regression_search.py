"""SVRCV, with GridSearchCV over SVR and the optimality conditions as its oracles."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn.svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastsvm import SVR, SVRCV, to_sklearn

GRID = {"C": [10.0, 0.1, 1.0], "epsilon": [0.0, 0.3], "gamma": [1.0, 0.05]}
ARGUMENTS = {f"{name}s": values for name, values in GRID.items()}


def wave(n=90, d=3):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d))
    return X, 5 + np.sin(2 * X[:, 0]) + X[:, 1] + 0.2 * rng.normal(size=n)


def assert_like_grid_search(X, y, weights=None, scoring=None, oracle=SVR, **arguments):
    ours = SVRCV(**ARGUMENTS, cv=3, scoring=scoring, tol=1e-8, **arguments)
    grid = GridSearchCV(oracle(tol=1e-8, **arguments), GRID, cv=3, scoring=scoring)
    ours.fit(X, y, weights), grid.fit(X, y, sample_weight=weights)
    assert list(ours.cv_results_) == list(grid.cv_results_)
    assert ours.cv_results_["params"] == grid.cv_results_["params"]
    for key in ("split0_test_score", "mean_test_score"):
        np.testing.assert_allclose(ours.cv_results_[key], grid.cv_results_[key], atol=1e-4)
    assert ours.best_score_ == pytest.approx(grid.best_score_, abs=1e-4)
    assert ours.best_params_ == {"C": ours.C_, "epsilon": ours.epsilon_, "gamma": ours.gamma_}
    np.testing.assert_allclose(ours.predict(X), grid.predict(X), atol=1e-3)
    assert ours.converged_


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array, pd.DataFrame])
def test_the_results_are_those_of_a_grid_search_over_scikit_learn(form):
    X, y = wave()
    assert_like_grid_search(form(X), y, oracle=sklearn.svm.SVR)


def test_weights_a_scorer_and_the_other_arguments_reach_every_fold():
    X, y = wave()
    assert_like_grid_search(X, y, scoring="neg_mean_absolute_error", fit_intercept=False)
    assert_like_grid_search(rbf_kernel(X), y, kernel="precomputed")
    weights, split = np.arange(90) % 3, [(np.arange(60), np.arange(60, 90))]
    plain = SVR(gamma=1, tol=1e-8).fit(X[:60], y[:60], weights[:60])
    search = SVRCV(Cs=[1], gammas=[1], cv=split, tol=1e-8).fit(X, y, weights)
    assert search.best_score_ == pytest.approx(plain.score(X[60:], y[60:], weights[60:]))


def test_scores_have_equal_bits_for_any_number_of_threads():
    runs = [SVRCV(**ARGUMENTS, n_jobs=n).fit(*wave(700)).cv_results_ for n in (1, 3)]
    np.testing.assert_array_equal(*(run["mean_test_score"] for run in runs))


def test_max_time_leaves_a_model():
    X, y = wave(4000)
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model = SVRCV(max_time=0.2).fit(X, y)
    assert not model.converged_
    assert np.isfinite(model.predict(X)).all()


def test_it_converts_as_its_best_model():
    X, y = wave()
    model = SVRCV(Cs=2, gammas=2).fit(X, y)
    np.testing.assert_allclose(to_sklearn(model).predict(X), model.predict(X), atol=1e-8)


@pytest.mark.parametrize("bad", [{"epsilons": [-1]}, {"epsilons": 3}, {"gammas": 0}, {"Cs": 1.5}])
def test_a_bad_argument_is_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        SVRCV(**bad).fit(*wave())


@parametrize_with_checks([SVRCV(Cs=[0.5, 8], gammas=["scale"], cv=2, tol=1e-10)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kernel", ["sigmoid", "poly"])
def test_no_fold_of_an_indefinite_kernel_starts_from_another_s_rows(kernel):
    arguments = {"kernel": kernel, "degree": 2, "coef0": -1, "tol": 1e-8}
    ours = SVRCV(Cs=[100], gammas=[1], **arguments).fit(*wave())
    grid = GridSearchCV(SVR(gamma=1, **arguments), {"C": [100]}).fit(*wave())
    assert ours.best_score_ == pytest.approx(grid.best_score_)


def test_folds_of_one_row_have_no_r2_so_the_middle_cell_is_taken():
    X = np.arange(8.0)[:, None]
    with pytest.warns(UserWarning, match="Every cell of SVRCV scores NaN"):
        search = SVRCV(Cs=[1, 2, 3], gammas=[1], cv=8).fit(X, np.sin(X[:, 0]))
    assert search.C_ == 2

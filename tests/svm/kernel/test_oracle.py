"""The oracle accepts scikit-learn's optima and rejects what is not one."""

import numpy as np
import pytest
import scipy.sparse as sp
from kernel_cases import every_machine, outputs, peer, problem
from kernel_oracle import WIDEST_DENSIFIED, decision_values, recompute


@every_machine
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_it_accepts_the_optimum_of_scikit_learn(name, kernel):
    X, y = problem(name)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(X))
    model = peer(name, kernel=kernel, gamma=0.2, tol=1e-6).fit(X, y, weights)
    truth = recompute(model, X, y, weights)
    assert max(truth.gap.max(), truth.intercept_error.max()) < 1e-3
    assert truth.infeasibility.max() < 1e-10
    expected = outputs(model, X).reshape(len(X), -1)
    np.testing.assert_allclose(decision_values(model, X, y, X, weights), expected, atol=1e-9)


@every_machine
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_it_rejects_a_fit_that_stopped_early(name):
    X, y = problem(name)
    early = recompute(peer(name, max_iter=5).fit(X, y), X, y)
    assert early.gap.min() > 0.01
    assert np.all(early.dual > recompute(peer(name).fit(X, y), X, y).dual)


@every_machine
def test_it_notices_a_wrong_intercept_and_a_broken_constraint(name):
    X, y = problem(name, k=2)
    model = peer(name).fit(X, y)
    model.intercept_ = model.intercept_ + 0.1
    assert recompute(model, X, y).intercept_error[0] == pytest.approx(0.1, abs=0.005)
    model.dual_coef_[0, 0] += 0.1
    assert recompute(model, X, y).infeasibility[0] > 1e-4


def test_its_blocked_sparse_and_sampled_routes_agree():
    X, y = problem("SVC", n=2600, k=2)
    model = peer("SVC", gamma=0.3, C=0.02).fit(X, y)
    wide = sp.hstack([sp.csr_matrix(X), sp.csr_matrix((len(X), WIDEST_DENSIFIED))], format="csr")
    values = decision_values(model, X, y, X)
    np.testing.assert_allclose(values[:, 0], model.decision_function(X), atol=1e-10)
    np.testing.assert_allclose(decision_values(model, wide, y, wide), values, atol=1e-10)
    assert recompute(model, X, y, rows=np.arange(100)).gap <= recompute(model, X, y).gap + 1e-12

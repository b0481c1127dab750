"""Every machine, kernel, container and weighting reaches the optimum and says so truly."""

import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from kernel_cases import (
    CLASSIFIERS,
    MACHINES,
    REGRESSORS,
    assert_same_function,
    every_machine,
    machine,
    outputs,
    peer,
    problem,
)
from kernel_oracle import assert_certified, decision_values, gamma_of, recompute

KERNELS = {
    "linear": {},
    "poly": {"degree": 2, "coef0": 1.0},
    "rbf": {},
    "laplacian": {},
    "sigmoid": {"gamma": 0.03, "coef0": -0.5},
}
CONVEX_IN_SCIKIT_LEARN = ["linear", "poly", "rbf"]


def assert_no_worse_than_scikit_learn(model, X, y, weights):
    name = type(model).__name__
    shared = {k: v for k, v in model.get_params().items() if k in peer(name).get_params()}
    shared.pop("probability", None)
    weights = np.ones(len(X)) if weights is None else weights
    # scikit-learn counts rows of weight 0, and ignores the weights in gamma="scale".
    shared |= {"gamma": gamma_of(model, X, weights), "tol": 1e-6, "max_iter": 20_000}
    kept = weights > 0
    rows = X[kept], None if y is None else y[kept], weights[kept]
    with warnings.catch_warnings(action="ignore"):  # It can run for ever on float32 noise.
        theirs = recompute(peer(name, **shared).fit(*rows), *rows).dual
    ours = recompute(model, X, y, weights).dual
    assert np.all(ours <= theirs + 1e-5 * np.maximum(np.abs(theirs), 1))


@every_machine
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("container", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_fit_meets_the_optimality_conditions(name, kernel, container, weighted):
    X, y = problem(name)
    weights = np.random.default_rng(2).choice([0, 0.5, 1, 3], len(X)) if weighted else None
    arguments = KERNELS[kernel] | ({"nu": 0.6} if name == "NuSVC" else {})
    model = machine(name, kernel=kernel, tol=1e-5, **arguments).fit(container(X), y, weights)
    assert_certified(model, X, y, weights)
    fresh = X[:20] + 0.1
    expected = decision_values(model, X, y, fresh, weights)
    found = outputs(model, container(fresh)).reshape(expected.shape)
    np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-10)
    if kernel in CONVEX_IN_SCIKIT_LEARN:
        assert_no_worse_than_scikit_learn(model, X, y, weights)


@pytest.mark.parametrize("seed", range(100))
def test_random_problems_meet_the_optimality_conditions(seed):
    rng = np.random.default_rng(seed)
    name = MACHINES[seed % len(MACHINES)]
    n, d = int(rng.choice([8, 17, 65, 150, 400])), int(rng.choice([1, 2, 7, 16, 33, 130]))
    X = rng.normal(size=(n, d)) * (rng.random((n, d)) < rng.choice([0.1, 0.5, 1]))
    X[: n // 4] = X[rng.integers(n, size=n // 4)]
    y = np.arange(n) % rng.integers(2, 5) if name in CLASSIFIERS else None
    y = X[:, 0] + rng.normal(size=n) if name in REGRESSORS else y
    # Noise has no margin to speak of at a small nu, or under a kernel of low rank.
    kernels = ["rbf", "laplacian"] if name == "NuSVC" else list(KERNELS)
    model = machine(name, kernel=str(rng.choice(kernels)), tol=10.0 ** -rng.integers(2, 7))
    choices = {
        "C": 10 ** rng.uniform(-2, 1.5),
        "nu": rng.uniform(0.6, 0.7) if name == "NuSVC" else rng.uniform(0.02, 0.98),
        "epsilon": rng.choice([0, 0.1, 1]),
        "gamma": 10 ** rng.uniform(-1, 0.3) / d,
        "degree": int(rng.integers(1, 4)),
        "coef0": rng.choice([0.0, 1.0]),
        "shrinking": bool(rng.integers(2)),
        "cache_size": rng.choice([0.05, 200]),
    }
    model.set_params(**{k: v for k, v in choices.items() if k in model.get_params()})
    weights = rng.uniform(0.1, 3, n) if rng.integers(2) else None
    if name == "NuSVC":
        X, weights = X + rng.normal(size=(n, d)) + y[:, None], None
    model.fit(sp.csr_array(X) if rng.integers(2) else X, y, weights)
    assert_certified(model, X, y, weights)
    if model.kernel in CONVEX_IN_SCIKIT_LEARN and model.tol <= 1e-4:
        assert_no_worse_than_scikit_learn(model, X, y, weights)


@every_machine
@pytest.mark.parametrize("options", [{}, {"shrinking": False}, {"cache_size": 0.01}], ids=str)
def test_a_problem_larger_than_a_block_is_solved(name, options):
    X, y = problem(name, n=2500, k=2, d=6)
    assert_certified(machine(name, **options).fit(X, y), X, y)


@every_machine
def test_many_features_are_solved_with_any_cache(name):
    X, y = problem(name, n=1300, k=2, d=200)
    X[:, 3:] = np.random.default_rng(3).normal(size=(1300, 197))
    for cache_size in (0.01, 2, 200):
        assert_certified(machine(name, cache_size=cache_size).fit(X, y), X, y)


@every_machine
@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_the_function_is_that_of_scikit_learn(name, kernel):
    X, y = problem(name)
    arguments = {"kernel": kernel, "coef0": 1.0, "tol": 1e-8}
    ours, theirs = machine(name, **arguments).fit(X, y), peer(name, **arguments).fit(X, y)
    # scikit-learn keeps its kernel values in float32.
    assert_same_function(ours, theirs, X, atol=1e-4 * np.abs(outputs(theirs, X)).max())


@pytest.mark.parametrize("name", ["SVC", "SVR", "NuSVR", "OneClassSVM"])
@pytest.mark.parametrize(("gamma", "coef0"), [(1, 0), (10, -5), (0.5, 3), (100, 0)])
def test_an_indefinite_kernel_ends_at_a_stationary_point(name, gamma, coef0):
    X, y = problem(name, n=300)
    model = machine(name, kernel="sigmoid", gamma=gamma, coef0=coef0).fit(X, y)
    assert_certified(model, X, y)

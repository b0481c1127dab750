"""Every route of fitting and prediction, forced in turn and held to the one oracle."""

import numpy as np
import pytest
import scipy.sparse as sp
from kernel_cases import CLASSIFIERS, REGRESSORS, every_machine, machine, outputs
from kernel_oracle import assert_certified, decision_values
from sklearn.metrics.pairwise import rbf_kernel
from support import SEED

from fastsvm import SVC
from fastsvm._solvers.kernel.functions import COMPILED_KERNELS, kind_of
from fastsvm._solvers.kernel.routes import Route

KERNELS = [*COMPILED_KERNELS, "precomputed", rbf_kernel]
# The routes that serve only some kernels. A linear kernel sums and predicts through its weights.
_FADING = ["rbf", "laplacian"]
_BY_VECTORS = [kernel for kernel in COMPILED_KERNELS if not kind_of(kernel).has_weights]
SERVED = {
    Route.NARROW: _FADING,
    Route.NEARBY: _FADING,
    Route.STORED: _BY_VECTORS,
    Route.HOSTED: [rbf_kernel],
    Route.DIRECT: _BY_VECTORS,
    Route.TILED: _BY_VECTORS,
    Route.DEVICE: COMPILED_KERNELS,
}


def draw(name, rng, sparse):
    """Return rows, targets, weights and new rows. Dense rows are short, and sparse ones long."""
    n, d, density = rng.integers(250, 400), *((40, 0.1) if sparse else (4, 1))
    X = rng.random((n + 70, d)) * (rng.random((n + 70, d)) < density)
    slope = rng.normal(size=d)
    trend = X[:n] @ (slope - slope.mean())  # It shows in a row's direction, for the cosine.
    score = trend / trend.std() + 0.3 * rng.normal(size=n)
    y = score if name in REGRESSORS else np.argsort(np.argsort(score)) * 3 // n
    X = sp.csr_array(X) if sparse else X
    return X[:n], y, rng.choice([0, 0.5, 1, 1, 2], n), X[n:]


@every_machine
@pytest.mark.parametrize("route", sorted({*Route} - {Route.DEVICE}), ids=lambda route: route.name)
def test_every_route_gives_the_optimum_and_its_decisions(route, name, force, taken):
    force(route)
    check_route(route, name, taken)


@every_machine
def test_a_gpu_gives_the_optimum_and_its_decisions(name, cupy, force, taken):
    force(Route.DEVICE)
    check_route(Route.DEVICE, name, taken, device="cuda")


def check_route(route, name, taken, device="cpu"):
    rng = np.random.default_rng([SEED, route])
    for kernel in SERVED.get(route, KERNELS):
        if (name, kernel) == ("NuSVC", "sigmoid"):  # An indefinite kernel need leave no margin.
            continue
        for sparse, tol in zip((False, True), rng.permutation([1e-3, 1e-7]), strict=True):
            X, y, weights, Z = draw(name, rng, sparse)
            if kernel == "precomputed":
                X, Z = rbf_kernel(X), rbf_kernel(Z, X)
            if sparse and device != "cpu":
                X, Z = X.toarray(), Z.toarray()
            gamma = 5.0 if kernel in _FADING else 0.2
            nu = {"nu": 0.7} if name == "NuSVC" else {}
            model = machine(name, kernel=kernel, gamma=gamma, coef0=0.1, tol=tol, **nu)
            model.set_params(device=device)
            taken.clear()
            assert_certified(model.fit(X, y, weights), X, y, weights, rounding=1e-8)
            expected = decision_values(model, X, y, Z, weights)
            for count in 1, 3, 70:
                found = outputs(model, Z[:count]).reshape(count, -1)
                np.testing.assert_allclose(found, expected[:count], rtol=1e-9, atol=1e-9)
            np.testing.assert_allclose(model.predict(Z), predictions(name, expected), atol=1e-9)
            assert route == Route.AUTO or route in taken, kernel


@pytest.mark.parametrize("kernel", ["rbf", "poly", "tanimoto"])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("d", [3, 803])
def test_a_small_batch_of_any_size_gets_its_decisions(kernel, form, d):
    rng = np.random.default_rng(SEED)
    X, y = rng.random((400, d)) * (rng.random((400, d)) < 0.5), np.arange(360) % 3
    model = SVC(kernel=kernel).fit(form(X[:360]), y)
    expected = decision_values(model, X[:360], y, X[360:])
    for count in range(1, 41):
        Z = form(X[360 : 360 + count])
        np.testing.assert_allclose(outputs(model, Z), expected[:count], rtol=1e-9, atol=1e-9)
        np.testing.assert_array_equal(model.predict(Z), predictions("SVC", expected[:count]))


def predictions(name, decisions):
    if name in REGRESSORS:
        return decisions[:, 0]
    if name not in CLASSIFIERS:
        return np.where(decisions[:, 0] > 0, 1, -1)
    winners = np.where(decisions > 0, [0, 0, 1], [1, 2, 2])
    return np.array([np.bincount(votes).argmax() for votes in winners])


@pytest.mark.parametrize(
    ("shape", "gamma", "expected"),
    [
        ((20, 2), 1, [Route.SMALL, Route.DIRECT]),
        ((2000, 2), 1, [Route.BLOCKS, Route.TILED]),
        ((600, 500), 0.01, [Route.CACHED, Route.TILED]),
        ((10_000, 2), 1e4, [Route.NARROW, Route.NEARBY]),
    ],
)
def test_a_problem_that_clearly_suits_a_route_takes_it_unasked(shape, gamma, expected, taken):
    X = np.random.default_rng(0).random(shape)
    SVC(gamma=gamma).fit(X, np.arange(len(X)) % 2).predict(X)
    assert taken == expected


@pytest.mark.parametrize("route", [Route.TILED, Route.NEARBY], ids=lambda route: route.name)
@pytest.mark.parametrize("side", ["row", "vector"])
def test_what_is_too_large_for_tiles_is_infinitely_far_from_the_rest(side, route, force):
    X = np.random.default_rng(0).normal(size=(150, 3))
    model = SVC(gamma=1).fit(X, X[:, 0] > 0)
    terms = rbf_kernel(X, model.support_vectors_, gamma=1) * model.dual_coef_
    if side == "row":
        X[7], terms[7] = 1e200, 0
    else:
        model.support_vectors_[7], terms[:, 7] = 1e200, 0
    force(route)
    expected = terms.sum(axis=1) + model.intercept_
    np.testing.assert_allclose(model.decision_function(X), expected, atol=1e-10)
    np.testing.assert_array_equal(model.predict(X), expected > 0)

"""The kernel machines, and small problems that suit each of them."""

import numpy as np
import pytest
import sklearn.svm
from support import blobs

import fastsvm

CLASSIFIERS = ["SVC", "NuSVC"]
REGRESSORS = ["SVR", "NuSVR"]
MACHINES = [*CLASSIFIERS, *REGRESSORS, "OneClassSVM"]

every_machine = pytest.mark.parametrize("name", MACHINES)
every_classifier = pytest.mark.parametrize("name", CLASSIFIERS)


def machine(name, **arguments):
    return getattr(fastsvm, name)(**arguments)


def peer(name, **arguments):
    return getattr(sklearn.svm, name)(**arguments)


def problem(name, n=90, k=3, d=4):
    """Return overlapping classes or a noisy curve, on rows with many cells of 0."""
    X, y = blobs(n, k, d, sep=2)
    rng = np.random.default_rng(1)
    X[:, 1:] *= rng.random((n, d - 1)) < 0.6
    if name in REGRESSORS:
        return X, np.sin(X[:, 0]) + 0.3 * X[:, -1] + 0.2 * rng.normal(size=n)
    return X, y if name in CLASSIFIERS else None


def slow_problem(n=20_000, d=20):
    """Return labels unrelated to their rows. At a large C, a fit takes many seconds."""
    return np.random.default_rng(0).normal(size=(n, d)), np.arange(n) % 2


def outputs(model, X):
    """Return a model's real-valued outputs, with one column for each pair of many classes."""
    if not hasattr(model, "decision_function"):
        return model.predict(X)
    if not hasattr(model, "classes_"):
        return model.decision_function(X)
    shape = model.decision_function_shape
    values = model.set_params(decision_function_shape="ovo").decision_function(X)
    model.set_params(decision_function_shape=shape)
    return values


def assert_same_function(model, other, X, atol=1e-5):
    np.testing.assert_allclose(outputs(model, X), outputs(other, X), rtol=0, atol=atol)


def assert_same_bits(model, other):
    for name in ("support_", "intercept_", "objective_", "optimality_gap_", "n_iter_"):
        np.testing.assert_array_equal(getattr(model, name), getattr(other, name), err_msg=name)
    assert (model.dual_coef_ != other.dual_coef_).sum() == 0

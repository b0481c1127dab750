"""A warm start saves work, and never changes the optimum."""

import pickle

import numpy as np
import pytest
from kernel_cases import MACHINES, assert_same_function, every_machine, machine, problem
from kernel_oracle import assert_certified
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from support import blobs

from fastsvm import SVC

CHANGES = [{"C": 5}, {"C": 0.2}, {"nu": 0.7}, {"nu": 0.4}, {"epsilon": 0.3}, {"gamma": 1.0}]
CHANGES += [{"kernel": "laplacian"}, {"class_weight": {0: 0.6}}]


def assert_as_if_cold(model, X, y, weights=None):
    assert_certified(model, X, y, weights)
    assert_same_function(model, clone(model).fit(X, y, weights), X)


@pytest.mark.parametrize(
    ("name", "change"),
    [(n, c) for n in MACHINES for c in CHANGES if c.keys() <= machine(n).get_params().keys()],
    ids=str,
)
def test_other_arguments_reach_their_own_optimum(name, change):
    X, y = problem(name)
    model = machine(name, warm_start=True, tol=1e-9).fit(X, y)
    assert_as_if_cold(model.set_params(**change).fit(X, y), X, y)


@every_machine
@pytest.mark.parametrize("k", [2, 3])
def test_a_refit_starts_from_the_last_solution(name, k):
    X, y = problem(name, n=600, k=k)
    model = machine(name, warm_start=True, tol=1e-5).fit(X, y)
    cold = np.sum(model.n_iter_)
    assert np.sum(pickle.loads(pickle.dumps(model)).fit(X, y).n_iter_) < cold / 10
    model.set_params(tol=1e-6).fit(X, y)
    assert_certified(model, X, y)
    assert np.sum(model.n_iter_) < np.sum(clone(model).fit(X, y).n_iter_)


@every_machine
def test_different_data_is_solved_correctly(name):
    X, y = problem(name)
    model = machine(name, warm_start=True, tol=1e-9).fit(X, y)
    for rows, targets, weights in [
        (X[::-1] * 2, y, None),
        (X, None if y is None else np.roll(y, 1), None),
        (X, y, np.arange(90) % 4),
        (*problem(name, n=40, k=2), None),
        (*problem(name, n=120, k=4, d=6), None),
    ]:
        assert_as_if_cold(model.fit(rows, targets, weights), rows, targets, weights)


@every_machine
@pytest.mark.parametrize("limit", [{"max_iter": 20}, {"max_time": 1e-6}], ids=str)
def test_a_stopped_fit_is_finished_by_the_next(name, limit):
    X, y = problem(name, n=600)
    model = machine(name, warm_start=True, tol=1e-8, **limit)
    with pytest.warns(ConvergenceWarning):
        model.fit(X, y)
    assert_as_if_cold(model.set_params(max_iter=-1, max_time=None).fit(X, y), X, y)


def test_C_may_go_to_infinity_and_back():
    X, y = blobs(sep=4)
    model = SVC(warm_start=True, tol=1e-9).fit(X, y)
    for C in (np.inf, 0.5):
        assert_as_if_cold(model.set_params(C=C).fit(X, y), X, y)

"""Arguments, fitted attributes and outputs have scikit-learn's names, layout and signs."""

import copy
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from kernel_cases import (
    assert_same_bits,
    every_classifier,
    every_machine,
    machine,
    outputs,
    peer,
    problem,
)
from kernel_oracle import assert_certified, dense, recompute
from sklearn.exceptions import NotFittedError
from support import blobs

from fastsvm import SVC


@every_machine
def test_arguments_and_defaults_are_those_of_scikit_learn(name):
    ours, theirs = machine(name).get_params(), peer(name).get_params()
    if "probability" in theirs:
        theirs["probability"] = False
    assert {key: ours.get(key, "absent") for key in theirs} == theirs
    assert (ours["n_jobs"], ours["max_time"], ours["warm_start"]) == (None, None, False)


@every_machine
@pytest.mark.parametrize("k", [2, 4])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_matrix])
def test_fitted_attributes_are_those_of_scikit_learn(name, k, container):
    X, y = problem(name, k=k, d=8)
    ours = machine(name, tol=1e-9).fit(container(X), y)
    theirs = peer(name, tol=1e-9).fit(container(X), y)
    public = {key for key in vars(theirs) if key.endswith("_") and not key.startswith("_")}
    for key in sorted(public | {"n_support_"}):
        found, expected = getattr(ours, key), getattr(theirs, key)
        assert sp.issparse(found) == sp.issparse(expected), key
        assert np.shape(found) == np.shape(expected), key
        if key != "n_iter_":
            np.testing.assert_allclose(dense(found), dense(expected), 1e-3, 1e-3, err_msg=key)


@every_machine
@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_matrix])
def test_coef_gives_the_linear_kernel_s_outputs(name, k, container):
    X, y = problem(name, k=k)
    model = machine(name, kernel="linear").fit(container(X), y)
    assert sp.issparse(model.coef_) == (container is sp.csr_matrix)
    expected = X @ dense(model.coef_).T + model.intercept_
    np.testing.assert_allclose(outputs(model, X).reshape(expected.shape), expected, atol=1e-9)


@every_machine
def test_only_the_linear_kernel_has_coef(name):
    assert not hasattr(machine(name).fit(*problem(name)), "coef_")


@every_classifier
@pytest.mark.parametrize("k", [2, 4])
def test_margin_is_one_over_the_norm_of_w(name, k):
    X, y = problem(name, k=k)
    model = machine(name).fit(X, y)
    np.testing.assert_allclose(model.margin_, recompute(model, X, y).squared_norm ** -0.5, 1e-5)


@every_classifier
@pytest.mark.parametrize("shape", ["ovo", "ovr"])
def test_many_classes_decide_as_in_scikit_learn(name, shape):
    X, y = blobs(150, k=5, sep=1)
    arguments = {"decision_function_shape": shape, "tol": 1e-9, "gamma": 1.0}
    ours, theirs = machine(name, **arguments).fit(X, y), peer(name, **arguments).fit(X, y)
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-4)
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))


def test_a_tied_vote_goes_to_the_first_class_unless_ties_are_broken():
    X, y = blobs(90, k=3, d=2, sep=0)
    grid = np.random.default_rng(1).normal(size=(4000, 2))
    plain, broken = SVC(gamma=2).fit(X, y), SVC(gamma=2, break_ties=True).fit(X, y)
    scores = plain.decision_function(grid)
    tied = np.all(np.round(scores) == 1, axis=1)
    assert tied.sum() > 10
    assert np.all(plain.predict(grid)[tied] == 0)
    np.testing.assert_array_equal(broken.predict(grid), scores.argmax(axis=1))
    with pytest.raises(ValueError, match="break_ties"):
        SVC(break_ties=True, decision_function_shape="ovo").fit(X, y).predict(X)


@every_classifier
@pytest.mark.parametrize(
    "labels",
    [
        np.array(["pear", "apple", "fig"]),
        np.array(["pear", "apple"], dtype=object),
        np.array([True, False]),
        np.array([2**62 + 1, -5, 2**62]),
        np.array([7, 200], dtype=np.uint8),
        np.array([3.0, -1.0]),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_any_labels_come_back_as_they_went_in(name, labels):
    X, codes = blobs(k=len(labels), sep=6)
    model = machine(name).fit(X, labels[codes])
    np.testing.assert_array_equal(model.classes_, np.sort(labels))
    for rows in (X, X[:1]):
        assert model.predict(rows).dtype == labels.dtype
        np.testing.assert_array_equal(model.predict(rows), labels[codes][: len(rows)])


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_classes_of_one_row_each_are_solved():
    X, y = blobs(30, k=30)
    model = SVC(C=100).fit(X, y)
    assert_certified(model, X, y)
    assert model.intercept_.shape == (30 * 29 // 2,)


@every_machine
@pytest.mark.parametrize("gamma", ["scale", "auto"])
def test_named_gammas_are_their_formulas(name, gamma):
    X, y = problem(name)
    value = 1 / X.shape[1] / (X.var() if gamma == "scale" else 1)
    named, given = (machine(name, gamma=g, tol=1e-9).fit(X, y) for g in (gamma, value))
    np.testing.assert_allclose(outputs(named, X), outputs(given, X), atol=1e-7)


@every_machine
@pytest.mark.parametrize("container", [np.asarray, sp.csr_matrix])
def test_a_pickle_predicts_the_same_bits_and_names_no_private_class(name, container):
    X, y = problem(name)
    model = machine(name).fit(container(X), y)
    expected = outputs(model, X)
    model.predict(X[:1])
    stored = pickle.dumps(model)
    assert b"fastsvm._" not in stored
    assert b"fastsvm.svm._" not in stored
    for twin in (pickle.loads(stored), copy.deepcopy(model)):
        assert_same_bits(twin, model)
        np.testing.assert_array_equal(outputs(twin, X), expected)


@every_machine
def test_a_refit_forgets_the_earlier_model(name):
    X, y = problem(name)
    model = machine(name, kernel="linear").fit(*problem(name, n=50, k=2, d=7))
    model.predict(np.ones((1, 7)))
    model.set_params(kernel="rbf").fit(X, y)
    fresh = machine(name).fit(X, y)
    assert_same_bits(model, fresh)
    np.testing.assert_array_equal(model.predict(X[:1]), fresh.predict(X[:1]))
    assert not hasattr(model, "coef_")


@every_machine
def test_the_model_does_not_share_memory_with_the_training_rows(name):
    X, y = problem(name)
    rows = X.copy()
    model = machine(name).fit(rows, y)
    rows[:] = 0
    np.testing.assert_array_equal(outputs(model, X), outputs(machine(name).fit(X, y), X))


@every_machine
def test_an_unfitted_model_says_so(name):
    with pytest.raises(NotFittedError):
        machine(name).predict(np.ones((1, 3)))

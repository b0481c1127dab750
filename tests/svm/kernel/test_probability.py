"""`probability=True`: calibrated, ordered, repeatable, and without effect on `predict`."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from kernel_cases import assert_same_bits, every_classifier, machine, problem
from scipy.special import softmax
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from support import blobs

from fastsvm import SVC, NuSVC


def assert_distributions(probabilities, shape):
    assert probabilities.shape == shape
    assert np.all(probabilities >= 0)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-12)


@every_classifier
@pytest.mark.parametrize("k", [2, 4])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_matrix])
def test_probabilities_are_distributions_and_leave_the_model_unchanged(name, k, container):
    X, y = problem(name, k=k)
    X = container(X)
    model, plain = machine(name, probability=True).fit(X, y), machine(name).fit(X, y)
    probabilities = model.predict_proba(X)
    assert_distributions(probabilities, (90, k))
    np.testing.assert_allclose(np.exp(model.predict_log_proba(X)), probabilities, rtol=1e-12)
    np.testing.assert_allclose(model.predict_proba(X[:1]), probabilities[:1], atol=1e-10)
    assert_same_bits(model, plain)
    np.testing.assert_array_equal(model.predict(X), plain.predict(X))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), probabilities)


@every_classifier
@pytest.mark.parametrize("k", [2, 3])
def test_the_log_loss_is_near_that_of_the_true_posterior(name, k):
    X, y = blobs(3600, k, sep=1)
    model = machine(name, probability=True, gamma=0.05).fit(X[:600], y[:600])
    if name == "NuSVC":
        model.set_params(nu=0.6).fit(X[:600], y[:600])
    truth = softmax(-((X[600:, None] - np.arange(k)[:, None]) ** 2).sum(axis=2) / 2, axis=1)
    assert log_loss(y[600:], model.predict_proba(X[600:])) < 1.08 * log_loss(y[600:], truth)


@every_classifier
@pytest.mark.parametrize("seed", range(6))
def test_on_noise_a_probability_never_decreases_in_the_score_and_stays_modest(name, seed):
    X, y = np.random.default_rng(seed).normal(size=(60, 40)), np.arange(60) % 2
    model = machine(name, probability=True, random_state=seed).fit(X, y)
    ordered = model.predict_proba(X)[np.argsort(model.decision_function(X)), 1]
    assert np.all(np.diff(ordered) >= 0)
    # Calibrating on rows that the model was fitted to would claim near certainty on new ones.
    fresh = np.random.default_rng(100).normal(size=(200, 40))
    assert np.abs(model.predict_proba(fresh)[:, 1] - 0.5).mean() < 0.2


@pytest.mark.parametrize("counts", [(1, 20), (1, 1), (4, 4), (2, 2, 2), (1, 4, 20)], ids=str)
@pytest.mark.parametrize("model", [SVC(C=100), NuSVC(nu=0.05)], ids=repr)
def test_tiny_classes_are_calibrated(counts, model):
    y = np.repeat(np.arange(len(counts)), counts)
    X = blobs(len(y), k=1)[0] + 6 * y[:, None]
    probabilities = model.set_params(probability=True).fit(X, y).predict_proba(X)
    assert_distributions(probabilities, (len(y), len(counts)))
    assert probabilities[-1, -1] >= probabilities[0, -1]


def test_a_nu_at_its_limit_is_still_feasible_in_the_folds():
    y = np.arange(80) < 11
    X = blobs(80, sep=0)[0] + 2 * y[:, None]
    assert_distributions(NuSVC(nu=0.275, probability=True).fit(X, y).predict_proba(X), (80, 2))


def test_the_folds_follow_random_state_and_no_global_state():
    X, y = problem("SVC")

    def probabilities(seed):
        return SVC(probability=True, random_state=seed).fit(X, y).predict_proba(X)

    np.testing.assert_array_equal(probabilities(None), probabilities(0))
    np.testing.assert_array_equal(probabilities(3), probabilities(3))
    assert not np.array_equal(probabilities(3), probabilities(4))


def test_probabilities_are_the_same_bits_on_any_number_of_threads():
    X, y = problem("SVC", n=2400)
    one, many = (SVC(probability=True, n_jobs=n).fit(X, y).predict_proba(X) for n in (1, 3))
    np.testing.assert_array_equal(one, many)


def test_sample_weights_move_the_probabilities():
    X, y = blobs(400, sep=0.3)
    model = SVC(probability=True).fit(X, y, np.where(y == 1, 4, 1))
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(0.8, abs=0.05)


def test_a_precomputed_kernel_gives_the_same_probabilities():
    X, y = problem("SVC")
    gram, arguments = rbf_kernel(X, gamma=0.3), {"probability": True, "tol": 1e-9}
    found = SVC(kernel="precomputed", **arguments).fit(gram, y).predict_proba(gram)
    expected = SVC(gamma=0.3, **arguments).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("k", [2, 3])
def test_extreme_scores_give_finite_logarithms(k):
    X, y = blobs(k=k, sep=8)
    model = SVC(kernel="linear", C=np.inf, probability=True).fit(X, y)
    assert_distributions(model.predict_proba(X * 1e6), (60, k))
    assert np.isfinite(model.predict_log_proba(X * 1e6)).all()


@every_classifier
def test_probabilities_exist_only_when_asked_for(name):
    X, y = problem(name)
    model = machine(name).fit(X, y)
    assert not hasattr(model, "predict_proba")
    assert not hasattr(model, "predict_log_proba")
    with pytest.raises((AttributeError, ValueError), match="probability"):
        model.set_params(probability=True).predict_proba(X)

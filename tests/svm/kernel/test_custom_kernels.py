"""Precomputed and callable kernels, and the compiled Laplacian one."""

import numpy as np
import pytest
import scipy.sparse as sp
from kernel_cases import assert_same_function, every_machine, machine, outputs, problem
from kernel_oracle import assert_certified
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel
from sklearn.model_selection import cross_val_predict
from sklearn.utils import get_tags

from fastsvm import SVC

TIGHT = 1e-9


def gaussian(A, B):
    return rbf_kernel(A, B, gamma=0.3)


@every_machine
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_precomputed_kernel_gives_the_compiled_kernel_s_model(name, order):
    X, y = problem(name)
    weights, fresh = np.arange(len(X)) % 4, X[:7] + 0.1
    gram = np.asarray(gaussian(X, X), order=order)
    model = machine(name, kernel="precomputed", tol=TIGHT).fit(gram, y, weights)
    assert_certified(model, gram, y, weights)
    compiled = machine(name, gamma=0.3, tol=TIGHT).fit(X, y, weights)
    found = outputs(model, np.asarray(gaussian(fresh, X), order=order))
    np.testing.assert_allclose(found, outputs(compiled, fresh), atol=1e-6)


@every_machine
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_precomputed_kernel_larger_than_a_block_is_solved(name, dtype):
    X, y = problem(name, n=1300, k=2)
    gram = gaussian(X, X).astype(dtype)
    assert_certified(machine(name, kernel="precomputed").fit(gram, y), gram, y)


@pytest.mark.parametrize("name", ["SVC", "SVR"])
def test_cross_validation_slices_a_precomputed_kernel_on_both_axes(name):
    X, y = problem(name)
    model = machine(name, kernel="precomputed", tol=TIGHT)
    assert get_tags(model).input_tags.pairwise
    assert not get_tags(machine(name)).input_tags.pairwise
    expected = cross_val_predict(machine(name, gamma=0.3, tol=TIGHT), X, y)
    np.testing.assert_allclose(cross_val_predict(model, gaussian(X, X), y), expected, atol=1e-6)


@every_machine
def test_a_precomputed_kernel_of_the_wrong_shape_is_refused(name):
    X, y = problem(name)
    gram, model = gaussian(X, X), machine(name, kernel="precomputed")
    with pytest.raises(ValueError, match="square"):
        model.fit(gram[:, :-1], y)
    with pytest.raises(ValueError, match="89"):
        model.fit(gram, y).predict(gram[:, :-1])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_matrix_that_is_no_kernel_ends():
    noise, y = np.random.default_rng(0).normal(size=(80, 80)), np.arange(80) % 2
    symmetric = noise + noise.T
    assert_certified(SVC(kernel="precomputed").fit(symmetric, y), symmetric, y)
    try:
        model = SVC(kernel="precomputed").fit(noise, y)
    except ValueError as error:
        assert "symmetric" in str(error)
    else:
        assert np.isfinite(model.decision_function(noise)).all()


@every_machine
@pytest.mark.parametrize("container", [np.asarray, sp.csr_matrix])
def test_a_callable_gives_the_compiled_kernel_s_model(name, container):
    X, y = problem(name)
    model = machine(name, kernel=gaussian, tol=TIGHT).fit(container(X), y)
    assert_certified(model, X, y)
    assert_same_function(model, machine(name, gamma=0.3, tol=TIGHT).fit(X, y), container(X), 1e-6)


def test_a_callable_may_return_a_sparse_matrix():
    X, y = problem("SVC")
    rows = sp.csr_matrix(X)
    model = SVC(kernel=lambda A, B: A @ B.T, tol=TIGHT).fit(rows, y)
    assert_same_function(model, SVC(kernel="linear", tol=TIGHT).fit(X, y), rows)


def test_a_callable_may_compare_strings():
    def shared_letters(A, B):
        return np.array([[len(set(a) & set(b)) for b in B] for a in A], dtype=float)

    words = ["aab", "abb", "ab", "xxy", "xyy", "xyz"]
    model = SVC(kernel=shared_letters).fit(words, [0, 0, 0, 1, 1, 1])
    assert model.predict(["ba", "zyx"]).tolist() == [0, 1]


@every_machine
def test_a_callable_sees_only_the_support_vectors_in_prediction(name):
    seen = []

    def spy(A, B):
        seen.append((len(A), len(B)))
        return gaussian(A, B)

    X, y = problem(name)
    model = machine(name, kernel=spy).fit(X, y)
    seen.clear()
    model.predict(X[:3])
    assert len(model.support_) < len(X)
    assert seen == [(3, len(model.support_))]


@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        (lambda A, B: np.ones((len(A), 2)), "shape"),
        (lambda A, B: np.full((len(A), len(B)), np.nan), "NaN|finite"),
    ],
)
def test_a_callable_s_bad_result_is_refused(kernel, words):
    with pytest.raises(ValueError, match=words):
        SVC(kernel=kernel).fit(*problem("SVC"))


def test_a_callable_s_exception_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        SVC(kernel=lambda A, B: 1 / 0).fit(*problem("SVC"))


def test_the_laplacian_kernel_is_that_of_scikit_learn():
    X, y = problem("SVC")
    model = SVC(kernel=lambda A, B: laplacian_kernel(A, B, gamma=0.3), tol=TIGHT).fit(X, y)
    assert_same_function(model, SVC(kernel="laplacian", gamma=0.3, tol=TIGHT).fit(X, y), X)

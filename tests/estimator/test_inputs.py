"""The quick check of plain input, with scikit-learn's validation as its oracle."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from fitted_models import CASES, fit_case, outputs
from numpy.testing import assert_allclose, assert_equal
from sklearn.preprocessing import StandardScaler

from fastsvm import SVC, SVR, LinearSVC
from fastsvm._estimator import inputs

UNNAMED = pytest.mark.parametrize("case", [k for k, case in CASES.items() if case[2] == "dense"])
X = np.random.default_rng(0).integers(4, size=(12, 3)).astype(float)
Y = np.arange(12) % 2


def without_quick_check(monkeypatch):
    monkeypatch.setattr(inputs, "plain_rows", lambda *_: None)
    monkeypatch.setattr(inputs, "plain_vector", lambda *_: None)


@UNNAMED
@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", ">f8", "i4", "u1", "?"])
def test_a_plain_array_skips_scikit_learn_s_validation(case, dtype, monkeypatch):
    model, X = fit_case(case)
    X = np.abs(X).astype(dtype)
    with monkeypatch.context() as slow:
        without_quick_check(slow)
        expected = outputs(model, X.tolist())
    monkeypatch.delattr(inputs, "validate_data")
    for method, values in outputs(model, X).items():
        assert_allclose(values, expected[method], rtol=1e-12, atol=1e-12)


def named(X, names="abc"):
    return pd.DataFrame(X, columns=list(names))


def edited(part, place, value):
    matrix = sp.csr_matrix(X)
    getattr(matrix, part)[place] = value
    return matrix


PLAIN = {
    "array": X,
    "strided": np.repeat(X, 2, axis=1)[::-1, ::2],
    "list": X.tolist(),
    "csr": sp.csr_matrix(X),
    "counts": sp.csr_array(X.astype(int)),
    "pandas": named(X).astype({"a": int}),
    "unnamed": pd.DataFrame(X),
    "polars": pl.DataFrame(X, schema=list("abc")),
}
OTHER = {
    "nan": X * np.nan,
    "last-inf": np.asfortranarray(np.where(np.arange(36).reshape(12, 3) == 35, np.inf, X)),
    "narrow": X[:, :2],
    "empty": X[:0],
    "flat": X[0],
    "ragged": [[1, 2, 3], [4]],
    "words": [["a"] * 3] * 12,
    "reordered": named(X, "acb"),
    "repeated-names": named(X, "aab"),
    "mixed-names": named(X, ["a", 1, "c"]),
    "missing": named(X).astype("Float64").where(X > 0),
    "sparse-nan": edited("data", -1, np.nan),
    "beyond": edited("indices", -1, 3),
    "negative": edited("indices", 0, -1),
    "twice": edited("indices", 1, 0),
    "backwards": edited("indptr", 3, 0),
}


def what_happens(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = call()
        except (ValueError, TypeError) as error:
            result = repr(error)
    return result, [str(w.message) for w in caught]


@pytest.mark.parametrize("kind", [SVC, LinearSVC])
@pytest.mark.parametrize("fitted_on", ["array", "pandas"])
@pytest.mark.parametrize("form", PLAIN | OTHER)
def test_results_errors_and_warnings_are_scikit_learn_s(kind, fitted_on, form, monkeypatch):
    rows = (PLAIN | OTHER)[form]
    if form == "polars" and not hasattr(StandardScaler().fit(rows), "feature_names_in_"):
        pytest.skip("this scikit-learn cannot read the column names of this polars")

    def use():
        model = kind().fit(PLAIN[fitted_on], Y)
        return (
            what_happens(lambda: model.decision_function(rows)),
            what_happens(lambda: model.fit(rows, Y).intercept_),
            getattr(model, "feature_names_in_", None),
        )

    quick = use()
    without_quick_check(monkeypatch)
    assert_equal(quick, use())


@pytest.mark.parametrize("kind", [SVC, SVR])
@pytest.mark.parametrize(
    "y", [Y * 1.0, Y + 0.5, Y * np.nan, Y[1:], Y[:, None], list("ab" * 6), pd.Series(Y), Y > 0, []]
)
def test_so_they_are_for_targets(kind, y, monkeypatch):
    quick = what_happens(lambda: kind().fit(X, y).predict(X))
    without_quick_check(monkeypatch)
    assert_equal(quick, what_happens(lambda: kind().fit(X, y).predict(X)))


@pytest.mark.parametrize("form", PLAIN)
def test_every_plain_form_skips_it_in_fit_too(form, monkeypatch):
    monkeypatch.delattr(inputs, "validate_data")
    monkeypatch.delattr(inputs, "check_array")
    assert SVR().fit(PLAIN[form], pd.Series(Y), list(Y + 1)).predict(PLAIN[form]).shape == (12,)

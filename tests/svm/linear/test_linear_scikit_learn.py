"""The linear SVMs inside scikit-learn's checks and meta-estimators."""

import inspect

import numpy as np
import pytest
import scipy.sparse as sp
from linear_oracle import machine
from sklearn import svm
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import blobs

from fastsvm import LinearSVC, LinearSVR

CHECKED = [machine(form, tol=1e-9) for form in ("squared_hinge", "hinge", "l1", "epsilon")]


@parametrize_with_checks(CHECKED)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", [LinearSVC, LinearSVR])
def test_the_arguments_and_defaults_are_scikit_learn_s(kind):
    ours, theirs = (inspect.signature(k).parameters for k in (kind, getattr(svm, kind.__name__)))
    for name, parameter in theirs.items():
        assert (ours[name].default, ours[name].kind) == (parameter.default, parameter.kind)


def two_useful_features():
    X, y = blobs(200, d=2)
    return np.c_[np.random.default_rng(1).normal(size=(200, 6)), X], y


@pytest.mark.parametrize(
    "selector",
    [
        RFE(LinearSVC(), n_features_to_select=2),
        RFE(LinearSVR(), n_features_to_select=2),
        SelectFromModel(LinearSVC(penalty="l1", C=0.02)),
    ],
)
def test_feature_selection_finds_the_useful_features(selector):
    assert selector.fit(*two_useful_features()).get_support(indices=True).tolist() == [6, 7]


def test_sparsify_and_densify_keep_the_scores():
    X, y = two_useful_features()
    model = LinearSVC(penalty="l1", C=0.02).fit(X, y)
    expected = model.decision_function(X)
    assert model.sparsify().coef_.nnz == 2
    for rows in (X, sp.csr_matrix(X)):
        np.testing.assert_allclose(model.decision_function(rows), expected)
    assert isinstance(model.densify().coef_, np.ndarray)

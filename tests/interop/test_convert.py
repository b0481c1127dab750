"""Conversions give genuine objects that decide alike, or say why there is none."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier, VotingClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import blobs

import fastsvm
from fastsvm import SVC, from_sklearn, to_sklearn
from fastsvm.interop._namesakes import NAMESAKES

MODELS = [pair.ours() for pair in NAMESAKES] + [
    SVC(kernel="linear"),
    SVC(kernel="poly", degree=2, coef0=1.0),
    SVC(kernel=np.inner),
    fastsvm.SVR(epsilon=100.0),
    fastsvm.LogisticRegression(alpha=3.0, l1_ratio=0.5),
    fastsvm.LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.2),
]


def assert_alike(one, other, X):
    for name in "decision_function", "predict":
        if hasattr(one, name):
            np.testing.assert_allclose(getattr(one, name)(X), getattr(other, name)(X), atol=1e-8)


@pytest.mark.parametrize("k", [2, 4])
@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_both_directions_keep_the_decisions(model, sparse, k):
    X, y = blobs(k=k)
    if sparse and not hasattr(model, "priors") and not callable(getattr(model, "kernel", None)):
        X = sp.csr_matrix(X)
    ours = clone(model).fit(X, y)
    theirs = to_sklearn(ours)
    assert b"fastsvm" not in pickle.dumps(theirs)
    assert_alike(ours, theirs, X)
    theirs = clone(theirs).fit(X, y)
    back = pickle.loads(pickle.dumps(from_sklearn(theirs)))
    assert type(back) is type(model) and not hasattr(back, "converged_")
    assert_alike(theirs, back, X)


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(StandardScaler(), fastsvm.LinearDiscriminantAnalysis(solver="eigen"), SVC()),
        GridSearchCV(make_pipeline(SVC()), {"svc": [SVC(), fastsvm.LinearSVC()]}, cv=2),
        BaggingClassifier(SVC(), 2, random_state=0),
        CalibratedClassifierCV(SVC(), cv=2),
        VotingClassifier([("search", fastsvm.SVCCV(Cs=[1], gammas=[1], cv=2))]),
    ],
)
def test_estimators_inside_others_are_converted(model):
    X, y = blobs(k=3)
    theirs = to_sklearn(model.fit(X, y))
    assert b"fastsvm" not in pickle.dumps(theirs) and b"fastsvm" in pickle.dumps(model)
    assert_alike(model, theirs, X)
    assert_alike(model, from_sklearn(theirs), X)


@pytest.mark.parametrize("k", [2, 3])
def test_the_kernel_as_fitted_and_its_probabilities_are_converted(k):
    X, y = blobs(k=k)
    ours = SVC(probability=True).fit(X, y).set_params(kernel="poly", gamma=9.0)
    theirs = to_sklearn(ours)
    assert_alike(ours, theirs, X)
    np.testing.assert_allclose(theirs.predict_proba(X), ours.predict_proba(X), atol=1e-2)
    np.testing.assert_allclose(from_sklearn(theirs).predict_proba(X), ours.predict_proba(X))


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (SVC(kernel="laplacian"), "no laplacian kernel"),
        (fastsvm.LinearSVC(probability=True), "no probability=True"),
        (fastsvm.LeastSquaresClassifier(), "no namesake"),
        (StandardScaler(), "neither is nor holds"),
    ],
)
def test_what_has_no_counterpart_says_why(model, reason):
    with pytest.raises(ValueError, match=reason):
        to_sklearn(model.fit(*blobs()))


def test_a_release_that_reads_the_state_otherwise_fails_loudly(monkeypatch):
    monkeypatch.setattr("sklearn.svm.SVC.decision_function", lambda self, X: np.zeros(len(X)))
    with pytest.raises(ValueError, match="decides differently"):
        to_sklearn(SVC().fit(*blobs()))

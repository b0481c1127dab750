"""Conversions give genuine objects that decide alike, or say why there is none."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.ensemble import BaggingClassifier, VotingClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import blobs

import fastsvm
from fastsvm import SVC, from_sklearn, to_sklearn
from fastsvm import LinearDiscriminantAnalysis as LDA
from fastsvm.interop._namesakes import NAMESAKES
from fastsvm.io import read_libsvm_model

MODELS = [pair.ours() for pair in NAMESAKES] + [
    SVC(kernel="linear"),
    SVC(kernel="poly", degree=2, coef0=1.0),
    SVC(kernel=np.inner),
    fastsvm.SVR(epsilon=100.0),
    fastsvm.LogisticRegression(alpha=3.0, l1_ratio=0.5),
    LDA(solver="lsqr", shrinkage=0.2),
]


def assert_alike(one, other, X):
    for name in "decision_function", "predict":
        if hasattr(one, name):
            np.testing.assert_allclose(getattr(one, name)(X), getattr(other, name)(X), atol=1e-8)


@pytest.mark.parametrize("k", [2, 4])
@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("model", MODELS, ids=lambda model: repr(model).partition(" at 0x")[0])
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
        make_pipeline(StandardScaler(), LDA(solver="eigen"), SVC()),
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


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (SVC(fit_intercept=False), "fit_intercept"),
        (fastsvm.SVR(fit_intercept=False), "fit_intercept"),
        (fastsvm.NuSVC(class_weight={0: 2}), "class_weight"),
        (fastsvm.LinearSVC(penalize_intercept=False), "penalize_intercept"),
        (fastsvm.LinearSVR(penalize_intercept=False), "penalize_intercept"),
        (fastsvm.LogisticRegression(solver="liblinear", l1_ratio=0.5), "solver"),
        (fastsvm.QuadraticDiscriminantAnalysis(shrinkage=0.1, reg_param=0.1), "reg_param"),
        (LDA(shrinkage=0.1, unbiased=True), "unbiased"),
    ],
)
def test_an_argument_that_would_be_lost_is_refused_with_a_way_out(model, name):
    X, y = blobs()
    for _ in "unfitted", "fitted":
        with pytest.raises(ValueError, match=rf"cannot keep {name}=.*set_params\({name}="):
            to_sklearn(model)
        model.fit(X, y)
    expected = model.predict(X)
    model.set_params(**{name: type(model)().get_params()[name]})
    if name != "reg_param" or hasattr(QuadraticDiscriminantAnalysis(), "shrinkage"):
        np.testing.assert_allclose(to_sklearn(model).predict(X), expected, atol=1e-8)


def test_an_argument_that_scikit_learn_ignores_stays_without_effect():
    X, y = blobs(sep=0.5)
    theirs = sklearn.svm.NuSVC(class_weight={0: 1.5}, tol=1e-8).fit(X, y)
    refitted = clone(from_sklearn(theirs)).fit(X, y)
    np.testing.assert_allclose(
        refitted.decision_function(X), theirs.decision_function(X), atol=1e-4
    )


def test_the_order_in_which_a_file_breaks_ties_is_not_dropped(tmp_path):
    header = "svm_type c_svc|kernel_type linear|nr_class 3|total_sv 3|rho -1 1 -1|label 2 0 1"
    vectors = "nr_sv 1 1 1|SV|0 0 1:1|0 0 1:1|0 0 1:1|"
    (tmp_path / "model").write_text(f"{header}|{vectors}".replace("|", "\n"))
    model = read_libsvm_model(tmp_path / "model")
    assert model.predict([[0.0]]) == [2]  # Each class has one vote.
    with pytest.raises(ValueError, match="break_ties=True"):
        to_sklearn(model)
    assert_alike(model, to_sklearn(model.set_params(break_ties=True)), [[0.0]])


@pytest.mark.parametrize("search", [fastsvm.SVCCV(), fastsvm.LogisticRegressionCV()])
def test_a_search_that_has_chosen_nothing_is_refused(search):
    for model in search, make_pipeline(StandardScaler(), search):
        with pytest.raises(ValueError, match="is not fitted"):
            to_sklearn(model)


@pytest.mark.parametrize(
    "search",
    [
        fastsvm.SVCCV(Cs=[1e-3, 30], gammas=[2.0], cv=2),
        fastsvm.LogisticRegressionCV(Cs=[1e-6, 30], cv=2, scoring="neg_log_loss"),
    ],
)
def test_an_ensemble_searches_again_when_it_is_refitted(search):
    X, y = blobs(k=3)
    theirs = to_sklearn(VotingClassifier([("search", search)]).fit(X, y))
    assert b"fastsvm" not in pickle.dumps(theirs)
    chosen = from_sklearn(clone(theirs).fit(X, y).estimators_[0].best_estimator_)
    assert pytest.approx(1 / (getattr(chosen, "alpha", None) or 1 / chosen.C)) == 30


def test_the_output_s_container_and_a_user_s_own_attributes_are_kept():
    X, y = blobs(k=3)
    X = pd.DataFrame(X, columns=list("abc"), index=np.arange(60) + 7)
    ours = LDA().set_output(transform="pandas").fit(X, y)
    ours.threshold = 0.3
    for copy in to_sklearn(ours), from_sklearn(to_sklearn(ours)):
        pd.testing.assert_frame_equal(copy.transform(X), ours.transform(X))
        assert copy.threshold == 0.3


@pytest.mark.parametrize("model", [SVC(), fastsvm.SVCCV(Cs=[1], gammas=[1], cv=2)])
@sklearn.config_context(enable_metadata_routing=True)
def test_metadata_requests_are_kept(model):
    model.set_fit_request(sample_weight="cost").set_score_request(sample_weight=False)
    theirs = to_sklearn(model.fit(*blobs()))
    assert b"fastsvm" not in pickle.dumps(theirs)
    for copy in theirs, from_sklearn(theirs):
        routing = clone(copy).get_metadata_routing()
        assert routing.fit.requests == {"sample_weight": "cost"}
        assert routing.score.requests == {"sample_weight": False}


@sklearn.config_context(enable_metadata_routing=True)
def test_a_request_that_the_namesake_cannot_meet_is_refused():
    with pytest.raises(ValueError, match="its fit requests sample_weight"):
        to_sklearn(LDA().set_fit_request(sample_weight=True))


@pytest.mark.parametrize("solver", ["svd", "lsqr", "eigen"])
def test_a_shrunk_lda_refits_and_never_transforms_otherwise(solver):
    X, y = blobs(k=3)
    ours = LDA(solver, shrinkage=0.4).fit(X, y)
    theirs = to_sklearn(ours)
    np.testing.assert_allclose(clone(theirs).fit(X, y).predict_proba(X), ours.predict_proba(X))
    with pytest.raises(NotImplementedError):
        theirs.transform(X)
    np.testing.assert_allclose(from_sklearn(theirs).transform(X), ours.transform(X), atol=1e-10)
    reducer = to_sklearn(make_pipeline(ours, "passthrough"))
    np.testing.assert_allclose(reducer.transform(X), ours.transform(X), atol=1e-10)


def test_a_logistic_model_without_a_penalty_refits_without_one():
    X, y = blobs(200, sep=0.3)
    model = fastsvm.LogisticRegression(C=np.inf, tol=1e-12).fit(X, y)
    refitted = clone(to_sklearn(model)).set_params(solver="newton-cholesky", tol=1e-10).fit(X, y)
    np.testing.assert_allclose(refitted.coef_, model.coef_, atol=1e-5)

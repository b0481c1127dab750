"""scikit-learn's arguments and metadata mean here what they do in its installed release."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import discriminant_analysis, linear_model, svm
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score, cross_validate
from support import blobs

import fastsvm
from fastsvm import SVC, SVCCV, LogisticRegression

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")
X, y = blobs(sep=1)
PEERS = [
    *(
        getattr(svm, name)
        for name in ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM", "LinearSVC", "LinearSVR"]
    ),
    linear_model.LogisticRegression,
    discriminant_analysis.LinearDiscriminantAnalysis,
    discriminant_analysis.QuadraticDiscriminantAnalysis,
]


@pytest.mark.parametrize("kind", PEERS)
def test_a_namesakes_arguments_give_its_model(kind):
    peer = kind(tol=1e-7)
    if getattr(peer, "max_iter", -1) > 0:
        peer.max_iter = 10**6
    ours = getattr(fastsvm, kind.__name__)(**peer.get_params()).fit(X, y)
    method = "decision_function" if hasattr(peer, "decision_function") else "predict"
    if "Discriminant" in kind.__name__:
        method = "predict"  # Older releases divide the covariance by another count.
    assert_allclose(getattr(ours, method)(X), getattr(peer.fit(X, y), method)(X), atol=1e-4)
    assert hasattr(ours, "predict_proba") == hasattr(peer, "predict_proba")


@pytest.mark.parametrize("kind", [SVC, fastsvm.NuSVC, fastsvm.LinearSVC])
def test_a_retired_probability_is_false(kind):
    model = kind(probability="deprecated").fit(X, y)
    assert not hasattr(model, "predict_proba")
    assert model.probA_.size == 0


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ({"C": "deprecated", "alpha": 4.0, "dual": "deprecated"}, {"C": 0.25}),
        ({"C": 0.25, "alpha": 1.0, "solver": "newton-cd-gram"}, {"C": 0.25}),
        ({"C": np.inf, "alpha": 1.0, "solver": "newton-cd"}, {"penalty": None}),
        ({"solver": "liblinear", "intercept_scaling": "deprecated"}, {"solver": "liblinear"}),
        ({"multi_class": "ovr", "penalty": "l2", "l1_ratio": None}, {}),
    ],
)
def test_each_releases_spelling_of_a_logistic_model(theirs, ours):
    first, second = (LogisticRegression(**arguments).fit(X, y) for arguments in (theirs, ours))
    assert_array_equal(first.decision_function(X), second.decision_function(X))


@pytest.mark.parametrize(("scheme", "k"), [("ovr", 3), ("multinomial", 2)])
def test_a_multi_class_that_names_another_model_is_refused(scheme, k):
    with pytest.raises(ValueError, match="names another model"):
        LogisticRegression(multi_class=scheme).fit(*blobs(k=k))


def test_weights_are_routed_when_scikit_learns_estimators_get_them():
    def outcome(model):
        try:
            weights = {"sample_weight": 1.0 + np.arange(len(y)) % 5}
            return cross_val_score(model, X, y, cv=3, params=weights).round(9).tolist()
        except UnsetMetadataPassedError:
            return "must be requested"

    with sklearn.config_context(enable_metadata_routing=True):
        expected = outcome(svm.SVC(gamma=0.5))
        assert outcome(SVC(gamma=0.5)) == outcome(SVCCV(Cs=[1], gammas=[0.5])) == expected


@pytest.mark.parametrize("inner", [GroupKFold(2), 2])
def test_groups_reach_a_searchs_splitter_if_it_wants_them(inner):
    def scores(search):
        groups = {"groups": np.arange(len(y)) // 7}
        found = cross_validate(search, X, y, cv=GroupKFold(3), params=groups, return_estimator=True)
        return [fitted.cv_results_["mean_test_score"] for fitted in found["estimator"]]

    with sklearn.config_context(enable_metadata_routing=True):
        peer = GridSearchCV(svm.SVC(gamma=0.5), {"C": [1, 10]}, cv=inner)
        assert_allclose(scores(SVCCV(Cs=[1, 10], gammas=[0.5], cv=inner)), scores(peer))

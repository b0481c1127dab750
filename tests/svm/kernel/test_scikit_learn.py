"""The kernel machines inside scikit-learn's own checks and meta-estimators."""

import numpy as np
import pytest
import sklearn
from kernel_cases import MACHINES, every_classifier, every_machine, machine, peer, problem
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import blobs

# Several checks fit random labels, on which NuSVC would chase this tol for seconds.
ARGUMENTS = {"NuSVC": {"nu": 0.2, "max_iter": 1_000_000}}
CHECKED = [machine(name, tol=1e-10, **ARGUMENTS.get(name, {})) for name in MACHINES]


def permitted_failures(model):
    if type(model).__name__ == "NuSVC":
        return {"check_class_weight_classifiers": "its weights make nu infeasible"}
    return {}


@pytest.mark.filterwarnings(
    "ignore:NuSVC.*(nu is too small|max_iter):sklearn.exceptions.ConvergenceWarning"
)
@parametrize_with_checks(CHECKED, expected_failed_checks=permitted_failures)
def test_estimator_checks(estimator, check):
    check(estimator)


@every_machine
def test_a_pipeline_predicts_as_with_scikit_learn_s_machine(name):
    X, y = problem(name)
    ours, theirs = (
        make_pipeline(StandardScaler(), make(name, tol=1e-8)).fit(X, y).predict(X + 0.1)
        for make in (machine, peer)
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


@pytest.mark.parametrize("name", ["SVC", "NuSVC", "SVR", "NuSVR"])
def test_a_parallel_grid_search_routes_the_weights(name):
    X, y = problem(name)
    weights = np.random.default_rng(0).uniform(0.3, 3, len(X))

    def scores(make, n_jobs):
        model = make(name, tol=1e-8).set_fit_request(sample_weight=True)
        scorer = get_scorer("r2" if "SVR" in name else "accuracy")
        scorer.set_score_request(sample_weight=True)
        search = GridSearchCV(model, {"gamma": [0.1, 1]}, scoring=scorer, cv=3, n_jobs=n_jobs)
        return search.fit(X, y, sample_weight=weights).cv_results_["mean_test_score"]

    with sklearn.config_context(enable_metadata_routing=True):
        np.testing.assert_allclose(scores(machine, 2), scores(peer, 1), atol=1e-4)


@every_classifier
@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: BaggingClassifier(model, n_estimators=5, random_state=0),
        lambda model: CalibratedClassifierCV(model, cv=3),
        lambda model: TunedThresholdClassifierCV(model, cv=3, thresholds=10),
    ],
    ids=["bagging", "calibrated", "threshold"],
)
def test_a_meta_estimator_predicts_as_with_scikit_learn_s_machine(name, wrap):
    X, y = blobs(120, sep=1)
    ours, theirs = (
        wrap(make(name, gamma=0.3, tol=1e-8)).fit(X, y).predict(X + 0.1) for make in (machine, peer)
    )
    np.testing.assert_array_equal(ours, theirs)

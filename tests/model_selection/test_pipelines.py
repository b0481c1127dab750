"""Over random pipelines, the search and the resampling functions give scikit-learn's results."""

import pickle
import warnings
from typing import ClassVar, NamedTuple

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn
from joblib.externals.loky import get_reusable_executor
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import model_selection as theirs
from sklearn import preprocessing
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin, clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest, VarianceThreshold, f_regression
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline
from sklearn.tree import DecisionTreeClassifier
from support import SEED, blobs

import fastsvm
from fastsvm import SVC, SVR, LinearSVC, LogisticRegression, NuSVC, NuSVR
from fastsvm import model_selection as ours
from fastsvm._solvers.kernel.smo import KernelSolver
from fastsvm.model_selection import _candidates, _matrices, _steps

pd = pytest.importorskip("pandas")

TIGHT = {"tol": 1e-9}
X, Y = blobs(45, k=3, d=4, sep=0.7)
GRID = {"model__C": [3, 0.3]}


class Resampling(Pipeline):
    """Drops every third training row, as a pipeline with a sampler does."""

    def fit(self, X, y, **params):
        kept = np.flatnonzero(np.arange(len(y)) % 3)
        return super().fit(X.take(kept, axis=0), y.take(kept), **params)


class Spy(TransformerMixin, BaseEstimator):
    """Notes the first column of the rows of every fit."""

    fits: ClassVar[list] = []

    def __init__(self, factor=1):
        self.factor = factor

    def fit(self, X, y):
        self.fits.append((self.factor, *X[:, 0]))
        return self

    def transform(self, X):
        return self.factor * X


class ByTarget(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Shifts the training rows by their targets, so that `fit_transform` is not `transform`."""

    def fit_transform(self, X, y):
        self.n_features_in_ = 1
        return np.asarray(X) + np.unique(y, return_inverse=True)[1][:, None] % 2 / 9

    def fit(self, X, y):
        raise NotImplementedError

    def transform(self, X):
        return np.asarray(X)


class Case(NamedTuple):
    pipeline: Pipeline
    X: object
    y: object
    grid: dict
    cv: object
    groups: object
    params: dict


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def scaled(model, step=None):
    return Pipeline([("step", step or preprocessing.StandardScaler()), ("model", model)])


def draw(rng, models):
    n, k = rng.integers(36, 54), pick(rng, 2, 3)
    codes = rng.permutation(n) % k
    X = (rng.normal(size=(n, 5)) + 0.6 * codes[:, None]) * [1, 30, 1, 0.1, 1]
    X[:, 4] = rng.integers(3, size=n)
    model = clone(pick(rng, *models))
    y = np.sin(X[:, 0]) + codes
    if is_classifier(model):
        y = pick(rng, codes, np.array(["b", "c", "a"], object)[codes])
    scaler, encoder = preprocessing.StandardScaler(), preprocessing.OneHotEncoder()
    step, grid = pick(
        rng,
        (scaler, {}),
        (preprocessing.MinMaxScaler(copy=False), {"step__clip": [True, False]}),
        (Pipeline([("a", scaler), ("b", PCA(3))]), {"step__b__n_components": [2, 4]}),
        (Pipeline([("a", scaler), ("b", SelectKBest(k=2))]), {"step__b__k": [1, 3]}),
        (make_column_transformer((scaler, [0, 1]), (encoder, [4]), sparse_threshold=1), {}),
        (make_column_transformer((scaler, [0, 1]), (ByTarget(), [4])), {}),
        (scaler, {"step": [scaler, preprocessing.MaxAbsScaler()]}),
    )
    if "step__b__k" in grid and not is_classifier(model):
        step.set_params(b__score_func=f_regression)
    kind = pick(rng, *[Pipeline] * 7, Resampling)
    pipeline = kind([("step", step), ("model", model)])
    if rng.random() < 0.4:
        X, y = pd.DataFrame(X, columns=[*"abcde"], index=rng.permutation(n)), pd.Series(y)
        if "sparse_threshold" not in repr(step) and rng.random() < 0.5:
            pipeline.set_output(transform="pandas")
    cv, groups = pick(
        rng,
        (3, None),
        (theirs.KFold(3, shuffle=True, random_state=0), None),
        (theirs.GroupKFold(3), np.arange(n) % 6),
    )
    weighted = kind is Pipeline and rng.random() < 0.4
    params = {"model__sample_weight": rng.uniform(0.2, 3, n)} if weighted else {}
    return Case(pipeline, X, y, grid, cv, groups, params)


def whole_pipeline_score(pipeline, X, y):
    """Tell the containers, and what a scorer of the user's can see of the fitted pipeline."""
    frames = isinstance(X, pd.DataFrame) + isinstance(y, pd.Series)
    return {"frames": frames, "own": pipeline.score(X, y), "width": pipeline[-1].n_features_in_}


def assert_same_results(found, expected):
    assert list(found) == list(expected)
    for name, values in expected.items():
        if "time" in name:
            assert np.shape(found[name]) == values.shape and (found[name] >= 0).all()
        elif name.startswith("param"):
            assert repr(found[name]) == repr(values)
        elif not name.startswith("rank"):  # Rounding may break a tie.
            assert_allclose(found[name], values, atol=1e-4, err_msg=name)


def compare_searches(estimator, grid, X, y, params=None, **options):
    """Return our search, which must have the results and the warnings of scikit-learn's."""
    searches, raised = [], []
    for module in ours, theirs:
        with warnings.catch_warnings(record=True, action="always") as caught:
            search = module.GridSearchCV(estimator, grid, **options)
            searches.append(search.fit(X.copy(), y, **params or {}))
        raised.append({warning.category for warning in caught})
    found, expected = searches
    assert raised[0] == raised[1]
    assert_same_results(found.cv_results_, expected.cv_results_)
    public = [{name for name in vars(search) if name[0] != "_"} for search in searches]
    assert public[0] == public[1]
    assert repr(found.scorer_) == repr(expected.scorer_)
    if hasattr(expected, "best_score_"):
        assert found.best_score_ == pytest.approx(expected.best_score_, abs=1e-4)
    return found


@pytest.fixture
def plain_fits(monkeypatch):
    """Count the calls of the public `fit`, which no shared fit makes."""
    calls = []
    for kind in SVC, SVR, NuSVC, NuSVR, LinearSVC, LogisticRegression:

        def fit(self, X, y, sample_weight=None, real=kind.fit):
            calls.append(self)
            return real(self, X, y, sample_weight)

        monkeypatch.setattr(kind, "fit", fit)
    return calls


@pytest.mark.parametrize("case", range(14))
def test_a_search_gives_scikit_learns_results(case, plain_fits):
    rng = np.random.default_rng([SEED, case])
    models = SVC(**TIGHT), SVC(class_weight="balanced", **TIGHT), SVR(**TIGHT), NuSVR(**TIGHT)
    drawn = draw(rng, [*models, LinearSVC(tol=1e-10), LogisticRegression(tol=1e-10)])
    grid, model = drawn.grid | GRID, drawn.pipeline[-1]
    if hasattr(model, "gamma") and not drawn.grid:
        grid["model__gamma"] = ["scale", 0.1]
    names = ["f1_macro", "balanced_accuracy"] if is_classifier(model) else ["explained_variance"]
    scoring, refit = pick(
        rng, (None, True), (names[0], True), (names, names[0]), (whole_pipeline_score, "own")
    )
    options = {"scoring": scoring, "refit": refit, "return_train_score": bool(rng.random() < 0.3)}
    if "step__clip" in grid:  # scikit-learn's training score is of rows that were scaled twice.
        options["return_train_score"] = False
    params = drawn.params | {"groups": drawn.groups}
    found = compare_searches(drawn.pipeline, grid, drawn.X, drawn.y, params, cv=drawn.cv, **options)
    theirs_alone = 3 * len(found.cv_results_["params"]) + 1
    assert len(plain_fits) - theirs_alone == (
        1 if type(drawn.pipeline) is Pipeline else theirs_alone
    )


def compare_resampling(pipeline, X, y, **options):
    results = [
        (
            module.cross_validate(pipeline, X, y, **options),
            module.permutation_test_score(pipeline, X, y, n_permutations=2, **options)[:2],
            module.cross_val_predict(pipeline, X, y, **options),
        )
        for module in (ours, theirs)
    ]
    scores, permuted, predicted = zip(*results, strict=True)
    assert_same_results(*scores)
    assert_allclose(*map(np.hstack, permuted), atol=1e-4)
    if is_classifier(pipeline):
        assert_array_equal(*predicted, strict=True)
    else:
        assert_allclose(*predicted, atol=1e-4)


@pytest.mark.parametrize("case", range(10))
def test_resampling_gives_scikit_learns_results(case, plain_fits):
    rng = np.random.default_rng([SEED, case, 1])
    models = SVC(**TIGHT), SVC(kernel="poly", **TIGHT), NuSVC(**TIGHT), SVR(**TIGHT), NuSVR(**TIGHT)
    drawn = draw(rng, models)
    options = {"cv": drawn.cv, "groups": drawn.groups, "params": drawn.params}
    compare_resampling(drawn.pipeline, drawn.X, drawn.y, **options)
    assert len(plain_fits) == (15 if type(drawn.pipeline) is Pipeline else 30)


def noise():
    """Return rows among which a selector that has seen a row's label finds a column to match."""
    return np.random.default_rng(0).normal(size=(40, 300)), np.arange(40) % 2


@pytest.mark.parametrize("leak", ["held-out rows", "unpermuted labels", "scaling of all rows"])
def test_the_comparisons_catch_a_planted_leak(leak, monkeypatch):
    (X, y), of = noise(), _steps.FittedSteps.of
    pipeline, cv = scaled(SVC(**TIGHT), SelectKBest(k=5)), theirs.KFold(3)
    if leak == "scaling of all rows":
        pipeline, X = scaled(SVR(**TIGHT)), X[:, :3]
    compare_resampling(pipeline, X, y, cv=cv)

    def of_all_rows(estimator, own_X, own_y, params):
        steps = of(estimator, X, y, params)
        return steps._replace(X=steps.transform(own_X))

    if leak == "held-out rows":
        compare_searches(pipeline, GRID, X, y, cv=cv)
        monkeypatch.setattr(_steps.FittedSteps, "of", of_all_rows)
        with pytest.raises(AssertionError, match="test_score"):
            compare_searches(pipeline, GRID, X, y, cv=cv)
    elif leak == "unpermuted labels":
        monkeypatch.setattr(_matrices, "ignores_y", lambda pipeline: True)
    else:
        monkeypatch.setattr(_matrices, "standardised", lambda X, train: preprocessing.scale(X))
    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        compare_resampling(pipeline, X, y, cv=cv)


def test_the_steps_are_fitted_once_for_each_fold_and_setting(monkeypatch):
    monkeypatch.setattr(Spy, "fits", [])
    grids = [GRID | {"model__gamma": [0.1, 1]}, {"model": [LinearSVC(), NuSVC()]}]
    grids = [grid | {"step__factor": [1.0, 2.0]} for grid in grids]
    cv = theirs.KFold(3)
    ours.GridSearchCV(scaled(SVC(), Spy()), grids, cv=cv, refit=False).fit(X, Y)
    assert Spy.fits == [(factor, *X[train, 0]) for factor in (1, 2) for train, _ in cv.split(X)]


@pytest.mark.parametrize("model", [SVC(**TIGHT), LinearSVC(tol=1e-10)])
@pytest.mark.parametrize(("kind", "n_fits"), [(SelectKBest, 15), (VarianceThreshold, 3)])
def test_permutations_share_only_steps_that_ignore_y(model, kind, n_fits, monkeypatch):
    step = make_column_transformer((SelectKBest(k=1) if n_fits > 3 else kind(), ["a", "c"]))
    arguments = scaled(model, step), pd.DataFrame(X, columns=[*"abcd"]), Y
    options = {"cv": theirs.GroupKFold(3), "groups": np.arange(45) // 9, "n_permutations": 4}
    options["params"] = {"model__sample_weight": 1 + np.arange(45) % 5}
    expected = theirs.permutation_test_score(*arguments, **options)
    calls, fit = [], kind.fit
    monkeypatch.setattr(kind, "fit", lambda *given: calls.append(1) or fit(*given))
    found = ours.permutation_test_score(*arguments, **options)
    assert_allclose(np.hstack(found), np.hstack(expected))
    assert len(calls) == n_fits


def test_the_quick_scaler_keeps_constant_columns_and_survives_a_far_test_row(plain_fits):
    rows = np.column_stack([X + 1e6, np.full(45, 0.1), np.arange(45) == 7, 1e-9 * X[:, 0]])
    rows[8, -2] = 1e-4
    options = {"cv": 3, "method": "decision_function"}
    found = ours.cross_val_predict(scaled(SVC(**TIGHT)), rows, Y, **options)
    assert not plain_fits
    assert_allclose(found, theirs.cross_val_predict(scaled(SVC(**TIGHT)), rows, Y, **options), 1e-5)


@pytest.mark.parametrize("scoring", [None, "f1_macro", "several"])
def test_routed_metadata_reaches_the_steps_the_model_and_the_scorers(scoring, plain_fits):
    weights = np.random.default_rng(0).uniform(0.1, 5, (2, 45))
    with sklearn.config_context(enable_metadata_routing=True):
        scaler = preprocessing.StandardScaler().set_fit_request(sample_weight="other")
        model = SVR(**TIGHT) if scoring is None else SVC(**TIGHT)
        model.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        scorer = scoring and get_scorer("f1_macro").set_score_request(sample_weight="other")
        if scoring == "several":
            scorer = {
                "a": scorer,
                "b": get_scorer("accuracy").set_score_request(sample_weight=False),
            }
        params = {"sample_weight": weights[0], "other": weights[1], "groups": np.arange(45) % 4}
        options = {"cv": theirs.GroupKFold(2), "scoring": scorer, "refit": False}
        pipeline = scaled(model, scaler).set_score_request(sample_weight=True)
        compare_searches(pipeline, GRID, X, Y, params, **options)
    assert len(plain_fits) == 4


@pytest.mark.parametrize("error_score", [np.nan, -1])
@pytest.mark.parametrize("scoring", [None, ["accuracy", "f1_samples"]])
def test_failing_and_foreign_candidates_are_scikit_learns(error_score, scoring):
    grids = [
        {"model__C": [1, -1, 2], "step__n_components": [2, 9]},
        {"model": [NuSVC(nu=0.99), NuSVC(**TIGHT), DecisionTreeClassifier(random_state=0)]},
    ]
    options = {"cv": 2, "error_score": error_score, "scoring": scoring, "refit": False}
    pipeline = scaled(SVC(**TIGHT), PCA())
    found = compare_searches(pipeline, grids, X, np.minimum(Y, 1), **options)
    with pytest.warns((FitFailedWarning, UserWarning)) as caught:
        found.fit(X, np.minimum(Y, 1))
    assert any("10 fits failed out of a total of 18" in str(w.message) for w in caught)
    with pytest.raises(ValueError, match="n_components=9"):
        found.set_params(error_score="raise", scoring=None).fit(X, Y)


@pytest.mark.parametrize("model", [SVC(tol=1e-300), SVC(max_iter=2), LinearSVC(max_iter=1)])
def test_an_uncertified_candidate_warns(model):
    with pytest.warns(ConvergenceWarning, match="SVC ended with optimality gap"):
        ours.GridSearchCV(model, {"C": [1, 2]}, cv=2, refit=False).fit(X, Y)


@pytest.mark.parametrize(
    ("estimator", "grid", "rows"),
    [
        (SVC(kernel="precomputed", **TIGHT), {"C": [1, 9]}, X @ X.T),
        (SVC(probability=True, **TIGHT), {"C": [1, 1, 9]}, sp.coo_array(X)),
        (scaled(fastsvm.LinearDiscriminantAnalysis()), {"model__shrinkage": [0.1, 1]}, X.tolist()),
        (
            scaled(LinearSVC(tol=1e-10), TfidfVectorizer()),
            GRID,
            [" ".join(f"w{round(2 * value + 9)}" for value in row) for row in X],
        ),
    ],
    ids=["gram", "sparse", "list", "texts"],
)
def test_other_forms_of_rows(estimator, grid, rows):
    scoring = "neg_log_loss" if getattr(estimator, "probability", False) else None
    compare_searches(estimator, grid, rows, Y.tolist(), cv=3, scoring=scoring)


@pytest.mark.parametrize("model", [SVC(probability=True, **TIGHT), SVR(**TIGHT)])
def test_the_gammas_of_wide_rows_read_one_matrix_of_distances(model, monkeypatch):
    rows, y = blobs(60, k=3, d=400, sep=0.1)
    read, read_from = [], KernelSolver.read_from
    monkeypatch.setattr(KernelSolver, "read_from", lambda *a: read.append(a[1]) or read_from(*a))
    grid = GRID | {"model__gamma": ["scale", 0.001, 1e6]}  # The last needs more digits.
    params = {"model__sample_weight": np.arange(60) % 4}
    scoring = "neg_log_loss" if is_classifier(model) else None
    compare_searches(scaled(model), grid, rows, y, params, cv=2, scoring=scoring)
    assert (len(read), len({*map(id, read)})) == (4, 2)


@pytest.mark.parametrize("scoring", ["neg_log_loss", "accuracy"])
def test_a_solution_that_c_no_longer_bounds_is_still_calibrated_at_each_c(scoring):
    model, grid = SVC(probability=True, gamma=0.1, **TIGHT), {"C": np.geomspace(1, 100, 9)}
    searches = [m.GridSearchCV(model, grid, cv=3, scoring=scoring) for m in (ours, theirs)]
    results = [search.fit(*blobs(45, k=3, d=4, sep=2)).cv_results_ for search in searches]
    assert_allclose(*(result["mean_test_score"] for result in results), atol=1e-7)
    assert len(searches[0].best_estimator_.probA_) == 3


def test_threads_and_processes_change_no_score(monkeypatch):
    grid = [GRID | {"model__gamma": [0.1, 1]}, {"model": [DecisionTreeClassifier(random_state=0)]}]

    def scores(n_jobs):
        search = ours.GridSearchCV(scaled(SVR(n_jobs=n_jobs)), grid, cv=3, n_jobs=n_jobs)
        return search.fit(X, Y).cv_results_["mean_test_score"]

    monkeypatch.setattr(_candidates, "_PROCESS_SECONDS", 0)
    assert_array_equal(scores(1), scores(2))
    get_reusable_executor(reuse=True).shutdown()


def test_a_search_is_an_ordinary_estimator():
    seen = []

    def quickest(results):
        seen.append(results["mean_fit_time"].copy())
        return 1

    search = ours.GridSearchCV(scaled(SVC()), GRID, cv=theirs.KFold(3).split(X), refit=quickest)
    assert search.fit(X, Y).best_estimator_[-1].C == 0.3
    assert_array_equal(seen[0], search.cv_results_["mean_fit_time"])
    search.set_params(cv=3, refit=True).fit(X, Y)
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))
    converted = fastsvm.to_sklearn(search)
    assert b"fastsvm" not in pickle.dumps(converted)
    assert_array_equal(converted.predict(X), search.predict(X))
    assert_array_equal(*(theirs.cross_val_score(one, X, Y, cv=2) for one in (search, converted)))

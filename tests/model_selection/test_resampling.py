"""The resampling functions give what scikit-learn's give over the same estimator."""

from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import model_selection as theirs
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.metrics import f1_score, make_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from support import blobs

from fastsvm import SVC, SVR, LinearSVC, NuSVC, NuSVR
from fastsvm import model_selection as ours
from fastsvm._estimator.splits import draw_splits
from fastsvm.model_selection import _resampler

X, Y = make_classification(48, 6, n_informative=4, n_classes=3, random_state=0)
REALS, WEIGHTS = X[:, 0] + np.sin(X[:, 1]) + 50, np.arange(48) % 4 / 2
TIGHT = {"tol": 1e-8}
CASES = {
    "two classes": (SVC(**TIGHT), X, Y > 0),
    "names": (SVC(class_weight="balanced", break_ties=True, **TIGHT), X, np.array([*"cab"])[Y]),
    "fixed gamma": (SVC(gamma=0.1, C=10, **TIGHT), X, Y),
    "csr": (SVC(kernel="poly", coef0=1, **TIGHT), sp.csr_matrix(X * (X > 0)), Y),
    "origin": (SVC(kernel="linear", fit_intercept=False, **TIGHT), X + 1, Y > 0),
    "laplacian": (SVC(kernel="laplacian", gamma="auto", **TIGHT), X, Y),
    "cosine": (SVC(kernel="cosine", **TIGHT), X + 1, Y),
    "tanimoto": (SVC(kernel="tanimoto", **TIGHT), sp.csr_matrix(X * (X > 0.5)), Y > 0),
    "chi2 svr": (SVR(kernel="chi2", **TIGHT), X * (X > 0), REALS),
    "gram": (SVC(kernel="precomputed", **TIGHT), X @ X.T, Y),
    "nu": (NuSVC(nu=0.4, **TIGHT), X, Y),
    "svr": (SVR(gamma=0.1, epsilon=0.3, **TIGHT), X, REALS),
    "nu svr": (NuSVR(**TIGHT), X, REALS),
}


def both(name, *arguments, **options):
    """Return both results. Ours must come without a call to scikit-learn's functions."""
    expected = getattr(theirs, name)(*arguments, **options)
    with pytest.MonkeyPatch.context() as patch:
        for function in ours.__all__:
            patch.setattr(theirs, function, None)
        return getattr(ours, name)(*arguments, **options), expected


@pytest.mark.parametrize("params", [None, {"sample_weight": WEIGHTS}])
@pytest.mark.parametrize("cv", [4, theirs.LeaveOneOut()], ids=["4", "loo"])
@pytest.mark.parametrize("case", CASES)
def test_held_out_values_are_those_of_plain_fits(case, cv, params):
    method = "predict" if "svr" in case else "decision_function"
    results = both("cross_val_predict", *CASES[case], cv=cv, method=method, params=params)
    assert_allclose(*results, atol=1e-5)


@pytest.mark.parametrize("kernel", ["sigmoid", "poly"])
def test_a_held_out_label_cannot_steer_an_indefinite_fit(kernel):
    rows, y = np.random.default_rng(2).normal(size=(24, 4)), np.arange(24) % 2
    model = SVC(kernel=kernel, degree=2, gamma=1, coef0=-1, C=100, **TIGHT)
    options = {"cv": theirs.LeaveOneOut(), "method": "decision_function"}
    found = ours.cross_val_predict(model, rows, y, **options)
    for row in range(6):
        flipped = y ^ (np.arange(24) == row)
        assert_allclose(ours.cross_val_predict(model, rows, flipped, **options)[row], found[row])


@pytest.mark.parametrize("case", [case for case in CASES if "svr" not in case])
def test_labels_are_those_of_plain_fits(case):
    assert_array_equal(*both("cross_val_predict", *CASES[case]), strict=True)


@pytest.mark.parametrize(
    ("case", "scoring"),
    [
        *(("two classes", name) for name in (None, "roc_auc", "f1", "balanced_accuracy")),
        ("fixed gamma", make_scorer(f1_score, average="macro")),
        *(("svr", f"neg_{name}_error") for name in ("mean_squared", "mean_absolute", "max")),
        ("svr", None),
    ],
)
def test_scores_are_those_of_plain_fits(case, scoring):
    options = {"scoring": scoring, "params": {"sample_weight": WEIGHTS}}
    assert_allclose(*both("cross_val_score", *CASES[case], **options), atol=1e-6)


@pytest.mark.parametrize("case", ["two classes", "names", "svr"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cv": theirs.GroupKFold(3), "groups": np.arange(48) % 4},
        {"cv": theirs.ShuffleSplit(3, random_state=1), "random_state": 5},
    ],
)
def test_permutations_are_drawn_alike_across_batches(case, options, monkeypatch):
    monkeypatch.setattr(_resampler, "_BATCH_ENTRIES", 700)
    results = both("permutation_test_score", *CASES[case], n_permutations=5, **options)
    for found, expected in zip(*results, strict=True):
        assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("kind", [theirs.StratifiedKFold, theirs.KFold])
def test_the_quick_splits_are_scikit_learn_s(kind):
    generator = np.random.default_rng(0)
    for n_splits in [2, 3, 5, 7] * 5:
        codes = generator.permutation(np.arange(4).repeat(generator.integers(7, 20, 4)))
        found = draw_splits(kind(n_splits), None, codes, None, codes)  # Its `split` would need X.
        for pair in zip(found, kind(n_splits).split(codes, codes), strict=True):
            assert_array_equal(*map(np.concatenate, pair))


@pytest.mark.parametrize(
    "model", [LinearSVC(), SVC(cache_size=0.001), SVC(kernel=lambda a, b: a @ b.T)]
)
def test_other_models_go_to_scikit_learn_with_their_splits_unread(model):
    found = ours.cross_val_score(model, X, Y, cv=theirs.KFold(3).split(X))
    assert_array_equal(found, theirs.cross_val_score(model, X, Y, cv=theirs.KFold(3)))


@pytest.mark.parametrize("count", [lambda: 3, lambda *data: None])
def test_a_splitter_need_not_count_its_splits(count):
    cv = SimpleNamespace(split=theirs.KFold(3).split, get_n_splits=count)
    expected = theirs.cross_val_score(SVC(), X, Y, cv=cv)
    assert_array_equal(ours.cross_val_score(SVC(), X, Y, cv=cv), expected)


@pytest.mark.parametrize("model", [SVC(max_iter=2), SVC(tol=1e-300)])
def test_an_uncertified_fold_warns(model):
    with pytest.warns(ConvergenceWarning, match="SVC ended with optimality gap"):
        ours.cross_val_score(model, X, Y, cv=2)


def test_failures_are_reported_as_scikit_learn_reports_them():
    splits = [(np.flatnonzero(Y == 0), np.arange(5)), (np.arange(5, 48), np.arange(5))]
    with pytest.warns(FitFailedWarning):
        assert ours.cross_val_score(SVC(), X, Y, cv=iter(splits), error_score=-1)[0] == -1
    with pytest.raises(ValueError, match="partitions"):
        ours.cross_val_predict(SVC(), X, Y, cv=splits)
    with pytest.raises(ValueError, match="infeasible"):
        ours.permutation_test_score(NuSVC(nu=0.9), X, Y > 0)
    with pytest.raises(ValueError, match="'groups' parameter should not be None"):
        ours.cross_val_score(SVC(), X, Y, cv=theirs.GroupKFold(2).split(X))
    with pytest.raises(ValueError, match="NaN"):
        ours.cross_val_predict(SVC(), X * np.nan, Y)


@pytest.mark.parametrize(
    "model", [SVC(**TIGHT), SVC(break_ties=True, gamma=0.2, **TIGHT), NuSVC(nu=0.3, **TIGHT)]
)
def test_an_unbeaten_class_needs_only_its_own_pairs(model, monkeypatch):
    rows, labels = blobs(60, k=6, sep=1.5)
    fit, solved = _resampler.Resampler._fit_pairs, []

    def count(*arguments):
        solved.append(arguments[-1].size)
        return fit(*arguments)

    monkeypatch.setattr(_resampler.Resampler, "_fit_pairs", count)
    found, expected = both("cross_val_predict", model, rows, labels, cv=theirs.LeaveOneOut())
    assert_array_equal(found, expected)
    assert 0.5 < np.mean(found == labels) < 1
    assert sum(solved) < 0.8 * 60 * 15


def test_only_the_permutations_with_a_fold_that_lacks_a_class_get_plain_fits(monkeypatch):
    labels, options = np.r_[2, Y[1:-1] > 0, 2], {"cv": theirs.KFold(3), "n_permutations": 9}
    expected = theirs.permutation_test_score(SVC(**TIGHT), X, labels, **options)
    rounds, score = [], theirs.cross_val_score
    monkeypatch.setattr(
        theirs, "cross_val_score", lambda *a, **k: rounds.append(1) or score(*a, **k)
    )
    found = ours.permutation_test_score(SVC(**TIGHT), X, labels, **options)
    assert_allclose(np.hstack(found), np.hstack(expected))
    assert 0 < len(rounds) < 10


@pytest.mark.parametrize(
    "split",
    [
        (np.arange(48) < 36, np.arange(48) >= 36),
        (np.arange(36), -np.arange(1, 13)),
        (np.arange(40), np.arange(30, 48)),
    ],
    ids=["masks", "negative", "overlapping"],
)
@pytest.mark.parametrize("model", [SVR(**TIGHT), make_pipeline(MinMaxScaler(), SVR(**TIGHT))])
def test_unusual_splits_give_scikit_learns_scores(model, split):
    scores = [m.cross_val_score(model, X, REALS, cv=[split] * 3) for m in (ours, theirs)]
    assert_allclose(*scores, atol=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"scoring": ["f1_macro", "f1_macro"]},
        {"scoring": "best"},
        {"cv": "five"},
        {"n_jobs": 0},
        {"verbose": -1},
        {"error_score": "skip"},
        {"params": 3},
        {"groups": [0, 1]},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_a_wrong_option_gets_scikit_learns_error(options):
    with pytest.raises(ValueError) as expected:
        theirs.cross_validate(SVC(), X, Y, **options)
    with pytest.raises(expected.type) as found:
        ours.cross_validate(SVC(), X, Y, **options)
    assert str(found.value) == str(expected.value)

"""--scoring gives scikit-learn's mean score over the command's folds."""

import re

import numpy as np
import pytest
from sklearn import svm
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from support import blobs, run_python

from fastsvm.cli._folds import folds
from fastsvm.io import write_libsvm

X, CODES = blobs(90, k=3, d=3, sep=0.8)
TARGETS = {
    "rare": np.where(CODES == 2, 1, -1),
    "named": np.where(CODES == 0, 7, 3),
    "three": np.take([5, -1, 1], CODES),
    "reals": X[:, 0] + np.sin(3 * X[:, 1]),
}
LOGISTIC = LogisticRegression(fit_intercept=False, tol=1e-10)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, y in TARGETS.items():
        write_libsvm(X, y, name)


def expected(model, data, scoring):
    y = TARGETS[data]
    cv = list(folds(y, 3, data != "reals" and not isinstance(model, svm.OneClassSVM)))
    return cross_val_score(
        model, X, y == 7 if data == "named" else y, cv=cv, scoring=scoring
    ).mean()


@pytest.mark.parametrize(
    ("command", "model", "data", "scoring"),
    [
        ("train -g 1", svm.SVC(gamma=1, tol=1e-8), "rare", "f1"),
        ("train -g 1", svm.SVC(gamma=1, tol=1e-8), "named", "roc_auc"),
        ("train -g 1 -s 1", svm.NuSVC(gamma=1, tol=1e-8), "three", "f1_macro"),
        ("train -g 1 -s 2", svm.OneClassSVM(gamma=1, tol=1e-8), "rare", "roc_auc"),
        ("train -g 1 -s 3", svm.SVR(gamma=1, tol=1e-8), "reals", "r2"),
        ("linear -s 0", LOGISTIC, "rare", "average_precision"),
        ("linear -s 0", LOGISTIC, "named", "roc_auc"),
        ("linear -s 0", LOGISTIC, "named", "recall"),
    ],
)
def test_v_prints_the_mean_score(fastsvm, command, model, data, scoring):
    out = fastsvm(f"{command} -e 1e-8 -v 3 --scoring {scoring} {data}").out
    found = float(out.removeprefix(f"Cross Validation {scoring} = "))
    assert found == pytest.approx(expected(model, data, scoring), abs=1e-5)


@pytest.mark.parametrize("kind", [svm.SVC, svm.NuSVC])
def test_grid_chooses_by_the_score(fastsvm, kind):
    flags = "-c 2" if kind is svm.SVC else "-s 1"
    out = fastsvm(f"grid {flags} -log2g -3,3,3 -e 1e-8 -v 3 --scoring roc_auc rare").out
    own = {"C": 2} if kind is svm.SVC else {}
    scores = [expected(kind(gamma=g, tol=1e-8, **own), "rare", "roc_auc") for g in (1 / 8, 1, 8)]
    assert list(map(float, re.findall("rate=(.*)", out))) == pytest.approx(scores, abs=1e-5)
    assert float(out.split()[-2]) == (1 / 8, 1, 8)[np.argmax(scores)]


def test_the_linear_search_chooses_by_the_score(fastsvm):
    out = fastsvm("linear -s 0 -C -c 64 -e 1e-8 -v 3 --scoring f1 rare").out
    models = (LogisticRegression(C=2.0**k, fit_intercept=False, tol=1e-10) for k in range(6, 11))
    scores = [expected(model, "rare", "f1") for model in models]
    assert list(map(float, re.findall("rate=(.*)", out))) == pytest.approx(scores, abs=1e-5)
    assert out.endswith(f"CV f1 = {max(scores):g}\n")


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("train -v 3 --scoring f2 rare", 2, "scikit-learn's scorers, such as"),
        ("train --scoring f1 rare", 2, "add -v N"),
        ("linear --scoring f1 rare", 2, "add -v N"),
        ("train -v 3 --scoring f1 three", 1, "--scoring f1 does not suit this data"),
        ("grid --scoring neg_log_loss rare", 1, "needs probabilities"),
        ("train -v 90 -s 3 --scoring r2 reals", 1, "Use fewer folds"),
    ],
)
def test_a_scorer_that_does_not_suit_is_named(fastsvm, line, status, words):
    assert words in fastsvm(line, status).err


def test_v_alone_imports_no_scikit_learn(tmp_path):
    program = f"""
        from fastsvm.cli import main
        for command in "train", "linear":
            main([command, "-v", "2", {str(tmp_path / "rare")!r}])
        assert "sklearn" not in sys.modules
    """
    run_python(program)


def test_the_scores_of_many_linear_classes_come_in_sorted_order(fastsvm):
    y = TARGETS["three"]
    model, splits = svm.LinearSVC(fit_intercept=False, tol=1e-10), list(folds(y, 3, True))
    expected = cross_val_score(model, X, y, cv=splits, scoring="top_k_accuracy").mean()
    report = fastsvm("linear -e 1e-8 -v 3 --scoring top_k_accuracy three").out
    assert float(report.split()[-1]) == pytest.approx(expected, abs=1e-6)

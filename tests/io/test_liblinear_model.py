import io
import pickle
import re

import numpy as np
import pytest
from libsvm_tools import liblinear_predict, run_tool
from mutation import mutants
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.multiclass import OneVsRestClassifier
from support import blobs

from fastsvm import SVC, LinearSVC, LinearSVR, LogisticRegression, OneClassSVM, to_sklearn
from fastsvm.io import (
    load,
    read_liblinear_model,
    read_libsvm_model,
    save,
    write_liblinear_model,
    write_libsvm,
)

THREE_CLASSES = """\
solver_type L2R_L2LOSS_SVC
nr_class 3
label 3 1 2
nr_feature 2
bias 2
w
1 0.5 -1
0 2 -3
0.25 -1 1e-3
"""


def rows(labels):
    """The last row is empty, so without a bias its scores tie."""
    X, codes = blobs(90, k=len(labels), d=4, sep=0.8)
    X[-1] = 0
    return X, np.take(labels, codes)


def read(text, **options):
    return read_liblinear_model(io.StringIO(text), **options)


def scores(model, X):
    return getattr(model, "decision_function", model.predict)(X)


@pytest.mark.parametrize("solver", [0, 1, 2, 3, 4, 5, 6, 7, 11, 12, 13])
@pytest.mark.parametrize("labels", [[1, -1], [2, 7], [30, -4, 1000000, 5], [1, 2, 3]])
@pytest.mark.parametrize("bias", [-1, 2.5])
def test_liblinears_models_predict_the_same_here_and_when_written_back(
    tmp_path, solver, labels, bias
):
    (X, y), data, theirs, ours = rows(labels), tmp_path / "data", tmp_path / "a", tmp_path / "b"
    write_libsvm(X, y, data)
    run_tool("liblinear-train", "-s", solver, "-B", bias, data, theirs)
    model = read_liblinear_model(theirs)
    write_liblinear_model(model, ours)
    fields = re.compile("^(?:solver_type|nr_class|nr_feature|bias) .*", re.MULTILINE)
    assert fields.findall(ours.read_text()) == fields.findall(theirs.read_text())
    assert_array_equal(scores(read_liblinear_model(ours), X), scores(model, X))
    for path in (theirs, ours):
        predicted, probabilities = liblinear_predict(data, path, solver in (0, 6, 7))
        assert_allclose(model.predict(X), predicted, rtol=1e-12)
        if probabilities is not None:
            assert_allclose(model.predict_proba(X), probabilities, rtol=1e-5)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))


@pytest.mark.parametrize("solver", [0, 1, 4, 5, 6, 11])
def test_a_model_that_was_read_refits_to_liblinears_objective(tmp_path, solver):
    (X, y), data, path = rows([3, 1, 2]), tmp_path / "data", tmp_path / "model"
    write_libsvm(X, y, data)
    run_tool("liblinear-train", "-s", solver, "-B", 2, "-p", 0, "-e", 1e-8, data, path)
    model = read_liblinear_model(path)
    again = clone(model).set_params(**{"estimator__tol" if solver in (0, 6) else "tol": 1e-10})
    assert_allclose(scores(again.fit(X, y), X), scores(model, X), atol=1e-4)


@pytest.mark.parametrize("labels", [[2, 7], [30, -4, 5]])
@pytest.mark.parametrize(
    ("model", "solver_type"),
    [
        (LinearSVC(fit_intercept=False), "L2R_L2LOSS_SVC_DUAL"),
        (LinearSVC(loss="hinge", penalize_intercept=False), "L2R_L1LOSS_SVC_DUAL"),
        (LinearSVC("l1", intercept_scaling=3), "L1R_L2LOSS_SVC"),
        (LinearSVC(multi_class="crammer_singer"), "MCSVM_CS"),
        (LinearSVR(), "L2R_L1LOSS_SVR_DUAL"),
        (LinearSVR(loss="squared_epsilon_insensitive", fit_intercept=False), "L2R_L2LOSS_SVR"),
        (OneVsRestClassifier(LogisticRegression()), "L2R_LR"),
        (OneVsRestClassifier(LogisticRegression(l1_ratio=1)), "L1R_LR"),
    ],
)
def test_our_models_predict_the_same_in_liblinear(tmp_path, model, solver_type, labels):
    (X, y), data, path = rows(labels), tmp_path / "data", tmp_path / "model"
    write_libsvm(X, y, data)
    write_liblinear_model(model := clone(model).fit(X, y), path)
    assert path.read_text().startswith(f"solver_type {solver_type}\n")
    assert_array_equal(scores(read_liblinear_model(path), X), scores(model, X))
    predicted, probabilities = liblinear_predict(data, path, solver_type.endswith("LR"))
    assert_allclose(predicted, model.predict(X), rtol=1e-12)
    if probabilities is not None:
        assert_allclose(probabilities, model.predict_proba(X), rtol=1e-5)


def test_the_attributes_have_scikit_learns_layout_and_can_be_saved(tmp_path):
    write_liblinear_model(read(THREE_CLASSES).sparsify(), tmp_path / "model.gz")
    save(read_liblinear_model(tmp_path / "model.gz", n_features=3), tmp_path / "own")
    model = load(tmp_path / "own")
    assert_array_equal(model.classes_, [1, 2, 3])
    assert_array_equal(model.coef_, [[0.5, 2, 0], [-1, -3, 0], [1, 0, 0]])
    assert_array_equal(model.intercept_, [-2, 0.002, 0.5])
    with pytest.raises(ValueError, match="has 2 features, above n_features=1"):
        read(THREE_CLASSES, n_features=1)


def test_a_model_of_one_class_is_constant():
    model = read("solver_type L2R_LR\nnr_class 1\nlabel 4\nnr_feature 1\nbias 1\nw\n2\n3\n")
    write_liblinear_model(pickle.loads(pickle.dumps(model)), file := io.StringIO())
    assert_array_equal(read(file.getvalue()).predict([[-9], [9]]), [4, 4])


def test_what_the_format_cannot_hold_is_refused(tmp_path):
    X, y = rows([1, 2, 3])
    for model, kind, cause in [
        (LogisticRegression().fit(X, y), ValueError, "cannot hold a softmax"),
        (LinearSVC().fit(X, y.astype(str)), ValueError, "only numeric labels"),
        (LinearSVC().fit(X, y * 2**31), ValueError, "32-bit integer labels"),
        (OneVsRestClassifier(LinearSVC()).fit(X, X > 0), ValueError, "multilabel"),
        (OneVsRestClassifier(LinearSVR()).fit(X, y), TypeError, "not a LinearSVR"),
        (LinearSVC(probability=True).fit(X, y), ValueError, "an SVM's probabilities"),
        (OneClassSVM().fit(X), ValueError, "cannot hold the rbf kernel"),
        (SVC().fit(X, y), TypeError, "not a SVC"),
        (to_sklearn(LinearSVC().fit(X, y)), TypeError, "scikit-learn's by from_sklearn"),
        (LinearSVC(), NotFittedError, "not fitted"),
    ]:
        with pytest.raises(kind, match=cause):
            write_liblinear_model(model, tmp_path / "model")
    assert not list(tmp_path.iterdir())
    model = LinearSVC(probability=True).fit(X, y).set_params(probability=False)
    write_liblinear_model(model, tmp_path / "model")
    assert_array_equal(read_liblinear_model(tmp_path / "model").coef_, model.coef_)


@pytest.mark.parametrize(("rho", "expected"), [("1.5", [1, -1, -1]), ("inf", [-1, -1, -1])])
def test_a_one_class_model_goes_both_ways(tmp_path, rho, expected):
    text = f"solver_type ONECLASS_SVM\nnr_class 2\nnr_feature 3\nbias -1\nrho {rho}\nw\n2\n-1\n0\n"
    model, X = read(text), [[1, 0, 9], [1, 0.5, 0], [0, 0, 0]]
    save(model, tmp_path / "own")
    for copy in (model, load(tmp_path / "own"), pickle.loads(pickle.dumps(model))):
        assert type(copy) is OneClassSVM and copy.predict(X).tolist() == expected
        write_liblinear_model(copy, file := io.StringIO())
        assert file.getvalue() == text


def test_the_wrong_reader_names_the_right_one():
    for reader, file in [
        (read_libsvm_model, io.StringIO),
        (load, lambda s: io.BytesIO(s.encode())),
    ]:
        with pytest.raises(ValueError, match="use read_liblinear_model"):
            reader(file(THREE_CLASSES))
    with pytest.raises(ValueError, match="use read_libsvm_model"):
        read("svm_type c_svc\n")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("bias 2", "bias 2\nrho 1", "line 6: rho has no place in a model of type L2R_L2LOSS_SVC"),
        ("L2R_L2LOSS_SVC", "L3R", "line 1: solver_type must be one of L2R_LR, "),
        ("SVC", "SVR", "line 2: nr_class has 3; expected an integer in [2, 2]"),
        ("nr_class 3", "nr_class 2000000000", "line 3: label has 3 values; expected 2000000000"),
        ("3 1 2", "3 1 3", "line 3: label repeats a label"),
        ("feature 2", "feature 2000000000", "line 4: nr_feature and bias ask for 2000000001 lines"),
        ("feature 2", "feature 2147483648", "line 4: nr_feature has 2147483648; expected"),
        ("bias 2", "bias -1", "ask for 2 lines of weights, but the file has 3"),
        ("bias 2\n", "", "no line 'bias'"),
        ("bias 2", "bias 2\nbias 2", "line 6: 'bias' is repeated"),
        ("w\n", "", "line 6: '1' is no keyword of a LIBLINEAR model"),
        ("0 2 -3", "0 2", "line 8: there are 2 numbers; expected 3"),
        ("0 2 -3", "0 nan -3", "line 8: 'nan' is not a finite number"),
        ("0.25", "1e308", "line 5: bias times its weight overflows"),
        (THREE_CLASSES, "", "not a whole LIBLINEAR model"),
    ],
)
def test_an_error_gives_line_and_cause(old, new, cause):
    with pytest.raises(ValueError, match=re.escape(cause)):
        read(THREE_CLASSES.replace(old, new))


def test_a_mutated_file_is_refused_or_read_as_python_reads_it():
    refused = 0
    for mutant in mutants(THREE_CLASSES.encode(), 2500):
        try:
            model = read_liblinear_model(io.BytesIO(mutant))
        except ValueError as error:
            assert str(error).startswith("<BytesIO>")
            refused += 1
            continue
        lines = [fields for line in mutant.splitlines() if (fields := line.split(b"#")[0].split())]
        weights = np.array(lines[lines.index([b"w"]) + 1 :], float)[: model.n_features_in_]
        assert_array_equal(model.coef_, weights.T[np.argsort(np.array(lines[2][1:], float))])
        assert model.predict(np.ones((1, model.n_features_in_)))[0] in model.classes_
    assert 100 < refused < 2450

import io
import itertools
import pickle
import re

import numpy as np
import pytest
import scipy.sparse as sp
from libsvm_tools import run_tool, svm_predict
from mutation import mutants
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from support import allocates_under, blobs

from fastsvm import SVC, SVCCV, SVR, NuSVC, NuSVR, OneClassSVM, from_sklearn, to_sklearn
from fastsvm.io import load, read_libsvm_model, save, write_libsvm, write_libsvm_model

MACHINES = [SVC, NuSVC, OneClassSVM, SVR, NuSVR]
KERNELS = ["linear", "poly", "rbf", "sigmoid"]
# In each the first label is not the smallest.
LABELS = [[1, -1], [7, 2], [30, -4, 1000000, 5]]

THREE_CLASSES = """\
svm_type c_svc
kernel_type linear
nr_class 3
total_sv 3
rho 0.5 -0.25 1
label 3 1 2
probA -1 -2 -3
probB 0.1 0.2 0.3
nr_sv 1 1 1
SV
1 0.5 1:1
-1 2 2:1
-0.5 -2 1:-1 3:0.5
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model"


def dataset(path, labels):
    X, codes = blobs(160, k=len(labels), d=4, sep=0.7)
    X, y, data = (
        np.where(np.abs(X) < 0.3, 0, X - 0.5),
        np.take(labels, codes),
        path.with_name("data"),
    )
    write_libsvm(X, y, data)
    return X, y, data


def assert_svm_predict_agrees(model, X, data, path):
    assert_allclose(model.predict(X), svm_predict(data, path)[0], rtol=1e-9, atol=1e-9)
    if hasattr(model, "predict_proba"):
        assert_allclose(model.predict_proba(X), svm_predict(data, path, True)[1], atol=0.01)


CASES = [(0, labels) for labels in LABELS] + [(kind, LABELS[2]) for kind in (1, 2)]
CASES += [(kind, [2, -1, 0]) for kind in (3, 4)]


@pytest.mark.parametrize("kernel", range(4))
@pytest.mark.parametrize(("kind", "labels"), CASES)
def test_svm_trains_models_predict_as_in_svm_predict(path, kind, labels, kernel):
    X, _, data = dataset(path, labels)
    flags = [
        "-s",
        kind,
        "-t",
        kernel,
        "-g",
        0.1,
        "-r",
        0.2,
        "-d",
        2,
        "-n",
        0.8,
        "-b",
        int(kind != 2),
    ]
    run_tool("svm-train", *flags, data, path)
    model = read_libsvm_model(path)
    assert type(model) is MACHINES[kind] and model.kernel == KERNELS[kernel]
    assert hasattr(model, "predict_proba") == (kind < 2)
    assert_svm_predict_agrees(model, X, data, path)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("kind", "labels"), CASES)
def test_svm_predict_reads_our_models(path, kind, labels, kernel):
    X, y, data = dataset(path, labels)
    model = MACHINES[kind](kernel=kernel, gamma=0.1, coef0=0.2, degree=2)
    model.set_params(
        **{0: {"probability": True}, 1: {"probability": True, "nu": 0.8}}.get(kind, {})
    )
    write_libsvm_model(model.fit(sp.csr_matrix(X) if kernel == "rbf" else X, y), path)
    assert_svm_predict_agrees(model, X, data, path)


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("k", [2, 4])
def test_no_digit_and_no_column_is_lost(path, machine, k):
    X, y = blobs(k=k, sep=1)
    X[:, -1] = 0
    model = machine(**({"probability": True} if machine in (SVC, NuSVC) else {})).fit(X, y)
    path = path.with_suffix(".gz")
    write_libsvm_model(model, path, zero_based=True)
    loaded = read_libsvm_model(path, zero_based=True)
    assert_array_equal(loaded.support_vectors_.toarray(), model.support_vectors_)
    assert_array_equal(loaded.dual_coef_.toarray(), model.dual_coef_)
    for name in ("intercept_", "n_support_", "classes_", "probA_", "probB_", "offset_", "_gamma"):
        assert_array_equal(getattr(loaded, name, None), getattr(model, name, None))
    assert_allclose(loaded.predict(X), model.predict(X), atol=1e-12)


def test_precomputed_kernels_go_both_ways(path):
    X, y, data = dataset(path, LABELS[2])
    gram = X @ X.T
    rows = [
        " ".join(f"{j}:{v:.17g}" for j, v in enumerate([i + 1, *r])) for i, r in enumerate(gram)
    ]
    data.write_text("".join(f"{label} {row}\n" for label, row in zip(y, rows, strict=True)))
    run_tool("svm-train", "-t", 4, data, path)
    assert_svm_predict_agrees(read_libsvm_model(path, n_features=len(y)), gram, data, path)
    with pytest.raises(ValueError, match="beyond n_features=5"):
        read_libsvm_model(path, n_features=5)
    model = SVC(kernel="precomputed").fit(gram, y)
    write_libsvm_model(model, path)
    assert_svm_predict_agrees(model, gram, data, path)


@pytest.mark.parametrize("labels", list(itertools.permutations("123")))
def test_tied_votes_and_zero_decisions_follow_the_files_order(path, labels):
    path.write_text(THREE_CLASSES.replace("label 3 1 2", "label " + " ".join(labels)))
    X = np.array(list(itertools.product(np.arange(-2, 2.25, 0.25), repeat=3)))
    write_libsvm(X, np.zeros(len(X)), data := path.with_name("data"))
    expected = svm_predict(data, path)[0]
    model = read_libsvm_model(path)
    assert model.classes_.tolist() == [1, 2, 3]
    decisions = model.set_params(decision_function_shape="ovo").decision_function(X)
    assert np.any(np.abs(np.sign(decisions) @ [1, -1, 1]) == 3), "no row has a tied vote"
    assert np.any(np.abs(decisions) < 1e-15), "no decision is zero"
    save(model, saved := path.with_name("saved"))
    for copy in (model, load(saved), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.predict(X), expected)


def test_a_file_is_written_back_as_it_was(path):
    original = THREE_CLASSES.replace("0.1 0.2 0.3", "0.5 -2 4")
    path.write_text("\ufeff" + original.replace("\n", "\t\r\n\r\n").rstrip(), encoding="utf-8")
    write_libsvm_model(read_libsvm_model(path), path)
    assert path.read_text() == original


@pytest.mark.parametrize(
    ("svm_type", "fields"),
    [
        ("epsilon_svr", "rho 0.5\nprobA 0.25"),
        ("nu_svr", "rho 0.5\nprobA 0"),
        ("one_class", "rho 0.5\nprob_density_marks -5 -4 -3 -2 -1 1 2 3 4 5"),
        ("one_class", "rho inf"),
        ("c_svc", "rho inf\nlabel 1 0\nprobA 0\nprobB 0.5\nnr_sv 1 0"),
        ("c_svc", "rho -inf\nlabel 0 1\nnr_sv 1 0"),
    ],
)
@pytest.mark.filterwarnings("ignore:The `probability` parameter")
def test_every_field_survives_each_way_of_storing_but_not_a_new_fit(path, svm_type, fields):
    original = (
        f"svm_type {svm_type}\nkernel_type linear\nnr_class 2\ntotal_sv 1\n{fields}\nSV\n1 1:1\n"
    )
    model = read_libsvm_model(io.StringIO(original))
    save(model, path)
    theirs = to_sklearn(model)
    copies = [model, load(path), pickle.loads(pickle.dumps(model))]
    if "label 1 0" not in fields:  # scikit-learn's model is the same one, with its labels sorted.
        copies.append(from_sklearn(theirs))
    for copy in copies:
        write_libsvm_model(copy, file := io.StringIO())
        assert file.getvalue() == original
    assert_allclose(theirs.predict(np.eye(1)), model.predict(np.eye(1)))
    for refitted in model.fit(*blobs()), from_sklearn(theirs.fit(*blobs())):
        write_libsvm_model(refitted, path)
        assert ("prob" in path.read_text()) == ("probB" in fields)
        assert "inf" not in path.read_text()


@pytest.mark.parametrize("kernel", [0, 2])
def test_an_infinite_rho_decides_its_pair_in_batches_of_any_size(path, kernel):
    X, _, data = dataset(path, LABELS[2])
    run_tool("svm-train", "-t", kernel, "-w-4", 0, data, path)
    model, expected = read_libsvm_model(path), svm_predict(data, path)[0]
    assert_array_equal(model.predict(X[:1]), expected[:1])
    assert_array_equal(model.predict(np.tile(X, (40, 1))), np.tile(expected, 40))
    assert np.isfinite(model.decision_function(X)).all()


def test_a_model_without_support_vectors_goes_both_ways(path):
    X, y, data = dataset(path, [0, 1])
    model = SVR(epsilon=5).fit(X, y)
    assert len(model.support_) == 0
    write_libsvm_model(model, path)
    assert_svm_predict_agrees(read_libsvm_model(path, n_features=4), X, data, path)


@pytest.mark.parametrize("kernel", [0, 2, 4])
@pytest.mark.parametrize("probability", [0, 1])
def test_a_model_of_one_class_predicts_it_and_goes_both_ways(path, kernel, probability):
    (data := path.with_name("data")).write_text("7 0:1 1:1 2:0.5\n7 0:2 1:0.5 2:1\n")
    run_tool("svm-train", "-t", kernel, "-b", probability, data, path)
    original, model = path.read_text(), read_libsvm_model(path, n_features=2)
    save(model, saved := path.with_name("saved"))
    for copy in (model, load(saved), pickle.loads(pickle.dumps(model))):
        assert copy.predict(np.eye(2)).tolist() == [7, 7]
        assert copy.decision_function(np.eye(2)).tolist() == [[1], [1]]
        assert not probability or copy.predict_proba(np.eye(2)).tolist() == [[1], [1]]
        write_libsvm_model(copy, path)
        assert path.read_text() == original


@pytest.mark.parametrize("kind", [io.StringIO, io.BytesIO])
def test_an_open_file_serves_as_a_path_does(path, kind):
    model = SVC().fit(*blobs())
    write_libsvm_model(model, path)
    write_libsvm_model(model, file := kind())
    assert file.getvalue() == (path.read_text() if kind is io.StringIO else path.read_bytes())
    file.seek(0)
    assert_array_equal(read_libsvm_model(file).dual_coef_.toarray(), model.dual_coef_)
    with pytest.raises(ValueError, match=f"^<{kind.__name__}>: there is no line 'SV'"):
        read_libsvm_model(file)


def test_a_search_is_written_as_its_best_model(path):
    X, y, data = dataset(path, [0, 1])
    write_libsvm_model(model := SVCCV(Cs=[1, 4], gammas=[0.3], cv=2).fit(X, y), path)
    assert_svm_predict_agrees(model, X, data, path)


def test_a_loaded_model_can_be_fitted_again(path):
    path.write_text(THREE_CLASSES)
    X, y = blobs(k=2)
    model = read_libsvm_model(path).set_params(warm_start=True).fit(X, y)
    assert_array_equal(model.predict(X), SVC(kernel="linear").fit(X, y).predict(X))


@pytest.mark.parametrize(
    ("options", "labels", "cause"),
    [
        ({}, ["a", "b", "c"], "only numeric labels"),
        ({}, [0, 1, 2**31], "32-bit integer labels"),
        ({"kernel": "laplacian"}, [0, 1, 2], "no laplacian kernel"),
        ({"kernel": lambda a, b: a @ b.T}, [0, 1, 2], "no callable kernel"),
        ({"break_ties": True}, [0, 1, 2], "break_ties"),
    ],
)
def test_what_the_format_cannot_hold_is_refused(path, options, labels, cause):
    X, y = blobs(k=3)
    model = SVC(**options).fit(X, np.take(labels, y))
    with pytest.raises(ValueError, match=cause):
        write_libsvm_model(model, path)
    assert not path.exists()


def test_only_fitted_kernel_machines_are_written(path):
    with pytest.raises(NotFittedError):
        write_libsvm_model(SVC(), path)
    with pytest.raises(TypeError, match="not a Pipeline"):
        write_libsvm_model(make_pipeline(SVC()).fit(*blobs()), path)
    with pytest.raises(TypeError, match="Convert scikit-learn's by from_sklearn"):
        write_libsvm_model(to_sklearn(SVC().fit(*blobs())), path)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("svm_type c_svc", "+1 1:0.5", "line 1: '+1' is no keyword"),
        ("c_svc", "svc", "line 1: svm_type must be one of c_svc"),
        ("linear", "rbf", "no line 'gamma'"),
        ("linear", "precomputed", "line 2: kernel_type needs support vectors of the form 0:"),
        ("nr_class 3", "nr_class 2000000000", "line 3: nr_class has 2000000000; expected"),
        ("nr_class 3", "nr_class 4096", "line 5: rho has 3 values; expected 8386560"),
        ("total_sv 3", "total_sv 1e18", "line 4: total_sv has 1e+18; expected"),
        ("total_sv 3", "total_sv 2000000000", "line 9: nr_sv does not add up"),
        ("nr_class 3", "nr_class 1", "line 4: total_sv has 3; expected an integer in [0, 0]"),
        ("c_svc", "nu_svr", "line 3: nr_class has 3; expected an integer in [2, 2]"),
        ("-0.25", "nan", "line 5: rho has 'nan', which is not a finite number"),
        ("SV\n", "prob_density_marks 1\nSV\n", "line 10: prob_density_marks has no place in"),
        ("2 2:1", "2 qid:4 2:1", "support vector 2 has a qid"),
        ("label 3 1 2", "label 3 1 3", "line 6: label repeats a label"),
        ("probB 0.1 0.2 0.3\n", "", "no line 'probB'"),
        ("nr_sv 1 1 1", "nr_sv 4 -2 1", "line 9: nr_sv has -2"),
        ("-1 2 2:1\n", "", "line 4: total_sv is 3, but the file has 2"),
        ("-1 2 2:1", "-1 2:1", "line 12: the row starts with 1 numbers, where 2 are needed"),
        (THREE_CLASSES[40:], "", "line 3: 'nr_cla' is no keyword"),
        (THREE_CLASSES, "", "no line 'SV'"),
    ],
)
def test_an_error_gives_file_line_and_cause(path, old, new, cause):
    path.write_text(THREE_CLASSES.replace(old, new))
    with pytest.raises(ValueError, match=re.escape(str(path)) + ".*" + re.escape(cause)):
        read_libsvm_model(path)


def test_a_huge_index_costs_no_memory(path):
    path.write_text(THREE_CLASSES.replace("3:0.5", "2147483647:0.5"))
    row = sp.csr_matrix(([4.0], [2**31 - 2], [0, 1]), shape=(1, 2**31 - 1))

    def decide():
        model = read_libsvm_model(path).set_params(decision_function_shape="ovo")
        return model.decision_function(row)

    assert_allclose(allocates_under(1e8, decide), [[-5, 0.5, 0.75]])


@pytest.mark.parametrize("kernel", ["linear", "polynomial\ndegree 2\ngamma 0.5\ncoef0 1"])
def test_a_mutated_file_is_refused_or_predicts(path, kernel):
    accepted = 0
    for mutant in mutants(THREE_CLASSES.replace("linear", kernel).encode(), 1200):
        path.write_bytes(mutant)
        try:
            model = read_libsvm_model(path)
        except ValueError as error:
            assert str(error).startswith(str(path))
            continue
        rows = sp.eye(3, model.n_features_in_, format="csr") / 1e30
        assert set(model.predict(rows)) <= set(model.classes_)
        assert_allclose(model.predict_proba(rows).sum(axis=1), 1)
        accepted += 1
    assert accepted > 20

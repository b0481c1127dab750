"""SciPy is retiring its sparse matrices, so only a result that is asked to be one is one."""

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn
from fitted_models import CASES, outputs, training_data

import fastsvm
from fastsvm.io import read_libsvm, read_libsvm_model, write_libsvm, write_libsvm_model


@pytest.fixture
def no_matrices(monkeypatch):
    def refuse(self, *arguments, **keywords):
        raise AssertionError(f"built a {type(self).__name__}")

    for form in ("csr", "csc", "coo", "lil", "dia"):
        monkeypatch.setattr(getattr(sp, f"{form}_matrix"), "__init__", refuse)


@pytest.fixture
def arrays_wanted():
    if "sparse_interface" not in sklearn.get_config():
        pytest.skip("this scikit-learn has no sparse_interface")
    with sklearn.config_context(sparse_interface="sparray"):
        yield


def fit_and_use(case, container):
    name, arguments, form = CASES[case]
    model, (X, y) = getattr(fastsvm, name)(**arguments), training_data(case)
    X = X @ X.T if form == "gram" else X
    X = container(X) if model.__sklearn_tags__().input_tags.sparse else X
    assert len(outputs(model.fit(X, y), X)["predict"]) == len(y)


@pytest.mark.parametrize("case", CASES)
def test_a_dense_fit_builds_no_matrix(case, no_matrices):
    fit_and_use(case, np.asarray)


@pytest.mark.parametrize("case", CASES)
def test_nor_does_a_sparse_one_if_arrays_are_wanted(case, no_matrices, arrays_wanted):
    fit_and_use(case, sp.csr_array)


def sparse_results(folder):
    X, y = training_data("svc")
    model = fastsvm.SVC(kernel="linear").fit(sp.csr_array(X), y)
    write_libsvm(X, y, folder / "data")
    write_libsvm_model(model, folder / "model")
    found = [model.support_vectors_, model.dual_coef_, model.coef_, read_libsvm(folder / "data")[0]]
    found += [read_libsvm_model(folder / "model").support_vectors_]
    found += [fastsvm.LinearSVC().fit(X, y).sparsify().coef_]
    assert all(result.indices.dtype == np.int32 for result in found)
    return set(map(type, found))


def test_results_are_matrices_by_default(tmp_path):
    assert sparse_results(tmp_path) == {sp.csr_matrix}


def test_results_follow_the_setting(tmp_path, no_matrices, arrays_wanted):
    assert sparse_results(tmp_path) == {sp.csr_array}

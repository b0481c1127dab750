"""Every container of the same numbers gives the same model, and none is modified."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from kernel_cases import assert_same_function, every_machine, machine, outputs, problem
from kernel_oracle import assert_certified, decision_values
from sklearn.preprocessing import StandardScaler
from support import allocates_under

from fastsvm import SVC
from fastsvm._solvers.kernel.routes import Route


def read_only(X):
    X = X.copy()
    for array in (X.data, X.indices, X.indptr) if sp.issparse(X) else (X,):
        array.flags.writeable = False
    return X


def long_indices(X):
    X = sp.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def unsorted_with_duplicates(X):
    """Store every cell, zeros too, as two halves, with the columns in falling order."""
    n, d = X.shape
    values, columns = np.tile(X[:, ::-1] / 2, 2).ravel(), np.tile(np.arange(d)[::-1], 2 * n)
    return sp.csr_matrix((values, columns, np.arange(n + 1) * 2 * d), shape=X.shape)


def unaligned(X):
    raw = np.zeros(X.nbytes + 1, np.uint8)[1:].view(np.float64).reshape(X.shape)
    raw[:] = X
    return raw


CONTAINERS = {
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(np.repeat(X, 2, axis=0), 3, axis=1)[::2, ::3],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "float32": lambda X: X.astype(np.float32),
    "float16": lambda X: X.astype(np.float16),
    "int8": lambda X: X.astype(np.int8),
    "big-endian": lambda X: X.astype(">f8"),
    "object": lambda X: X.astype(object),
    "unaligned": unaligned,
    "read-only": read_only,
    "lists": np.ndarray.tolist,
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "csr": sp.csr_array,
    "csc": sp.csc_matrix,
    "coo": sp.coo_array,
    "csr float32": lambda X: sp.csr_matrix(X, dtype=np.float32),
    "csr integers": lambda X: sp.csr_matrix(X, dtype=np.int64),
    "csr int64 indices": long_indices,
    "csr unsorted, read-only": lambda X: read_only(unsorted_with_duplicates(X)),
}


@pytest.mark.parametrize("name", ["SVC", "SVR", "OneClassSVM"])
@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.filterwarnings("ignore:X (does not have valid|has) feature names")
def test_every_container_gives_the_same_model(name, container):
    X, y = problem(name)
    X, convert = np.round(4 * X), CONTAINERS[container]
    plain, other = machine(name, tol=1e-9).fit(X, y), machine(name, tol=1e-9).fit(convert(X), y)
    assert_same_function(plain, other, X, atol=1e-7)
    for rows in (X, X[:1]):
        np.testing.assert_allclose(outputs(plain, convert(rows)), outputs(plain, rows), atol=1e-4)
        np.testing.assert_allclose(other.predict(convert(rows)), plain.predict(rows), atol=1e-4)


@pytest.mark.parametrize("route", [Route.AUTO, Route.BLOCKS], ids=lambda route: route.name)
@pytest.mark.parametrize("container", ["fortran", "strided", "reversed", "float32"])
def test_few_long_rows_give_the_optimum_in_any_layout(container, route, force):
    force(route)
    X, y = np.random.default_rng(0).integers(50, 60, (20, 4001)).astype(float), np.arange(20) % 2
    model = SVC().fit(CONTAINERS[container](X), y)
    assert_certified(model, X, y)
    np.testing.assert_array_equal(model.support_vectors_, X[model.support_])


@every_machine
def test_a_memory_map_is_accepted(name, tmp_path):
    X, y = problem(name)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    model = machine(name).fit(mapped, y)
    np.testing.assert_array_equal(model.predict(mapped), machine(name).fit(X, y).predict(X))


@every_machine
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_the_input_is_never_modified(name, kernel):
    X, y = problem(name)
    sparse, weights = unsorted_with_duplicates(X), np.linspace(0.5, 1.5, len(X))
    y = np.zeros(len(X)) if y is None else y

    def contents():
        return np.concatenate([X.ravel(), y, weights, sparse.data, sparse.indices, sparse.indptr])

    before = contents()
    for rows in (X, sparse):
        machine(name, kernel=kernel).fit(rows, y, weights).predict(rows)
    np.testing.assert_array_equal(contents(), before)


@every_machine
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "laplacian"])
def test_wide_sparse_rows_stay_sparse(name, kernel):
    n, d, rng = 200, 2_000_000, np.random.default_rng(0)
    narrow, y = problem(name, n=n, k=2, d=60)
    narrow *= rng.random(narrow.shape) < 0.2
    narrow[5] = 0
    cells, columns = sp.csr_matrix(narrow), np.sort(rng.choice(d, 60, replace=False))
    X = sp.csr_matrix((cells.data, columns[cells.indices], cells.indptr), shape=(n, d))
    model = machine(name, kernel=kernel, gamma=0.05)
    values = allocates_under(n * d * 8 / 20, lambda: outputs(model.fit(X, y), X))
    assert sp.issparse(model.support_vectors_)
    assert_certified(model, narrow, y)
    np.testing.assert_allclose(values, decision_values(model, narrow, y, narrow)[:, 0], atol=1e-9)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly"])
@pytest.mark.parametrize("density", [0.01, 0.3])
def test_columns_unseen_in_training_enter_the_kernel(kernel, density):
    rng = np.random.default_rng(0)
    X, fresh = (rng.normal(size=(n, 600)) * (rng.random((n, 600)) < density) for n in (80, 40))
    X[:, 300:], y = 0, np.arange(80) % 3
    for container in (sp.csr_matrix, np.asarray):
        model = SVC(kernel=kernel).fit(container(X), y)
        expected = decision_values(model, X, y, fresh)
        for rows in (fresh, sp.csr_matrix(fresh)):
            np.testing.assert_allclose(outputs(model, rows), expected, atol=1e-10)


@every_machine
def test_sparse_rows_without_entries_are_predicted(name):
    X, y = problem(name)
    model = machine(name).fit(sp.csr_matrix(X), y)
    empty = sp.csr_matrix((3, X.shape[1]))
    np.testing.assert_allclose(outputs(model, empty), outputs(model, empty.toarray()), atol=1e-12)


@every_machine
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_column_names_are_kept_and_checked(name, frame):
    X, y = problem(name)
    table = frame(dict(zip("abcd", X.T, strict=True)))
    if not hasattr(StandardScaler().fit(table), "feature_names_in_"):
        pytest.skip("this scikit-learn cannot read the column names of this polars")
    model = machine(name).fit(table, y)
    assert model.feature_names_in_.tolist() == list("abcd")
    with pytest.raises(ValueError, match="feature names"):
        model.predict(table[list("dcba")])
    with pytest.warns(UserWarning, match="feature names"):
        model.predict(X[:1])


@every_machine
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid", "laplacian"])
def test_a_row_s_output_does_not_depend_on_its_batch(name, kernel):
    X, y = problem(name, n=300, d=19)
    model = machine(name, kernel=kernel, gamma=0.01).fit(X, y)
    values, labels = outputs(model, X), model.predict(X)
    # A one-class model's free support vectors lie on its boundary, where rounding decides.
    clear = np.abs(values).reshape(300, -1).min(axis=1) > 1e-9
    for size in (1, 2, 5, 17, 65):
        np.testing.assert_allclose(outputs(model, X[:size]), values[:size], rtol=1e-11, atol=1e-10)
        found = model.predict(X[:size])
        np.testing.assert_allclose(found[clear[:size]], labels[:size][clear[:size]], atol=1e-10)

"""Dask DataFrames, and columns of pandas' extension types, which Dask hands over as objects."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from cluster_support import TIGHT, both, chunked
from numpy.testing import assert_allclose, assert_array_equal
from support import blobs

pytestmark = pytest.mark.usefixtures("client")
X, Y = blobs(sep=1)
FRAME = pd.DataFrame(X * [4, 1, 1]).round({0: 0}).astype({0: "Int64", 1: "Float64"})
WEIGHTS = pd.Series(np.arange(60) % 4, dtype="UInt8")


def lazy(values, known=False):
    """Return what a Dask data frame's to_dask_array() does."""
    return chunked(values.to_numpy(object), [25, 0, 35], known)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [(name, "Int64") for name in TIGHT]
    + [("LinearDiscriminantAnalysis", t) for t in ("boolean", "Float64", "string", "category")],
)
def test_extension_types_give_the_local_predictions(name, dtype):
    y = pd.Series(Y).astype(dtype)
    model, local = both(name)
    model.fit(lazy(FRAME), lazy(y), lazy(WEIGHTS))
    local.fit(FRAME, y, WEIGHTS)
    assert_array_equal(model.predict(lazy(FRAME)).compute(), local.predict(FRAME))
    assert_allclose(model.decision_function(FRAME), local.decision_function(FRAME), atol=1e-4)
    expected = pytest.approx(local.score(FRAME, y, WEIGHTS))
    assert model.score(lazy(FRAME), y, WEIGHTS) == expected
    assert model.score(FRAME, lazy(y, True), lazy(WEIGHTS, True)) == expected
    with dask.config.set(scheduler="sync"):
        assert model.score(lazy(FRAME), lazy(y), lazy(WEIGHTS)) == expected


@pytest.mark.parametrize(
    ("argument", "dtype"),
    [(0, "Float64"), (1, "Int64"), (1, "boolean"), (1, "string"), (2, "Int64")],
)
def test_a_missing_value_is_refused_as_nan(argument, dtype):
    data = [FRAME, pd.Series(Y), WEIGHTS]
    data[argument] = data[argument].astype(dtype).shift()
    with pytest.raises(ValueError, match="contains NaN"):
        both("LogisticRegression")[0].fit(*map(lazy, data))


@pytest.mark.parametrize("name", TIGHT)
@pytest.mark.parametrize("labels", ["string", "category", "int64"])
def test_a_frame_from_parquet_gives_the_local_model_with_its_names(name, labels, tmp_path):
    table, columns = (
        FRAME.set_axis(list("abc"), axis=1).assign(y=pd.Series(Y).astype(labels)),
        list("abc"),
    )
    dd.from_pandas(table, npartitions=3).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    frame, table = frame[frame.b > -1], table[table.b > -1]
    model, local = both(name)
    model.fit(frame[columns], frame.y), local.fit(table[columns], table.y)
    assert model.to_local().feature_names_in_.tolist() == columns
    assert_array_equal(model.predict(frame[columns]).compute(), local.predict(table[columns]))
    assert model.score(frame[columns], frame.y) == local.score(table[columns], table.y)
    for call in model.predict, lambda X: model.score(X, frame.y):
        with pytest.raises(ValueError, match="same order"):
            call(frame[columns[::-1]])

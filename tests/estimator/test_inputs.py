"""The quick check of plain arrays, with scikit-learn's validation of lists as its oracle."""

import numpy as np
import pytest
from fitted_models import CASES, fit_case, outputs
from numpy.testing import assert_allclose

from fastsvm._estimator import inputs

UNNAMED = pytest.mark.parametrize("case", [k for k, case in CASES.items() if case[2] == "dense"])


@UNNAMED
@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", ">f8", "i4", "u1", "?"])
def test_a_plain_array_skips_scikit_learn_s_validation(case, dtype, monkeypatch):
    model, X = fit_case(case)
    X = np.abs(X).astype(dtype)
    expected = outputs(model, X.tolist())
    monkeypatch.delattr(inputs, "validate_data")
    for method, values in outputs(model, X).items():
        assert_allclose(values, expected[method], rtol=1e-12, atol=1e-12)


@UNNAMED
@pytest.mark.parametrize("spoil", [lambda X: X * np.nan, lambda X: X + np.inf, lambda X: X[:, :2]])
def test_a_bad_array_gets_the_message_of_a_bad_list(case, spoil):
    model, X = fit_case(case)
    messages = set()
    for rows in (spoil(X), spoil(X).tolist()):
        with pytest.raises(ValueError) as caught:
            model.predict(rows)
        messages.add(str(caught.value))
    assert len(messages) == 1

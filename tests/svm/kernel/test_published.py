"""The svmguide1 figures of the practical guide by Hsu, Chang and Lin."""

import numpy as np
import pytest
from kernel_oracle import assert_certified
from sklearn.preprocessing import MinMaxScaler
from support import public_data

from fastsvm import SVC


@pytest.mark.parametrize(
    ("scaled", "arguments", "percent"),
    [
        (False, {"gamma": "auto"}, 66.925),
        (True, {"gamma": "auto"}, 96.15),
        (True, {"C": 2, "gamma": 2}, 96.875),
    ],
)
def test_the_guide_s_accuracy_is_reproduced(scaled, arguments, percent):
    X, y, X_test, y_test = public_data("svmguide1")
    if scaled:
        scaler = MinMaxScaler((-1, 1)).fit(X)
        X, X_test = scaler.transform(X), scaler.transform(X_test)
    model = SVC(**arguments).fit(X, y)
    assert_certified(model, X, y)
    # Two fits that both meet tol may differ on a row that is within tol of the boundary. The
    # guide's 96.15% rests on one: at a tighter tol, LIBSVM gives 96.125%.
    margins = model.decision_function(X_test) * np.where(y_test == 1, 1, -1)
    surely_right, perhaps_right = np.sum(margins > model.tol), np.sum(margins > -model.tol)
    assert surely_right <= round(percent / 100 * len(y_test)) <= perhaps_right
    assert perhaps_right - surely_right <= 1
    assert model.score(X_test, y_test) == np.mean(margins > 0)

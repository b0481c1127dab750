"""The slack of each row, against the primal objectives that sum it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import blobs

from fastsvm import SVC, LinearSVC, NuSVC


@pytest.mark.parametrize("k", [2, 4])
def test_a_kernel_machine_s_slacks_close_the_duality_gap(k):
    X, y = blobs(80, k, sep=1)
    y = np.array(list("dcba"))[y]
    model = SVC(C=3, tol=1e-10).fit(X, y)
    slack = model.slack(X, y)
    assert slack.shape == ((80,) if k == 2 else (80, 6))
    assert_allclose(model.margin_**-2 / 2 + 3 * slack.sum(axis=0), -model.objective_)
    assert k == 2 or not slack[y > "b", 0].any()


@pytest.mark.parametrize(("k", "scheme"), [(2, "ovr"), (3, "ovr"), (3, "crammer_singer")])
def test_a_linear_machine_s_slacks_give_its_objective(k, scheme):
    X, y = blobs(80, k, sep=1)
    model = LinearSVC(loss="hinge", multi_class=scheme).fit(X, y)
    penalty = ((model.coef_**2).sum(axis=1) + model.intercept_**2) / 2
    penalty = penalty if scheme == "ovr" else penalty.sum()
    assert_allclose(penalty + model.slack(X, y).sum(axis=0), model.objective_)


@pytest.mark.parametrize("model", [NuSVC(), LinearSVC()])
def test_labels_that_do_not_fit_are_refused(model):
    X, y = blobs()
    model.fit(X, y)
    with pytest.raises(ValueError, match="label 2, which is not among"):
        model.slack(X, y + 1)
    with pytest.raises(ValueError, match="60 rows, but y has 59"):
        model.slack(X, y[1:])

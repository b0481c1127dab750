"""SVC and SVR through the origin."""

import numpy as np
import pytest
import scipy.sparse as sp
from kernel_cases import machine, outputs, problem
from kernel_oracle import assert_certified
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning
from support import blobs

from fastsvm import SVC, SVR, LinearSVC, LinearSVR, io

both = pytest.mark.parametrize("name", ["SVC", "SVR"])


@both
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "laplacian"])
@pytest.mark.parametrize(("n", "form"), [(90, np.asarray), (900, sp.csr_matrix)])
def test_the_fit_is_certified_and_its_sum_is_free(name, kernel, n, form):
    X, y = problem(name, n)
    weights = np.arange(n) % 4
    model = machine(name, kernel=kernel, fit_intercept=False).fit(form(X + 1), y, weights)
    assert_certified(model, X + 1, y, weights)
    assert not model.intercept_.any()
    assert abs(model.dual_coef_.sum()) > 1e-3


@both
@pytest.mark.parametrize("arguments", [{"gamma": 300}, {"kernel": "linear"}])
def test_so_is_a_narrow_or_a_tall_linear_one(name, arguments):
    X, y = problem(name, 6000, 2)
    assert_certified(machine(name, fit_intercept=False, **arguments).fit(X, y), X, y)


def test_a_linear_kernel_gives_the_linear_svms():
    X, y = blobs(200, sep=1)
    options = {"fit_intercept": False, "tol": 1e-10}
    for kernel, linear in (SVC(), LinearSVC(loss="hinge")), (SVR(), LinearSVR(epsilon=0.1)):
        kernel.set_params(kernel="linear", **options).fit(X + 3, y)
        assert_allclose(
            kernel.coef_.ravel(),
            linear.set_params(**options).fit(X + 3, y).coef_.ravel(),
            atol=1e-5,
        )


def test_the_hard_margin_is_that_about_the_origin():
    model = SVC(kernel="linear", C=np.inf, fit_intercept=False, tol=1e-9)
    model.fit([[1, 1e-3], [1, -1e-3], [5, 9]], [1, 0, 1])
    assert_allclose(model.coef_, [[0, 1e3]], atol=1e-4)
    assert_allclose(model.margin_, 1e-3)
    X, y = blobs(150, k=3, sep=1)
    assert_certified(SVC(C=np.inf, gamma=1, fit_intercept=False).fit(X, y), X, y)


@pytest.mark.parametrize("data", [([[1], [2]], [0, 1]), ([[0], [0]], [0, 1]), blobs(600, sep=1)])
def test_classes_that_no_plane_through_the_origin_parts_have_none(data):
    with pytest.raises(ValueError, match="no margin about the origin"):
        SVC(kernel="linear", C=np.inf, fit_intercept=False).fit(*data)


@pytest.mark.parametrize(
    "arguments", [{"max_iter": 5}, {"max_time": 1e-9}, {"C": np.inf, "max_iter": 5}]
)
def test_an_early_stop_leaves_no_intercept_and_a_warm_start_goes_on(arguments):
    X, y = problem("SVC", 600)
    with pytest.warns(ConvergenceWarning):
        model = SVC(fit_intercept=False, warm_start=True, **arguments).fit(X, y)
    assert not model.intercept_.any()
    assert_certified(model.set_params(C=2, max_iter=-1, max_time=None).fit(X, y), X, y)
    assert_certified(model.set_params(fit_intercept=True).fit(X, y), X, y)


@both
def test_every_export_keeps_the_function(name, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    X, y = problem(name, k=2)
    model = machine(name, fit_intercept=False).fit(X, y)
    for write, read in (io.save, io.load), (io.write_libsvm_model, io.read_libsvm_model):
        write(model, tmp_path / "model")
        assert_allclose(outputs(read(tmp_path / "model"), X), outputs(model, X), atol=1e-9)
    session = runtime.InferenceSession(io.to_onnx(model, X).SerializeToString())
    exported = session.run(None, {session.get_inputs()[0].name: X})[0]
    assert_allclose(exported.ravel(), model.predict(X), atol=1e-9)

"""Under the patch scikit-learn's classes run through fastsvm, and keep their meaning."""

import logging
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC, LinearSVC, NuSVC
from support import blobs, run_python

from fastsvm import patch_sklearn, unpatch_sklearn
from fastsvm._solvers.kernel.expansion import Expansion
from fastsvm.interop import _patch, _predictions
from fastsvm.interop._namesakes import NAMESAKES

X, y = blobs(k=3, sep=1.0)


def is_patched():
    return hasattr(SVC().fit(X, y), "converged_")


@pytest.mark.parametrize("kind", [pair.theirs for pair in NAMESAKES])
def test_a_patched_fit_is_ours_and_its_model_is_genuine(kind, caplog):
    with patch_sklearn(), caplog.at_level(logging.DEBUG, "fastsvm"):
        model = kind().fit(X, y)
        predicted = model.predict(X)
    assert caplog.messages == [f"{kind.__name__}.fit ran in fastsvm"]
    assert hasattr(model, "priors") or model.optimality_gap_.max() <= model.tol
    assert b"fastsvm" not in pickle.dumps(model)
    np.testing.assert_allclose(model.predict(X), predicted, atol=1e-8)


@pytest.mark.parametrize("kind", [SVC, NuSVC])
def test_weights_keep_scikit_learn_s_meaning(kind):
    model, weights = kind(class_weight="balanced", tol=1e-7), 1.0 + 2 * (X[:, 0] > 1)
    expected = clone(model).fit(X[:50], y[:50], weights[:50]).decision_function(X)
    with patch_sklearn():
        assert model.fit(X[:50], y[:50], weights[:50]).converged_
        np.testing.assert_allclose(model.decision_function(X), expected, atol=1e-4)


def test_a_refused_input_goes_to_scikit_learn_and_loses_the_certificate(caplog):
    with patch_sklearn(), caplog.at_level(logging.INFO, "fastsvm"):
        model = SVC().fit(X, y).fit(X, y, np.r_[-1, np.ones(59)])
    assert "must not be negative" in caplog.text and not hasattr(model, "converged_")


def test_an_early_stop_is_scikit_learn_s_own():
    with patch_sklearn(), pytest.warns(ConvergenceWarning, match="lbfgs"):
        assert not hasattr(LogisticRegression(max_iter=1).fit(X, y), "converged_")


def test_a_block_restores_the_state_before_it():
    assert not is_patched()
    patch_sklearn()
    with patch_sklearn():
        pass
    still = is_patched()
    unpatch_sklearn()
    assert still and not is_patched()


def test_a_release_that_fails_the_self_check_is_left_alone(monkeypatch):
    _patch._self_check.cache_clear()
    monkeypatch.setattr("fastsvm.interop._namesakes.orientation", lambda k: 1.0)
    with pytest.warns(RuntimeWarning, match="left unpatched"), patch_sklearn():
        assert not is_patched()


def test_a_library_that_wrapped_the_patch_keeps_its_wrapper(monkeypatch):
    original, calls = LinearSVC.fit, []
    monkeypatch.setattr(LinearSVC, "fit", original)  # Restores it at the end.
    with patch_sklearn():
        hooked = LinearSVC.fit
        LinearSVC.fit = lambda *arguments: calls.append(1) or hooked(*arguments)
    assert not hasattr(LinearSVC().fit(X, y), "converged_") and calls == [1]


def test_patching_leaves_warnings_and_the_random_stream_alone():
    program = """
        import warnings, numpy as np, fastsvm.interop
        from sklearn.utils import check_random_state
        swap = warnings.catch_warnings.__enter__
        def watched(self):
            assert not sys._getframe(1).f_globals["__name__"].startswith("fastsvm.interop")
            return swap(self)
        warnings.catch_warnings.__enter__ = watched
        warnings.simplefilter("error")
        check_random_state(None).seed(0)
        fastsvm.patch_sklearn()
        print(check_random_state(None).rand() == np.random.RandomState(0).rand())
    """
    assert run_python(program) == "True\n"


def test_workers_are_joblib_s_own_processes_and_are_patched_while_the_parent_is():
    program = """
        import os, fastsvm
        from sklearn.model_selection import cross_val_score
        from sklearn.svm import SVC
        from support import blobs
        def report(model, *_):
            return os.getpid() * (1 if hasattr(model, "converged_") else -1)
        def places():
            return cross_val_score(SVC(), *blobs(n=3000), cv=2, n_jobs=2, scoring=report)
        with fastsvm.patch_sklearn():
            during = places()
        print(during.min() > 0, os.getpid() in during, places().max() < 0)
    """
    assert run_python(program) == "True False True\n"


def test_a_notebook_loads_and_unloads_the_patch():
    program = """
        from IPython.core.interactiveshell import InteractiveShell
        from sklearn.svm import SVC
        shell = InteractiveShell(ipython_dir=".")
        for magic in "load_ext", "reload_ext", "unload_ext":
            shell.run_cell(f"%{magic} fastsvm").raise_error()
            print(hasattr(SVC().fit([[0], [1]], [0, 1]), "converged_"))
    """
    assert run_python(program).split() == ["True", "True", "False"]


@pytest.mark.parametrize(
    ("kind", "name"),
    [(LogisticRegression, "coef_"), (LinearSVC, "intercept_"), (LDA, "coef_"), (SVC, "_probA")],
)
def test_a_subclass_that_stores_an_attribute_itself_runs_scikit_learn_s_code(kind, name):
    stored = property(lambda self: self.kept, lambda self, value: setattr(self, "kept", value))
    subclass = type("Subclass", (kind,), {name: stored})
    expected = kind().fit(X, y).decision_function(X)
    with patch_sklearn():
        np.testing.assert_allclose(subclass().fit(X, y).decision_function(X), expected, atol=1e-12)


def test_a_subclass_s_own_solver_runs():
    class Shifting:
        def _solve_svd(self, X, y):
            super()._solve_svd(X + 1, y)

    class Shifted(Shifting, LDA):
        pass

    with patch_sklearn():
        np.testing.assert_allclose(Shifted().fit(X, y).means_, LDA().fit(X, y).means_ + 1)


def test_a_subclass_s_own_step_in_prediction_runs():
    class Mirrored(SVC):
        def _compute_kernel(self, X):
            return -X

    rows, labels = blobs(n=600, sep=0.5)
    expected = Mirrored().fit(rows, labels).predict(rows)
    with patch_sklearn():
        np.testing.assert_array_equal(Mirrored().fit(rows, labels).predict(rows), expected)


def test_a_subclass_that_only_adds_is_patched():
    class Counted(SVC):
        def fit(self, X, y):
            self.rows_ = self._count(X)
            return super().fit(X, y)

        def _count(self, X):
            return len(X)

    with patch_sklearn():
        model = Counted().fit(X, y)
    assert model.converged_ and model.rows_ == len(X)


def test_classes_that_another_accelerator_put_under_the_public_names_are_left_to_it():
    program = """
        import sklearn.linear_model, sklearn.svm
        from support import blobs
        own = {}
        for module, name in (sklearn.svm, "SVC"), (sklearn.linear_model, "LogisticRegression"):
            own[name] = getattr(module, name)
            setattr(module, name, type(name, (own[name],), {"fit": lambda *_: "theirs"}))
        import fastsvm
        fastsvm.patch_sklearn()
        for name, kind in own.items():
            assert type(fastsvm.to_sklearn(getattr(fastsvm, name)().fit(*blobs()))) is kind
            assert fastsvm.from_sklearn(kind().fit(*blobs())).score(*blobs()) > 0.8
            assert kind().fit(*blobs()).converged_
        print(sklearn.svm.SVC().fit(*blobs()))
    """
    assert run_python(program) == "theirs\n"


@pytest.mark.parametrize("container", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize(("kernel", "k"), [("linear", 2), ("linear", 7), ("rbf", 4), ("poly", 3)])
@pytest.mark.filterwarnings("ignore:The `probability` parameter")
def test_predictions_are_libsvm_s_in_a_batch_of_any_size(kernel, k, container, caplog):
    rows, labels = blobs(n=1500, k=k, sep=0.5)
    rows = container(rows)
    model = SVC(kernel=kernel, probability=True).fit(rows[:300], labels[:300])
    for method in model.predict, model.decision_function, model.predict_proba:
        expected = method(rows)
        with patch_sklearn(), caplog.at_level(logging.INFO, "fastsvm"):
            for size in 1, 40, 1500:
                np.testing.assert_allclose(method(rows[:size]), expected[:size], atol=1e-9)
    assert not caplog.messages


def test_a_callable_kernel_takes_items_of_any_kind():
    def kernel(some, others):
        return np.outer([len(word) for word in some], [len(word) for word in others])

    with patch_sklearn():
        model = SVC(kernel=kernel).fit(["a", "to", "seven", "eleven"], [0, 0, 1, 1])
        assert model.converged_ and model.predict(["I", "thirteen"]).tolist() == [0, 1]


def test_a_few_rows_pay_for_no_set_up(monkeypatch):
    rows, labels = blobs(n=1000, k=50, sep=0.1)
    with patch_sklearn():
        model = SVC(kernel="linear").fit(rows, labels)
        monkeypatch.setattr(Expansion, "weight_vectors", None)
        model.predict(rows[:50])
        monkeypatch.setattr(_predictions, "libsvm_expansion", None)
        model.predict(rows[:1])
        with pytest.raises(TypeError, match="not callable"):  # Large batches do come here.
            model.predict(rows)


NO_FIRST_CLASS, UNEVEN = {"sample_weight": 1.0 * (y > 0)}, {"sample_weight": 1.0 + (X[:, 0] > 1)}


@pytest.mark.parametrize(
    ("model", "options", "reason"),
    [
        (LinearSVC(random_state=0), NO_FIRST_CLASS, "a class has no weight"),
        (LogisticRegression(class_weight={0: 0}), {}, "a class has no weight"),
        (LogisticRegression(class_weight="balanced"), UNEVEN, "'balanced' beside sample_weight"),
        (LDA("lsqr", "auto"), {}, "only solver='svd'"),
        (LDA(priors=[0.2, 0.3, 0.5], store_covariance=True), {}, "these priors"),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_a_problem_that_would_differ_gets_scikit_learn_s_own_result(model, options, reason, caplog):
    expected = clone(model).fit(X, y, **options).decision_function(X)
    with patch_sklearn(), caplog.at_level(logging.INFO, "fastsvm"):
        fitted = clone(model).fit(X, y, **options)
    assert reason in caplog.text
    np.testing.assert_array_equal(fitted.decision_function(X), expected)

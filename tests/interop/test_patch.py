"""Under the patch scikit-learn's classes run through fastsvm, and keep their meaning."""

import logging
import os
import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC, NuSVC
from support import blobs, run_python

from fastsvm import patch_sklearn, unpatch_sklearn
from fastsvm.interop import _patch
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


def test_large_kernel_folds_stay_in_the_process_unless_they_run_the_users_code():
    rows, labels = blobs(n=3000)

    def places(model):
        return cross_val_score(model, rows, labels, cv=2, n_jobs=2, scoring=lambda *_: os.getpid())

    with patch_sklearn():
        assert set(places(make_pipeline(StandardScaler(), SVC()))) == {os.getpid()}
        assert os.getpid() not in places(make_pipeline(FunctionTransformer(lambda x: x), SVC()))


def test_a_script_is_patched_in_its_workers_until_it_unpatches():
    script = """
import sys, fastsvm
from joblib import Parallel, delayed
from sklearn.svm import SVC
def fit():
    return hasattr(SVC().fit([[0], [1]], [0, 1]), "converged_")
print(__name__, sys.argv[1:], Parallel(2)(delayed(fit)() for _ in range(2)))
fastsvm.unpatch_sklearn()
print(Parallel(2)(delayed(fit)() for _ in range(2)))
"""
    program = f"""
        import pathlib, fastsvm.cli
        pathlib.Path("script.py").write_text({script!r})
        fastsvm.cli.main(["run", "script.py", "-v", "--", "x"])
    """
    assert run_python(program) == "__main__ ['-v', '--', 'x'] [True, True]\n[False, False]\n"

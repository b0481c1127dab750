"""A pickle opens if it could be used, and a damaged one raises before anything trusts it."""

import copy
import pickle
import re

import joblib
import numpy as np
import pytest
import scipy.sparse as sp
from fitted_models import CASES, fit_case, outputs, with_callable_kernel, with_tie_order
from numpy.testing import assert_array_equal, assert_equal
from sklearn.base import clone
from support import blobs

import fastsvm
from fastsvm import SVC, LinearSVC, LogisticRegression


def reloaded(model):
    return pickle.loads(pickle.dumps(model, protocol=5))  # Earlier ones mend the byte order.


def sparsified():
    model, X = fit_case("logistic-binary")
    return model.sparsify(), sp.csr_array(X)


def with_sparse_items():
    X, y = blobs(30)
    return SVC(kernel=sparse_product).fit(sp.csr_array(X), y), sp.csr_array(X)


def sparse_product(X, Z):
    return X @ Z.T


OTHERS = {
    f.__name__: f for f in (with_callable_kernel, with_sparse_items, with_tie_order, sparsified)
}


def build(case):
    return OTHERS[case]() if case in OTHERS else fit_case(case)


def parts(owner):
    """Yield the holder and the name of each fitted array or number, at any depth."""
    for name, value in vars(owner).items():
        if name == "_support_items":  # Only the user's kernel knows what these must be.
            continue
        if sp.issparse(value) or isinstance(value, SVC):
            yield from parts(value)
        fitted = sp.issparse(owner) or "_" in (name[0], name[-1])
        if fitted and (isinstance(value, np.ndarray | int | tuple) or sp.issparse(value)):
            yield owner, name


def damaged(value, rng):
    if sp.issparse(value):
        return [value.T, value.tocsc(), value.tocoo(), value[:, :-1], value[:-1]][rng.integers(5)]
    wild = rng.choice([-1, -(2**30), 2**30, 2**31 - 1, 0, 3])
    if not isinstance(value, np.ndarray):
        return (*value[:-1], int(wild)) if isinstance(value, tuple) else int(wild)
    options = [value[:-1], value[..., :-1], value[None], value.T, np.concatenate([value, value])]
    if value.dtype.kind in "fi" and value.size:
        options += [value.astype(kind) for kind in ("f2", "i2", "i8", "u4", "c16", "O", "U9")]
        options.append(value.view(value.dtype.newbyteorder()))
        for _ in range(8):
            options.append(value.copy())
            options[-1].flat[rng.integers(value.size)] = wild
    return options[rng.integers(len(options))]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("case", [*CASES, *OTHERS])
def test_a_damaged_pickle_is_refused_or_predicts(case):
    (model, X), rng, refused = build(case), np.random.default_rng(0), 0
    places = list(parts(model))
    for _ in range(150):
        owner, name = places[rng.integers(len(places))]
        sound = vars(owner)[name]
        vars(owner)[name] = damaged(sound, rng)
        stored = pickle.dumps(model, protocol=5)
        vars(owner)[name] = sound
        try:
            loaded = pickle.loads(stored)
        except ValueError:
            refused += 1
            continue
        if loaded.n_features_in_ != model.n_features_in_:
            # Supplied kernel values leave no array to compare it with, but the rows.
            assert not len(loaded.support_vectors_)
            with pytest.raises(ValueError, match="features"):
                loaded.predict(X)
            continue
        try:
            assert [len(loaded.predict(rows)) for rows in (X, X[:1])] == [X.shape[0], 1], name
        except ValueError as error:  # A huge value leaves a consistent model.
            assert re.search("overflows|too large", str(error)), name
    assert 10 < refused < 150


@pytest.mark.parametrize("part", ["indices", "indptr"])
@pytest.mark.parametrize(
    ("case", "name"),
    [
        ("svr", "support_vectors_"),
        ("svr", "dual_coef_"),
        ("svc-linear", "_coef"),
        ("sparsified", "coef_"),
        ("with_sparse_items", "_support_items"),
    ],
)
def test_an_index_out_of_bounds_is_refused_by_every_loader(case, name, part, tmp_path):
    model, _ = build(case)
    getattr(getattr(model, name), part)[1] = 2**30
    joblib.dump(model, tmp_path / "model")
    with pytest.raises(ValueError, match="corrupt"):
        joblib.load(tmp_path / "model", mmap_mode="r")
    with pytest.raises(ValueError, match="corrupt"):
        reloaded(model)
    assert getattr(copy.copy(model), name) is getattr(model, name)  # A copy looks at nothing.


@pytest.mark.parametrize(("form", "part"), [("csc", "indices"), ("coo", "col"), ("bsr", "indices")])
def test_so_is_one_in_another_sparse_format(form, part):
    model, X = sparsified()
    model.coef_ = model.coef_.asformat(form)
    assert_array_equal(reloaded(model).predict(X), model.predict(X))
    getattr(model.coef_, part)[0] = 2**30
    with pytest.raises(ValueError, match=r"ind(ex|ices)"):
        reloaded(model)


def test_scipys_stored_findings_are_not_trusted():
    model, _ = fit_case("svr")
    assert model.support_vectors_.has_canonical_format
    model.support_vectors_.indices[:] = 0
    with pytest.raises(ValueError, match="sorted and distinct"):
        reloaded(model)


def test_a_generator_beyond_its_key_is_refused():
    generator = np.random.RandomState(0)
    try:
        generator.set_state(("MT19937", generator.get_state()[1], 2**30))
    except ValueError:
        pytest.skip("this NumPy refuses such a generator itself")
    with pytest.raises(ValueError, match="RandomState is corrupt"):
        reloaded(SVC(random_state=generator))


@pytest.mark.parametrize("case", [*CASES, *OTHERS])
def test_a_model_opens_unfitted_memory_mapped_and_in_the_other_byte_order(case, tmp_path):
    model, X = build(case)
    expected = outputs(model, X)
    assert repr(reloaded(clone(model))) == repr(model)
    joblib.dump(model, tmp_path / "model")
    mapped = joblib.load(tmp_path / "model", mmap_mode="r")
    assert any(isinstance(vars(owner)[name], np.memmap) for owner, name in parts(mapped))
    assert_equal(outputs(mapped, X), expected)
    for owner, name in list(parts(model)):
        if isinstance(value := vars(owner)[name], np.ndarray):
            vars(owner)[name] = value.astype(value.dtype.newbyteorder())
    assert_equal(outputs(reloaded(model), X), expected)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("stop", [{"max_iter": 1}, {"max_time": 1e-9}])
@pytest.mark.parametrize("case", [case for case in CASES if case[:3] not in ("lda", "qda", "lea")])
def test_a_model_that_stopped_early_opens(case, stop, monkeypatch):
    estimator, arguments, form = CASES[case]
    monkeypatch.setitem(CASES, case, (estimator, arguments | stop, form))
    model, X = fit_case(case)
    assert_equal(outputs(reloaded(model), X), outputs(model, X))


@pytest.mark.parametrize("name", ["LinearDiscriminantAnalysis", "QuadraticDiscriminantAnalysis"])
def test_so_does_one_that_has_too_few_rows_yet(name):
    X, y = blobs()
    model = getattr(fastsvm, name)().partial_fit(X[:1], y[:1], [0, 1])
    later = [each.partial_fit(X, y).predict_proba(X) for each in (reloaded(model), model)]
    assert_array_equal(*later)


@pytest.mark.parametrize("kind", [LogisticRegression, LinearSVC, fastsvm.LinearSVR])
@pytest.mark.parametrize(
    ("coef", "intercept", "classes"),
    [
        (np.float32([[1, 2, 3]]), [1], np.array(["a", "b"])),
        (np.array([1, 2, 3]), 0, np.arange(2)),
        (np.eye(3)[:2], np.float32([0, -np.inf]), np.arange(2)),
        (np.eye(3), np.zeros(1), np.arange(3)),
        (np.eye(3), np.ones((1, 3)), None),
        ([[1, 2, 3]], [0.5], [0, 1]),
        (np.eye(3), None, None),
    ],
)
def test_a_linear_model_made_by_hand_opens(kind, coef, intercept, classes):
    model, given = kind(), {"coef_": coef, "intercept_": intercept, "classes_": classes}
    vars(model).update({name: value for name, value in given.items() if value is not None})
    assert_equal(vars(reloaded(model)), vars(model))


@pytest.mark.parametrize(
    ("case", "name", "change"),
    [
        ("nusvr", "intercept_", lambda v: 2),
        ("svc-linear", "intercept_", lambda v: [1, 2, 3]),
        ("svc-precomputed", "dual_coef_", np.float32),
        ("svc-ties", "support_vectors_", np.float32),
        ("svc-ties", "n_features_in_", None),
        ("svccv", "classes_", lambda v: np.arange(3)),
        ("svccv", "cv_results_", None),
        ("lda", "coef_", np.float32),
        ("qda", "score", lambda v: 0.9),
    ],
)
def test_so_does_a_fitted_model_edited_by_hand(case, name, change):
    model, X = fit_case(case)
    if change is None:
        delattr(model, name)
    else:
        setattr(model, name, change(getattr(model, name)))
    assert_equal(outputs(reloaded(model), X), outputs(model, X))


class Graded(LogisticRegression):
    """Has three labels for one score."""

    def fit(self, X, y):
        super().fit(X, y > 0)
        self.classes_, self.notes_ = np.unique(y), sp.eye_array(2)
        return self

    def predict(self, X):
        return self.classes_[np.digitize(self.decision_function(X), [0, 5])]


def test_a_subclass_may_have_its_own_attributes_and_labels_but_no_corrupt_matrix():
    X, y = blobs(k=3)
    model = Graded().fit(X, y).sparsify()
    assert_array_equal(reloaded(model).predict(X), model.predict(X))
    model.coef_.indices[0] = -1
    with pytest.raises(ValueError, match="corrupt"):
        reloaded(model)

"""fastsvm's models inside scikit-learn's wrappers, and after its steps."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from support import blobs

import fastsvm
from fastsvm import SVC, SVR, LinearSVC, LinearSVR, LogisticRegression
from fastsvm.io import register_onnx_converters, to_onnx

onnxruntime = pytest.importorskip("onnxruntime")
skl2onnx = pytest.importorskip("skl2onnx", exc_type=ImportError)


def calibrated(model):
    return CalibratedClassifierCV(model, cv=2)


def scaled(model):
    return make_pipeline(StandardScaler(), model)


WRAPPED = {
    "calibrated logistic": calibrated(LogisticRegression()),
    "calibrated SVC": calibrated(SVC()),
    "calibrated SVC with probabilities": calibrated(SVC(probability=True)),
    "calibrated QDA": calibrated(fastsvm.QuadraticDiscriminantAnalysis()),
    "calibrated SVCCV": calibrated(fastsvm.SVCCV(Cs=[1], gammas=[0.5], cv=2)),
    "calibrated pipeline": calibrated(scaled(LogisticRegression())),
    "calibrated projection": calibrated(make_pipeline(fastsvm.LinearDiscriminantAnalysis(), SVC())),
    "calibrated search": calibrated(GridSearchCV(LogisticRegression(), {"C": [1]}, cv=2)),
    "search": GridSearchCV(SVC(), {"C": [1]}, cv=2),
    "searched pipeline": GridSearchCV(scaled(SVC()), {"svc__C": [1]}, cv=2),
    "rest, scores": OneVsRestClassifier(LinearSVC()),
    "rest, pipeline": OneVsRestClassifier(scaled(SVC())),
    "rest, probabilities": OneVsRestClassifier(LogisticRegression()),
    "bagging": ensemble.BaggingClassifier(LogisticRegression(), 3, random_state=0),
    "voting": ensemble.VotingClassifier(
        [("a", LogisticRegression()), ("b", SVC(probability=True))],
        voting="soft",
        flatten_transform=False,
    ),
    "stacking": ensemble.StackingClassifier(
        [("a", LogisticRegression()), ("b", SVC())], LogisticRegression(), cv=2
    ),
}


def run(graph, X):
    return onnxruntime.InferenceSession(graph.SerializeToString()).run(None, {"X": X})


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize("name", WRAPPED)
def test_a_wrapper_keeps_its_labels_and_probabilities(name, k):
    X, y = blobs(90, k=k, sep=1)
    X, model = X.astype(np.float32), WRAPPED[name]
    model.fit(X, np.array(["a", "b", "c"])[y])
    label, values = run(to_onnx(model, X[:1]), X)
    assert_array_equal(label.ravel(), model.predict(X))
    if hasattr(model, "predict_proba"):
        assert_allclose(values, model.predict_proba(X), atol=1e-5)
    else:
        scores = model.decision_function(X).reshape(len(X), -1)
        assert_allclose(values[:, -scores.shape[1] :], scores, atol=1e-5)


@pytest.mark.parametrize(
    "model", [calibrated(LogisticRegression()), OneVsOneClassifier(LinearSVC())]
)
def test_skl2onnx_alone_gets_a_wrappers_labels(model):
    X, y = blobs(90, k=3, sep=1)
    X = X.astype(np.float32)
    register_onnx_converters()
    graph = skl2onnx.to_onnx(model.fit(X, y), X, options={id(model): {"zipmap": False}})
    assert_array_equal(run(graph, X)[0].ravel(), model.predict(X))


def test_raw_scores_of_a_bare_model_are_its_decisions():
    X, y = blobs()
    model = LogisticRegression().fit(X, y)
    register_onnx_converters()
    graph = skl2onnx.to_onnx(model, X, options={"raw_scores": True})
    assert_allclose(run(graph, X)[1], model.decision_function(X)[:, None])


def test_regressors_in_an_ensemble():
    X, y = blobs()
    model = ensemble.VotingRegressor([("a", SVR()), ("b", LinearSVR())]).fit(X, y)
    assert_allclose(run(to_onnx(model, X[:1]), X)[0].ravel(), model.predict(X), atol=1e-6)


def test_a_pipeline_of_texts():
    texts = ["A good film", "bad, bad film", "Très good: a joy", "it is a bad plot"] * 3
    model = make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), LinearSVC()).fit(texts, [1, 0] * 6)
    label, scores = run(to_onnx(model, texts[:1]), np.array(texts, object)[:, None])
    assert_array_equal(label, model.predict(texts))
    assert_allclose(scores.ravel(), model.decision_function(texts), atol=1e-5)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-9)])
@pytest.mark.parametrize("mark", [np.nan, -1])
@pytest.mark.filterwarnings("ignore:Skipping features")
def test_missing_cells_are_filled(mark, dtype, tolerance):
    X, y = blobs()
    X = X.astype(dtype)
    X[1::7, 1] = X[:, 2] = mark
    model = make_pipeline(SimpleImputer(missing_values=mark), SVC()).fit(X, y)
    scores = run(to_onnx(model, X[:1]), X)[1]
    assert_allclose(scores.ravel(), model.decision_function(X), atol=tolerance)


def test_a_step_without_a_converter_is_named():
    X, y = blobs()
    model = make_pipeline(StandardScaler(), FunctionTransformer(np.tanh), SVC()).fit(X, y)
    with pytest.raises(ValueError, match="step FunctionTransformer"):
        to_onnx(model, X)


def test_a_linear_kernel_with_more_pairs_than_support_vectors():
    X, y = blobs(24, k=12, d=30)
    model = SVC(kernel="linear").fit(X, y)
    assert len(model.intercept_) > len(model.support_)
    assert_allclose(run(to_onnx(model, X[:1]), X)[1], model.decision_function(X), atol=1e-9)

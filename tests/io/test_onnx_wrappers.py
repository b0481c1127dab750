"""fastsvm's models inside scikit-learn's wrappers, and after its steps."""

import re

import numpy as np
import onnx_rows as rows
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import calibration, ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, RobustScaler, StandardScaler
from support import blobs

import fastsvm
from fastsvm import SVC, SVR, LinearSVC, LinearSVR, LogisticRegression
from fastsvm.io import to_onnx

onnxruntime = pytest.importorskip("onnxruntime")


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


def through_skl2onnx(model, sample):
    options = {"zipmap": False}
    if isinstance(model, OneVsRestClassifier) and not hasattr(model, "predict_proba"):
        options["raw_scores"] = True
    return rows.registered_skl2onnx().to_onnx(
        model, sample, options={id(model): options}, target_opset=18
    )


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize("name", WRAPPED)
@pytest.mark.parametrize("export", [to_onnx, through_skl2onnx])
def test_a_wrapper_keeps_its_labels_and_probabilities(export, name, k):
    X, y = blobs(90, k=k, sep=1)
    X, model = X.astype(np.float32), WRAPPED[name]
    model.fit(X, np.array(["a", "b", "c"])[y])
    label, values = run(export(model, X[:1]), X)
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
    skl2onnx = rows.registered_skl2onnx()
    graph = skl2onnx.to_onnx(model.fit(X, y), X, options={id(model): {"zipmap": False}})
    assert_array_equal(run(graph, X)[0].ravel(), model.predict(X))


def test_raw_scores_of_a_bare_model_are_its_decisions():
    X, y = blobs()
    model = LogisticRegression().fit(X, y)
    skl2onnx = rows.registered_skl2onnx()
    graph = skl2onnx.to_onnx(model, X, options={"raw_scores": True})
    assert_allclose(run(graph, X)[1], model.decision_function(X)[:, None])


def test_regressors_in_an_ensemble():
    X, y = blobs()
    model = ensemble.VotingRegressor([("a", SVR()), ("b", LinearSVR())]).fit(X, y)
    assert_allclose(run(to_onnx(model, X[:1]), X)[0].ravel(), model.predict(X), atol=1e-6)


def test_isotonic_calibration_interpolates_between_its_steps():
    X, y = blobs(400, k=3, sep=0.7)
    model = CalibratedClassifierCV(LinearSVC(), method="isotonic").fit(X[:200], y[:200])
    rows.assert_exports(model, X, np.vstack([X, 9 * X]))


@pytest.mark.parametrize("member", [LinearSVC(), LogisticRegression(), SVC(probability=True)])
@pytest.mark.filterwarnings("ignore:Label .* is present in all training examples")
def test_tags_are_cut_where_the_model_cuts_them(member):
    X = np.random.default_rng(0).normal(size=(600, 4))
    tags = np.c_[X[:, :3] > 0.3, np.zeros(600), np.ones(600)].astype(int)
    rows.assert_exports(OneVsRestClassifier(member).fit(X[:100], tags[:100]), X, X[100:])


@pytest.mark.parametrize("member", [LogisticRegression(), LinearSVC()])
def test_many_outputs_take_a_sample_of_several_batches(member):
    X, y = blobs(600, k=3)
    model = MultiOutputClassifier(member).fit(X, np.c_[y, X[:, 0] > 1])
    labels, values = run(to_onnx(model, X), -X)
    assert_array_equal(labels, model.predict(-X))
    assert [part.shape for part in values] == [(600, 3), (600, 2)]


def test_members_that_lack_a_class_keep_the_others_in_place():
    X, y = blobs(62, k=2)
    y = np.r_[0, 0, 1 + y[2:]]
    model = ensemble.BaggingClassifier(scaled(LogisticRegression()), max_samples=15, random_state=0)
    assert {len(member.classes_) for member in model.fit(X, y).estimators_} == {2, 3}
    rows.assert_exports(model, X, -X)


@pytest.mark.filterwarnings("ignore:Label .* is present in all training examples")
def test_a_first_tag_that_no_row_had_leaves_the_scores():
    X = np.random.default_rng(0).normal(size=(200, 2))
    model = OneVsRestClassifier(LinearSVC()).fit(X, np.c_[np.zeros(200), X > 0].astype(int))
    labels, scores = run(to_onnx(model, X[:1]), -X)
    assert_array_equal(labels, model.predict(-X))
    assert_allclose(scores, model.decision_function(-X), atol=1e-9)


@pytest.mark.filterwarnings("error")
def test_a_bag_hands_its_members_arrays_of_a_frame():
    frames = rows.frames(np.random.default_rng(0))
    data = frames.map(lambda frame: frame[["size", "label", "net weight"]])
    model = ensemble.BaggingClassifier(scaled(SVC()), 3, bootstrap_features=True, random_state=0)
    rows.assert_exports(model.fit(data.train, data.target("two classes")), data.train, data.new)


def test_pairs_of_a_precomputed_kernel_read_their_own_columns():
    X, y = blobs(k=3, sep=1)
    model = OneVsOneClassifier(SVC(kernel="precomputed")).fit(X @ X.T, y)
    rows.assert_exports(model, X @ X.T, (X + 0.5) @ X.T)


def test_the_wrappers_outputs_keep_their_names():
    X, y = blobs()

    def outputs(model):
        graph = to_onnx(model.fit(X, y), X).graph
        return {
            entry.name: entry.type.tensor_type.shape.dim[-1].dim_value for entry in graph.output
        }

    assert outputs(WRAPPED["searched pipeline"]) == {"label": 0, "scores": 1}
    assert outputs(WRAPPED["rest, scores"]) == {"label": 0, "probabilities": 2}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("scaler", [StandardScaler(), MinMaxScaler(), RobustScaler()])
def test_a_threshold_after_a_scaler_sees_the_same_bits(scaler, dtype):
    """The trees cut halfway between the even numbers, exactly where the odd ones lie."""
    rng = np.random.default_rng(0)
    X = (2 * rng.integers(0, 40, (200, 3)) + 1001).astype(dtype)
    forest = ensemble.RandomForestClassifier(4, random_state=0)
    rows.assert_exports(make_pipeline(scaler, forest).fit(X, rng.integers(3, size=200)), X, X + 1)


def test_columns_are_found_by_name_wherever_the_sample_has_them():
    data = rows.frames(np.random.default_rng(0))
    columns = make_column_transformer((SimpleImputer(), [2, 0]), ("passthrough", ["label"]))
    later = make_column_transformer(
        (StandardScaler(), ["simpleimputer__age"]), remainder="passthrough"
    )
    model = make_pipeline(columns, later, SVC()).set_output(transform="pandas")
    model.fit(data.train, data.target("two classes"))
    moved = data.map(lambda frame: frame.iloc[:, ::-1])
    graph = rows.assert_exports(model, moved.train, moved.new)
    assert [entry.name for entry in graph.graph.input][-3:] == ["age", "net_weight", "size"]


def test_an_array_may_mix_strings_and_numbers():
    data = rows.frames(np.random.default_rng(0)).map(lambda f: f[["age", "colour"]].to_numpy())
    encoder = OneHotEncoder(handle_unknown="ignore")
    columns = make_column_transformer((SimpleImputer(), [0]), (encoder, [1]))
    model = make_pipeline(columns, SVC()).fit(data.train, data.target("two classes"))
    rows.assert_exports(model, data.train, data.new)


def test_the_sample_is_left_as_it_was():
    X, y = blobs()
    model, sample = make_pipeline(StandardScaler(copy=False), SVC()).fit(X.copy(), y), X.copy()
    to_onnx(model, sample)
    assert_array_equal(sample, X)


def test_a_text_graph_names_no_locale():
    data = rows.texts(np.random.default_rng(0))
    model = make_pipeline(TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 2)), LinearSVC())
    graph = rows.assert_exports(
        model.fit(data.train, data.target("two classes")), data.train, data.new
    )
    # Without the attribute, StringNormalizer would ask for American English.
    assert not re.search(b"StringNormalizer|UTF-8", graph.SerializeToString())
    assert rows.run(graph, data.new)[1].dtype == np.float32


@pytest.mark.parametrize("strip_accents", [None, "ascii", "unicode"])
def test_every_character_is_lowered_and_stripped_as_in_python(strip_accents):
    planes = [*range(0xD800), *range(0xF900, 0x1F200), *range(0x2F800, 0x2FB00)]
    letters = "".join(map(chr, planes))
    texts = [letters[start::7] for start in range(7)] + ["Σ".join(letters[:0x2200])]
    step = CountVectorizer(analyzer="char", strip_accents=strip_accents).fit(texts)
    assert_array_equal(rows.run(to_onnx(step, ["a"]), texts)[0], step.transform(texts).toarray())


def test_a_linear_kernel_with_more_pairs_than_support_vectors():
    X, y = blobs(24, k=12, d=30)
    model = SVC(kernel="linear").fit(X, y)
    assert len(model.intercept_) > len(model.support_)
    assert_allclose(run(to_onnx(model, X[:1]), X)[1], model.decision_function(X), atol=1e-9)


@pytest.mark.skipif(
    not hasattr(calibration, "_TemperatureScaling"), reason="It has no temperature scaling."
)
@pytest.mark.parametrize("k", [2, 3])
def test_a_temperature_scales_a_member_that_has_only_probabilities(k):
    X, y = blobs(120, k=k, sep=1)
    member = ensemble.VotingClassifier([("a", LogisticRegression())], voting="soft")
    model = CalibratedClassifierCV(member, method="temperature", cv=2).fit(X, y)
    rows.assert_exports(model, X, 3 * X - 1)


def test_a_mark_of_text_is_in_no_column_of_numbers():
    frames = rows.frames(np.random.default_rng(0)).map(lambda f: f[["size", "colour"]].fillna("?"))
    imputer = SimpleImputer(missing_values="?", strategy="most_frequent")
    columns = make_column_transformer(
        ("passthrough", [0]), (OneHotEncoder(handle_unknown="ignore"), [1])
    )
    model = make_pipeline(imputer, columns, SVC()).fit(frames.train, frames.target("two classes"))
    rows.assert_exports(model, frames.train, frames.new)


def test_skl2onnx_gets_a_multilabel_model_s_columns():
    X = np.random.default_rng(0).normal(size=(60, 4))
    model = fastsvm.LeastSquaresClassifier().fit(X, X[:, :2] > 0)
    labels, scores = run(rows.registered_skl2onnx().to_onnx(model, X), X)
    assert_array_equal(labels, model.predict(X))
    assert_allclose(scores, model.decision_function(X), atol=1e-9)

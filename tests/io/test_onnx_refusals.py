"""What is not in the list of exported steps is refused by name, wherever it is."""

import numpy as np
import onnx_rows as rows
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn import ensemble, preprocessing, svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.impute import KNNImputer, MissingIndicator, SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from support import blobs

from fastsvm import SVC, LinearSVC, LogisticRegression
from fastsvm.io import to_onnx

pytestmark = pytest.mark.filterwarnings("ignore")


def clip_far_rows(X):
    """Change no row of a sample, so that only the list can tell."""
    return np.clip(X, -99, 99)


class Scaler(StandardScaler):
    def transform(self, X):
        return clip_far_rows(super().transform(X))


class Machine(SVC):
    pass


class Chain(Pipeline):
    pass


def before_svc(step):
    return make_pipeline(step, SVC(probability=True))


HOLDERS = {
    "Pipeline": lambda step: before_svc(make_pipeline(StandardScaler(), step)),
    "FeatureUnion": lambda step: before_svc(make_union(StandardScaler(), step)),
    "ColumnTransformer": lambda step: before_svc(
        make_column_transformer((PCA(), [0]), remainder=step)
    ),
    "GridSearchCV": lambda step: GridSearchCV(
        before_svc(StandardScaler()), {"standardscaler": [step]}, cv=2
    ),
    "CalibratedClassifierCV": lambda step: CalibratedClassifierCV(before_svc(step), cv=2),
    "OneVsRestClassifier": lambda step: OneVsRestClassifier(before_svc(step)),
    "BaggingClassifier": lambda step: ensemble.BaggingClassifier(before_svc(step), 2),
    "VotingClassifier": lambda step: ensemble.VotingClassifier(
        [("a", SVC()), ("b", before_svc(step))]
    ),
    "StackingClassifier": lambda step: ensemble.StackingClassifier(
        [("a", SVC())], before_svc(step), cv=2
    ),
}


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize(
    ("step", "message"),
    [
        (FunctionTransformer(clip_far_rows), "step FunctionTransformer .* func=<function"),
        (Scaler(), "step Scaler .* subclass .*StandardScaler"),
        (KNNImputer(), "step KNNImputer .* none of the transformers"),
    ],
)
def test_a_step_is_named_with_what_holds_it(holder, step, message):
    X, y = blobs()
    with pytest.raises(ValueError, match=f"In {holder}: .*{message}"):
        to_onnx(HOLDERS[holder](step).fit(X, y), X)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Machine(), "step Machine .* subclass"),
        (Chain([("a", SVC())]), "step Chain .* subclass"),
        (
            before_svc(OneHotEncoder(handle_unknown="warn", max_categories=3)),
            "step OneHotEncoder .* handle_unknown='warn'",
        ),
        (KNeighborsClassifier(), "step KNeighborsClassifier .* none of the predictors"),
        (svm.SVC(probability=True), "step SVC .* probability=True"),
        (
            ensemble.GradientBoostingClassifier(loss="exponential", n_estimators=2),
            "loss='exponential'",
        ),
        (
            make_pipeline(PCA(), preprocessing.KBinsDiscretizer(), SVC()),
            "step KBinsDiscretizer .* up to rounding",
        ),
        (
            before_svc(make_union(SimpleImputer(copy=False), MissingIndicator(features="all"))),
            "step SimpleImputer .* copy=False",
        ),
    ],
)
def test_a_model_is_refused_although_its_sample_might_agree(model, message):
    X, y = blobs()
    with pytest.raises(ValueError, match=message):
        to_onnx(model.fit(X, y), X[:1])


@pytest.mark.parametrize(
    "arguments",
    [
        {"tokenizer": str.split},
        {"preprocessor": str.lower},
        {"analyzer": str.split},
        {"strip_accents": str.strip},
        {"dtype": np.int8},
        {"ngram_range": (0, 1)},
        {"token_pattern": r"good|goodness|bad"},
        {"token_pattern": r"\b[\w']+\b"},
        {"token_pattern": r"\w+\d?"},
        {"token_pattern": r"\w*"},
        {"token_pattern": r"(?i)[a-z]+"},
    ],
)
def test_a_vectoriser_s_argument_is_named(arguments):
    texts = ["good", "bad"] * 3
    model = make_pipeline(CountVectorizer(**arguments), LinearSVC()).fit(texts, [0, 1] * 3)
    with pytest.raises(ValueError, match=f"step CountVectorizer .* {next(iter(arguments))}="):
        to_onnx(model, texts)


def test_texts_that_name_files_are_refused(tmp_path):
    names = [str(tmp_path / word) for word in ("good", "bad")]
    for word in ("good", "bad"):
        (tmp_path / word).write_text(word)
    model = make_pipeline(TfidfVectorizer(input="filename"), LinearSVC()).fit(names, [0, 1])
    with pytest.raises(ValueError, match="input='filename'"):
        to_onnx(model, names)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (np.array(["None", None], object), "cannot tell apart"),
        (np.array([2**60, 2**60 + 1]), "do not fit in float64"),
    ],
)
def test_categories_that_a_graph_would_confuse_are_refused(column, message):
    X = column[:, None]
    with pytest.raises(ValueError, match=f"step OneHotEncoder .*{message}"):
        to_onnx(make_pipeline(OneHotEncoder(), LinearSVC()).fit(X, [0, 1]), X[:1])


def test_a_selector_may_keep_no_column_only_beside_other_columns():
    X, y = blobs()
    union = make_union(SelectKBest(k=0), StandardScaler()).set_params(
        transformer_weights={"selectkbest": 2}
    )
    rows.assert_exports(before_svc(union).fit(X, y), X, -X)
    with pytest.raises(ValueError, match="at least one column"):
        to_onnx(SelectKBest(k=0).fit(X, y), X)


def test_sparse_quantiles_are_refused():
    X, y = blobs()
    X = sp.csr_matrix(np.abs(X))
    with pytest.raises(ValueError, match=r"step QuantileTransformer .* sparse"):
        to_onnx(before_svc(preprocessing.QuantileTransformer()).fit(X, y), X)


def test_a_forest_of_several_labels_is_refused():
    X, _ = blobs()
    with pytest.raises(ValueError, match=r"step RandomForestClassifier .* several columns"):
        to_onnx(ensemble.RandomForestClassifier(2).fit(X, X > 1), X)


@pytest.mark.parametrize("encoder", [OneHotEncoder(), preprocessing.OrdinalEncoder()])
@pytest.mark.parametrize("values", [["red", "tan", "sky"], [1.0, 2.0, 3.0]])
def test_a_graph_raises_on_an_unknown_category_as_its_model_does(encoder, values):
    X = np.array(values)[:, None]
    graph = to_onnx(make_pipeline(encoder, LinearSVC()).fit(X[:2], [0, 1]), X[:2])
    assert rows.run(graph, X[:2])[0].tolist() == [0, 1]
    with pytest.raises(Exception, match="unknown_category_is_an_error"):
        rows.run(graph, X)


def test_a_column_of_dates_can_only_be_dropped():
    frame = pd.DataFrame({"day": pd.date_range("2020", periods=4), "size": [0.0, 1, 2, 3]})
    columns = make_column_transformer((StandardScaler(), ["size"]))
    graph = to_onnx(make_pipeline(columns, LogisticRegression()).fit(frame, [0, 0, 1, 1]), frame)
    assert [entry.name for entry in graph.graph.input] == ["size"]
    with pytest.raises(ValueError, match="no type for the column 'day'"):
        to_onnx(make_column_transformer(("passthrough", ["day"])).fit(frame), frame)

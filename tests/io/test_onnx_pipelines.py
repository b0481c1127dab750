"""Random pipelines go through the export, and are judged on rows outside the sample."""

import numpy as np
import onnx_rows as rows
import pytest
from sklearn import decomposition, ensemble, feature_selection, preprocessing
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline, make_union
from sklearn.tree import DecisionTreeClassifier
from support import SEED

import fastsvm
from fastsvm import SVC, SVR, LinearSVC, LinearSVR, LogisticRegression

pytestmark = pytest.mark.filterwarnings("ignore")


class Draw:
    """Draws the parts of a pipeline."""

    def __init__(self, rng):
        self.rng = rng

    def one(self, *options):
        return options[self.rng.integers(len(options))]

    def flag(self):
        return self.one(True, False)

    def scaler(self):
        return self.one(
            preprocessing.StandardScaler(),
            preprocessing.MinMaxScaler(clip=self.flag()),
            preprocessing.RobustScaler(),
            preprocessing.PowerTransformer(),
            preprocessing.QuantileTransformer(
                n_quantiles=20, output_distribution=self.one("uniform", "normal")
            ),
            make_pipeline(
                preprocessing.StandardScaler(),
                preprocessing.KBinsDiscretizer(4, encode=self.one("ordinal", "onehot-dense")),
            ),
        )

    def numbers(self):
        strategy = self.one("mean", "median", "most_frequent")
        return make_pipeline(
            SimpleImputer(strategy=strategy, add_indicator=self.flag()), self.scaler()
        )

    def features(self, target):
        judge = LinearSVC() if "classes" in target else Ridge()
        return self.one(
            "passthrough",
            decomposition.PCA(2, whiten=self.flag()),
            feature_selection.VarianceThreshold(),
            feature_selection.RFE(judge, n_features_to_select=3, step=0.5),
            preprocessing.Normalizer(self.one("l1", "l2", "max")),
            make_union(decomposition.TruncatedSVD(2), preprocessing.Binarizer(threshold=0.3)),
        )

    def categories(self):
        grouping = {"min_frequency": self.one(None, 4), "max_categories": self.one(None, 4)}
        encoder = self.one(
            preprocessing.OneHotEncoder(
                handle_unknown=self.one("ignore", "infrequent_if_exist"),
                drop=self.one(None, "first"),
                sparse_output=False,
                **grouping,
            ),
            preprocessing.OrdinalEncoder(
                handle_unknown="use_encoded_value",
                unknown_value=-1,
                encoded_missing_value=-2,
                **grouping,
            ),
        )
        imputer = SimpleImputer(strategy=self.one("constant", "most_frequent"))
        return make_pipeline(self.one(imputer, "passthrough"), encoder)

    def text(self):
        counting = {
            "lowercase": self.one(True, True, False),
            "strip_accents": self.one(None, None, "ascii", "unicode"),
            "analyzer": self.one("word", "word", "char", "char_wb"),
            "ngram_range": self.one((1, 1), (1, 2), (2, 3)),
            "stop_words": self.one(None, "english"),
            "binary": self.one(False, False, True),
            "max_features": 300,
        }
        weighting = {
            "sublinear_tf": self.flag(),
            "use_idf": self.flag(),
            "norm": self.one("l1", "l2"),
        }
        return self.one(
            TfidfVectorizer(**counting, **weighting),
            make_union(TfidfVectorizer(**weighting), CountVectorizer(**counting)),
            make_pipeline(CountVectorizer(**counting), TfidfTransformer(**weighting)),
        )

    def columns(self):
        return make_column_transformer(
            (self.numbers(), ["age", "size", "label"]),
            (self.categories(), self.one(["colour"], ["shade", "colour"])),
            (self.one(self.text(), "drop", "drop"), "note"),
            (self.one("passthrough", preprocessing.OneHotEncoder()), ["flag"]),
            sparse_threshold=0,
        )

    def calibrated(self):
        return self.one(
            SVC(kernel=self.one("rbf", "linear", "laplacian"), probability=True),
            LogisticRegression(),
            LinearSVC(probability=True),
            fastsvm.LinearDiscriminantAnalysis(),
        )

    def classifier(self, depth):
        if depth == 0:
            return self.one(
                self.calibrated(), SVC(), LinearSVC(), fastsvm.LeastSquaresClassifier(alpha=1)
            )
        inner, tree = (
            self.classifier(depth - 1),
            DecisionTreeClassifier(max_depth=3, random_state=0),
        )
        soft = [("a", self.calibrated()), ("b", self.one(tree, self.calibrated()))]
        return self.one(
            make_pipeline(preprocessing.MaxAbsScaler(), inner),
            GridSearchCV(inner, {}, cv=2),
            CalibratedClassifierCV(
                inner, method=self.one("sigmoid", "isotonic"), cv=2, ensemble=self.flag()
            ),
            OneVsRestClassifier(inner),
            OneVsOneClassifier(inner),
            ensemble.BaggingClassifier(inner, 3, max_features=0.8, random_state=0),
            ensemble.VotingClassifier(soft, voting="soft", weights=self.one(None, [2, 1])),
            ensemble.StackingClassifier(
                [("c", inner), *soft],
                SVC(),
                cv=2,
                passthrough=self.flag(),
            ),
        )

    def predictor(self):
        """Return a model, and the kind of its target."""
        regressor, members = self.one(SVR(), LinearSVR()), [("a", SVR()), ("b", LinearSVR())]
        voters = [("a", self.classifier(0)), ("b", GaussianNB()), ("c", self.classifier(0))]
        return self.one(
            *[(self.classifier(self.one(1, 2)), "two classes") for _ in range(3)],
            *[(self.classifier(self.one(1, 2)), "three classes") for _ in range(4)],
            (ensemble.VotingClassifier(voters), "three classes"),
            (OneVsRestClassifier(self.classifier(1)), "tags"),
            (MultiOutputClassifier(self.classifier(1)), "many labels"),
            (MultiOutputRegressor(regressor), "many values"),
            (
                self.one(
                    ensemble.BaggingRegressor(regressor, 3, random_state=0),
                    ensemble.AdaBoostRegressor(regressor, n_estimators=3, random_state=0),
                    ensemble.StackingRegressor(members, cv=2),
                ),
                "values",
            ),
        )


@pytest.mark.parametrize("case", range(16))
def test_a_random_pipeline_agrees_on_new_rows(case):
    rng = np.random.default_rng([SEED, case])
    draw = Draw(rng)
    predictor, target = draw.predictor()
    features = draw.features(target)
    if case % 4 == 0:
        data, steps = rows.with_holes(rng, rows.numbers(rng)), [draw.numbers(), features]
    elif case % 4 == 1:
        data, steps = rows.texts(rng), [draw.text(), decomposition.TruncatedSVD(6, random_state=0)]
    elif case % 4 == 2:
        data, steps = rows.frames(rng), [draw.columns(), features]
    else:
        data = rows.categories(rng, [*rows.COLOURS, np.nan])
        steps = [draw.categories(), preprocessing.StandardScaler()]
    model = make_pipeline(*steps, predictor).fit(data.train, data.target(target))
    rows.assert_exports(model, data.train, data.new)

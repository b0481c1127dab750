"""The values with which the arguments of the exported steps are tried."""

import re

import numpy as np
import onnx_rows as rows
from sklearn.compose import make_column_selector
from sklearn.covariance import LedoitWolf
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import f_regression
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.metrics import f1_score, make_scorer
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import fastsvm
from fastsvm import SVC, SVR, LinearSVC, LinearSVR, LogisticRegression

TREE = DecisionTreeClassifier(max_depth=3, random_state=0)
VOTERS = [("a", LogisticRegression()), ("b", TREE), ("c", "drop"), ("d", SVC(probability=True))]
REGRESSORS = [("a", SVR()), ("b", Ridge()), ("c", "drop"), ("d", LinearSVR())]
FILLED = make_pipeline(SimpleImputer(), StandardScaler())
COLUMNS = [
    ("a", FILLED, ["age", "size"]),
    ("b", OneHotEncoder(handle_unknown="ignore"), ["shade", "label", "colour"]),
    ("c", TfidfVectorizer(), "note"),
]

# In these tables, a key is an argument, or "pattern.argument" for the classes whose package or
# name matches the pattern. The first key that fits holds.

# What all cases of a class start from.
BASE = {
    "Pipeline.steps": [
        ("a", MinMaxScaler()),
        ("b", None),
        ("c", fastsvm.LinearDiscriminantAnalysis()),
    ],
    "transformers": COLUMNS,
    "transformer_list": [("a", StandardScaler()), ("b", "passthrough"), ("c", "drop")],
    "Regressor.estimators": REGRESSORS,
    "estimators": VOTERS,
    "Regressor.estimator": SVR(),
    "RFE|Select|OneVs.estimator": LinearSVC(),
    "estimator": LogisticRegression(),
    "param_grid": {"C": [0.1, 1]},
    "param_distributions": {"C": [0.1, 1]},
    "n_estimators": 3,
    "Hist|MLP.max_iter": 4,
    "Hist.min_samples_leaf": 5,
    "hidden_layer_sizes": (4,),
    "Cs": 2,
    "gammas": 2,
    "epsilons": [0.1],
    "cv": 2,
    "thresholds": 9,
    "random_state": 0,
    "Projection|SVD|KernelPCA|Neighborhood.n_components": 3,
    "Nystroem.n_components": 4,
    "Sequential.n_features_to_select": 1,
    "k": 3,
    "percentile": 50,
    "SelectF[pdw].alpha": 0.5,
    "Generic.param": 50,
    "OneHot.handle_unknown": "ignore",
    "Ordinal.handle_unknown": "use_encoded_value",
    "unknown_value": -7,
    "error_on_new": False,
    "use_legacy_attributes": False,
}

# The values that are tried for an argument, besides its choices in the list.
VALUES = {
    "Pipeline.steps": [
        [("a", make_pipeline(FILLED, "passthrough")), ("b", fastsvm.LinearDiscriminantAnalysis())]
    ],
    "transformers": [
        [("a", "passthrough", slice("size", "net weight")), ("b", FILLED, []), ("c", "drop", [0])],
        [("a", FILLED, make_column_selector(dtype_include="number")), ("b", TfidfVectorizer(), -1)],
        [("a", FILLED, [True] * 5 + [False] * 3), ("b", MinMaxScaler(), slice(3, None, -2))],
    ],
    "transformer_list": [[("a", FILLED), ("b", fastsvm.LinearDiscriminantAnalysis())]],
    "transformer_weights": [{"a": 0.3, "b": 2}],
    "remainder": ["passthrough", MinMaxScaler()],
    "Regressor.estimators": [[("a", DecisionTreeRegressor()), ("b", make_pipeline(FILLED, SVR()))]],
    "estimators": [[("a", SVC()), ("b", LinearSVC()), ("c", GaussianNB()), ("d", TREE)]],
    "Regressor.final_estimator": [SVR()],
    "final_estimator": [SVC(), TREE],
    "Regressor.estimator": [LinearSVR(), DecisionTreeRegressor(max_depth=2)],
    "RFE|Select.estimator": [TREE, LogisticRegression()],
    "Search.estimator": [SVC()],
    "Frozen.estimator": [fastsvm.LinearDiscriminantAnalysis()],
    "estimator": [SVC(), TREE, LogisticRegression(C=9), SVC(probability=True)],
    "param_grid": [{"C": np.array([3.0])}],
    "param_distributions": [{"C": [3.0]}],
    "Tuned.scoring": ["f1", make_scorer(f1_score, pos_label=2)],
    "SVR.scoring": ["r2"],
    "scoring": ["accuracy"],
    "weights": [[1, 2, 9, 1]],
    "Threshold.threshold": [0.3],
    "FromModel.threshold": ["median"],
    "Variance.threshold": [2.0],
    "threshold": [0.1, 2],
    "Generic.mode": ["k_best"],
    "Generic.param": [70],
    "score_func": [lambda X, y: f_regression(X, y == min(y))],
    "SelectF[pdw].alpha": [0.3],
    "missing_values": [-1, 0.1, "?"],
    "Imputer.strategy": ["median", "most_frequent", "constant", np.sum],
    "strategy": ["uniform", "kmeans"],
    "OneHot|Ordinal|Target.categories": [[["tan", "?", *rows.COLOURS[:2], *rows.COLOURS[3:]]] * 3],
    "drop": ["first", "if_binary", ["tan", "red", "Red"]],
    "feature_name_combiner": [lambda *parts: str(parts)],
    "features": ["all"],
    "stop_words": ["english", ["très", "οδος", "bad"]],
    "token_pattern": [
        r"(?u)\b\w+\b",
        r"\b[a-zA-Z]{2,4}\b",
        r"\b[^\d\W]+\b",
        r"\S+",
        r"[a-zß][\w']*",
        r"\d",
    ],
    "ngram_range": [(1, 2), (2, 3)],
    "vocabulary": [["très", "good", "GOOD", "good good", "οδος", "never", " a ", "oo"]],
    "Vectorizer.max_features": [9],
    "Hist.max_features": [0.5],
    "max_features": [2],
    "Polynomial.degree": [3, (2, 3)],
    "degree": [2],
    "SVR.loss": ["squared_epsilon_insensitive"],
    "LinearSVC.loss": ["hinge"],
    "AdaBoost.loss": ["square"],
    "Regressor.loss": ["huber"],
    "Boosting|AdaBoost.learning_rate": [0.5],
    "learning_rate": ["adaptive"],
    "Classifier.criterion": ["entropy"],
    "criterion": ["absolute_error"],
    "Discriminant.solver": ["eigen"],
    "Ridge.solver": ["lsqr"],
    "MLP.solver": ["sgd"],
    "LeastSquares.solver": ["lsqr"],
    "solver": ["newton-cg"],
    "Logistic.penalty": ["elasticnet"],
    "penalty": ["l1"],
    "OneClass|Nu.nu": [0.3],
    "Discriminant.n_components": [1],
    "SVD.n_components": [1],
    "n_components": [2],
    "Quantile|KBins.subsample": [40],
    "subsample": [0.7],
    "Huber.epsilon": [2.0],
    "epsilon": [0.3],
    "Complement.norm": [True],
    "Missing.sparse": [True],
    "Hist.early_stopping": [True],
    "priors": [[0.2, 0.5, 0.3]],
    "class_prior": [[0.2, 0.5, 0.3]],
    "binarize": [1.0, None],
    "gamma": [0.05],
    "hidden_layer_sizes": [(3, 4)],
    "feature_range": [(-0.1, 3)],
    "quantile_range": [(10.0, 80.0)],
    "importance_getter": [lambda model: np.abs(model.coef_).max(axis=0)],
    "memory": ["cache"],
    "n_bins": [3],
    "fastsvm.kernel": ["linear", "poly", "sigmoid", "laplacian", "cosine", "tanimoto"],
    "dual": [True],
    "ensemble": [False],
    "target_type": ["continuous"],
    "smooth": [2.0],
    "encoded_missing_value": [-3],
    "Search.refit": ["accuracy"],
    "Target.shuffle": [False],
    "Logistic.multi_class": ["ovr"],
    "multi_class": ["crammer_singer"],
    "covariance_estimator": [LedoitWolf()],
    "alphas": [[0.01, 0.1]],
}

# The same for arguments that hardly bear on one another, so that one case tries several.
MIXABLE = {
    "C": 3.0,
    "Cs": 3,
    "algorithm": "arpack",
    "alpha": 0.02,
    "batch_size": 20,
    "cache_size": 50,
    "ccp_alpha": 0.01,
    "class_weight": "balanced",
    "coef0": 0.5,
    "cv": 3,
    "decision_function_shape": "ovo",
    "decode_error": "ignore",
    "density": 0.9,
    "device": "cuda",
    "direction": "backward",
    "eigen_solver": "dense",
    "encoding": "latin-1",
    "error_score": 0,
    "eta0": 0.002,
    "feature_names_out": "one-to-one",
    "fill_value": 2.7,
    "init": "pca",
    "intercept_scaling": 3.0,
    "iterated_power": 2,
    "k": 2,
    "l1_ratio": 0.4,
    "l1_ratios": [0.4],
    "l2_regularization": 1.0,
    "learning_rate_init": 0.1,
    "max_bins": 9,
    "max_categories": 3,
    "max_depth": 2,
    "max_df": 0.2,
    "max_iter": 7,
    "max_leaf_nodes": 3,
    "max_samples": 0.6,
    "min_df": 3,
    "min_features_to_select": 2,
    "min_frequency": 4,
    "min_impurity_decrease": 0.01,
    "min_samples_leaf": 4,
    "min_samples_split": 9,
    "min_weight_fraction_leaf": 0.1,
    "n_estimators": 4,
    "n_features_to_select": 2,
    "n_iter": 1,
    "n_iter_no_change": 2,
    "n_jobs": 1,
    "n_oversamples": 3,
    "n_quantiles": 9,
    "norm_order": 2,
    "order": "F",
    "percentile": 70,
    "pos_label": 1,
    "power_iteration_normalizer": "LU",
    "pre_dispatch": 1,
    "quantile_method": "inverted_cdf",
    "random_state": 1,
    "reg_param": 0.2,
    "shrinkage": 0.3,
    "sparse_threshold": 0,
    "splitter": "random",
    "step": 2,
    "svd_solver": "randomized",
    "thresholds": 7,
    "tol": 0.02,
    "unknown_value": np.nan,
    "use_legacy_attributes": True,
    "validation_fraction": 0.3,
    "var_smoothing": 0.1,
    "verbose": True,
    "force_int_remainder_cols": False,
    "max_time": 60.0,
    "gammas": 1,
    "epsilons": [0.2],
}

# What an argument needs beside it, to be valid or to matter.
BESIDE = {
    "Imputer.fill_value": {"strategy": "constant"},
    "Ordinal.handle_unknown": {"min_frequency": 4},
    "OneHot.handle_unknown": {"min_frequency": 4},
    "OneHot.drop": {"max_categories": 5},
    "Ordinal.dtype": {"encoded_missing_value": -3},
    "Vectorizer.analyzer": {"ngram_range": (4, 5)},
    "Search.refit": {"scoring": ["accuracy", "f1_macro"]},
    "covariance_estimator": {"solver": "eigen"},
    "Logistic.dual": {"solver": "liblinear"},
    "Logistic.multi_class": {"solver": "liblinear"},
    "Logistic.alphas": {"Cs": 10},
    "Target.shuffle": {"random_state": None},
    "break_ties": {"decision_function_shape": "ovr"},
    "Forest|Trees|Bagging.bootstrap": {"oob_score": False},
    "Bagging.oob_score": {"warm_start": False},
    "Vectorizer.max_df": {"min_df": 2},
    "Generic.mode": {"param": 2},
    "Logistic.penalty": {"solver": "saga", "l1_ratio": 0.4, "l1_ratios": [0.4]},
    "Logistic.l1_ratio": {"solver": "saga"},
    "Logistic.l1_ratios": {"solver": "saga"},
    "shrinkage": {"solver": "eigen"},
    "SV|Kernel|Nystroem.degree": {"kernel": "poly"},
    "coef0": {"kernel": "poly"},
    "Forest|Trees.oob_score": {"bootstrap": True},
    "Forest|Trees.max_samples": {"bootstrap": True},
    "Quantile.subsample": {"n_quantiles": 9},
    "learning_rate": {"eta0": 0.01},
    "Voting.weights": {"voting": "soft"},
    "Stacking.stack_method": {"estimators": [VOTERS[0], VOTERS[3]]},
    "Calibrated.method": {"estimator": SVC()},
}


def entry(table, kind, name, otherwise):
    for key, value in table.items():
        pattern, _, argument = key.rpartition(".")
        if argument == name and re.search(
            pattern, f"{kind.__module__.partition('.')[0]} {kind.__name__}"
        ):
            return value
    return otherwise

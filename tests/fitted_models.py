"""A small fitted model of every kind, for tests that must cover all that can be stored."""

import tempfile
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_regressor
from support import blobs

import fastsvm
import fastsvm.io

METHODS = ("predict", "decision_function", "predict_proba", "score_samples", "transform")

# A name, and then the estimator, its arguments and the form of its data.
CASES = {
    "svc": ("SVC", {"probability": True}, "names"),
    "svc-binary": ("SVC", {"probability": True, "kernel": "sigmoid", "gamma": 0.01}, "binary"),
    "svc-ties": ("SVC", {"break_ties": True, "kernel": "laplacian"}, "dense"),
    "svc-linear": ("SVC", {"kernel": "linear", "decision_function_shape": "ovo"}, "sparse"),
    "svc-precomputed": ("SVC", {"kernel": "precomputed"}, "gram"),
    "nusvc": ("NuSVC", {"kernel": "poly", "coef0": 1.0, "class_weight": {0: 1.5}}, "dense"),
    "svccv": ("SVCCV", {"Cs": [1, 4], "gammas": ("scale",), "cv": 2, "probability": True}, "names"),
    "svr": ("SVR", {}, "sparse"),
    "svrcv": ("SVRCV", {"Cs": 2, "gammas": 1, "epsilons": [0.1, 0.2], "cv": 2}, "dense"),
    "nusvr": ("NuSVR", {"kernel": "linear"}, "dense"),
    "one-class": ("OneClassSVM", {"nu": 0.2}, "dense"),
    "linearsvc": ("LinearSVC", {"fit_intercept": False}, "names"),
    "linearsvc-platt": ("LinearSVC", {"probability": True}, "dense"),
    "linearsvc-binary": ("LinearSVC", {"probability": True, "loss": "hinge"}, "binary"),
    "linearsvccv": ("LinearSVCCV", {"Cs": [0.1, 1], "cv": 2, "probability": True}, "names"),
    "linearsvr": ("LinearSVR", {"warm_start": True}, "sparse"),
    "logistic": ("LogisticRegression", {}, "names"),
    "logistic-binary": ("LogisticRegression", {"solver": "liblinear"}, "binary"),
    "logisticcv": ("LogisticRegressionCV", {"Cs": 2, "l1_ratios": [0, 0.5], "cv": 2}, "names"),
    "logisticcv-binary": ("LogisticRegressionCV", {"Cs": 2, "cv": 2, "refit": False}, "binary"),
    "lda": ("LinearDiscriminantAnalysis", {"store_covariance": True}, "names"),
    "lda-binary": ("LinearDiscriminantAnalysis", {"priors": [0.3, 0.7]}, "binary"),
    "qda": ("QuadraticDiscriminantAnalysis", {"store_covariance": True}, "dense"),
    "qda-binary": ("QuadraticDiscriminantAnalysis", {"reg_param": 0.1}, "binary"),
    "least-squares": ("LeastSquaresClassifier", {}, "dense"),
}


def rows_for(name, rows, training_rows):
    """Put rows into the form that the case's model takes."""
    form = CASES[name][2]
    if form == "names":
        import pandas as pd

        return pd.DataFrame(rows, columns=["größe", "b", "c"])
    if form == "gram":
        return rows @ training_rows.T
    return sp.csr_matrix(rows) if form == "sparse" else rows


def training_data(name):
    X, y = blobs(30, k=2 if CASES[name][2] == "binary" else 3, sep=1.5)
    return np.where(np.abs(X) < 0.3, 0, X), y


def new_rows():
    return np.random.default_rng(1).normal(1.5, 2, (25, 3))


def fit_case(name):
    """Return the case's fitted model, and rows that it has not seen."""
    estimator, arguments, form = CASES[name]
    model, (X, y) = getattr(fastsvm, estimator)(**arguments), training_data(name)
    if form == "names":
        y = np.array(["ant", "bée", "cat"], dtype=object)[y]
    model.fit(rows_for(name, X, X), y + X[:, 0] if is_regressor(model) else y)
    return model, rows_for(name, new_rows(), X)


def outputs(model, X):
    return {name: np.asarray(getattr(model, name)(X)) for name in METHODS if hasattr(model, name)}


def with_tie_order():
    """Return a model whose file lists the labels 2, 0, 1, and rows on all of which they tie."""
    header = "svm_type c_svc|kernel_type linear|nr_class 3|total_sv 3|rho -9 9 -9|label 2 0 1"
    lines = [*header.split("|"), "nr_sv 1 1 1", "SV", ".1 .1 1:1", "-.1 .1 2:1", "-.1 -.1 3:1"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model").write_text("\n".join(lines))
        return fastsvm.io.read_libsvm_model(Path(folder, "model")), new_rows()


def with_callable_kernel():
    return fastsvm.SVC(kernel=np.inner).fit(*training_data("svc")), new_rows()


def fit_on_cluster(name):
    """Return this Dask estimator, fitted on the current cluster, and rows that it has not seen."""
    import dask.array as da

    import fastsvm.dask

    X, y = training_data("svc")
    return getattr(fastsvm.dask, name)().fit(da.from_array(X, chunks=(15, 3)), y), new_rows()

"""scikit-learn's own predictors: fastsvm's namesakes, and the regressions that end a stack."""

from typing import Any

from sklearn import discriminant_analysis, linear_model, svm
from sklearn.base import is_classifier

from fastsvm.interop import from_sklearn
from fastsvm.io._onnx import estimators
from fastsvm.io._onnx.graph import Graph
from fastsvm.io._onnx.proved import PREDICTORS, TRANSFORMERS, Prediction, proved
from fastsvm.io._onnx.table import Table

_FIT = "fit_intercept class_weight max_iter tol random_state n_jobs"
_DISCRIMINANT = "solver shrinkage priors n_components store_covariance tol"
_KERNEL_MACHINE = (
    "C nu epsilon degree gamma coef0 shrinking cache_size decision_function_shape break_ties"
)


@proved(
    PREDICTORS,
    svm.SVC,
    svm.NuSVC,
    svm.SVR,
    svm.NuSVR,
    svm.OneClassSVM,
    free=f"{_FIT} {_KERNEL_MACHINE}",
    kernel=("linear", "poly", "sigmoid"),
)
@proved(
    PREDICTORS,
    svm.LinearSVC,
    svm.LinearSVR,
    free=f"{_FIT} C epsilon penalty loss dual intercept_scaling",
)
@proved(
    PREDICTORS,
    linear_model.LogisticRegression,
    linear_model.LogisticRegressionCV,
    free=f"{_FIT} C Cs cv scoring penalty l1_ratio l1_ratios solver use_legacy_attributes",
)
@proved(PREDICTORS, discriminant_analysis.LinearDiscriminantAnalysis, free=_DISCRIMINANT)
@proved(
    PREDICTORS,
    discriminant_analysis.QuadraticDiscriminantAnalysis,
    free="priors reg_param store_covariance tol",
)
def _namesake(graph: Graph, step: Any, rows: Table) -> Prediction:
    result = estimators.prediction(graph, rows.numbers(), from_sklearn(step))
    return result._replace(plain_scores=not is_classifier(step))


@proved(TRANSFORMERS, discriminant_analysis.LinearDiscriminantAnalysis, free=_DISCRIMINANT)
def _discriminant_axes(graph: Graph, step: Any, rows: Table) -> str:
    x, width = rows.numbers(), rows.call(step.transform).shape[1]
    centred = graph.op("Sub", x, step.xbar_) if step.solver == "svd" else x
    return graph.products(centred, step.scalings_[:, :width].T)


@proved(
    PREDICTORS,
    linear_model.LinearRegression,
    linear_model.Ridge,
    linear_model.RidgeCV,
    free=f"{_FIT} alpha alphas cv positive solver",
)
def _linear_regressor(graph: Graph, step: Any, rows: Table) -> Prediction:
    return Prediction(estimators.linear_scores(graph, rows.numbers(), step))

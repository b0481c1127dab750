"""scikit-learn's linear models, SVMs, naive Bayes and networks, alone or in an ensemble."""

from typing import Any

import numpy as np
from sklearn import discriminant_analysis, linear_model, naive_bayes, neural_network, svm
from sklearn.base import is_classifier

from fastsvm.interop import from_sklearn
from fastsvm.io._onnx import estimators
from fastsvm.io._onnx.ensembles import require_one_target
from fastsvm.io._onnx.graph import Graph
from fastsvm.io._onnx.numeric import exceeds
from fastsvm.io._onnx.proved import PREDICTORS, TRANSFORMERS, Prediction, proved
from fastsvm.io._onnx.table import Table

_FIT = "fit_intercept class_weight max_iter tol random_state n_jobs"
_DISCRIMINANT = "solver shrinkage priors n_components store_covariance tol"
_KERNEL_MACHINE = (
    "C nu epsilon degree gamma coef0 shrinking cache_size decision_function_shape break_ties"
)
_DESCENT = f"{_FIT} alpha l1_ratio penalty learning_rate eta0 shuffle early_stopping average"
_ACTIVATIONS = {"identity": "Identity", "logistic": "Sigmoid", "relu": "Relu", "tanh": "Tanh"}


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
    linear_model.Lasso,
    linear_model.LassoCV,
    linear_model.ElasticNet,
    linear_model.ElasticNetCV,
    linear_model.BayesianRidge,
    linear_model.HuberRegressor,
    free=f"{_FIT} alpha alphas l1_ratio cv positive solver epsilon",
)
@proved(PREDICTORS, linear_model.SGDRegressor, free=f"{_DESCENT} loss epsilon")
def _linear_regressor(graph: Graph, step: Any, rows: Table) -> Prediction:
    return Prediction(estimators.linear_scores(graph, rows.numbers(), step))


@proved(
    PREDICTORS,
    linear_model.RidgeClassifier,
    linear_model.RidgeClassifierCV,
    free=f"{_FIT} alpha alphas cv solver",
)
@proved(PREDICTORS, linear_model.Perceptron, free=_DESCENT)
@proved(
    PREDICTORS,
    linear_model.SGDClassifier,
    free=_DESCENT,
    loss=("log_loss", "squared_hinge", "modified_huber", "perceptron"),
)
def _linear_classifier(graph: Graph, step: Any, rows: Table) -> Prediction:
    require_one_target(step, rows)
    scores, shares = estimators.linear_scores(graph, rows.numbers(), step), None
    if hasattr(step, "predict_proba"):
        if step.loss == "log_loss":
            shares = graph.sigmoid(scores)
        else:
            shares = graph.op("Div", graph.op("Add", graph.clip(scores, -1, 1), 1.0), 2.0)
        if len(step.classes_) == 2:
            shares = graph.stack([graph.op("Sub", 1.0, shares), shares])
        else:
            shares = graph.shares(shares, len(step.classes_))
    return Prediction(estimators.highest(graph, scores, step), step.classes_, shares, scores)


def _posterior(graph: Graph, step: Any, logs: str) -> Prediction:
    return Prediction(graph.argmax(logs), step.classes_, graph.op("Softmax", logs, axis=1))


@proved(PREDICTORS, naive_bayes.GaussianNB, free="priors var_smoothing")
def _gaussian_bayes(graph: Graph, step: Any, rows: Table) -> Prediction:
    x, variances = rows.numbers(), step.var_.astype(float)
    distances = [
        graph.squares(graph.op("Div", graph.op("Sub", x, mean), np.sqrt(2 * variance)))
        for mean, variance in zip(step.theta_, variances, strict=True)
    ]
    offsets = np.log(step.class_prior_) - np.log(variances).sum(axis=1) / 2
    return _posterior(graph, step, graph.op("Sub", offsets, graph.stack(distances)))


@proved(
    PREDICTORS,
    naive_bayes.MultinomialNB,
    naive_bayes.ComplementNB,
    naive_bayes.BernoulliNB,
    free="alpha fit_prior class_prior norm binarize",
)
def _discrete_bayes(graph: Graph, step: Any, rows: Table) -> Prediction:
    x, weights, offsets = rows.numbers(), step.feature_log_prob_, step.class_log_prior_
    if isinstance(step, naive_bayes.ComplementNB):
        offsets = np.zeros_like(offsets)
    elif isinstance(step, naive_bayes.BernoulliNB):
        x = x if step.binarize is None else exceeds(rows, step.binarize)
        absent = np.log(1 - np.exp(weights))
        weights, offsets = weights - absent, offsets + absent.sum(axis=1)
    return _posterior(graph, step, graph.op("Add", graph.products(x, weights), offsets))


@proved(
    PREDICTORS,
    neural_network.MLPClassifier,
    neural_network.MLPRegressor,
    free=f"{_DESCENT} hidden_layer_sizes solver batch_size learning_rate_init",
    activation=("identity", "logistic", "tanh"),
)
def _network(graph: Graph, step: Any, rows: Table) -> Prediction:
    require_one_target(step, rows)
    x = rows.numbers()
    for layer, (weights, offsets) in enumerate(zip(step.coefs_, step.intercepts_, strict=True)):
        x = graph.op(_ACTIVATIONS[step.activation], x) if layer else x
        x = graph.op("Add", graph.products(x, weights.T), offsets)
    if not is_classifier(step):
        return Prediction(x)
    return Prediction(
        estimators.highest(graph, x, step), step.classes_, estimators.softmax(graph, x, step)
    )

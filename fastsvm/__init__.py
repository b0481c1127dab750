"""Support vector machines and classical classifiers: the same optimum, sooner, with proof."""

from fastsvm._estimator.config import show_config
from fastsvm._version import __version__
from fastsvm.discriminant import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from fastsvm.least_squares import LeastSquaresClassifier
from fastsvm.logistic import LogisticRegression
from fastsvm.svm import SVC, SVCCV, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM

__all__ = [
    "SVC",
    "SVCCV",
    "SVR",
    "LeastSquaresClassifier",
    "LinearDiscriminantAnalysis",
    "LinearSVC",
    "LinearSVR",
    "LogisticRegression",
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
    "QuadraticDiscriminantAnalysis",
    "__version__",
    "show_config",
]

"""Support vector machines and classical classifiers: the same optimum, sooner, with proof."""

from fastsvm._config import show_config
from fastsvm._version import __version__
from fastsvm.svm import SVC, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM

__all__ = [
    "SVC",
    "SVR",
    "LinearSVC",
    "LinearSVR",
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
    "__version__",
    "show_config",
]

"""Support vector machines and classical classifiers: the same optimum, sooner, with proof."""

from typing import TYPE_CHECKING

# threadpool_limits would miss a pool that is first loaded inside its block.
from fastsvm._common import threads as _threads  # noqa: F401
from fastsvm._common.lazy import lazy_names as _lazy_names
from fastsvm._version import __version__

if TYPE_CHECKING:
    from fastsvm._estimator.config import show_config
    from fastsvm.discriminant_analysis import (
        LinearDiscriminantAnalysis,
        QuadraticDiscriminantAnalysis,
    )
    from fastsvm.linear_model import LeastSquaresClassifier, LogisticRegression
    from fastsvm.svm import SVC, SVCCV, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM
else:
    __getattr__, __dir__ = _lazy_names(
        __name__,
        {
            "_estimator.config": "show_config",
            "discriminant_analysis": "LinearDiscriminantAnalysis QuadraticDiscriminantAnalysis",
            "linear_model": "LeastSquaresClassifier LogisticRegression",
            "svm": "SVC SVCCV SVR LinearSVC LinearSVR NuSVC NuSVR OneClassSVM",
        },
    )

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

"""Linear classifiers, under the name that scikit-learn gives their module."""

from fastsvm.linear_model._least_squares import LeastSquaresClassifier
from fastsvm.linear_model._logistic import LogisticRegression
from fastsvm.linear_model._logistic_cv import LogisticRegressionCV

__all__ = ["LeastSquaresClassifier", "LogisticRegression", "LogisticRegressionCV"]

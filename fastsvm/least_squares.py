"""Another path to `fastsvm.linear_model.LeastSquaresClassifier`."""

from fastsvm.linear_model import LeastSquaresClassifier

__all__ = ["LeastSquaresClassifier"]

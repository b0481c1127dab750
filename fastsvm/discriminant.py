"""Another path to `fastsvm.discriminant_analysis`."""

from fastsvm.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis

__all__ = ["LinearDiscriminantAnalysis", "QuadraticDiscriminantAnalysis"]

"""Linear and quadratic discriminant analysis."""

from fastsvm.discriminant_analysis._lda import LinearDiscriminantAnalysis
from fastsvm.discriminant_analysis._qda import QuadraticDiscriminantAnalysis

__all__ = ["LinearDiscriminantAnalysis", "QuadraticDiscriminantAnalysis"]

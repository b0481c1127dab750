"""Another path to `fastsvm.linear_model.LogisticRegression`."""

from fastsvm.linear_model import LogisticRegression

__all__ = ["LogisticRegression"]

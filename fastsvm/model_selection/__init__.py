"""scikit-learn's resampling functions, with one kernel matrix for all of the folds."""

from fastsvm.model_selection._functions import (
    cross_val_predict,
    cross_val_score,
    permutation_test_score,
)

__all__ = ["cross_val_predict", "cross_val_score", "permutation_test_score"]

"""scikit-learn's protocol, as the estimators share it."""

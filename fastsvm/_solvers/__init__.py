"""Arrays in, values out. Nothing here imports scikit-learn, or sees an estimator."""

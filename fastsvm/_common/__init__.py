"""What every layer above the core uses. Nothing here imports scikit-learn."""

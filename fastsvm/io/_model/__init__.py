"""fastsvm's own model file."""

"""The kernel machines: their programmes, their solver and their predictions."""

"""The types of the bindings, with a stub for each .pxi file."""

"""LIBSVM's text files."""

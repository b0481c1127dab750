"""Model files, LIBSVM data and model files, and ONNX export."""

from fastsvm.io._libsvm_data import read_libsvm, write_libsvm

__all__ = ["read_libsvm", "write_libsvm"]

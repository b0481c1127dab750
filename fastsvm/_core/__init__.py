"""The compiled core, with its instruction set chosen."""

import os

try:
    import fastsvm._core._fastsvm_solvers as solvers
except ModuleNotFoundError as error:
    raise ImportError(
        f"fastsvm's compiled core is missing from {os.path.dirname(__file__)}. If this is a source "
        "checkout, build it in place with `pip install -e .` or run Python from another folder."
    ) from error

if (_level := os.environ.get("FASTSVM_SIMD")) and not solvers.limit_simd_level(_level):
    raise ImportError(f"FASTSVM_SIMD must be 'baseline', 'avx2' or 'avx512'; got {_level!r}.")

__all__ = ["solvers"]

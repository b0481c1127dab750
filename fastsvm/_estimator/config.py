"""The report on how this installation runs."""

import platform

import numpy as np
import scipy
import sklearn

from fastsvm._common.threads import available_threads
from fastsvm._core import solvers
from fastsvm._version import __version__


def show_config() -> None:
    """Print the version, the instruction set in use and the number of threads a fit may use."""
    print(f"fastsvm {__version__}")
    print(f"instruction set: {solvers.simd_level()} ({platform.machine()})")
    print(f"threads: {available_threads()}")
    print(
        f"Python {platform.python_version()}, NumPy {np.__version__}, "
        f"SciPy {scipy.__version__}, scikit-learn {sklearn.__version__}"
    )

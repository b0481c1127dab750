from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, csr_matrix

_Matrix: TypeAlias = NDArray[np.float64] | NDArray[np.float32] | csr_array | csr_matrix

def memory_bytes() -> float: ...
def simd_level() -> str: ...
def limit_simd_level(name: str) -> bool: ...

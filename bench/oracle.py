"""The benchmarks judge a kernel machine with the same code as the tests."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

from kernel_oracle import dense, recompute

__all__ = ["dense", "recompute"]

"""The bridge to scikit-learn's own objects. Only this package touches their private attributes."""

from fastsvm.interop._convert import from_sklearn, to_sklearn
from fastsvm.interop._patch import patch_sklearn, unpatch_sklearn

__all__ = ["from_sklearn", "patch_sklearn", "to_sklearn", "unpatch_sklearn"]

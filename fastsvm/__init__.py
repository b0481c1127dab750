"""Support vector machines and classical classifiers: the same optimum, sooner, with proof."""

from fastsvm._config import show_config
from fastsvm._version import __version__

__all__ = [
    "__version__",
    "show_config",
]

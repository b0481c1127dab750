"""The start-up hook of `fastsvm run`, which puts this folder first on PYTHONPATH.

Python imports this file before the program, as does every Python process that the program starts.
Nothing heavy is imported until the program asks for scikit-learn's estimators, so that variables
such as OMP_NUM_THREADS can still be set.
"""

from __future__ import annotations  # The program may start an older Python.

import importlib.util
import os
import sys
from contextvars import ContextVar

TYPE_CHECKING = False  # Importing `typing` would slow every process's start.
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import ModuleType

# Every module of scikit-learn's that holds a patched class imports this one.
_TRIGGER = "sklearn.svm._base"
# Whether this thread is inside an import of either library. The patch needs both of them whole.
_IMPORTING = ContextVar("importing", default=False)


class _PatchOnImport:
    """Finds what the other finders would, and patches once the outermost import has ended."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name.partition(".")[0] not in ("sklearn", "fastsvm") or _IMPORTING.get():
            return None
        token = _IMPORTING.set(True)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            _IMPORTING.reset(token)
        if spec is not None and spec.loader is not None:
            self._watch(vars(spec.loader), spec.loader.exec_module)
        return spec

    def _watch(self, loader: dict[str, object], execute: Callable[[ModuleType], None]) -> None:
        def exec_module(module: ModuleType) -> None:
            loader.pop("exec_module", None)
            token = _IMPORTING.set(True)
            try:
                execute(module)
            finally:
                _IMPORTING.reset(token)
            if _TRIGGER in sys.modules and self in sys.meta_path:
                sys.meta_path.remove(self)
                _patch()

        loader["exec_module"] = exec_module


def _patch() -> None:
    import logging

    logger = logging.getLogger("fastsvm")
    try:
        from fastsvm.interop._patch import checked_patch
    except ImportError as error:  # The program may start the Python of another environment.
        logger.warning("scikit-learn is left unpatched in %s: %s", sys.executable, error)
        return
    checked_patch()
    if os.environ.get("FASTSVM_RUN_VERBOSE"):
        logger.addHandler(logging.StreamHandler())
        logger.setLevel(logging.DEBUG)


sys.meta_path.insert(0, _PatchOnImport())

# Make way for the sitecustomize that this one hides. If there is none, `site` expects the error.
sys.path.remove(os.path.dirname(__file__))
del sys.modules[__name__]
importlib.import_module(__name__)

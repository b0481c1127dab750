"""Names that a package imports on first use, so that the command starts without scikit-learn."""

import importlib
import pkgutil
import sys
from collections.abc import Callable
from typing import Any


def lazy_names(
    package: str, homes: dict[str, str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """Return a package's `__getattr__` and `__dir__`, given the names that each submodule has."""
    names = vars(sys.modules[package])
    home_of = {name: home for home, listed in homes.items() for name in listed.split()}

    def resolve(name: str) -> Any:
        if name in home_of:
            names[name] = getattr(importlib.import_module(f"{package}.{home_of[name]}"), name)
            return names[name]
        if name[:1] != "_" and any(m.name == name for m in pkgutil.iter_modules(names["__path__"])):
            return importlib.import_module(f"{package}.{name}")
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return resolve, lambda: sorted({*names, *home_of})

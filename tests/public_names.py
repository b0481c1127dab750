"""Finds what the package exports. Run this file to print the lines of public_names.txt."""

import importlib
import inspect
import pkgutil

from fitted_models import CASES, fit_case

import fastsvm

_FOUND = [module.name for module in pkgutil.iter_modules(fastsvm.__path__)]
MODULES = ["fastsvm", *(f"fastsvm.{name}" for name in _FOUND if not name.startswith("_"))]


def public_names(modules=MODULES):
    """Return each exported class and function once, by its first path, if it can be imported."""
    paths = {}
    for name in modules:
        try:
            module = importlib.import_module(name)
        except ImportError:  # An extra is not installed.
            continue
        for member in module.__all__:
            if callable(thing := getattr(module, member)):
                paths.setdefault(thing, f"{name}.{member}")
    return {path: thing for thing, path in paths.items()}


def _call(function):
    """Return a signature's parameters and defaults, without annotations or `self`."""
    parameters = inspect.signature(function).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return str(inspect.Signature(bare))


def signatures():
    """Return a line for each exported function and class, and each method written here."""
    lines = []
    for path, thing in public_names().items():
        is_error = inspect.isclass(thing) and issubclass(thing, Exception)
        lines.append(path if is_error else path + _call(thing))
        methods = inspect.getmembers(thing, inspect.isfunction) if inspect.isclass(thing) else []
        lines += [
            f"{path}.{name}{_call(method)}"
            for name, method in methods
            if not name.startswith("_") and method.__module__.startswith("fastsvm")
        ]
    return lines


def import_paths():
    """Return a line for each way to import each exported name."""
    modules = map(importlib.import_module, MODULES)
    return [
        f"from {module.__name__} import {name}" for module in modules for name in module.__all__
    ]


def fitted_attributes():
    """Return a line for each public attribute that some fit of an estimator sets."""
    lines = set()
    for case in CASES:
        model, _ = fit_case(case)
        names = (name for name in dir(model) if name.endswith("_") and not name.startswith("_"))
        lines |= {f"fastsvm.{type(model).__name__}.{n}" for n in names if hasattr(model, n)}
    return list(lines)


def record():
    return sorted(signatures() + import_paths() + fitted_attributes())


if __name__ == "__main__":
    print(*record(), sep="\n")

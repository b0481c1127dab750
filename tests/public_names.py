"""Finds what the package exports. Run this file to print the lines of public_names.txt."""

import importlib
import inspect
import pkgutil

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
    return sorted(lines)


if __name__ == "__main__":
    print(*signatures(), sep="\n")

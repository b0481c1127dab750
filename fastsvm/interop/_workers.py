"""The patch in parallel loops: which tasks need no other process, and how others get the hooks."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Any

from joblib.parallel import BatchedCalls
from sklearn.model_selection import _validation
from sklearn.pipeline import Pipeline
from sklearn.svm._base import BaseLibSVM
from sklearn.utils.parallel import Parallel

from fastsvm.interop._hooks import Function

# From here on a fit is nearly all in the core, which holds no lock, so threads scale as processes
# do. They spare the second or two in which each worker would import scikit-learn.
_ROWS_FOR_THREADS = 3000


def _is_stock(value: Any) -> bool:
    """Return whether an argument, with those nested in it, holds none of the user's own code."""
    if isinstance(value, list | tuple):
        return all(map(_is_stock, value))
    if hasattr(value, "get_params"):
        nested = list(value.get_params(deep=False).values())
        return type(value).__module__.startswith("sklearn.") and _is_stock(nested)
    return not callable(value)


def _suits_threads(task: Any) -> bool:
    call, arguments, _ = task
    fits = _validation._fit_and_score, _validation._fit_and_predict
    if getattr(call, "function", None) not in fits or len(arguments) < 2:
        return False
    model, X = arguments[:2]
    last = model.steps[-1][1] if isinstance(model, Pipeline) else model
    rows = getattr(X, "shape", (0,))[0]
    return isinstance(last, BaseLibSVM) and rows >= _ROWS_FOR_THREADS and _is_stock(model)


def _in_threads(stock: Function) -> Function:
    def call(self: Any, iterable: Iterable[Any]) -> Any:
        if type(self._backend).__name__ != "LokyBackend" or self.n_jobs == 1:
            return stock(self, iterable)
        tasks = iter(iterable)
        first = list(itertools.islice(tasks, 1))
        if first and _suits_threads(first[0]):
            self = Parallel(self.n_jobs, "threading", verbose=self.verbose)
        return stock(self, itertools.chain(first, tasks))

    return call


class _PatchedBatch:
    """A batch of joblib's tasks in a worker. Workers are reused, so the patch ends with it."""

    def __init__(self, patch: Function, build: Function, arguments: tuple[Any, ...]) -> None:
        self.patch, self.batch = patch, build(*arguments)

    def __len__(self) -> int:
        return len(self.batch)

    def __call__(self) -> Any:
        with self.patch():
            return self.batch()


def worker_hooks(
    patch: Callable[[], AbstractContextManager[Any]],
) -> Iterator[tuple[Any, str, Callable[[Function], Function]]]:
    """Yield hooks as `hooks` does. A worker calls `patch` around each batch."""

    def carrying(reduce: Function) -> Function:
        return lambda batch: (_PatchedBatch, (patch, *reduce(batch)))

    yield BatchedCalls, "__reduce__", carrying
    yield Parallel, "__call__", _in_threads

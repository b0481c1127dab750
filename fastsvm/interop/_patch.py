"""Switching the patch on and off, and checking it."""

import functools
import threading
import warnings
from contextlib import AbstractContextManager, ExitStack
from typing import Any

import numpy as np
import scipy.sparse as sp
import sklearn
from joblib.parallel import BatchedCalls

from fastsvm.interop._convert import stock_decisions
from fastsvm.interop._hooks import Function, Hook, hooks
from fastsvm.interop._namesakes import NAMESAKES, STOCK, defaults, unpatched

# Each wrapper that is in force, with its hook and the function that it replaced.
_installed: dict[Function, tuple[Hook, Function]] = {}
_switching = threading.RLock()


def patch_sklearn() -> AbstractContextManager[Any]:
    """Make scikit-learn's own SVMs, logistic regression, LDA and QDA run through fastsvm.

    It holds for classes already imported, in every thread, and in joblib's workers. Where fastsvm
    refuses an input or would solve another problem, scikit-learn's code runs, and the "fastsvm"
    logger says why at level INFO. A release that fails a self-check is left alone, with a warning.

    Returns
    -------
    context manager
        The patch is already on. Leaving a ``with`` block restores the state before this call.

    Examples
    --------
    >>> from sklearn.svm import SVC
    >>> from fastsvm import patch_sklearn
    >>> with patch_sklearn():
    ...     SVC().fit([[0], [1]], [0, 1]).converged_
    True
    """
    return checked_patch(_WORKER_HOOK)


def unpatch_sklearn() -> None:
    """Undo `patch_sklearn`. Models fitted under the patch keep working."""
    with _switching:
        while _installed:
            wrapper, (hook, original) = _installed.popitem()
            # Another library may have wrapped ours since. Its wrapper stays, and ours is idle.
            if vars(hook.owner).get(hook.name) is wrapper:
                setattr(hook.owner, hook.name, original)


def load_ipython_extension(shell: object) -> None:
    """Patch scikit-learn on ``%load_ext fastsvm``."""
    patch_sklearn()


def unload_ipython_extension(shell: object) -> None:
    """Undo the patch on ``%unload_ext fastsvm``."""
    unpatch_sklearn()


def checked_patch(*more_hooks: Hook) -> ExitStack:
    """Patch this process. Under `fastsvm run` that is all, since each worker patches itself."""
    try:
        return _patch(*more_hooks, check=True)
    except Exception as error:  # An unknown release can fail in any way.
        message = f"scikit-learn {sklearn.__version__} fails fastsvm's self-check ({error!r})"
        warnings.warn(f"{message}, so it is left unpatched.", RuntimeWarning, stacklevel=3)
        return ExitStack()


def _patch(*more_hooks: Hook, check: bool) -> ExitStack:
    """Put the hooks in place unless the patch is on, and return what undoes this call."""
    with _switching, ExitStack() as undo:
        if not _installed:
            undo.callback(unpatch_sklearn)
            for hook in *hooks(), *more_hooks:
                _install(hook)
            if check:
                _self_check()
        return undo.pop_all()


class _PatchedBatch:
    """A batch of joblib's tasks in a worker. Workers are reused, so the patch ends with it."""

    def __init__(self, build: Function, arguments: tuple[Any, ...]) -> None:
        self.batch = build(*arguments)

    def __len__(self) -> int:
        return len(self.batch)

    def __call__(self) -> Any:
        with _patch(_WORKER_HOOK, check=False):  # The parent has made the check.
            return self.batch()


# It changes only how a batch is pickled. joblib still chooses the backend, workers and batches.
_WORKER_HOOK = Hook(BatchedCalls, "__reduce__", lambda stock, batch: (_PatchedBatch, stock(batch)))


def _install(hook: Hook) -> None:
    original = vars(hook.owner)[hook.name]

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if STOCK.get() or wrapper not in _installed:
            return original(*args, **kwargs)
        return hook.replacement(original, *args, **kwargs)

    _installed[wrapper] = hook, original
    setattr(hook.owner, hook.name, wrapper)


def _sample_model(kind: type) -> Any:
    """Return a model that fits closely, with no warning and no draw from the global generator."""
    model = kind()
    if "max_iter" in defaults(kind):
        model.set_params(tol=1e-6, max_iter=100_000)
        if "solver" in defaults(kind):  # Older releases call SciPy's L-BFGS-B in a retired way.
            model.set_params(solver="newton-cholesky")
    model.random_state = 0  # SVR and its kin draw a seed too, but have no such argument.
    return model


@functools.cache
@sklearn.config_context(array_api_dispatch=False)
def _self_check() -> None:
    """Raise unless each estimator fits and decides alike with and without the hooks."""
    labels = np.arange(24) % 3
    X = np.random.default_rng(0).normal(size=(24, 2)) + labels[:, None]
    for pair in NAMESAKES:
        iterative = "max_iter" in defaults(pair.theirs)
        for rows, y in (X, labels % 2), (sp.csr_matrix(X) if iterative else X, labels):
            patched = _sample_model(pair.theirs).fit(rows, y)
            with unpatched():
                stock = _sample_model(pair.theirs).fit(rows, y)
            # Enough rows to be worth fastsvm's prediction.
            many = rows[np.arange(600) % len(y)]
            expected = stock_decisions(stock, many)
            vars(patched)["decision_function_shape"] = "ovo"
            hooked = getattr(patched, "decision_function", patched.predict)(many)
            agree = all(
                np.allclose(found, expected, atol=1e-2)
                for found in (hooked, stock_decisions(patched, many))
            )
            if not agree or (iterative and not hasattr(patched, "converged_")):
                raise ValueError(f"{pair.theirs.__name__} gives other results")

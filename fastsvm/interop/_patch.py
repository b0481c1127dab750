"""Switching the patch on and off, and checking it."""

import functools
import warnings
from contextlib import AbstractContextManager, ExitStack
from typing import Any

import numpy as np
import scipy.sparse as sp
import sklearn

from fastsvm.interop._convert import stock_decisions
from fastsvm.interop._hooks import Function, hooks
from fastsvm.interop._namesakes import NAMESAKES, STOCK, defaults
from fastsvm.interop._workers import worker_hooks

_originals: list[tuple[Any, str, Function]] = []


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
    with ExitStack() as undo:
        try:
            if _apply(undo):
                with warnings.catch_warnings(action="ignore"), ExitStack() as random:
                    # scikit-learn's SVR draws from the global state, which may be seeded.
                    random.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
                    _self_check()
        except Exception as error:  # An unknown release can fail in any way.
            message = f"scikit-learn {sklearn.__version__} fails fastsvm's self-check ({error!r})"
            warnings.warn(f"{message}, so it is left unpatched.", RuntimeWarning, stacklevel=2)
            return ExitStack()
        return undo.pop_all()


def unpatch_sklearn() -> None:
    """Undo `patch_sklearn`. Models fitted under the patch keep working."""
    while _originals:
        setattr(*_originals.pop())


def _apply(undo: ExitStack) -> bool:
    """Put the hooks in place unless they are there, and return whether this call did."""
    if _originals:
        return False
    undo.callback(unpatch_sklearn)
    for owner, name, replace in *hooks(), *worker_hooks(_unchecked_patch):
        original = vars(owner)[name]
        _originals.append((owner, name, original))
        setattr(owner, name, functools.wraps(original)(replace(original)))
    return True


def _unchecked_patch() -> ExitStack:
    with ExitStack() as undo:
        _apply(undo)
        return undo.pop_all()


@functools.cache
def _self_check() -> None:
    """Raise unless each estimator fits and decides alike with and without the hooks."""
    labels = np.arange(24) % 3
    X = np.random.default_rng(0).normal(size=(24, 2)) + labels[:, None]
    for pair in NAMESAKES:
        direct = "unbiased" in defaults(pair.ours)
        arguments = {} if direct else {"tol": 1e-6, "max_iter": 100_000}
        if "random_state" in defaults(pair.theirs):
            arguments["random_state"] = 0
        for rows, y in (X, labels % 2), (X if direct else sp.csr_matrix(X), labels):
            patched, stock = pair.theirs(**arguments).fit(rows, y), pair.theirs(**arguments)
            token = STOCK.set(True)
            try:
                stock.fit(rows, y)
            finally:
                STOCK.reset(token)
            expected = stock_decisions(stock, rows)
            vars(patched)["decision_function_shape"] = "ovo"
            hooked = getattr(patched, "decision_function", patched.predict)(rows)
            if not (direct or hasattr(patched, "converged_")) or not all(
                np.allclose(found, expected, atol=1e-2)
                for found in (hooked, stock_decisions(patched, rows))
            ):
                raise ValueError(f"{pair.theirs.__name__} gives other results")

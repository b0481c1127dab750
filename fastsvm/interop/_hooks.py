"""What the patch puts in place of scikit-learn's methods.

The hooks sit below scikit-learn's checks wherever it has such a seam, so that its errors, its
warnings and its reading of the arguments stay. A ValueError from fastsvm hands the work back.
"""

import functools
import logging
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

import numpy as np
import sklearn
from sklearn.linear_model import _logistic
from sklearn.svm import _base, _classes

from fastsvm._common.arrays import canonical
from fastsvm._solvers.calibration import couple, pair_probabilities
from fastsvm._solvers.kernel.expansion import Expansion
from fastsvm.interop._namesakes import (
    NAMESAKES,
    STOCK,
    Namesakes,
    common_arguments,
    defaults,
    held,
    libsvm_expansion,
    libsvm_state,
)

Function = Callable[..., Any]

_LOGGER = logging.getLogger("fastsvm")
_CERTIFICATE = "converged_ optimality_gap_"
_KERNEL_MACHINES = [pair for pair in NAMESAKES if issubclass(pair.theirs, _base.BaseLibSVM)]
# The fit to try when scikit-learn's, having made its checks, calls its solver.
_PENDING: ContextVar[list[Callable[[], bool]]] = ContextVar("pending")


class _Fitted(BaseException):
    """Leaves scikit-learn's `fit` at its solver, once fastsvm has done the work."""


def _hand_back(model: Any, step: str, reason: object) -> None:
    _LOGGER.info("%s.%s runs scikit-learn's code: %s", type(model).__name__, step, reason)


def _tried(fit: Function, model: Any, *arguments: Any) -> bool:
    """Run one of our fits on scikit-learn's estimator, and return whether it took the problem."""
    for name in _CERTIFICATE.split():
        vars(model).pop(name, None)
    if STOCK.get():
        return False
    try:
        vars(model).update(fit(model, *arguments))
    except (ValueError, TypeError) as reason:
        _hand_back(model, "fit", reason)
        return False
    _LOGGER.debug("%s.fit ran in fastsvm", type(model).__name__)
    return True


def _need_every_class(model: Any, y: Any, weights: Any) -> None:
    if hasattr(model, "classes_") and weights is not None:
        kept = np.ravel(y)[np.broadcast_to(weights, np.size(y)) > 0]
        if len(np.unique(kept)) < len(model.classes_):
            raise ValueError("a class has no weight")


def _fit_kernel(model: Any, X: Any, y: Any, weights: Any, seed: int) -> dict[str, Any]:
    pair = next(pair for pair in _KERNEL_MACHINES if model._impl == vars(pair.theirs)["_impl"])
    ours = pair.ours(**common_arguments(model, pair.theirs, pair.ours))
    ours.gamma, ours.random_state = model._gamma, seed
    weights = weights if len(weights) else None
    _need_every_class(model, y, weights)
    if model._impl == "c_svc":
        if not model.class_weight_.all():
            raise ValueError("a class has no weight")
        ours.class_weight = dict(enumerate(model.class_weight_))
    elif model._impl == "nu_svc":
        ours.class_weight = None  # LIBSVM ignores it.
    elif model._impl == "one_class" and model.nu == 1:
        raise ValueError("nu=1 leaves the offset undetermined")
    if callable(model.kernel):
        model._BaseLibSVM__Xfit, ours.kernel = X, "precomputed"
        X = model._compute_kernel(X)
    ours.fit(X, y, weights)
    return (
        libsvm_state(ours._expansion())
        | held(ours, f"{_CERTIFICATE} fit_status_")
        | {f"_prob{n}": np.array(vars(ours).get(f"prob{n}_", ()), np.float64) for n in "AB"}
        | {"_num_iter": np.minimum(np.atleast_1d(ours.n_iter_), 2**31 - 1).astype(np.int32)}
    )


def _kernel_fit(stock: Function) -> Function:
    def fit(self: Any, X: Any, y: Any, weights: Any, *kind: Any, random_seed: int) -> None:
        if not _tried(_fit_kernel, self, X, y, weights, random_seed):
            stock(self, X, y, weights, *kind, random_seed=random_seed)

    return fit


def _labels(model: Any, machine: Expansion, X: Any) -> Any:
    if model._impl.endswith("svr"):
        return machine.decisions(X, None)[:, 0]
    winners = machine.winners(X, 1.0, None)
    return 1 - 2 * winners if model._impl == "one_class" else winners


def _decisions(model: Any, machine: Expansion, X: Any) -> Any:
    return machine.decisions(X, None)


def _probabilities(model: Any, machine: Expansion, X: Any) -> Any:
    A, B, count = model._probA, model._probB, len(machine.sizes)
    return machine.summaries(X, lambda d: couple(pair_probabilities(d, A, B), count), None)


def _kernel_prediction(compute: Function, stock: Function) -> Function:
    def predict(self: Any, X: Any) -> Any:
        # Given the kernel's values, there is nothing left to speed up.
        if not (STOCK.get() or callable(self.kernel) or self.kernel == "precomputed"):
            try:
                machine = libsvm_expansion(self)
                machine.validate(X.shape[1])
                return compute(self, machine.canonical(), canonical(X))
            except ValueError as reason:
                _hand_back(self, "predict", reason)
        return stock(self, X)

    return predict


@functools.cache
def _is_unbiased(kind: type) -> bool:
    """Return whether this release divides a scatter by its degrees of freedom, as 1.6 does."""
    token = STOCK.set(True)
    try:
        model = kind().fit([[-1.0], [1.0], [3.0], [5.0]], [0, 0, 1, 1])
    finally:
        STOCK.reset(token)
    return not np.isclose(abs(np.ravel(model.scalings_)[0]), 1)


def _fit_other(
    model: Any, pair: Namesakes, X: Any, y: Any, sample_weight: Any = None, **others: Any
) -> dict[str, Any]:
    if others or getattr(model, "_skl_callbacks", None):
        raise ValueError("fastsvm takes no callbacks or further metadata")
    if sklearn.get_config()["array_api_dispatch"]:
        raise ValueError("fastsvm does not take the array API")
    arguments = common_arguments(model, pair.theirs, pair.ours)
    solver = arguments.get("solver", "svd")
    gaussian = "unbiased" in defaults(pair.ours)
    if gaussian:
        if solver != "svd" or arguments.get("shrinkage") is not None:
            raise ValueError("only solver='svd' without shrinkage has fastsvm's attributes")
        if arguments.get("covariance_estimator") is not None:
            raise ValueError("solver='svd' takes no covariance_estimator")
        if model.priors is not None and (
            model.store_covariance or not np.isclose(np.sum(model.priors), 1)
        ):
            raise ValueError("these priors have another meaning in fastsvm")
        arguments["unbiased"] = _is_unbiased(pair.theirs)
    else:
        pair.inward(model, arguments, False)
        if model.max_iter < defaults(pair.theirs)["max_iter"]:
            raise ValueError("a lowered max_iter asks for an early stop of scikit-learn's solver")
        if not model.dual and not arguments.get("loss", "squared").startswith("squared"):
            raise ValueError("scikit-learn may refuse this loss with dual=False")
        _need_every_class(model, y, sample_weight)
        factors = arguments.get("class_weight")
        if factors == "balanced" and sample_weight is not None:
            raise ValueError("releases differ on class_weight='balanced' beside sample_weight")
        if isinstance(factors, dict) and not all(factors.values()):
            raise ValueError("a class has no weight")
        if "solver" in arguments and solver != "liblinear":
            arguments["solver"] = "auto"
    ours = pair.ours(**arguments)
    if arguments.get("warm_start"):
        vars(ours).update(held(model, "coef_ intercept_"))
    ours.fit(X, y, sample_weight)
    state = pair.outward(ours, arguments, True)
    if "rotations_" in state and (
        np.min(state["scalings_"]) <= model.tol or ours._counts.min() < ours.n_features_in_
    ):
        raise ValueError("scikit-learn counts a class's covariance as not of full rank")
    keeps_type = "coef_" in state and getattr(model, "solver", "liblinear") != "liblinear"
    if keeps_type and getattr(X, "dtype", None) == np.float32:
        for name in {"coef_", "intercept_", "scalings_", "xbar_"} & state.keys():
            state[name] = state[name].astype(np.float32)
    vars(model).pop("feature_names_in_", None)
    return state | held(ours, _CERTIFICATE)


def _gaussian_fit(pair: Namesakes, stock: Function) -> Function:
    def fit(self: Any, X: Any, y: Any) -> Any:
        self._validate_params()
        return self if _tried(_fit_other, self, pair, X, y) else stock(self, X, y)

    return fit


def _linear_fit(pair: Namesakes, stock: Function) -> Function:
    def fit(self: Any, *args: Any, **kwargs: Any) -> Any:
        def ours(model: Any) -> dict[str, Any]:
            return _fit_other(model, pair, *args, **kwargs)

        pending = [lambda: _tried(ours, self)]
        token = _PENDING.set(pending)
        try:
            stock(self, *args, **kwargs)
            if pending:
                _hand_back(self, "fit", "n_jobs sends its solver to other workers")
        except _Fitted:
            pass
        finally:
            _PENDING.reset(token)
        return self

    return fit


def _linear_solver(stock: Function) -> Function:
    def solve(*args: Any, **kwargs: Any) -> Any:
        if (pending := _PENDING.get(None)) and pending.pop()():
            raise _Fitted
        return stock(*args, **kwargs)

    return solve


def hooks() -> Iterator[tuple[Any, str, Callable[[Function], Function]]]:
    """Yield each owner and name to replace, with what makes the replacement from the original."""
    for form in "dense", "sparse":
        yield _base.BaseLibSVM, f"_{form}_fit", _kernel_fit
        for owner, name, compute in (
            (_base.BaseLibSVM, "predict", _labels),
            (_base.BaseLibSVM, "decision_function", _decisions),
            (_base.BaseSVC, "predict_proba", _probabilities),
        ):
            yield owner, f"_{form}_{name}", functools.partial(_kernel_prediction, compute)
    for pair in NAMESAKES:
        if pair not in _KERNEL_MACHINES:
            fit = _gaussian_fit if "unbiased" in defaults(pair.ours) else _linear_fit
            yield pair.theirs, "fit", functools.partial(fit, pair)
    yield _classes, "_fit_liblinear", _linear_solver
    yield _logistic, "_fit_liblinear", _linear_solver
    yield _logistic, "_logistic_regression_path", _linear_solver

"""What every estimator shares: its stored state, its public name, and an all-or-nothing fit."""

import functools
import inspect
import re
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self, TypeVar, cast, dataclass_transform

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin

from fastsvm._common.arguments import Rule, given
from fastsvm._common.control import Control
from fastsvm._common.device import on_host
from fastsvm._estimator import state as _state
from fastsvm._estimator.certify import controlled
from fastsvm._estimator.inputs import check_arguments, default_arguments
from fastsvm._estimator.validation import check_state, own_class
from fastsvm.metrics import accuracy_score

_Class = TypeVar("_Class", bound=type)
_Method = TypeVar("_Method", bound=Callable[..., Any])

_SHARED_ARGUMENTS: dict[type, dict[str, Any]] = {}
# Entries of numpydoc sections that many estimators share. See `public`.
_SHARED_DOCS = {
    "n_jobs": """\
n_jobs : int, default=None
    Threads to use. None means every core that affinity, a container's CPU quota,
    ``OMP_NUM_THREADS`` and threadpoolctl allow; -2 means all but one.""",
    "max_time": """\
max_time : float, default=None
    Seconds allowed for all of ``fit``. A fit that runs out leaves a usable model and warns.""",
    "warm_start": """\
warm_start : bool, default=False
    Start from the last solution. The optimum is the same.""",
    "verbose": """\
verbose : bool or int, default=False
    Show a progress bar on stderr, with the gap and the elapsed time.""",
    "class_weight": """\
class_weight : dict or "balanced", default=None
    A factor on the weight of each class's rows. "balanced" gives all classes equal totals.""",
    "certificate": """\
converged_ : bool
    Whether every entry of ``optimality_gap_`` is at most ``tol``.
objective_ : ndarray of shape (n_subproblems,)
    The value reached by each subproblem's objective, in the order of ``intercept_``.
optimality_gap_ : ndarray of shape (n_subproblems,)
    The quantity that ``tol`` bounds, over all rows and in float64.""",
    "features_in": """\
n_features_in_ : int
    The number of features seen in ``fit``.
feature_names_in_ : ndarray of shape (n_features_in_,)
    Their names, if ``X`` had string column names.""",
}


@dataclass_transform(eq_default=False, kw_only_default=True)
def shared_arguments(cls: _Class) -> _Class:
    """Make a mixin's annotated attributes keyword arguments of the estimators that extend it."""
    _SHARED_ARGUMENTS[cls] = inspect.get_annotations(cls)
    return cls


@dataclass_transform(eq_default=False)
def public(module: str = "fastsvm", **docs: str) -> Callable[[_Class], _Class]:
    """Mark an estimator as importable from `module`, the path that its pickles then name.

    The annotated attributes of its body, then `shared_arguments`, become a dataclass's constructor.
    A docstring line ``{a b}`` becomes those entries of `docs`, or of the ones that all share.
    """

    def expand(line: re.Match[str]) -> str:
        return textwrap.indent(
            "\n".join(map((_SHARED_DOCS | docs).__getitem__, line[2].split())), line[1]
        )

    def decorate(cls: _Class) -> _Class:
        if arguments := inspect.get_annotations(cls):
            arguments["_"] = KW_ONLY
            for base in cls.__mro__:
                arguments |= _SHARED_ARGUMENTS.get(base, {})
            cls.__annotations__ = arguments
            dataclass(repr=False, eq=False, match_args=False)(cls)
            # Dask, among others, would rebuild a dataclass from its fields, and lose the fit.
            delattr(cls, "__dataclass_fields__")
        cls.__module__ = module
        cls.__doc__ = re.sub(r"^( *)\{([\w ]+)\}$", expand, cls.__doc__ or "", flags=re.M)
        return cls

    return decorate


def atomic(fit: _Method) -> _Method:
    """Make a method that raises leave the estimator as it was. It must rebind, never mutate."""

    @functools.wraps(fit)
    def guarded(self: Any, *args: Any, **kwargs: Any) -> Any:
        before = dict(vars(self))
        try:
            return fit(self, *args, **kwargs)
        except BaseException:
            self.__dict__ = before
            raise

    return cast(_Method, guarded)


class Estimator(BaseEstimator):
    """An estimator whose stored state carries a format version, and is validated on loading."""

    # From 1.10, scikit-learn routes weights to its own estimators unasked, and to those with this.
    _auto_request_sample_weight = True

    def __getstate__(self) -> _state.State:
        return _state.pack(self.__dict__)

    def __setstate__(self, state: _state.State, strict: bool = False) -> None:
        ours = own_class(type(self))  # A subclass needs the migrations of the class it extends.
        # A new argument's default must therefore mean the old behaviour.
        attributes = default_arguments(ours) | _state.unpack(ours.__name__, state)
        check_state(type(self), attributes, strict)
        self.__dict__.update(attributes)

    def __copy__(self) -> Self:
        """Share the attributes, without the pass over them that loading takes."""
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin


class CertifiedEstimator(Estimator):
    """A model that is solved to a proven gap. A search runs `_fit` under its own control."""

    _rules: ClassVar[Mapping[str, Rule]]

    @atomic
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to the rows of `X`, dense or sparse. A weight of k counts as k copies of a row."""
        self._check_arguments()
        with controlled(self) as control:
            self._fit(X, y, sample_weight, control)
        return self

    def _check_arguments(self) -> None:
        check_arguments(self, self._rules)

    def _fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None, control: Control) -> None:
        raise NotImplementedError


class Classifier(ClassifierMixin, Estimator):
    """A classifier scored by `fastsvm.metrics`."""

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the (weighted) share of the rows of `X` that are predicted as `y` has them."""
        return accuracy_score(on_host(y), self.predict(X), sample_weight=on_host(sample_weight))


def wants_probability(model: Any) -> bool:
    """The condition on which a classifier has `predict_proba`."""
    if not given(model.probability):
        raise AttributeError("predict_proba is not available when probability=False")
    return True

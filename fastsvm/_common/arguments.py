"""Checks of constructor arguments. An error names the argument, its value and what is allowed."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Rule:
    """A set of allowed values and the words for it. `a | b` allows what either allows."""

    allows: Callable[[Any], bool]
    words: str

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(lambda v: self.allows(v) or other.allows(v), f"{self.words} or {other.words}")

    def check(self, name: str, value: Any, owner: str) -> None:
        if not self.allows(value):
            raise InvalidArgumentError(
                f"The {name!r} parameter of {owner} must be {self.words}. Got {value!r} instead."
            )


class InvalidArgumentError(ValueError, TypeError):
    """Both kinds of error, as scikit-learn's is, so that either `except` clause ports."""


def real(low: float = -math.inf, high: float = math.inf, ends: str = "()") -> Rule:
    """Allow a number between `low` and `high`; `ends` is "()", "[)", "(]" or "[]"."""

    def allows(v: Any) -> bool:
        return isinstance(v, Real) and bool(
            low < float(v) < high or (ends[0] == "[" and v == low) or (ends[1] == "]" and v == high)
        )

    return Rule(allows, f"a number in {ends[0]}{low:g}, {high:g}{ends[1]}")


def integer(low: int) -> Rule:
    return Rule(lambda v: isinstance(v, Integral) and int(v) >= low, f"an integer ≥ {low}")


def one_of(*names: str) -> Rule:
    return Rule(lambda v: isinstance(v, str) and v in names, ", ".join(map(repr, names)))


NONE = Rule(lambda v: v is None, "None")
BOOLEAN = Rule(lambda v: isinstance(v, bool | np.bool_), "True or False")
# scikit-learn's default for an argument that it is retiring. It means the old default.
RETIRED = one_of("deprecated")
CALLABLE = Rule(callable, "a callable")
POSITIVE = real(0)
NON_NEGATIVE = real(0, ends="[)")

# Arguments that mean the same in every estimator that has them.
COMMON_RULES = {
    "class_weight": NONE | one_of("balanced") | Rule(lambda v: isinstance(v, Mapping), "a dict"),
    "fit_intercept": BOOLEAN,
    "max_time": NONE | real(0, ends="(]"),
    "n_jobs": NONE | Rule(lambda v: isinstance(v, Integral) and v != 0, "a non-zero integer"),
    "probability": BOOLEAN | RETIRED,
    "random_state": NONE
    | Rule(lambda v: isinstance(v, Integral) and 0 <= int(v) < 2**32, "an integer in [0, 2**32)")
    | Rule(lambda v: isinstance(v, np.random.RandomState), "a numpy.random.RandomState"),
    "scoring": NONE | Rule(lambda v: isinstance(v, str), "a name") | CALLABLE,
    "tol": POSITIVE,
    "verbose": BOOLEAN | integer(0),
    "warm_start": BOOLEAN,
}


def given(value: Any, default: Any = False) -> Any:
    """Return the meaning of an argument that may be `RETIRED`."""
    return default if isinstance(value, str) and value == "deprecated" else value


def seed_of(random_state: int | np.random.RandomState | None) -> int:
    """Turn a checked `random_state` into a seed. None is seed 0, never global state."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31 - 1))
    return 0 if random_state is None else int(random_state)

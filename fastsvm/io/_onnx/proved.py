"""The list of what is exported, and the two doors through which every step passes.

A rule names a class, the function that writes its graph, and the arguments that may differ from
their defaults. The tests make a case of every class, argument and choice here, and judge it on rows
outside the sample. All else is refused: other classes, subclasses, and arguments new to a release
of scikit-learn.
"""

import reprlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from numbers import Number
from typing import Any, NamedTuple

from sklearn.pipeline import Pipeline

from fastsvm._common.arrays import dense
from fastsvm.interop._namesakes import defaults
from fastsvm.io._onnx.table import Block, Table


class Prediction(NamedTuple):
    """The tensors of a predictor's methods."""

    # `predict`: a regressor's values, a column a target, or else positions in `classes`.
    outcome: str
    classes: Any = None
    probabilities: str | None = None
    # `decision_function`, always as a matrix.
    scores: str | None = None
    # Whether scores leave the graph as fastsvm's estimators give them, and not as wrappers do.
    plain_scores: bool = False
    # The predictions for each target, if each has a classifier of its own.
    targets: tuple["Prediction", ...] = ()

    def of(self, method: str) -> str:
        """Return a method's tensor, for a wrapper that reads it."""
        tensor = self.probabilities if method == "predict_proba" else self.scores
        if tensor is None:
            raise ValueError(f"it reads the {method} of an estimator whose graph has none.")
        return tensor


class Rule(NamedTuple):
    convert: Callable[..., Any]
    # Arguments that may have any value: they only steer the fit, or the graph follows them.
    free: frozenset[str]
    # Arguments that may have these values, or values of these types, besides the default.
    choices: dict[str, tuple[Any, ...]]
    # Whether a transformer turns exact input into exact output.
    exact: bool = False


TRANSFORMERS: dict[type, Rule] = {}
PREDICTORS: dict[type, Rule] = {}


def proved(
    rules: dict[type, Rule], *kinds: type, free: str = "", exact: bool = False, **choices: Any
) -> Callable[[Any], Any]:
    """Enter the decorated function as the converter of these classes."""

    def enter(convert: Any) -> Any:
        rules.update(dict.fromkeys(kinds, Rule(convert, frozenset(free.split()), choices, exact)))
        return convert

    return enter


class Refusal(ValueError):
    """A step is not exported. The message names it, and the steps that hold it."""


def transform(step: Any, rows: Table) -> Table:
    """Add a transformer to the graph. Its converter returns one tensor of numbers, or blocks."""
    if step is None or isinstance(step, str):  # "passthrough"
        return rows
    with _naming(step):
        rule = _rule(TRANSFORMERS, step, rows)
        result = rule.convert(rows.graph, step, _input_of(step, rows))
        if isinstance(result, Table):
            return result
        sample = rows.call(step.transform)
    if isinstance(result, str):
        rounded = rows.graph.rounded(result, dense(sample).dtype)
        result = [Block(rounded, sample.shape[1], exact=rule.exact and rows.exact)]
    rows.graph.widest = max(rows.graph.widest, sample.shape[1])
    return Table(rows.graph, result, sample)


def predict(step: Any, rows: Table) -> Prediction:
    """Add a classifier, a regressor or a novelty detector to the graph."""
    with _naming(step):
        return _rule(PREDICTORS, step, rows).convert(rows.graph, step, _input_of(step, rows))


def _input_of(step: Any, rows: Table) -> Table:
    has_one_reader = isinstance(step, Pipeline) or hasattr(step, "best_estimator_")
    return rows if has_one_reader else rows._replace(shared=True)


@contextmanager
def _naming(step: Any) -> Iterator[None]:
    name = type(step).__name__
    try:
        yield
    except Refusal as refusal:
        refusal.args = (f"In {name}: {refusal}",)
        raise
    except ValueError as error:
        raise Refusal(f"The step {name} cannot be exported to ONNX: {error}") from error


def is_choice(value: Any, choice: Any) -> bool:
    if value is choice or (isinstance(choice, type) and isinstance(value, choice)):
        return True
    return isinstance(value, str | Number | tuple) and value == choice


def _rule(rules: dict[type, Rule], step: Any, rows: Table) -> Rule:
    """Return a step's rule, or raise if the list does not cover the step and its arguments."""
    kind: type = type(step)
    if kind not in rules:
        base = next((base for base in kind.__mro__ if base in rules), None)
        if base is not None:
            raise ValueError(
                f"a subclass may compute anything. Use {base.__module__}.{base.__name__} itself."
            )
        role = "transformers" if rules is TRANSFORMERS else "predictors"
        raise ValueError(f"it is none of the {role} that the guide to deployment lists.")
    rule = rules[kind]
    for name, default in defaults(kind).items():
        if name in rule.free:
            continue
        value, allowed = getattr(step, name), (default, *rule.choices.get(name, ()))
        if not any(is_choice(value, choice) for choice in allowed):
            options = " or ".join(getattr(choice, "__name__", repr(choice)) for choice in allowed)
            raise ValueError(f"{name}={reprlib.repr(value)} is not supported. Use {options}.")
    if rows.shared and not getattr(step, "copy", True):
        raise ValueError("copy=False overwrites rows that other steps read. Use copy=True.")
    return rule

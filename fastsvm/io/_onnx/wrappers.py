"""What skl2onnx's converters of wrappers expect from a model inside them."""

from collections.abc import Iterator
from typing import Any

from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import StackingClassifier
from sklearn.pipeline import Pipeline


def _chain(model: Any) -> Iterator[Any]:
    """Yield a model, and in turn those to which it leaves its predictions."""
    yield model
    if isinstance(model, Pipeline):
        yield from _chain(model.steps[-1][1])
    elif hasattr(model, "best_estimator_"):
        yield from _chain(model.best_estimator_)


def _ends_in(holder: Any, model: Any) -> bool:
    return any(link is model for link in _chain(holder))


def _declared(scope: Any) -> list[Any]:
    return [operator.raw_operator for operator in scope.operators.values()]


def in_wrapped_pipeline(scope: Any, model: Any) -> bool:
    """Only a wrapper declares a whole pipeline as one operator."""
    return any(isinstance(held, Pipeline) and _ends_in(held, model) for held in _declared(scope))


def is_inner_step(scope: Any, model: Any) -> bool:
    """Return whether a model transforms the rows for a later step of a wrapped pipeline."""
    pipelines = [held for held in _declared(scope) if isinstance(held, Pipeline)]
    return any(_ends_in(step, model) for held in pipelines for _, step in held.steps[:-1])


def _scored(wrapper: Any) -> list[Any]:
    """Return the members whose `decision_function` a wrapper reads."""
    if isinstance(wrapper, CalibratedClassifierCV):
        return [fold.estimator for fold in wrapper.calibrated_classifiers_]
    if isinstance(wrapper, StackingClassifier):
        members = zip(wrapper.estimators_, wrapper.stack_method_, strict=True)
        return [member for member, method in members if method == "decision_function"]
    return []


def wants_scores(scope: Any, options: Any, model: Any) -> bool:
    """Return whether "raw_scores" is meant for a model. Pipelines and searches lose the option."""
    if any(_ends_in(member, model) for held in _declared(scope) for member in _scored(held)):
        return True
    holders = [model, *(held for held in _declared(scope) if _ends_in(held, model))]
    return any(options.get_options(held, fail=False).get("raw_scores") for held in holders)


def wants_one_column(scope: Any, model: Any) -> bool:
    """A two-class stack needs one column a model, but cuts them only if all are probabilities."""
    return any(
        isinstance(stack, StackingClassifier)
        and set(stack.stack_method_) != {"predict_proba"}
        and any(_ends_in(member, model) for member in stack.estimators_)
        for stack in _declared(scope)
    )

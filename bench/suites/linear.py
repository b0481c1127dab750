"""LinearSVC beside scikit-learn's and LIBLINEAR itself, at C = 1 with a penalised intercept."""

from collections.abc import Callable
from functools import partial
from typing import Any

from data import Source, Split
from isolate import Probe, Record
from primal_table import primal_table
from quality import quality
from sklearn.datasets import load_breast_cancer
from tables import Results
from workload import OURS, Entry, Workload, accuracy, estimator, liblinear_fit, timed_fit

from suites.kernel import covtype

TITLE = "Linear SVMs"
LIBRARIES = (OURS, "liblinear", "sklearn")


def _note_quality(model: Any, loss: str, data: Split, probe: Probe) -> None:
    model.loss, scores = loss, data.X_test @ model.coef_.T + model.intercept_
    chosen = (scores[:, 0] > 0) * 1 if scores.shape[1] == 1 else scores.argmax(axis=1)
    probe.note(
        **quality("LinearSVC", {}, model, data), score=accuracy(model.classes_[chosen], data)
    )
    probe.note(converged=getattr(model, "converged_", None))


def estimator_task(library: str, loss: str, data: Split, probe: Probe) -> None:
    model = timed_fit(partial(estimator, library, "LinearSVC", loss=loss), data, probe)
    _note_quality(model, loss, data, probe)


def _liblinear_task(solver: int, loss: str, data: Split, probe: Probe) -> None:
    _note_quality(liblinear_fit(f"-s {solver}", data, probe), loss, data, probe)


def _workload(
    name: str,
    prepare: Callable[[Source], Split],
    loss: str = "squared_hinge",
    target: float | None = None,
    solver: int | None = None,
) -> Workload:
    """`solver` is LIBLINEAR's best for the workload. Without one, only fastsvm runs."""
    entries = [Entry(OURS, partial(estimator_task, OURS, loss))]
    if solver is not None:
        entries.append(Entry("liblinear", partial(_liblinear_task, solver, loss)))
        entries.append(Entry("sklearn", partial(estimator_task, "sklearn", loss)))
    return Workload(name, prepare, entries, target)


def _raw_covtype(source: Source) -> Split:
    return source("covtype").binary(lambda y: y == 2)


def _raw_cancer(source: Source) -> Split:
    X, y = load_breast_cancer(return_X_y=True)
    return Split(X[::2], y[::2], X[1::2], y[1::2])


WORKLOADS = [
    _workload("covtype-squared-hinge", covtype, target=4, solver=2),
    _workload("covtype-hinge", covtype, "hinge", target=30, solver=3),
    _workload("a9a-squared-hinge", lambda get: get("a9a"), target=4, solver=2),
    _workload("news20-squared-hinge", lambda get: get("news20"), target=2.5, solver=1),
    _workload("unscaled-covtype-hinge", _raw_covtype, "hinge"),
    _workload("unscaled-cancer-hinge", _raw_cancer, "hinge"),
]


def report(results: Results, machine: Record) -> list[str]:
    # On a9a LIBLINEAR stops well above the optimum, so the target there is set against sklearn.
    return primal_table(WORKLOADS, results, LIBRARIES, against_sklearn=["a9a-squared-hinge"])

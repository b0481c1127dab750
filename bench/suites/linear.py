"""LinearSVC beside scikit-learn's and LIBLINEAR itself, at C = 1 with a penalised intercept."""

from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.sparse as sp
from data import Source, Split, stand_in
from isolate import Probe, Record
from primal_table import primal_table
from sklearn.datasets import load_breast_cancer
from tables import Results
from workload import OURS, WARM_UP_ROWS, Entry, Workload, accuracy, estimator, timed_fit

from suites.kernel import covtype

TITLE = "Linear SVMs"
LIBRARIES = (OURS, "liblinear", "sklearn")


def _note_quality(W: np.ndarray, labels: np.ndarray, loss: str, data: Split, probe: Probe) -> None:
    """W has a column for each positive label in turn, and the intercepts as its last row."""
    signs = np.where(data.y[:, None] == labels[: W.shape[1]], 1.0, -1.0)
    slack = np.maximum(0, 1 - signs * (data.X @ W[:-1] + W[-1]))
    objective = np.sum(W**2) / 2 + np.sum(slack if loss == "hinge" else slack**2)
    scores = data.X_test @ W[:-1] + W[-1]
    chosen = (scores[:, 0] <= 0) * 1 if W.shape[1] == 1 else scores.argmax(axis=1)
    probe.note(objective=objective, score=accuracy(labels[chosen], data))


def estimator_task(library: str, loss: str, data: Split, probe: Probe) -> None:
    model = timed_fit(partial(estimator, library, "LinearSVC", loss=loss), data, probe)
    labels = model.classes_[::-1] if len(model.classes_) == 2 else model.classes_
    _note_quality(np.vstack([model.coef_.T, model.intercept_]), labels, loss, data, probe)
    probe.note(converged=getattr(model, "converged_", None))


def _liblinear_task(solver: int, loss: str, data: Split, probe: Probe) -> None:
    from liblinear.liblinearutil import parameter, problem, train

    def converted(split: Split) -> problem:
        return problem(split.y.astype(np.float64), sp.csr_matrix(split.X), bias=1)

    options = parameter(f"-s {solver} -B 1 -q")
    train(converted(stand_in("magic", WARM_UP_ROWS)), options)
    rows = converted(data)
    model = probe.time("fit", lambda: train(rows, options))
    labels = np.array(model.get_labels())
    shape = (data.X.shape[1] + 1, 1 if len(labels) == 2 else len(labels))
    _note_quality(np.ctypeslib.as_array(model.w, shape), labels, loss, data, probe)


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

"""Fits so small that a call's fixed costs decide: `fit`, then `predict` on 20 rows."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from data import Split
from generated import blobs, for_estimator
from isolate import Probe, Record
from quality import near_best, quality, verdict
from tables import Results, Row, against, markdown, measured, microseconds, ratio, summary
from workload import ESTIMATORS, OURS, QDA, Entry, Workload, estimator

TITLE = "Tiny fits"
MEAN, LEAST = 3, 1.2
SHAPES = [(40, 10, 2), (120, 4, 3), (80, 500, 2), (600, 20, 2)]  # Rows, features and classes.
PREDICTED_ROWS = 20


def _arguments(name: str, data: Split) -> dict[str, Any]:
    if name == QDA and data.X.shape[1] > len(data.y):
        return {"solver": "eigen", "shrinkage": 0.1}
    return {"alpha": 1.0} if name == "LeastSquaresClassifier" else {}


def _fit_and_predict(model: Any, data: Split) -> None:
    model.fit(data.X, data.y).predict(data.X_test[:PREDICTED_ROWS])


def _task(name: str, data: Split, probe: Probe, libraries: Sequence[str]) -> None:
    arguments = _arguments(name, data)
    models = {library: estimator(library, name, **arguments) for library in libraries}
    if name == "LogisticRegression" and "sklearn" in libraries:
        solvers = ["newton-cg", "newton-cholesky"] + ["liblinear"] * (len(set(data.y)) == 2)
        models |= {f"sklearn {s}": estimator("sklearn", name, solver=s) for s in solvers}
    for label, model in models.items():
        probe.of(label).note(**quality(name, arguments, model.fit(data.X, data.y), data))
    probe.alternate("fit", {k: partial(_fit_and_predict, m, data) for k, m in models.items()})


def _workload(name: str, rows: int, features: int, classes: int) -> Workload:
    return Workload(
        f"{name}-{rows}x{features}",
        lambda _: for_estimator(name, blobs(rows, features, classes, test_rows=200)),
        [Entry(OURS, partial(_task, name), beside=["sklearn"])],
        repeat_seconds=0.12,
    )


WORKLOADS = [_workload(name, *shape) for name in ESTIMATORS for shape in SHAPES]


def _peer(row: Row) -> Record | None:
    """Return scikit-learn's record or, of several solvers, the fastest that ends near the best."""
    return row.get(near_best({label: row[label] for label in row if label != OURS}))


def report(results: Results, machine: Record) -> list[str]:
    rows = {workload.name: row for workload, row in measured(WORKLOADS, results)}
    ratios = {name: ratio(row.get(OURS), [_peer(row)]) for name, row in rows.items()}
    table = markdown(
        {
            "workload": name,
            f"{OURS} µs": microseconds(row.get(OURS), "fit"),
            "sklearn µs": microseconds(_peer(row), "fit"),
            "ratio": against(ratios[name], LEAST),
            "quality": verdict(row),
        }
        for name, row in rows.items()
    )
    return [table, summary("Fit and prediction", list(ratios.values()), MEAN, LEAST)]

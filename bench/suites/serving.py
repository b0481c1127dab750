"""The time of one `predict` call on a row or a few, as a service would make it."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle
from typing import Any

import pandas as pd
from data import Split
from generated import blobs, for_estimator, texts
from isolate import Probe, Record
from tables import Results, against, markdown, measured, microseconds, ratio, summary
from workload import LDA, OURS, QDA, Entry, Workload, estimator

TITLE = "Serving"
MEAN, LEAST = 8, 2
LIBRARIES = (OURS, "sklearn", "sklearnex")
BATCHES = (1, 32)
# Successive calls get different rows, so that a wide model is not served from the nearest cache.
DISTINCT_CALLS = 20
TEXT_COLUMNS = 130_000

# A linear model predicts as quickly after two iterations as after a thousand.
_ARGUMENTS = {
    "SVC": {"C": 2},
    "LinearSVC": {"max_iter": 2},
    "LogisticRegression": {"max_iter": 2},
}


def _next_prediction(model: Any, batches: list[Any]) -> Callable[[], Any]:
    upcoming = cycle(batches)
    model.predict(batches[0])
    return lambda: model.predict(next(upcoming))


def _task(
    name: str, frame: bool, sizes: Sequence[int], data: Split, probe: Probe, libraries: list[str]
) -> None:
    contain = _frame if frame else lambda X: X.copy()
    models = {
        library: estimator(library, name, **_ARGUMENTS.get(name, {})).fit(contain(data.X), data.y)
        for library in libraries
    }
    for size in sizes:
        batches = [contain(data.X_test[at : at + size]) for at in range(DISTINCT_CALLS)]
        calls = {library: _next_prediction(model, batches) for library, model in models.items()}
        probe.alternate(f"predict_{size}", calls)


def _frame(X: Any) -> Any:
    return pd.DataFrame(X, columns=[f"x{j}" for j in range(X.shape[1])])


def _generated(name: str, container: str, classes: int) -> Split:
    test_rows = DISTINCT_CALLS + max(BATCHES)
    if container == "csr":
        return for_estimator(name, texts(400, TEXT_COLUMNS, classes, test_rows, words=150))
    return for_estimator(name, blobs(1000, 20 if classes == 2 else 50, classes, test_rows))


def _workload(name: str, container: str, classes: int) -> Workload:
    return Workload(
        f"{name}-{container}" + ("" if name == "SVR" else f"-{classes}-classes"),
        lambda _: _generated(name, container, classes),
        [Entry(OURS, partial(_task, name, container == "frame", BATCHES), beside=["sklearn"])],
        repeat_seconds=0.06,
    )


def _svmguide1(name: str, size: int, target: float | None) -> Workload:
    entry = Entry(OURS, partial(_task, "SVC", False, [size]), beside=LIBRARIES[1:])
    return Workload(name, lambda get: get("svmguide1").std(), [entry], target, repeat_seconds=0.3)


GENERATED = [
    _workload(name, container, classes)
    for name in ("SVC", "SVR", "LinearSVC", "LogisticRegression", LDA, QDA)
    for container in ("dense", "frame", "csr")
    for classes in (2, 10)
    if (name, classes) != ("SVR", 10) and not (container == "csr" and name in (LDA, QDA))
]
SVMGUIDE1 = {1: _svmguide1("one-row", 1, 10), 10: _svmguide1("ten-rows", 10, None)}
WORKLOADS = [*GENERATED, *SVMGUIDE1.values()]


def report(results: Results, machine: Record) -> list[str]:
    lines, ratios = [], []
    for workload, row in measured(GENERATED, results):
        lines.append({"workload": workload.name})
        for size in BATCHES:
            stage = f"predict_{size}"
            ratios.append(ratio(row.get(OURS), [row.get("sklearn")], stage))
            times = " / ".join(microseconds(row.get(each), stage) for each in LIBRARIES[:2])
            lines[-1][f"batch of {size}: {OURS} / sklearn µs"] = times
            lines[-1][f"ratio on {size}"] = against(ratios[-1], LEAST)
    public = markdown(
        {"SVC on svmguide1": workload.name}
        | {f"{each} µs": microseconds(row.get(each), f"predict_{size}") for each in LIBRARIES}
        | {
            "ratio to sklearn": against(
                ratio(row.get(OURS), [row.get("sklearn")], f"predict_{size}"), workload.target
            )
        }
        for size, workload in SVMGUIDE1.items()
        if (row := results.get(workload.name))
    )
    return [markdown(lines), summary("Prediction", ratios, MEAN, LEAST), public]

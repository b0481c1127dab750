"""The time of one `predict` call on a row or a few, as a service would make it."""

from functools import partial

from data import Split
from isolate import Probe, Record
from kernel_task import LIBRARIES
from tables import Results, against, figure, markdown, measured, ratio
from workload import OURS, Entry, Workload, estimator

TITLE = "Prediction latency"
CALLS = 100


def _task(library: str, batch: int, data: Split, probe: Probe) -> None:
    model = estimator(library, "SVC", C=2).fit(data.X, data.y)
    batches = [data.X_test[at : at + batch].copy() for at in range(CALLS)]
    model.predict(batches[0])
    probe.time("predict", lambda: [model.predict(rows) for rows in batches])
    probe.note(support=len(model.support_))


def _workload(name: str, batch: int, target: float | None) -> Workload:
    entries = [Entry(library, partial(_task, library, batch)) for library in LIBRARIES]
    return Workload(name, lambda get: get("svmguide1").std(), entries, target, repeat_seconds=0.5)


WORKLOADS = [_workload("one-row", 1, 10), _workload("ten-rows", 10, None)]


def _microseconds(record: Record) -> str:
    call = {"time": record["predict"] / CALLS * 1e6} if "support" in record else None
    return figure(call, "time", ".1f")


def report(results: Results, machine: Record) -> list[str]:
    table = markdown(
        {"svmguide1": workload.name, "support vectors": figure(row.get(OURS), "support")}
        | {f"{library} µs": _microseconds(row.get(library, {})) for library in LIBRARIES}
        | {
            "ratio to sklearn": against(
                ratio(row.get(OURS), [row.get("sklearn")], "predict"), workload.target
            )
        }
        for workload, row in measured(WORKLOADS, results)
    )
    return [table]

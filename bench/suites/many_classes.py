"""`SVC` on hundreds of small classes, as in identifying people from their embeddings."""

import pickle
from functools import partial

from data import Source, Split
from generated import blobs
from isolate import MB, Probe, Record
from tables import Results, Row, against, at_most, each, lead, markdown, measured, seconds, summary
from workload import OURS, Entry, Workload, accuracy, estimator, timed_fit

TITLE = "Many classes"
MEAN, LEAST = 4, 2
MOST_MEMORY = 1.5  # Times the peer's, for the peak and for the pickle.
LIBRARIES = (OURS, "sklearn")
TEST_ROWS = 100


def _task(library: str, kernel: str, data: Split, probe: Probe) -> None:
    model = timed_fit(partial(estimator, library, "SVC", kernel=kernel), data, probe)
    probe.note(pickle_mb=len(pickle.dumps(model)) / MB)
    probe.note(score=accuracy(probe.time("predict", lambda: model.predict(data.X_test)), data))


def _workload(kernel: str, classes: int, members: int, features: int) -> Workload:
    def prepare(source: Source) -> Split:
        kept = classes if source.folder else classes // 10
        return blobs(kept * members, features, kept, TEST_ROWS)

    entries = [Entry(library, partial(_task, library, kernel)) for library in LIBRARIES]
    name = f"{kernel}-{classes}x{members}x{features}"
    return Workload(name, prepare, entries, LEAST, repeat_seconds=0.5)


WORKLOADS = [
    _workload("linear", 300, 10, 128),
    _workload("rbf", 300, 10, 128),
    _workload("rbf", 800, 3, 8),
    _workload("linear", 500, 4, 768),
]


def _memory(row: Row, key: str) -> str:
    ours, peer = (row.get(library, {}).get(key) for library in LIBRARIES)
    share = ours / peer if ours is not None and peer else None
    return f"{each(row, LIBRARIES, key, '.1f')}: {at_most(share, MOST_MEMORY, '.2f')}"


def report(results: Results, machine: Record) -> list[str]:
    rows = list(measured(WORKLOADS, results))
    table = markdown(
        {"kernel, classes × rows × features": workload.name}
        | {library: seconds(row.get(library)) for library in LIBRARIES}
        | {
            "ratio": against(lead(row), workload.target),
            "prediction ratio": against(lead(row, "predict"), None),
            "test accuracy": each(row, LIBRARIES, "score", ".2f"),
            "peak MB": _memory(row, "fit_mb"),
            "pickle MB": _memory(row, "pickle_mb"),
        }
        for workload, row in rows
    )
    legend = (
        f"Figures between slashes are in the order {', '.join(LIBRARIES)}. Our peak memory and "
        f"pickle may be {MOST_MEMORY:g} times the peer's."
    )
    return [table, summary("Fit", [lead(row) for _, row in rows], MEAN, LEAST), legend]

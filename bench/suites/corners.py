"""Awkward arguments, awkward data and small sizes: who truly meets the certificate, and when."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from data import Source, Split
from isolate import Probe, Record
from kernel_task import LIBRARIES, TOL, note_certificate
from tables import Ratio, Results, Row, against, markdown, measured, ratio, seconds, summary
from workload import OURS, Entry, Workload, estimator, timed_fit

TITLE = "Corners and small sizes"
CAP_SECONDS = 5
ROWS = 5000

Change = Callable[[Split], Split]


def _rare_positives(data: Split) -> Split:
    positive = data.y == data.y.max()
    wanted = max(1, round(0.005 / 0.995 * np.sum(~positive)))
    return data.take(~positive | (np.cumsum(positive) <= wanted))


def _repeated(data: Split) -> Split:
    return data.take(np.arange(len(data.y)) % 200)


def _wild_cell(data: Split) -> Split:
    X = data.X.copy()
    X[len(X) // 2, 0] = 999_999
    return replace(data, X=X)


def _task(library: str, C: float, gamma_factor: float, data: Split, probe: Probe) -> None:
    gamma = "scale" if gamma_factor == 1 else gamma_factor / (data.X.shape[1] * data.X.var())
    model = timed_fit(partial(estimator, library, "SVC", C=C, gamma=gamma), data, probe)
    note_certificate(model, data, probe)


def _cases(dataset: str, scaled: Change) -> list[Workload]:
    def case(name: str, change: Change = scaled, C: float = 1, gamma_factor: float = 1) -> Workload:
        def prepare(source: Source) -> Split:
            return change(source(dataset).shuffled().first(ROWS, 1).dense())

        entries = [Entry(lib, partial(_task, lib, C, gamma_factor)) for lib in LIBRARIES]
        return Workload(f"{dataset}/{name}", prepare, entries, cap=CAP_SECONDS, repeat_seconds=0.25)

    return [
        *(case(f"rows={n}", lambda data, n=n: scaled(data.first(n))) for n in (100, 300, 1000)),
        *(case(f"C={C:g}", C=C) for C in (0.01, 1, 100, 1e3, 1e5)),
        case("gamma/100", gamma_factor=0.01),
        case("gamma*100", gamma_factor=100),
        *([case("unscaled", Split.dense)] if scaled is Split.std else []),
        case("rare-positives", lambda data: _rare_positives(scaled(data))),
        case("repeated-rows", lambda data: _repeated(scaled(data))),
        case("wild-cell", lambda data: _wild_cell(scaled(data))),
    ]


# The features of a9a are 0 or 1, so it is used as it is.
WORKLOADS = _cases("magic", Split.std) + _cases("svmguide1", Split.std) + _cases("a9a", Split.dense)


def _certified(record: Record | None) -> bool:
    return record is not None and record.get("gap", np.inf) <= TOL


def _cell(record: Record | None) -> str:
    if record is None or "gap" not in record or _certified(record):
        return seconds(record)
    return f"{seconds(record)} (gap {record['gap']:.3g})"


def _lead(row: Row) -> Ratio | None:
    rivals = [row.get(library) for library in LIBRARIES[1:]]
    return ratio(row[OURS], filter(_certified, rivals)) if _certified(row.get(OURS)) else None


def _verdict(row: Row) -> str:
    if OURS not in row or _lead(row) is not None:
        return against(_lead(row), 1)
    if _certified(row[OURS]):
        return "only fastsvm"
    return "**only a peer**" if any(map(_certified, row.values())) else "nobody"


def report(results: Results, machine: Record) -> list[str]:
    table = markdown(
        {"case": workload.name}
        | {library: _cell(row.get(library)) for library in LIBRARIES}
        | {"ratio to the first certified peer": _verdict(row)}
        for workload, row in measured(WORKLOADS, results)
    )
    runs = {lib: [row[lib] for row in results.values() if lib in row] for lib in LIBRARIES}
    counts = [f"{lib} {sum(map(_certified, r))} of {len(r)}" for lib, r in runs.items() if r]
    return [
        table,
        f"A gap in brackets is above tol={TOL:g} when recomputed. Certified within "
        f"{CAP_SECONDS} s: {', '.join(counts)}.",
        summary("Where fastsvm and a peer are certified", [*map(_lead, results.values())], None, 1),
    ]

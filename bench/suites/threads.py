"""How much a second thread gains, and how much of a fit no number of threads could share."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from data import Source, Split
from isolate import Probe, Record
from tables import (
    Results,
    Row,
    against,
    at_most,
    each,
    figure,
    markdown,
    measured,
    ratio,
    seconds,
    summary,
)
from workload import OURS, Entry, Workload, estimator, timed_fit

from suites.kernel import covtype_100k

TITLE = "Thread scaling"
ONE, TWO = "1 thread", "2 threads"
LEAST_RATIO, MEAN_RATIO = 1.6, 1.8
# The serial share has a limit only in fits that take this long on one thread.
MOST_SERIAL, LONG_SECONDS = 0.1, 1


def _serial_share(model: Any, data: Split) -> float:
    from fastsvm._core import solvers

    solvers.time_loops(True)
    start = time.perf_counter()
    model.fit(data.X, data.y)
    elapsed = time.perf_counter() - start
    return 1 - solvers.time_loops(False) / elapsed


def _task(make: Callable[..., Any], n_jobs: int, data: Split, probe: Probe) -> None:
    model = timed_fit(partial(make, n_jobs=n_jobs), data, probe)
    probe.note(objective=model.objective_.sum())
    if n_jobs == 1:
        probe.note(serial=_serial_share(model, data))


def _workload(
    name: str, prepare: Callable[[Source], Split], model: str = "SVC", **arguments: Any
) -> Workload:
    task = partial(_task, partial(estimator, OURS, model, **arguments))
    entries = [Entry(OURS, partial(task, 1), ONE), Entry(OURS, partial(task, 2), TWO)]
    return Workload(name, prepare, entries, LEAST_RATIO)


IN_THE_MEAN = [
    _workload("a9a", lambda get: get("a9a").dense()),
    _workload("cod-rna", lambda get: get("cod-rna").std()),
    _workload("magic", lambda get: get("magic").std(), C=100),
    _workload("magic-C1000", lambda get: get("magic").std(), C=1000),
    _workload("cadata", lambda get: get("cadata").std().std_target(), "SVR", C=10),
    _workload("letter", lambda get: get("letter").std(), C=10),
]
WORKLOADS = [*IN_THE_MEAN, _workload("covtype-100k", covtype_100k, C=10)]


def _serial(row: Row) -> str:
    one = row.get(ONE, {})
    if one.get("fit", 0) > LONG_SECONDS:
        return f"{at_most(one.get('serial'), MOST_SERIAL, '.1%')} ({MOST_SERIAL:.0%})"
    return figure(one, "serial", ".1%")


def report(results: Results, machine: Record) -> list[str]:
    table = markdown(
        {
            "workload": workload.name,
            ONE: seconds(row.get(ONE)),
            TWO: seconds(row.get(TWO)),
            "ratio": against(ratio(row.get(TWO), [row.get(ONE)]), workload.target),
            "serial share": _serial(row),
            "objectives": each(row, [ONE, TWO], "objective", ".17g"),
        }
        for workload, row in measured(WORKLOADS, results)
    )
    ratios = [ratio(row.get(TWO), [row.get(ONE)]) for _, row in measured(IN_THE_MEAN, results)]
    return [table, summary("Without covtype", ratios, MEAN_RATIO, LEAST_RATIO)]

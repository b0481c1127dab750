"""How much a second thread gains."""

from functools import partial

from data import Split
from isolate import Probe, Record
from tables import Results, against, each, markdown, measured, ratio, seconds
from workload import OURS, Entry, Workload, estimator, timed_fit

from suites.kernel import covtype_100k

TITLE = "Thread scaling"
ONE, TWO = "1 thread", "2 threads"


def _task(n_jobs: int, data: Split, probe: Probe) -> None:
    model = timed_fit(partial(estimator, OURS, "SVC", C=10, n_jobs=n_jobs), data, probe)
    probe.note(objective=model.objective_[0])


ENTRIES = [Entry(OURS, partial(_task, 1), ONE), Entry(OURS, partial(_task, 2), TWO)]
WORKLOADS = [Workload("covtype-100k", covtype_100k, ENTRIES, 1.6)]


def report(results: Results, machine: Record) -> list[str]:
    table = markdown(
        {
            "workload": workload.name,
            ONE: seconds(row.get(ONE)),
            TWO: seconds(row.get(TWO)),
            "ratio": against(ratio(row.get(TWO), [row.get(ONE)]), workload.target),
            "objectives": each(row, [ONE, TWO], "objective", ".17g"),
        }
        for workload, row in measured(WORKLOADS, results)
    )
    return [table]

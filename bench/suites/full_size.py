"""All of covtype and all of fashion, with fastsvm alone."""

from functools import partial

from data import Split
from isolate import Probe, Record
from kernel_table import memory
from kernel_task import TOL, note_memory_bound, note_prediction, note_sampled_gap
from tables import Results, at_most, figure, markdown, measured, seconds
from workload import OURS, Entry, Workload, estimator, timed_fit

from suites.kernel import covtype, pixels

TITLE = "Full-size runs"
# Recomputing every row of covtype in NumPy takes longer than the fit.
CHECKED_ROWS = 20_000


def _task(data: Split, probe: Probe) -> None:
    model = timed_fit(partial(estimator, OURS, "SVC", C=10), data, probe)
    probe.note(support=len(model.support_), own_gap=model.optimality_gap_.max())
    note_memory_bound(model, data, probe)
    note_prediction(model, data, probe)
    note_sampled_gap(model, data, CHECKED_ROWS, probe)


WORKLOADS = [
    Workload("covtype", partial(covtype, test=20_000), [Entry(OURS, _task)]),
    Workload("fashion", lambda get: pixels(get("fashion")), [Entry(OURS, _task)]),
]


def report(results: Results, machine: Record) -> list[str]:
    table = markdown(
        {
            "workload": workload.name,
            "rows": figure(ours := row[OURS], "rows", ","),
            "support vectors": figure(ours, "support", ","),
            "fit": seconds(ours),
            "predict": seconds(ours, "predict"),
            "gap reported": at_most(ours.get("own_gap"), TOL, ".2e"),
            f"gap recomputed on {CHECKED_ROWS:,} rows": at_most(ours.get("gap"), TOL, ".2e"),
            "test accuracy": figure(ours, "score", ".4f"),
            "peak MB": memory(ours),
        }
        for workload, row in measured(WORKLOADS, results)
    )
    return [table]

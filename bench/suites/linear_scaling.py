"""Whether LinearSVC's time and memory grow in proportion to the rows."""

from functools import partial

from isolate import Record
from tables import Results, figure, finished, markdown, measured, seconds
from workload import OURS, Entry, Workload

from suites.kernel import covtype
from suites.linear import estimator_task

TITLE = "Linear SVMs as rows grow"

WORKLOADS = [
    Workload(
        f"covtype-{rows // 1000}k-{loss.replace('_', '-')}",
        partial(covtype, train=rows, test=20_000),
        [Entry(OURS, partial(estimator_task, OURS, loss))],
    )
    for loss in ("squared_hinge", "hinge")
    for rows in (46_000, 115_000, 230_000, 460_000)
]


def report(results: Results, machine: Record) -> list[str]:
    table = markdown(
        {
            "workload": workload.name,
            "fit": seconds(ours),
            "ns a non-zero": f"{ours['fit'] * 1e9 / (ours['rows'] * ours['features']):.1f}",
            "converged": figure(ours, "converged"),
            "peak MB above the input": figure(ours, "fit_mb", ".1f"),
            "bytes a row": f"{ours['fit_mb'] * 2**20 / ours['rows']:.0f}",
        }
        for workload, row in measured(WORKLOADS, results)
        if finished(ours := row[OURS], "fit")
    )
    return [table]

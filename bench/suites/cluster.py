"""What a cluster costs: two one-thread workers on loopback against two local threads."""

from functools import partial
from typing import Any

from data import Split
from isolate import MB, Probe, Record, reset_peak, resident_mb
from kernel_task import TOL, note_certificate
from tables import ABSENT, Results, at_most, each, figure, markdown, measured, ratio, seconds
from workload import OURS, WARM_UP_ROWS, Entry, Workload, estimator, timed_fit

from suites.kernel import covtype_100k

TITLE = "On a Dask cluster"
LOCAL, CLUSTER = "2 local threads", "2 workers"
CHUNKS = 8
# The cluster may take this many times as long.
MOST_OVERHEAD = 2


def _local(data: Split, probe: Probe) -> None:
    model = timed_fit(partial(estimator, OURS, "SVC", C=10, n_jobs=2), data, probe)
    probe.note(objective=model.objective_[0])


def _on_cluster(data: Split, probe: Probe) -> None:
    import dask.array as da
    from distributed import Client, LocalCluster, wait

    from fastsvm.dask import SVC

    def fit(rows: Any) -> Any:
        return SVC(C=10).fit(rows, data.y[: len(rows)])

    loopback = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None, **loopback) as both,
        Client(both) as client,
    ):
        fit(da.from_array(data.X[:WARM_UP_ROWS], chunks=(WARM_UP_ROWS // CHUNKS, -1)))
        X = da.from_array(data.X, chunks=(-(-len(data.y) // CHUNKS), -1)).persist()
        wait(X)
        before = client.run(reset_peak)
        model = probe.time("fit", lambda: fit(X))
        peaks = client.run(resident_mb, "VmHWM")
    traffic = model.traffic_
    probe.note(
        rounds=traffic["rounds"],
        sent_mb=traffic["bytes_sent"] / traffic["rounds"] / MB,
        received_mb=traffic["bytes_received"] / traffic["rounds"] / MB,
        worker_mb=max(peaks.values()),
        worker_rise_mb=max(peaks[worker] - before[worker] for worker in peaks),
        support=len(model.support_),
    )
    note_certificate(model.to_local(), data, probe)


ENTRIES = [Entry(OURS, _local, LOCAL), Entry(OURS, _on_cluster, CLUSTER)]
WORKLOADS = [Workload("covtype-100k", covtype_100k, ENTRIES)]


def _overhead(row: dict[str, Record]) -> str:
    times = ratio(row.get(LOCAL), [row.get(CLUSTER)])
    return ABSENT if times is None else at_most(times.value, MOST_OVERHEAD, ".2f")


def report(results: Results, machine: Record) -> list[str]:
    table = markdown(
        {
            "workload": workload.name,
            LOCAL: seconds(row.get(LOCAL)),
            CLUSTER: seconds(ours := row.get(CLUSTER, {})),
            f"times as long (at most {MOST_OVERHEAD})": _overhead(row),
            "rounds": figure(ours, "rounds"),
            "MB sent a round": figure(ours, "sent_mb", ".2f"),
            "MB received a round": figure(ours, "received_mb", ".2f"),
            "worker's peak MB": figure(ours, "worker_mb", ".0f"),
            "of which the fit": figure(ours, "worker_rise_mb", ".0f"),
            "support vectors": figure(ours, "support", ","),
            "KKT gap": at_most(ours.get("gap"), TOL, ".2e"),
            "objectives": each(row, [LOCAL, CLUSTER], "objective", ",.2f"),
        }
        for workload, row in measured(WORKLOADS, results)
    )
    return [table, "Traffic is that of the client with both workers together."]

"""The measurement of one kernel machine, and the tables that the kernel suites share."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from data import Source, Split, size_in_bytes
from isolate import MB, Probe, Record
from oracle import recompute
from tables import (
    ABSENT,
    Results,
    against,
    at_most,
    each,
    excess,
    figure,
    lead,
    markdown,
    measured,
    seconds,
)
from threadpoolctl import threadpool_limits
from workload import OURS, Entry, Workload, accuracy, estimator, timed_fit

LIBRARIES = (OURS, "sklearnex", "sklearn")
TOL = 1e-3  # Every library's default.
OBJECTIVE_TOLERANCE = 1e-5
MEMORY_ALLOWANCE_MB = 100


def note_memory_bound(model: Any, data: Split, probe: Probe) -> None:
    fitted = size_in_bytes(model.support_vectors_) + size_in_bytes(model.dual_coef_)
    copies = 2 * size_in_bytes(data.X)
    probe.note(bound_mb=model.cache_size + (copies + fitted) / MB + MEMORY_ALLOWANCE_MB)


def note_certificate(model: Any, data: Split, probe: Probe) -> None:
    # BLAS threads would still be spinning when the prediction is timed.
    with threadpool_limits(1, "blas"):
        truth = recompute(model, data.X, data.y)
    probe.note(gap=truth.gap.max(), objective=truth.dual.sum())


def note_prediction(model: Any, data: Split, probe: Probe) -> None:
    predictions = probe.time("predict", lambda: model.predict(data.X_test))
    if hasattr(model, "classes_"):
        probe.note(score=accuracy(predictions, data))
    elif type(model).__name__ == "OneClassSVM":
        probe.note(score=np.mean(predictions == 1))
    else:
        probe.note(score=1 - np.mean((predictions - data.y_test) ** 2) / data.y_test.var())


def _task(make: Callable[[], Any], data: Split, probe: Probe) -> None:
    model = timed_fit(make, data, probe)
    probe.note(support=len(model.support_))
    if not sp.issparse(data.X) and model.kernel != "linear":
        probe.note(floor_flops=2 * data.X.size * len(model.support_))
    note_memory_bound(model, data, probe)
    note_certificate(model, data, probe)
    note_prediction(model, data, probe)


def contest(
    name: str,
    prepare: Callable[[Source], Split],
    target: float | None = None,
    model: str = "SVC",
    slow: Sequence[str] = (),
    **arguments: Any,
) -> Workload:
    """Describe a workload in which each library fits and predicts with the same arguments."""
    entries = [
        Entry(lib, partial(_task, partial(estimator, lib, model, **arguments)), slow=lib in slow)
        for lib in LIBRARIES
        if (lib, model) != ("sklearnex", "OneClassSVM")  # It has no such estimator.
    ]
    return Workload(name, prepare, entries, target)


def memory(record: Record) -> str:
    if "bound_mb" not in record:
        return ABSENT
    return f"{at_most(record['fit_mb'], record['bound_mb'], '.0f')} of {record['bound_mb']:.0f}"


def _over_floor(record: Record, machine: Record) -> str:
    if "floor_flops" not in record:
        return ABSENT
    return f"{record['fit'] * machine['float32_gflops'] * 1e9 / record['floor_flops']:.1f}×"


def tables(workloads: Sequence[Workload], results: Results, machine: Record) -> list[str]:
    rows = list(measured(workloads, results))
    speed = markdown(
        {"workload": workload.name}
        | {f"{library} fit": seconds(row.get(library)) for library in LIBRARIES}
        | {"fit ratio": against(lead(row), workload.target)}
        | {f"{library} predict": seconds(row.get(library), "predict") for library in LIBRARIES}
        | {"predict ratio": against(lead(row, "predict"), None)}
        for workload, row in rows
    )
    quality = markdown(
        {
            "workload": workload.name,
            "support vectors": figure(ours := row.get(OURS, {}), "support", ","),
            "KKT gap": at_most(ours.get("gap"), TOL, ".2e"),
            "peers' gaps": each(row, LIBRARIES[1:], "gap", ".2e"),
            "objective": figure(ours, "objective", ",.2f"),
            "above peer's": _objective_excess(row),
            "test score": each(row, LIBRARIES, "score", ".4f"),
            "peak MB": memory(ours),
            "peers' MB": each(row, LIBRARIES[1:], "fit_mb", ".0f"),
            "time over floor": _over_floor(ours, machine),
        }
        for workload, row in rows
    )
    legend = (
        f"Figures between slashes are in the order {', '.join(LIBRARIES)}. The gap's limit is "
        f"{TOL:g}. The objective may lie a relative {OBJECTIVE_TOLERANCE:g} above sklearn's "
        "(sklearnex's, where sklearn has none). Peak memory is above the input, beside its bound."
    )
    return [speed, quality, legend]


def _objective_excess(row: dict[str, Record]) -> str:
    peer = row["sklearn"] if "objective" in row.get("sklearn", {}) else row.get("sklearnex")
    return at_most(excess(row, "objective", [peer]), OBJECTIVE_TOLERANCE, "+.1e")

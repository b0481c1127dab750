"""The tables that the kernel suites share."""

from collections.abc import Sequence

from isolate import Record
from kernel_task import LIBRARIES, TOL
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
from workload import OURS, Workload

OBJECTIVE_TOLERANCE = 1e-5


def memory(record: Record) -> str:
    if "bound_mb" not in record:
        return ABSENT
    return f"{at_most(record['fit_mb'], record['bound_mb'], '.0f')} of {record['bound_mb']:.0f}"


def over_floor(record: Record, machine: Record) -> float | None:
    if "floor_flops" not in record:
        return None
    return record["fit"] * machine["float32_gflops"] * 1e9 / record["floor_flops"]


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
            "time over floor": f"{times:.1f}×" if (times := over_floor(ours, machine)) else ABSENT,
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

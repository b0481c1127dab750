"""The table for models that are judged by a primal objective."""

from collections.abc import Collection, Sequence

from tables import (
    Results,
    against,
    at_most,
    each,
    excess,
    figure,
    lead,
    markdown,
    measured,
    peers,
    ratio,
    seconds,
)
from workload import OURS, Workload

OBJECTIVE_TOLERANCE = 1e-4


def primal_table(
    workloads: Sequence[Workload],
    results: Results,
    libraries: Sequence[str],
    against_sklearn: Collection[str] = (),
) -> list[str]:
    """Compare with the fastest peer, except in the workloads that `against_sklearn` names."""
    rows = []
    for workload, row in measured(workloads, results):
        speed = against(lead(row), workload.target)
        if workload.name in against_sklearn:
            to_sklearn = against(ratio(row.get(OURS), [row.get("sklearn")]), workload.target)
            speed = f"{to_sklearn} to sklearn; {against(lead(row), None)} to the fastest"
        above = excess(row, "objective", peers(row))
        rows.append(
            {"workload": workload.name}
            | {library: seconds(row.get(library)) for library in libraries}
            | {
                "ratio": speed,
                "converged": figure(row.get(OURS), "converged"),
                "objective": each(row, libraries, "objective", ",.1f"),
                "above the best peer's": at_most(above, OBJECTIVE_TOLERANCE, "+.1e"),
                "test accuracy": each(row, libraries, "score", ".4f"),
                "peak MB": each(row, libraries, "fit_mb", ".0f"),
            }
        )
    legend = (
        f"Figures between slashes are in the order {', '.join(libraries)}. The objective may lie "
        f"a relative {OBJECTIVE_TOLERANCE:g} above the best peer's. Peak memory is above the input."
    )
    return [markdown(rows), legend]

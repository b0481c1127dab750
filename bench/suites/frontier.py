"""Narrow kernels on many rows, and wide rows against the arithmetic floor."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from data import QUICK_ROWS, Source, Split
from isolate import Probe, Record
from kernel_table import memory, over_floor
from kernel_task import TOL, note_memory_bound, note_prediction, note_sampled_gap
from tables import Results, against, at_most, each, figure, lead, markdown, measured, ratio, seconds
from workload import OURS, Entry, Workload, estimator, timed_fit

from suites.kernel import shirts

TITLE = "The kernel frontier"
PEER = "sklearnex"
CHECKED_ROWS, TEST_ROWS = 5000, 20_000
MOST_GROWTH, MOST_OVER_FLOOR = 9, 2
# On all of covtype, in Hsieh, Si and Dhillon (ICML 2014), with an 80/20 split of their own.
PUBLISHED_ACCURACY = 0.9615


def _tuned_covtype(rows: int | None, source: Source) -> Split:
    data = source("covtype").binary(lambda y: y == 2)
    low, high = data.X.min(axis=0).astype(float), data.X.max(axis=0)
    data = data.first(rows, rows and TEST_ROWS)
    return data.map(lambda X: (X - low) / np.where(high > low, high - low, 1))


def _checkerboard(dimensions: int, rows: int, source: Source) -> Split:
    """Return uniform points on 8 squares a side, with 3% of the labels flipped."""
    rows = min(rows, source.rows or rows) if source.folder else QUICK_ROWS
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 8, (rows + min(rows, TEST_ROWS), dimensions))
    y = (X.astype(int).sum(axis=1) + (rng.random(len(X)) < 0.03)) % 2
    return Split(X[:rows], y[:rows], X[rows:], y[rows:])


def _projected_shirts(source: Source) -> Split:
    data = shirts(source)
    projection = np.random.default_rng(0).normal(size=(data.X.shape[1], 512))
    data = data.map(lambda X: X @ projection)
    return data.map(lambda X: X / np.linalg.norm(X, axis=1, keepdims=True))


def _task(make: Callable[[], Any], data: Split, probe: Probe) -> None:
    model = timed_fit(make, data, probe)
    probe.note(support=len(model.support_), floor_flops=2 * data.X.size * len(model.support_))
    if hasattr(model, "optimality_gap_"):
        probe.note(own_gap=model.optimality_gap_.max())
        note_memory_bound(model, data, probe)
        note_prediction(model, data, probe)
        note_sampled_gap(model, data, CHECKED_ROWS, probe)


def _entries(libraries: Sequence[str] = (OURS,), **arguments: Any) -> list[Entry]:
    return [
        Entry(library, partial(_task, partial(estimator, library, "SVC", **arguments)))
        for library in libraries
    ]


BOTH, TUNED = (OURS, PEER), {"C": 32, "gamma": 32}
NARROW = [
    Workload("tuned-covtype-50k", partial(_tuned_covtype, 50_000), _entries(BOTH, **TUNED), 100),
    Workload("tuned-covtype-100k", partial(_tuned_covtype, 100_000), _entries(**TUNED)),
    Workload("tuned-covtype", partial(_tuned_covtype, None), _entries(**TUNED)),
    Workload("board-2d-40k", partial(_checkerboard, 2, 40_000), _entries(BOTH, gamma=30), 60),
    Workload("board-2d-160k", partial(_checkerboard, 2, 160_000), _entries(gamma=30)),
    Workload("board-3d-40k", partial(_checkerboard, 3, 40_000), _entries(BOTH, gamma=30), 60),
    Workload("board-3d-160k", partial(_checkerboard, 3, 160_000), _entries(gamma=30)),
]
WIDE = [
    Workload("shirts", shirts, _entries(C=10)),
    Workload("shirts-512", _projected_shirts, _entries(C=10)),
]
WORKLOADS = NARROW + WIDE


def _growth(results: Results, board: str) -> str:
    small, large = (results.get(f"{board}-{rows}", {}).get(OURS) for rows in ("40k", "160k"))
    if not (growth := ratio(small, [large])):
        return ""
    figures = f"{at_most(growth.value, MOST_GROWTH, '.1f')} (at most {MOST_GROWTH})"
    return f"On {board}, four times the rows multiply the time by {figures}."


def report(results: Results, machine: Record) -> list[str]:
    narrow = markdown(
        {
            "workload": workload.name,
            "fit": seconds(row.get(OURS)),
            f"{PEER} fit": seconds(row.get(PEER)),
            "ratio": against(lead(row), workload.target),
        }
        for workload, row in measured(NARROW, results)
    )
    wide = markdown(
        {
            "workload": workload.name,
            "fit": seconds(row.get(OURS)),
            f"time over floor (at most {MOST_OVER_FLOOR})": at_most(
                over_floor(row.get(OURS, {}), machine), MOST_OVER_FLOOR, ".2f"
            ),
        }
        for workload, row in measured(WIDE, results)
    )
    quality = markdown(
        {
            "workload": workload.name,
            "rows": figure(ours := row.get(OURS, {}), "rows", ","),
            "support vectors": each(row, BOTH, "support", ","),
            "gap reported": at_most(ours.get("own_gap"), TOL, ".2e"),
            f"gap recomputed on {CHECKED_ROWS:,} rows": at_most(ours.get("gap"), TOL, ".2e"),
            "predict": seconds(ours, "predict"),
            "test accuracy": figure(ours, "score", ".4f"),
            "peak MB": memory(ours),
        }
        for workload, row in measured(WORKLOADS, results)
    )
    legend = (
        f"Figures between slashes are in the order {', '.join(BOTH)}. On two cores, all of tuned "
        f"covtype should take about a minute; its published test accuracy is {PUBLISHED_ACCURACY}."
    )
    growths = [_growth(results, board) for board in ("board-2d", "board-3d")]
    return [narrow, *growths, wide, quality, legend]

"""The four searches beside GridSearchCV over the same grid and folds."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from data import Source, Split
from isolate import Probe, Record
from joblib.externals.loky import get_reusable_executor
from sklearn.model_selection import GridSearchCV
from tables import Results, Row, against, at_most, figure, markdown, measured, ratio, seconds
from workload import OURS, Entry, Workload, estimator, timed_fit

TITLE = "Searching a grid"
# Each plain model's grid.
VALUES = {
    "SVC": {"C": 2.0 ** np.arange(-3, 10, 2), "gamma": 2.0 ** np.arange(-7, 2, 2)},
    "SVR": {"C": 2.0 ** np.arange(-3, 6), "gamma": 2.0 ** np.array([-3, -1])},
    "LinearSVC": {"C": 2.0 ** np.arange(-10, 7, 2)},
    "LogisticRegression": {"C": np.logspace(-4, 4, 9)},
}
SCORE_TOLERANCE = 0.002
OWN_GRID, THEIR_GRID, THEIR_SEARCH = "fastsvm grid", "sklearn grid", "sklearn search"
# The ratios to aim for, by plain model and rival.
TARGETS = {
    "SVC": {OWN_GRID: 2, THEIR_GRID: 15},
    "SVR": {OWN_GRID: 2, THEIR_GRID: 25},
    "LinearSVC": {OWN_GRID: 2, THEIR_GRID: 20},
    "LogisticRegression": {THEIR_GRID: 5, THEIR_SEARCH: 3},
}


def _timed(make: Callable[[], Any], data: Split, probe: Probe) -> None:
    # The warm-up starts any worker processes, so that their start is not timed.
    search = timed_fit(make, data, probe)
    get_reusable_executor(reuse=True).shutdown()
    if hasattr(search, "cv_results_"):
        probe.note(scores=search.cv_results_["mean_test_score"].tolist(), best=search.best_score_)


def _search_task(plain: str, library: str, data: Split, probe: Probe) -> None:
    values = {f"{name}s": values for name, values in VALUES[plain].items()}
    _timed(partial(estimator, library, f"{plain}CV", **values, n_jobs=2), data, probe)


def _grid_task(plain: str, library: str, data: Split, probe: Probe) -> None:
    _timed(partial(GridSearchCV, estimator(library, plain), VALUES[plain], n_jobs=2), data, probe)


def _workload(name: str, plain: str, rows: int | None = None) -> Workload:
    def prepare(source: Source) -> Split:
        if name == "news20-binary":
            return source("news20").binary(lambda y: y < 10)
        data = (source(name) if rows is None else source(name).first(rows)).std()
        return data.std_target() if plain == "SVR" else data

    entries = [
        Entry(OURS, partial(_search_task, plain, OURS)),
        Entry(OURS, partial(_grid_task, plain, OURS), OWN_GRID),
        Entry("sklearn", partial(_grid_task, plain, "sklearn"), THEIR_GRID),
    ]
    if THEIR_SEARCH in TARGETS[plain]:
        entries.append(Entry("sklearn", partial(_search_task, plain, "sklearn"), THEIR_SEARCH))
    return Workload(f"{plain}CV {name}", prepare, entries)


WORKLOADS = [
    *(_workload(name, "SVC", 5000) for name in ("svmguide1", "magic", "letter")),
    _workload("cadata", "SVR", 3000),
    *(
        _workload(name, plain)
        for plain in ("LinearSVC", "LogisticRegression")
        for name in ("magic", "news20-binary")
    ),
]


def _difference(row: Row, label: str) -> str:
    ours, theirs = (row.get(key, {}).get("scores") for key in (OURS, label))
    largest = np.abs(np.subtract(ours, theirs)).max() if ours and theirs else None
    return at_most(largest, SCORE_TOLERANCE, ".4f")


def report(results: Results, machine: Record) -> list[str]:
    rows = []
    for workload, row in measured(WORKLOADS, results):
        cells = {"workload": workload.name, "search": seconds(row.get(OURS))}
        for label in (OWN_GRID, THEIR_GRID, THEIR_SEARCH):
            target = TARGETS[workload.name.partition("CV")[0]].get(label)
            if (workload.name, label) == ("LinearSVCCV news20-binary", THEIR_GRID):
                target = None
            cells[label] = seconds(row.get(label))
            cells[f"ratio to {label}"] = against(ratio(row.get(OURS), [row.get(label)]), target)
            if label != THEIR_SEARCH:
                cells[f"score difference from {label}"] = _difference(row, label)
        rows.append(cells | {"best score": figure(row.get(OURS), "best", ".4f")})
    return [
        markdown(rows),
        f"A difference is the largest over the grid's cells; its limit is {SCORE_TOLERANCE}.",
    ]

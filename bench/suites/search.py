"""SVCCV and SVRCV beside GridSearchCV over the same grid and folds."""

from functools import partial
from typing import Any

import numpy as np
from data import Source, Split
from isolate import Probe, Record
from joblib.externals.loky import get_reusable_executor
from sklearn.model_selection import GridSearchCV
from tables import (
    Results,
    Row,
    against,
    at_most,
    figure,
    markdown,
    measured,
    ratio,
    seconds,
    summary,
)
from workload import OURS, Entry, Workload, estimator, timed_fit

TITLE = "Searching C and gamma"
# Each plain model's values of C and of gamma.
VALUES = {
    "SVC": (2.0 ** np.arange(-3, 10, 2), 2.0 ** np.arange(-7, 2, 2)),
    "SVR": (2.0 ** np.arange(-3, 6), 2.0 ** np.array([-3, -1])),
}
SCORE_TOLERANCE = 0.002
# Each rival's label, with its library and the target for the geometric mean.
GRIDS = {"fastsvm grid": (OURS, 2), "sklearn grid": ("sklearn", 15)}


def _note_scores(search: Any, probe: Probe) -> None:
    probe.note(scores=search.cv_results_["mean_test_score"].tolist(), best=search.best_score_)


def _search_task(plain: str, data: Split, probe: Probe) -> None:
    Cs, gammas = VALUES[plain]
    make = partial(estimator, OURS, f"{plain}CV", Cs=Cs, gammas=gammas)
    _note_scores(timed_fit(make, data, probe), probe)


def _grid_task(plain: str, library: str, data: Split, probe: Probe) -> None:
    grid = dict(zip(("C", "gamma"), VALUES[plain], strict=True))
    make = partial(GridSearchCV, estimator(library, plain), grid, n_jobs=2)
    # The warm-up starts the worker processes, so that their start is not timed.
    _note_scores(timed_fit(make, data, probe), probe)
    get_reusable_executor(reuse=True).shutdown()


def _workload(name: str, plain: str, rows: int) -> Workload:
    def prepare(source: Source) -> Split:
        data = source(name).first(rows).std()
        return data.std_target() if plain == "SVR" else data

    grids = (Entry(lib, partial(_grid_task, plain, lib), key) for key, (lib, _) in GRIDS.items())
    return Workload(
        f"{plain}CV {name}", prepare, [Entry(OURS, partial(_search_task, plain)), *grids]
    )


WORKLOADS = [
    *(_workload(name, "SVC", 5000) for name in ("svmguide1", "magic", "letter")),
    _workload("cadata", "SVR", 3000),
]


def _difference(row: Row, label: str) -> str:
    ours, theirs = (row.get(key, {}).get("scores") for key in (OURS, label))
    largest = np.abs(np.subtract(ours, theirs)).max() if ours and theirs else None
    return at_most(largest, SCORE_TOLERANCE, ".4f")


def report(results: Results, machine: Record) -> list[str]:
    rows, ratios = [], {label: [] for label in GRIDS}
    for workload, row in measured(WORKLOADS, results):
        cells = {"workload": workload.name, "search": seconds(row.get(OURS))}
        for label in GRIDS:
            ratios[label].append(ratio(row.get(OURS), [row.get(label)]))
            cells[label] = seconds(row.get(label))
            cells[f"ratio to {label}"] = against(ratios[label][-1], None)
            cells[f"score difference from {label}"] = _difference(row, label)
        rows.append(cells | {"best score": figure(row.get(OURS), "best", ".4f")})
    return [
        markdown(rows),
        f"A difference is the largest over the grid's cells; its limit is {SCORE_TOLERANCE}.",
        *(summary(f"To the {label}", ratios[label], GRIDS[label][1], None) for label in GRIDS),
    ]

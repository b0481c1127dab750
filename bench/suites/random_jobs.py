"""A hunt for losses: random jobs, fitted and predicted beside scikit-learn with equal arguments."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from data import Split
from isolate import Probe, Record
from jobs import Job, draw_job
from quality import quality, shortfall, verdict
from tables import Ratio, Results, Row, lead, markdown, seconds, summary
from workload import ESTIMATORS, OURS, Entry, Workload, estimator

TITLE = "Random jobs"
STAGES = ("fit", "predict")
LEAST = 1
EDGES = (0, 1, 2, 4, 8, 16, np.inf)
WORST = 10
OUR_CAP = 20.0
# The peer is cut off once it has had both this many seconds and this many times our time.
PEER_SECONDS, PEER_FACTOR = 0.6, 4
# A call is repeated if all the libraries together take less than this, or if ours is not this
# many times quicker: a first call pays for fresh memory, and a close result must be a sure one.
BRIEF_SECONDS, CLOSE = 0.04, 1.3


def _time(stage: str, calls: dict[str, Callable[[], Any]], probe: Probe) -> None:
    """Time each library once, within its cap, and then in turns if that is cheap or needed."""
    times: dict[str, float] = {}
    for library, call in calls.items():
        cap = max(PEER_SECONDS, PEER_FACTOR * times[OURS]) if OURS in times else OUR_CAP
        times[library] = probe.of(library, cap).once(stage, call)[1]
    close = times.get("sklearn", np.inf) < CLOSE * times.get(OURS, 0) < 1
    if close or sum(times.values()) < BRIEF_SECONDS:
        probe.alternate(stage, calls)


def _task(job: Job, data: Split, probe: Probe, libraries: Sequence[str]) -> None:
    probe.note(job=str(job))
    easy = replace(job, rows=30, features=4, classes=2, words=job.words and 2).data()
    mild = job.arguments | ({"C": 0.1} if "C" in job.arguments else {})
    for library in libraries:
        estimator(library, job.name, **mild).fit(easy.X, easy.y).predict(easy.X_test)
    models = {library: estimator(library, job.name, **job.arguments) for library in libraries}
    _time("fit", {k: partial(model.fit, data.X, data.y) for k, model in models.items()}, probe)
    _time("predict", {k: partial(model.predict, data.X_test) for k, model in models.items()}, probe)
    for library, model in models.items():
        probe.of(library).note(**quality(job.name, job.arguments, model, data))


def _workload(seed: int, index: int) -> Workload:
    job = draw_job(seed, index)
    entries = [Entry(OURS, partial(_task, job), beside=["sklearn"])]
    name = f"{job.name}-{seed}-{index}"
    return Workload(name, lambda _: job.data(), entries, repeat_seconds=0.04, as_given=True)


def draw(seed: int, count: int) -> list[Workload]:
    return [_workload(seed, index) for index in range(count)]


def _ratios(results: Results, stage: str, estimator_name: str = "") -> dict[str, Ratio]:
    return {
        name: result
        for name, row in results.items()
        if estimator_name in ("", name.split("-")[0]) and (result := lead(row, stage))
    }


def _distribution(results: Results, stage: str) -> str:
    lines = []
    for name in (*ESTIMATORS, ""):
        if ratios := sorted(_ratios(results, stage, name).values(), key=lambda r: r.value):
            counts = np.histogram([result.value for result in ratios], EDGES)[0]
            bins = [f"{a}–{b}×" if b < np.inf else f"{a}× or more" for a, b in pairwise(EDGES)]
            lines.append(
                {stage: name or "all", "jobs": len(ratios)}
                | dict(zip(bins, counts, strict=True))
                | {"smallest": ratios[0], "median": ratios[(len(ratios) - 1) // 2]}
                | {"peer cut off": sum(result.lower_bound for result in ratios)}
            )
    return markdown(lines)


def _line(name: str, row: Row, stage: str) -> dict[str, Any]:
    return {
        "job": name,
        "stage": stage,
        OURS: seconds(row.get(OURS), stage),
        "sklearn": seconds(row.get("sklearn"), stage),
        "ratio": lead(row, stage) or "–",
        "quality": verdict(row),
        "data and arguments": row.get(OURS, {}).get("job", ""),
    }


def report(results: Results, machine: Record) -> list[str]:
    blocks, worst = [], []
    for stage in STAGES:
        ratios = _ratios(results, stage)
        overall = summary(stage.capitalize(), list(ratios.values()), None, LEAST)
        blocks += [_distribution(results, stage), overall]
        losses = sum(result.value < LEAST for result in ratios.values())
        ranked = sorted(ratios, key=lambda name: ratios[name].value)
        worst += [(name, stage) for name in ranked[: max(WORST, losses)]]
    faults = {name: shortfall(row) for name, row in results.items()}
    worse = [(name, "fit") for name, fault in faults.items() if fault]
    cut = [(name, s) for name, row in results.items() if (s := row.get(OURS, {}).get("capped"))]
    compared = sum(fault is not None for fault in faults.values())
    return [
        *blocks,
        f"Of {len(results)} jobs, both libraries finished {compared}, and our objective or score "
        f"is worse in {len(worse)}. We were cut off, after {OUR_CAP:g} s, in {len(cut)}. "
        "Those jobs follow, with the smallest ratios. To run NAME-SEED-INDEX again, give "
        "`--seed SEED --workload NAME-SEED-INDEX`, and `--jobs` above INDEX.",
        markdown(_line(name, results[name], s) for name, s in dict.fromkeys(cut + worse + worst)),
    ]

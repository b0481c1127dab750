"""An unchanged script that cross-validates scikit-learn's SVC, run plainly and under the patch."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from data import Split
from isolate import Probe, Record
from tables import Results, against, each, markdown, measured, ratio, seconds
from workload import OURS, Entry, Workload

TITLE = "An unchanged script"
SCRIPT = """
import sys
import numpy as np
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC

data = np.load(sys.argv[1])
print(cross_val_score(SVC(), data["X"], data["y"], n_jobs=2).mean())
"""


def _task(launcher: list[str], data: Split, probe: Probe) -> None:
    with tempfile.TemporaryDirectory() as folder:
        script, rows = Path(folder, "script.py"), Path(folder, "rows.npz")
        script.write_text(SCRIPT, encoding="utf-8")
        np.savez(rows, X=data.X, y=data.y)
        command = [sys.executable, *launcher, script, rows]
        probe.note(accuracy=float(probe.time("fit", partial(subprocess.check_output, command))))


ENTRIES = [
    Entry(OURS, partial(_task, ["-m", "fastsvm", "run"])),
    Entry("sklearn", partial(_task, [])),
]
WORKLOADS = [Workload("magic", lambda get: get("magic").first(14_000).std(), ENTRIES, 8)]


def report(results: Results, machine: Record) -> list[str]:
    rows = [
        {
            "workload": workload.name,
            "`python -m fastsvm run`": seconds(row.get(OURS)),
            "`python`": seconds(row.get("sklearn")),
            "ratio": against(ratio(row.get(OURS), [row.get("sklearn")]), workload.target),
            "accuracy, patched / plain": each(row, [OURS, "sklearn"], "accuracy", ".4f"),
        }
        for workload, row in measured(WORKLOADS, results)
    ]
    return [markdown(rows), "Times are of the whole process, with its imports and its workers'."]

"""The `fastsvm` command: the recipe of LIBSVM's guide beside LIBSVM's programs, and the start."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from functools import partial
from pathlib import Path

from data import Split
from isolate import Probe, Record
from sklearn.datasets import dump_svmlight_file
from tables import Results, against, at_most, figure, markdown, measured, ratio, seconds
from workload import OURS, Entry, Workload

TITLE = "The command line"
THEIRS, BASE = "LIBSVM", "import scipy.sparse"
STEPS = ("scale", "grid", "train", "predict")
SLOWEST_START = 1.5
STARTS = {
    "train": "train train model",
    "linear": "linear train linear",
    "predict": "predict test model output",
    "scale": "scale train",
}
# An installed package has its byte code. In a checkout, a first run must be able to write it.
_ENVIRONMENT = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}


def _run(*command: str) -> str:
    done = subprocess.run(command, env=_ENVIRONMENT, check=True, capture_output=True, text=True)
    return done.stdout


def _ours(line: str) -> str:
    return _run(sys.executable, "-m", "fastsvm", *line.split())


def _theirs(line: str) -> str:
    step, *arguments = line.split()
    if step != "grid":
        return _run(f"svm-{step}", *arguments)
    script, trainer = (str(shutil.which(name)) for name in ("svm-grid", "svm-train"))
    return _run(sys.executable, script, "-svmtrain", trainer, "-gnuplot", "null", *arguments)


@contextmanager
def _files(data: Split) -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        dump_svmlight_file(data.X, data.y, "train", zero_based=False)
        dump_svmlight_file(data.X_test, data.y_test, "test", zero_based=False)
        yield


def _recipe(run: Callable[[str], str], data: Split, probe: Probe) -> None:
    def scale() -> None:
        Path("train.scaled").write_text(run("scale -s range train"))
        Path("test.scaled").write_text(run("scale -r range test"))

    with _files(data):
        if run is _ours:
            run("grid --help")
        times = [probe.once("scale", scale)[1]]

        def step(line: str) -> str:
            said, taken = probe.once(line.split()[0], partial(run, line))
            times.append(taken)
            return said

        C, gamma, rate = step("grid train.scaled").splitlines()[-1].split()
        step(f"train -c {C} -g {gamma} train.scaled model")
        (accuracy,) = re.findall("Accuracy = (.*?)%", step("predict test.scaled model output"))
    probe.note(fit=sum(times), C=float(C), gamma=float(gamma))
    probe.note(rate=float(rate), accuracy=float(accuracy))


def _starts(data: Split, probe: Probe) -> None:
    calls = {name: partial(_ours, line) for name, line in STARTS.items()}
    calls[BASE] = partial(_run, sys.executable, "-c", BASE)
    with _files(data):
        for call in calls.values():
            call()
        probe.alternate("fit", calls)


ENTRIES = [Entry(OURS, partial(_recipe, _ours))]
if shutil.which("svm-grid"):  # Programs are no library that `--peers` could name.
    ENTRIES.append(Entry(OURS, partial(_recipe, _theirs), THEIRS))
RECIPE = Workload("recipe", lambda get: get("svmguide1"), ENTRIES, 10)
START = Workload(
    "start",
    lambda get: get("svmguide1").shuffled().first(270, 270).std(),
    [Entry(OURS, _starts)],
    repeat_seconds=15,
)
WORKLOADS = [RECIPE, START]


def report(results: Results, machine: Record) -> list[str]:
    blocks = []
    for workload, row in measured([RECIPE], results):
        lead = against(ratio(row.get(OURS), [row.get(THEIRS)]), workload.target)
        table = markdown(
            {"svmguide1": label}
            | {step: seconds(record, step) for step in STEPS}
            | {"all": seconds(record), "ratio": lead if label == OURS else ""}
            | {name: figure(record, name, "g") for name in ("C", "gamma")}
            | {"cross-validated %": figure(record, "rate"), "test %": figure(record, "accuracy")}
            for label, record in row.items()
        )
        blocks += [table, "The guide reports 96.875%. `svm-grid` runs one fit at a time."]
    for _, row in measured([START], results):
        if "fit" in row.get(BASE, {}):
            base = row[BASE]["fit"]
            blocks.append(
                markdown(
                    {
                        "270 rows": f"`fastsvm {name}`",
                        "time": seconds(row[name]),
                        f'over `python -c "{BASE}"`, {base:.3g} s': at_most(
                            row[name]["fit"] / base, SLOWEST_START, ".2f"
                        ),
                    }
                    for name in STARTS
                )
            )
    return blocks

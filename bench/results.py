"""The JSON file of a run: the machine, the data's scale, and every record."""

import json
import platform
import re
import time
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import psutil

Run = dict[str, Any]

FULL_SCALE = "the public data"


def float32_gflops(size: int = 1536) -> float:
    """Measure the rate of a float32 matrix product on all cores, at the best of five."""
    A, times = np.ones((size, size), np.float32), []
    B = A.copy()
    for _ in range(5):
        start = time.perf_counter()
        A @ B
        times.append(time.perf_counter() - start)
    return 2 * size**3 / min(times) / 1e9


def stolen_share(since: Any) -> float:
    """Return how much of the time for which the cores were wanted a virtual machine's host kept."""
    now = psutil.cpu_times()
    stolen, used = now.steal - since.steal, now.user + now.system - since.user - since.system
    return stolen / ((stolen + used) or 1)


def new_run(scale: str, distributions: Sequence[str]) -> Run:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "scale": scale,
        "machine": {
            "processor": models[0] if models else platform.machine(),
            "cores": joblib.cpu_count(),
            "float32_gflops": float32_gflops(),
        },
        "versions": {"Python": platform.python_version()}
        | {name: _version(name) for name in ["numpy", "scipy", *distributions]},
        "results": {},
    }


def _version(distribution: str) -> str:
    if distribution == "fastsvm":  # A build in place has no metadata.
        import fastsvm

        return fastsvm.__version__
    return metadata.version(distribution)


def store(run: Run, suite: str, workload: str, label: str, record: dict[str, Any]) -> None:
    run["results"].setdefault(suite, {}).setdefault(workload, {})[label] = record


def save(run: Run, path: Path) -> None:
    path.write_text(json.dumps(run, indent=1) + "\n")


def load(paths: Sequence[Path]) -> Run:
    """Merge saved runs. Where several measured the same library on a workload, the last counts."""
    merged, *later = (json.loads(path.read_text()) for path in paths)
    for path, run in zip(paths[1:], later, strict=True):
        if run["scale"] != merged["scale"]:
            raise SystemExit(f"{path} is on {run['scale']}, but {paths[0]} on {merged['scale']}.")
        merged["machine"] = run["machine"]
        merged["versions"] |= run["versions"]
        for suite, rows in run["results"].items():
            for workload, row in rows.items():
                for label, record in row.items():
                    store(merged, suite, workload, label, record)
    return merged

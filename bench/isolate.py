"""One measurement in a process of its own, so that it has its own peak memory and can be cut off.

The process is forked: it starts in milliseconds and shares the prepared arrays.
"""

import contextlib
import ctypes
import math
import multiprocessing
import os
import re
import signal
import statistics
import time
import traceback
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeVar

_Result = TypeVar("_Result")
Record = dict[str, Any]

MB = 2**20
# More repeats than this no longer steady a median.
MOST_REPEATS = 25


def resident_mb(field: str) -> float:
    status = Path("/proc/self/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+) kB", status)[0]) / 1024


def reset_peak() -> float:
    # Freed but resident heap would let a call use memory unseen.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    return resident_mb("VmRSS")


class Probe:
    """What a task reports through. Values reach the parent at once, so a cap loses none."""

    def __init__(self, pipe: Connection, cap: float | None, repeat_seconds: float) -> None:
        self._pipe, self._cap, self._repeat_seconds = pipe, cap, repeat_seconds

    def note(self, **values: Any) -> None:
        self._pipe.send(values)

    def time(self, stage: str, call: Callable[[], _Result]) -> _Result:
        """Note the median seconds of `call` and the peak memory of its first run.

        If the cap ends the process, the stage's time is the cap and `capped` names the stage.
        """
        if self._cap is not None:
            self.note(**{stage: self._cap}, capped=stage)
        before = reset_peak()
        # The alarm's default action ends the process even inside compiled code.
        signal.setitimer(signal.ITIMER_REAL, self._cap or 0)
        start = time.perf_counter()
        result = call()
        times = [time.perf_counter() - start]
        signal.setitimer(signal.ITIMER_REAL, 0)
        peak = resident_mb("VmHWM") - before
        for _ in range(min(math.floor(self._repeat_seconds / times[0]), MOST_REPEATS) - 1):
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
        values = {stage: statistics.median(times), f"{stage}_runs": len(times), f"{stage}_mb": peak}
        self.note(**values, capped=None)
        return result


def _child(task: Callable[[Probe], None], probe: Probe) -> None:
    os.setpgid(0, 0)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    # Convergence is judged by the recomputed figures, not by what a library says.
    warnings.simplefilter("ignore")
    try:
        task(probe)
    except Exception as error:
        traceback.print_exc()
        probe.note(error=f"{type(error).__name__}: {error}")


def measure(task: Callable[[Probe], None], cap: float | None, repeat_seconds: float) -> Record:
    """Run `task` in a child process and return all that it noted."""
    reader, writer = multiprocessing.Pipe(duplex=False)
    probe = Probe(writer, cap, repeat_seconds)
    child = multiprocessing.get_context("fork").Process(target=_child, args=(task, probe))
    child.start()
    record: Record = {}
    try:
        # The writer stays open here, so the pipe never signals an end: the child's exit does.
        while child.is_alive() or reader.poll():
            if reader.poll(0.02):
                record |= reader.recv()
    finally:
        # The child leads a process group, which holds any workers that a capped search leaves.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGTERM)
    if child.exitcode not in (0, -signal.SIGALRM):
        record["error"] = f"the process ended with status {child.exitcode}"
    return record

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
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, Self, TypeVar

_Result = TypeVar("_Result")
Record = dict[str, Any]

MB = 2**20
# More repeats than this no longer steady a median.
MOST_REPEATS = 25
# A turn is long enough for a library to have the caches to itself, and far shorter than a drift.
TURN_SECONDS = 0.004
FEWEST_TURNS = 3


def resident_mb(field: str) -> float:
    status = Path("/proc/self/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+) kB", status)[0]) / 1024


def reset_peak() -> float:
    # Freed but resident heap would let a call use memory unseen.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    return resident_mb("VmRSS")


@dataclass(frozen=True)
class Probe:
    """What a task reports through. Values reach the parent at once, so a cap loses none."""

    pipe: Connection
    label: str
    cap: float | None
    repeat_seconds: float

    def of(self, label: str, cap: float | None = None) -> Self:
        """Return a probe that notes under another label, perhaps with a cap of its own."""
        return replace(self, label=label, cap=cap or self.cap)

    def note(self, **values: Any) -> None:
        self.pipe.send((self.label, values))

    def once(self, stage: str, call: Callable[[], _Result]) -> tuple[_Result, float]:
        """Note the seconds of one call, and return its result and them.

        If the cap ends the process, the stage's time is the cap and `capped` names the stage.
        """
        if self.cap is not None:
            self.note(**{stage: self.cap}, capped=stage)
        # The alarm's default action ends the process even inside compiled code.
        signal.setitimer(signal.ITIMER_REAL, self.cap or 0)
        try:
            start = time.perf_counter()
            result = call()
            elapsed = time.perf_counter() - start
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
        self.note(**{stage: elapsed}, capped=None)
        return result, elapsed

    def time(self, stage: str, call: Callable[[], _Result]) -> _Result:
        """Note the median seconds of `call` and the peak memory of its first run."""
        before = reset_peak()
        result, first = self.once(stage, call)
        peak = resident_mb("VmHWM") - before
        repeats = min(math.floor(self.repeat_seconds / first), MOST_REPEATS) - 1
        times = [first, *(_seconds(call) for _ in range(repeats))]
        values = {stage: statistics.median(times), f"{stage}_runs": len(times), f"{stage}_mb": peak}
        self.note(**values)
        return result

    def alternate(self, stage: str, calls: Mapping[str, Callable[[], Any]]) -> None:
        """Note the median seconds of each label's call, which has run before.

        The labels take short turns, so a drift in the machine's speed reaches them all alike.
        """
        times: dict[str, list[float]] = {label: [] for label in calls}
        end, turns = time.perf_counter() + self.repeat_seconds, 0
        while turns < FEWEST_TURNS or time.perf_counter() < end:
            for label, call in calls.items():
                turn_end = time.perf_counter() + TURN_SECONDS
                while time.perf_counter() < turn_end:
                    times[label].append(_seconds(call))
            turns += 1
        for label, own in times.items():
            self.of(label).note(**{stage: statistics.median(own), f"{stage}_runs": len(own)})


def _seconds(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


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


def measure(
    task: Callable[[Probe], None], label: str, cap: float | None, repeat_seconds: float
) -> dict[str, Record]:
    """Run `task` in a child process and return all that it noted, by label."""
    reader, writer = multiprocessing.Pipe(duplex=False)
    probe = Probe(writer, label, cap, repeat_seconds)
    child = multiprocessing.get_context("fork").Process(target=_child, args=(task, probe))
    child.start()
    records: dict[str, Record] = {label: {}}
    try:
        # The writer stays open here, so the pipe never signals an end: the child's exit does.
        while child.is_alive() or reader.poll():
            if reader in wait([reader, child.sentinel], 0.02):
                noted, values = reader.recv()
                records.setdefault(noted, {}).update(values)
    finally:
        # The child leads a process group, which holds any workers that a capped search leaves.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGTERM)
    if child.exitcode not in (0, -signal.SIGALRM):
        records[label]["error"] = f"the process ended with status {child.exitcode}"
    return records

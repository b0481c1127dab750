"""What governs a running fit: its threads, its deadline and its progress bar."""

import math
import time
from enum import IntEnum
from typing import Any, Self

from fastsvm._common.threads import threads_and_budget


class Status(IntEnum):
    """Why a solver ended. The values are those of `Status` in csrc/base/monitor.hpp."""

    CONVERGED = 0
    MAX_ITER = 1
    MAX_TIME = 2
    STALLED = 3


class Control:
    """The threads and the deadline of one fit or prediction; as a context, its progress bar too."""

    def __init__(self, n_jobs: int | None = None, max_time: float | None = None) -> None:
        self.threads, self.budget = threads_and_budget(n_jobs)
        self._deadline = time.monotonic() + (math.inf if max_time is None else float(max_time))
        self._bar: Any = None
        self._estimator: Any = None
        self._tol = 0.0
        self._steps: int | None = None
        self._first_gap = 0.0

    @classmethod
    def for_fit(cls, estimator: Any) -> Self:
        """Read an estimator's checked arguments, and start the clock."""
        control = cls(getattr(estimator, "n_jobs", None), estimator.max_time)
        control._estimator = estimator if estimator.verbose else None
        control._tol = estimator.tol
        return control

    def counting(self, steps: int) -> Self:
        """Make the bar follow this many calls to `advance`, not the gap's way down to `tol`."""
        self._steps = steps
        return self

    def __enter__(self) -> Self:
        if self._estimator is not None:
            from tqdm import tqdm  # Only verbose fits pay for the import.

            layout = "{desc}: {percentage:3.0f}%|{bar}| elapsed {elapsed}{postfix}"
            label = type(self._estimator).__name__
            self._bar = tqdm(desc=label, total=self._steps or 1.0, bar_format=layout)
        return self

    def __exit__(self, error_type: object, *details: object) -> None:
        if self._bar is not None:
            if error_type is None and hasattr(self._estimator, "optimality_gap_"):
                self.report(float(self._estimator.optimality_gap_.max()))
            self._bar.close()
            self._bar = None

    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def expired(self) -> bool:
        return self.seconds_left() <= 0

    def report(self, gap: float) -> None:
        """Show the latest gap. The compiled solvers call this about 25 times a second."""
        if self._bar is None or not math.isfinite(gap):
            return
        self._bar.set_postfix_str(f"gap {gap:.2e}", refresh=False)
        if self._steps is None:
            self._first_gap = max(self._first_gap, gap)
            left = 0.0
            if gap > self._tol > 0:
                left = math.log(gap / self._tol) / math.log(self._first_gap / self._tol)
            self._bar.n = 1.0 - left
        self._bar.update(0)

    def advance(self, steps: int = 1) -> None:
        if self._bar is not None and self._steps is not None:
            self._bar.update(steps)

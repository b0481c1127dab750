"""What governs a running fit: its threads, its deadline and its progress bar."""

import math
import time
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from fastsvm._common.threads import threads_and_budget
from fastsvm._core import solvers

# Waking a thread takes about as long as this many multiplications.
_FEWEST_SHARED_PRODUCTS = 100_000

Status: TypeAlias = solvers.Status  # Why a solver ended.

_CAUSES = {
    Status.MAX_ITER: "it reached max_iter={max_iter}. Raise max_iter, or scale the features",
    Status.MAX_TIME: "it reached max_time={max_time}. Allow more time, or scale the features",
    Status.STALLED: (
        "it stopped making progress. The problem is probably ill-conditioned: scale the features "
        "(StandardScaler), regularise more strongly or raise tol"
    ),
    Status.NO_OPTIMUM: (
        "some of the classes are linearly separable, at least in part, so without a penalty the "
        "likelihood has no maximum. The coefficients are of arbitrary size, and the probabilities "
        "overconfident. Use a finite C"
    ),
}


def shortfall(
    owner: str,
    gaps: ArrayLike,
    status: ArrayLike,
    limits: Mapping[str, Any],
    cause: str | None = None,
) -> str:
    """Say why a fit's worst gap exceeds tol. `limits` has tol, and any other that it reached."""
    worst = int(np.argmax(gaps))
    ending = Status(np.atleast_1d(status)[worst])
    ending = Status.MAX_TIME if ending == Status.SKIPPED else ending
    cause = cause or _CAUSES.get(ending, _CAUSES[Status.STALLED]).format_map(limits)
    gap, tol = np.max(gaps), limits["tol"]
    return f"{owner} ended with optimality gap {gap:.3g}, above tol={tol:g}: {cause}."


class Control(ExitStack):
    """The threads, the deadline and the bar of one fit or prediction, and what it holds open."""

    def __init__(self, n_jobs: int | None = None, max_time: float | None = None) -> None:
        super().__init__()
        self.threads, self.budget = threads_and_budget(n_jobs)
        self.max_time = math.inf if max_time is None else float(max_time)
        self._deadline = time.perf_counter() + self.max_time
        self._bar: Any = None
        self._tol = self._first_gap = 0.0
        self._steps: int | None = None

    def open_bar(self, label: str, tol: float) -> None:
        """Show the gap's way down to `tol`."""
        from tqdm import tqdm  # Only verbose fits pay for the import.

        layout = "{desc}: {percentage:3.0f}%|{bar}| elapsed {elapsed}{postfix}"
        self._bar = self.enter_context(tqdm(desc=label, total=1.0, bar_format=layout))
        self._tol = tol

    def count(self, steps: int) -> None:
        """Make the bar follow this many calls to `advance`, not the gap."""
        if self._bar is not None:
            self._steps = self._bar.total = steps

    def seconds_left(self) -> float:
        return self._deadline - time.perf_counter()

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


def control_for(products: int, n_jobs: int | None) -> Control | None:
    """Return the control of a prediction, or None if it is too short to ask for threads."""
    return Control(n_jobs) if products > _FEWEST_SHARED_PRODUCTS else None

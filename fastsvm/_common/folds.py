"""The one cross-validation loop, under the searches and the commands.

A *walk* visits one fold's fits in turn, such as up the values of C. A *stage* is some walks that
share something, such as a kernel's values or a fold's transformed rows.
"""

import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from numpy.typing import NDArray

from fastsvm._common.control import Control


class FoldModel(NamedTuple):
    """What a scorer needs of a model that is no estimator."""

    classes_: NDArray[Any] | None  # Sorted. None in regression.
    predict: Callable[[Any], NDArray[Any]]
    decision_function: Callable[[Any], NDArray[Any]]  # Of two classes, positive for the second.


class Visit(NamedTuple):
    """One fit of a fold."""

    model: Any  # The next visit may overwrite it. See `answers_only` for None.
    gap: float = 0.0  # Its largest.
    seconds: float = 0.0


class Walk(NamedTuple):
    visits: Iterable[Visit]  # Lazy. The deadline may cut them short.
    look: Callable[[Any], Any]  # Takes what is wanted of a model, such as its score.


class Record(NamedTuple):
    value: Any  # What `look` returned.
    gap: float
    fit_time: float
    look_time: float


class FoldLoop(Control):
    """Takes walks side by side. As their control, it stops them all once one has failed."""

    # If the walks look at answers alone, a visit that would repeat the last one's needs no model.
    answers_only = False

    def __init__(
        self, whole: Control, n_jobs: int | None, most_walkers: int = 1, seconds: float = math.inf
    ) -> None:
        """Spend at most `seconds`, and report each visit to `whole`."""
        super().__init__(n_jobs, seconds)
        self.budget = self.threads  # The walks together keep to n_jobs.
        self.walkers = min(self.threads, most_walkers)
        self._whole, self._cancelled, self._lock = whole, False, threading.RLock()

    def report(self, gap: float) -> None:
        if self._cancelled:
            raise InterruptedError("The search was cancelled.")
        self._whole.report(gap)

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Guard a call to a user's code, which need not be safe across threads.

        Nor is scikit-learn's, whose checks swap the process's warning filters.
        """
        with self._lock:
            self.report(math.inf)  # A cancelled loop waits for no call but the running one.
            yield

    def run(
        self,
        stages: Iterable[Iterable[Walk]],
        at_once: int = 1,
        configure: Callable[[], None] | None = None,
    ) -> list[list[Record]]:
        """Return each walk's records, up to the deadline.

        The calling thread draws the `stages`, of which `at_once` are open together. Each other
        thread first calls `configure`.
        """
        if self.walkers == 1:  # A later fit could not reuse memory that another thread had freed.
            return [found for stage in self._started(stages, self._take) for found in stage]
        from concurrent.futures import ThreadPoolExecutor  # The command starts without it.

        started: list[list[Any]] = []  # Each stage's futures.
        with ThreadPoolExecutor(self.walkers, "fastsvm", configure) as threads:
            try:
                for stage in self._started(stages, lambda walk: threads.submit(self._take, walk)):
                    started.append(stage)
                    if len(started) >= at_once:
                        self._wait_for(started[-at_once])
                self._wait_for(futures := [future for stage in started for future in stage])
            except BaseException:
                self._cancelled = True
                threads.shutdown(cancel_futures=True)
                raise
        return [future.result() for future in futures]

    def _started(
        self, stages: Iterable[Iterable[Walk]], start: Callable[[Walk], Any]
    ) -> Iterator[list[Any]]:
        """Start each stage's walks, and keep none, so that its memory goes with its last."""
        stages = iter(stages)
        while not self.expired() and (started := list(map(start, next(stages, ())))):
            yield started

    def _wait_for(self, futures: Iterable[Any]) -> None:
        """Wait until all are done, one has failed, or the loop is cancelled.

        The naps are short also because a signal on another thread does not end a long one.
        """
        from concurrent.futures import FIRST_EXCEPTION, wait

        while futures:
            self.report(math.inf)
            done, futures = wait(futures, 0.05, FIRST_EXCEPTION)
            for future in done:
                future.result()

    def _take(self, walk: Walk) -> list[Record]:
        records: list[Record] = []
        for visit in walk.visits:
            self.report(math.inf)
            began = time.perf_counter()
            if visit.model is not None:
                value = walk.look(visit.model)
            records.append(Record(value, visit.gap, visit.seconds, time.perf_counter() - began))
            self._whole.advance()
            if self.expired():
                break
        return records

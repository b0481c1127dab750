"""What a fit asks of the scheduler: which workers run, to keep them, and to wait for tasks.

Dask waits for ever on a worker that has paused for lack of memory. Here a wait goes on only while
some running worker has a task.
"""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from typing import Any, TypeAlias

import dask
from dask.base import get_scheduler
from dask.delayed import Delayed
from dask.utils import key_split
from distributed import Client, Future, Status, get_worker, secede, wait

from fastsvm._common.control import Control

# Makes the same tasks under new keys at each call, since a cancelled key cannot safely be reused.
Tasks: TypeAlias = Callable[[], Sequence[Delayed]]

# Seconds between two looks at the cluster during a wait.
POLL_SECONDS = 0.2
# How long a pause may hold work up before that work moves, which repeats some of it.
PAUSE_SECONDS = 1.0
# How long a wait lasts while no running worker has a task.
_STALL_SECONDS = 120.0
# Times that tasks may move. More suggest that they themselves make the workers pause.
_MOST_MOVES = 3


class DataLostError(RuntimeError):
    """A fit stopped because the cluster lost rows, or had no running worker to give them to."""

    __module__ = "fastsvm.dask"


@contextlib.contextmanager
def recomputable() -> Iterator[None]:
    """Explain the cancellation that Dask answers with when a task's input is gone for good."""
    try:
        yield
    except CancelledError as error:
        raise DataLostError(
            "A chunk of the training data was lost or cancelled, and Dask cannot recompute it. "
            "Chunks from Client.scatter die with their worker: load them in tasks instead, or "
            "replicate them."
        ) from error


def _keep_worker() -> None:
    """Run until cancelled, outside the worker's pool of threads."""
    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    secede()
    while task.state in ("executing", "long-running") and worker.status != Status.closed:
        time.sleep(POLL_SECONDS)


class Cluster:
    """A client, by default the current one, and the deadline that cuts its stalled waits short."""

    def __init__(self, control: Control | None = None, client: Client | None = None) -> None:
        self.control = control or Control()
        try:
            self.client = client or Client.current()
        except ValueError:
            raise RuntimeError(
                "fastsvm.dask fits on a cluster, and there is no current distributed.Client. "
                "Create one first, or use the estimator of the same name in fastsvm."
            ) from None

    def running(self) -> set[str]:
        """Return the workers that start tasks. `Client.nthreads` lists paused ones too."""
        return set(self.client.sync(self.client.scheduler.ncores_running))

    def keep(self, worker: str) -> Future:
        """Show the scheduler that a worker is in use, until the future is cancelled.

        Calls to an actor do not count. A task holds off `idle_timeout`, and one that has seceded
        holds off adaptive scaling.
        """
        return self.client.submit(_keep_worker, workers=worker, pure=False, priority=1)

    def cancel(self, futures: Sequence[Future]) -> None:
        """Free results now. A traceback, even of a poll's timeout, can keep a future for long."""
        if self.client.status == "running":
            self.client.cancel(futures)

    def watch(self, futures: Sequence[Future]) -> Iterator[float]:
        """Wait for futures. At each look, yield how long a lack of workers has held them up."""
        busy = able = time.monotonic()
        while pending := [future for future in futures if future.status != "finished"]:
            for future in pending:
                if future.done():
                    future.result()  # Raises the task's error.
            with contextlib.suppress(TimeoutError):
                wait(pending[-1], timeout=POLL_SECONDS)
                continue
            running, tasks, now = self.running(), self.client.processing(), time.monotonic()
            names = (key_split(key) for worker in running for key in tasks.get(worker, ()))
            if any(name != key_split(_keep_worker.__name__) for name in names):
                busy = able = now
            elif running and running >= tasks.keys():
                able = now
            yield now - able
            late = now - able > 2 * PAUSE_SECONDS and self.control.expired()
            if late or now - busy > _STALL_SECONDS:
                raise DataLostError(
                    f"No worker has taken a task for {now - busy:.0f} seconds"
                    f"{', and max_time has passed' if late else ''}. {len(running)} of "
                    f"{len(tasks)} workers are running. Paused ones need more memory."
                )

    def finish(self, tasks: Tasks) -> list[Future]:
        """Run tasks to their end. Dask leaves some with a worker that pauses, so those move."""
        futures, moves = self.client.compute(list(tasks())), 0
        try:
            with recomputable():
                while any(
                    held_up > PAUSE_SECONDS and moves < _MOST_MOVES and self.running()
                    for held_up in self.watch(futures)
                ):
                    stuck = [k for k, future in enumerate(futures) if future.status != "finished"]
                    self.cancel([futures[k] for k in stuck])
                    fresh, moves = tasks(), moves + 1
                    moved = self.client.compute([fresh[k] for k in stuck])
                    for k, future in zip(stuck, moved, strict=True):
                        futures[k] = future
        except BaseException:
            self.cancel(futures)
            raise
        return futures

    def compute(self, tasks: Tasks) -> list[Any]:
        """Run tasks, and return their results."""
        futures = self.finish(tasks)
        try:
            with recomputable():
                return self.client.gather(futures)
        finally:
            self.cancel(futures)


def compute_anywhere(tasks: Tasks) -> list[Any]:
    """Compute on whichever scheduler Dask is set to use, which need not be a cluster."""
    client = getattr(get_scheduler(), "__self__", None)
    if isinstance(client, Client):
        return Cluster(client=client).compute(tasks)
    return list(dask.compute(*tasks()))

"""Rows held by one actor on each worker, and the client's calls to all of them at once.

Dask does not restore an actor, so nothing that matters lives only in one. A lost shard gets its
rows back from the task graph, and its solver state from the coefficients on the client.
"""

import functools
import operator
import pickle
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import dask
import numpy as np
from distributed import Future, get_worker
from numpy.typing import NDArray

from fastsvm._common.arrays import Floats, Indices, Matrix
from fastsvm._common.control import Control
from fastsvm.dask._chunks import Census, Chunk, Chunks, stack
from fastsvm.dask._cluster import PAUSE_SECONDS, POLL_SECONDS, Cluster, DataLostError, recomputable

_Result = TypeVar("_Result")

# How long a lost shard waits for a worker of its own before it shares one, which halves the speed.
_RESTART_SECONDS = 10.0
# Losses allowed for each shard. More suggest that the fit itself is killing the workers.
_LOSSES_EACH = 3


class ShardLostError(Exception):
    """A shard did not answer. The others may have, so all solver state is in doubt."""


@dataclass(frozen=True)
class Part:
    """One shard's rows, all of positive weight, and the threads that may work on them."""

    X: Matrix
    codes: Indices
    weights: Floats  # Sample weights.
    numbers: Indices  # Ascending positions among all the rows given to `fit`.
    control: Control


@dataclass(frozen=True)
class _Placing:
    """What a shard is told about one of its chunks."""

    first_row: int
    checksum: int


def allowed_threads(n_jobs: int | None, allowance: int) -> int:
    """Read `n_jobs` as a local fit does, with a worker's thread count as the most there can be."""
    if n_jobs is None:
        return allowance
    return min(int(n_jobs), allowance) if n_jobs > 0 else max(1, allowance + 1 + int(n_jobs))


class Host:
    """The actor. It holds a `Part` and a *service*, the object whose methods the client calls."""

    def __init__(
        self,
        chunks: Sequence[Chunk],
        placings: Sequence[_Placing],
        classes: NDArray[Any],
        n_jobs: int | None,
    ) -> None:
        placed = list(zip(chunks, placings, strict=True))
        if any(chunk.checksum() != placing.checksum for chunk, placing in placed):
            raise DataLostError(
                "A chunk of the training data was lost, and came back different when it was "
                "recomputed. Its source has changed, or its task is random: give that a seed."
            )
        self._part = Part(
            stack([chunk.X for chunk in chunks]),
            np.concatenate([np.searchsorted(classes, chunk.y) for chunk in chunks]),
            np.concatenate([chunk.weights for chunk in chunks]),
            np.concatenate([chunk.rows + placing.first_row for chunk, placing in placed]),
            Control(allowed_threads(n_jobs, get_worker().state.nthreads)),
        )
        self._service: Any = None
        self._round = -1

    def answer(self, message: bytes) -> bytes:
        """Call a method of the service or, given a class, make a new service of it."""
        number, operation, arguments = pickle.loads(message)
        opening, result = not isinstance(operation, str), None
        if number <= self._round or not (opening or number == self._round + 1):
            raise ShardLostError(f"Round {number} came after round {self._round}.")
        self._round = number
        with np.errstate(all="ignore"):  # The client reports an overflow.
            if opening:
                self._service = None
                self._service = operation(self._part, *arguments)
            else:
                result = getattr(self._service, operation)(*arguments)
        return pickle.dumps(result, pickle.HIGHEST_PROTOCOL)


def _survey(chunk: Chunk) -> tuple[Census, int]:
    return Census.of(chunk), chunk.checksum()


def _deal(sizes: Sequence[int], hands: int) -> list[list[int]]:
    """Share out the chunks that have rows, evenly and by size alone, so that a fit repeats."""
    groups: list[list[int]] = [[] for _ in range(hands)]
    loads = np.zeros(hands)
    for chunk in sorted(np.flatnonzero(sizes).tolist(), key=lambda k: -sizes[k]):
        groups[loads.argmin()].append(chunk)
        loads[loads.argmin()] += sizes[chunk]
    return [sorted(group) for group in groups if group]


@dataclass
class _Seat:
    """Where a shard lives."""

    future: Future
    keeper: Future
    worker: str
    actor: Any = None


class Shards:
    """The training rows, dealt out to the workers. As a context, it frees them at the end.

    `open` and `ask` may only be called inside `persevere`.
    """

    def __init__(
        self,
        cluster: Cluster,
        chunks: Chunks,
        estimator: type,
        n_jobs: int | None,
        most: int | None,
    ) -> None:
        self._cluster, self._client, self._n_jobs = cluster, cluster.client, n_jobs
        self._tasks = functools.partial(chunks.map, Chunk.checked, estimator)
        self._suspects: set[str] = set()  # Workers that have lost a shard.
        self._seats: dict[int, _Seat] = {}
        self._loaded = dict(enumerate(cluster.finish(self._tasks)))
        try:
            survey = dask.delayed(_survey, pure=False)
            surveys = cluster.compute(lambda: [survey(chunk) for chunk in self._loaded.values()])
            parts, checksums = zip(*surveys, strict=True)
            self.census, hands = Census.join(parts), len(self._workers(1)[:most])
        except BaseException:
            self.__exit__()
            raise
        starts = np.cumsum([0, *(part.size for part in parts)])
        self._placings = list(map(_Placing, starts.tolist(), checksums))
        self._groups = _deal([part.counts.sum() for part in parts], hands)
        self.traffic = {"rounds": 0, "bytes_sent": 0, "bytes_received": 0, "recoveries": 0}

    def __len__(self) -> int:
        return len(self._groups)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        # A traceback may keep this object, and with it the workers' memory, for a long time.
        seated = [future for seat in self._seats.values() for future in (seat.future, seat.keeper)]
        self._cluster.cancel([*self._loaded.values(), *seated])

    def persevere(self, attempt: Callable[[], _Result]) -> _Result:
        """Call `attempt` until no shard is lost in it. It must open its service anew each time."""
        while True:
            try:
                if len(self._seats) < len(self):
                    self._seat_missing()
                return attempt()
            except ShardLostError as error:
                self._drop_unfinished()
                self.traffic["recoveries"] += 1
                if (losses := self.traffic["recoveries"]) > _LOSSES_EACH * len(self):
                    raise DataLostError(
                        f"The fit lost a worker {losses} times, and gave up. See the workers' "
                        "logs: they may need more memory."
                    ) from error

    def open(self, service: Callable[..., Any], *arguments: Any) -> None:
        """Give every shard the service ``service(part, *arguments)``."""
        self._exchange(service, arguments)

    def ask(self, operation: str, *arguments: Any) -> list[Any]:
        """Call a method of every shard's service, and return the answers in a fixed order."""
        return self._exchange(operation, arguments)

    def total(self, operation: str, *arguments: Any) -> Any:
        """Return the sum of the answers, or None for a method that returns nothing."""
        answers = self.ask(operation, *arguments)
        return None if answers[0] is None else functools.reduce(operator.add, answers)

    def _exchange(self, operation: Any, arguments: tuple[Any, ...]) -> list[Any]:
        number = self.traffic["rounds"]
        message = pickle.dumps((number, operation, arguments), pickle.HIGHEST_PROTOCOL)
        self.traffic["rounds"] += 1
        self.traffic["bytes_sent"] += len(message) * len(self)
        calls = [self._send(shard, message) for shard in range(len(self))]
        replies = [self._receive(shard, call) for shard, call in enumerate(calls)]
        self.traffic["bytes_received"] += sum(map(len, replies))
        return [pickle.loads(reply) for reply in replies]

    def _send(self, shard: int, message: bytes) -> Any:
        try:
            return self._seats[shard].actor.answer(message)
        except RuntimeError as error:  # The client already knows that the actor is gone.
            raise self._lose(shard) from error

    def _receive(self, shard: int, call: Any) -> bytes:
        # A call to an actor that has vanished may never end, so the scheduler's word counts too.
        while self._seats[shard].future.status == "finished":
            try:
                return call.result(timeout=POLL_SECONDS)
            except TimeoutError:
                continue
            except OSError as error:
                raise self._lose(shard) from error
        raise self._lose(shard)

    def _unseat(self, shard: int) -> str:
        seat = self._seats.pop(shard)
        self._cluster.cancel([seat.future, seat.keeper])
        return seat.worker

    def _lose(self, shard: int) -> ShardLostError:
        worker = self._unseat(shard)
        self._suspects.add(worker)
        return ShardLostError(f"The shard on {worker} was lost.")

    def _drop_unfinished(self) -> None:
        for shard, seat in list(self._seats.items()):
            if seat.actor is None or seat.future.status != "finished":
                self._unseat(shard)

    def _workers(self, wanted: int) -> list[str]:
        """List the running workers, after a wait if there are fewer than wanted.

        The scheduler may not yet know that a suspect is dead. One that outlasts the wait is not.
        """
        cluster = self._cluster
        patience = min(_RESTART_SECONDS, max(PAUSE_SECONDS, cluster.control.seconds_left()))
        end = time.monotonic() + patience
        while len((workers := cluster.running()) - self._suspects) < wanted:
            if not workers:
                # A waiting task keeps the scheduler up, and makes an adaptive cluster grow.
                cluster.compute(lambda: [dask.delayed(int, pure=False)()])
            elif time.monotonic() > end:
                break
            time.sleep(POLL_SECONDS)
        else:
            workers -= self._suspects
        self._suspects.clear()
        return sorted(workers)

    def _seat_missing(self) -> None:
        """Start an actor for each shard that has none."""
        client, missing = self._client, [k for k in range(len(self)) if k not in self._seats]
        wanted = [k for shard in missing for k in self._groups[shard] if k not in self._loaded]
        if wanted:
            loaded = self._cluster.finish(lambda: [*map(self._tasks().__getitem__, wanted)])
            self._loaded.update(zip(wanted, loaded, strict=True))
        workers = self._workers(len(self))
        with recomputable():
            holders = client.who_has(list(self._loaded.values()))
            for shard in missing:
                chunks = [self._loaded[k] for k in self._groups[shard]]
                worker = self._best(workers, [w for f in chunks for w in holders.get(f.key, ())])
                placings = [self._placings[k] for k in self._groups[shard]]
                arguments = chunks, placings, self.census.labels, self._n_jobs
                keeper = self._cluster.keep(worker)
                future = client.submit(Host, *arguments, actor=True, workers=worker, pure=False)
                self._seats[shard] = _Seat(future, keeper, worker)
            for shard in missing:
                self._await_actor(shard)
        while self._loaded:
            self._loaded.popitem()[1].release()  # To cancel it would cancel its actor too.

    def _best(self, workers: list[str], holders: list[str]) -> str:
        """Among the workers with the fewest shards, choose one that holds most of the chunks."""
        taken = [seat.worker for seat in self._seats.values()]
        return min(workers, key=lambda worker: (taken.count(worker), -holders.count(worker)))

    def _await_actor(self, shard: int) -> None:
        seat = self._seats[shard]
        try:
            for held_up in self._cluster.watch([seat.future]):
                stuck = held_up > PAUSE_SECONDS and seat.worker not in self._cluster.running()
                if stuck or seat.worker not in self._client.nthreads():
                    raise self._lose(shard)
            seat.actor = seat.future.result()
        except (RuntimeError, OSError) as error:
            if seat.worker in self._client.nthreads():
                raise
            raise self._lose(shard) from error

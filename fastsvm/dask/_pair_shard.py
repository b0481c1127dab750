"""A worker's side of block SMO, and the messages between it and the client.

Three numberings meet here. A row's *number* is its position among all the rows given to `fit`. Its
*source* is its position among the rows of a pair of classes that have moved, which every process
holds. Its *variable* is its position in one shard's part of the pair.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastsvm._common.arrays import Floats, Indices, Matrix
from fastsvm._core import solvers
from fastsvm._solvers.kernel.frame import Frame, choose_frame
from fastsvm._solvers.kernel.functions import KernelFunction
from fastsvm._solvers.kernel.pair_problems import c_form
from fastsvm._solvers.kernel.pairs import PairBatch
from fastsvm._solvers.kernel.smo import Iterate, Settings, row_bounds
from fastsvm.dask._shards import Part

Pair: TypeAlias = tuple[int, int]
# A `ShardReport` of csrc/smo/remote.hpp, on one shard or on the whole problem.
Report: TypeAlias = bytes
# The name of a method of `PairShard`, then its arguments.
Request: TypeAlias = tuple[Any, ...]

NO_SOURCE = -1
# The rows that stand for a shard's when an unfinished fit needs an intercept.
_SKETCH_SIZE = 2048


@dataclass(frozen=True)
class Plan:
    """What is the same for all pairs and all shards."""

    function: KernelFunction
    frame: Frame
    C: float
    class_weight: Floats
    tol: float
    settings: Settings  # With the cache of one pair on one shard.


class Moves(NamedTuple):
    """New coefficients. `rows` move for the first time, and take the next sources."""

    numbers: Indices
    sources: Indices
    coefficients: Floats
    rows: Matrix | None


class Block(NamedTuple):
    """Some variables. Their rows travel beside them, but only those that have no source yet."""

    numbers: Indices
    sources: Indices
    neg_grad: Floats
    beta: Floats
    lower: Floats
    upper: Floats


class Offer(NamedTuple):
    report: Report
    block: Block
    rows: Matrix


class Surveyor:
    """The service that the kernel's settings are read from."""

    def __init__(self, part: Part) -> None:
        self._part = part

    def origin(self) -> float:
        return solvers.entry_origin(self._part.X, self._part.weights)

    def moments(self, origin: float) -> Floats:
        return np.array(solvers.entry_moments(self._part.X, self._part.weights, origin, None))

    def sample(self, steps: Indices) -> tuple[Matrix, Indices, Floats, Indices]:
        """Return every so-manyth row of each class, with their codes, weights and numbers."""
        part = self._part
        rows = np.concatenate(
            [np.flatnonzero(part.codes == c)[::step] for c, step in enumerate(steps)]
        )
        return part.X[rows], part.codes[rows], part.weights[rows], part.numbers[rows]

    def frame(self, function: KernelFunction) -> Frame:
        X = function.core_rows(self._part.X)
        return choose_frame(X, np.arange(X.shape[0]), function, balanced=True)


class PairShard:
    """One shard's rows of two classes, of which it may have none, with their gradient."""

    def __init__(
        self, part: Part, core_rows: Matrix, plan: Plan, pair: Pair, all_rows: int, team: Any
    ) -> None:
        weights = part.weights * plan.class_weight[part.codes]
        rows = np.flatnonzero(np.isin(part.codes, pair) & (weights > 0))
        signs = np.where(part.codes[rows] == pair[0], 1.0, -1.0)
        batch = PairBatch(np.arange(1), np.array([0, len(rows)]), rows, signs, rows[:0])
        self._problem = c_form(batch, row_bounds(plan.C, weights[rows]), plan.tol)
        self._iterate = Iterate.guess(self._problem)
        self._core = solvers.RemoteShard(
            core_rows, self._problem, self._iterate, all_rows, plan, team
        )
        self._function = plan.function
        self._X, self._sources = part.X, np.full(len(rows), NO_SOURCE)
        # The last entry stands above every row, so that each search ends on an entry.
        self._numbers = np.append(part.numbers[rows], np.iinfo(np.int64).max)

    def describe(self) -> tuple[Matrix, bool]:
        """Return a matrix without rows that is as wide as the data, and whether float32 will do."""
        return self._X[:0], self._core.has_single()

    def restore(self, moves: Moves, single: bool) -> Report:
        """Take on all coefficients so far, and the precision."""
        if not single:
            self.audit(solvers.Action.PROMOTE, self._core.report())
        self._apply(moves)
        return self._core.report()

    def step(self, whole: Report, moves: Moves | None, kept: Indices, wanted: int) -> Offer:
        """Follow the moves, then offer the `kept` rows that are here and `wanted` violators.

        `whole` is from before the moves.
        """
        if moves is not None:
            self._core.shrink_if_it_pays(whole, wanted)
            self._apply(moves)
        own = self._variables(kept)
        own = own[own >= 0].tolist()
        chosen = np.array(
            self._core.select_working_set(whole, len(own) + wanted, own), dtype=np.int64
        )
        problem, sources = self._problem, self._sources[chosen]
        block = Block(
            self._numbers[chosen],
            sources,
            problem.linear[chosen, 0] - self._iterate.values[chosen],
            *(values[chosen, 0] for values in (self._iterate.beta, problem.lower, problem.upper)),
        )
        rows = self._X[problem.rows[chosen[sources == NO_SOURCE]]]
        return Offer(self._core.report(), block, rows)

    def audit(self, action: solvers.Action, whole: Report) -> Report:
        return self._core.audit(action, whole)

    def sketch(self) -> Floats:
        """Return some values of −Kβ, with the summed bounds of the rows beside each."""
        problem, order = self._problem, np.argsort(self._iterate.values)
        starts = np.arange(0, len(order), len(order) // _SKETCH_SIZE + 1)
        sums = (
            np.add.reduceat(bound[order, 0], starts) for bound in (problem.lower, problem.upper)
        )
        return np.array([-self._iterate.values[order[starts]], *sums])

    def _variables(self, numbers: Indices) -> Indices:
        """Return each row's variable, or −1 if the row is elsewhere."""
        places = np.searchsorted(self._numbers, numbers)
        return np.where(self._numbers[places] == numbers, places, -1)

    def _apply(self, moves: Moves) -> None:
        if moves.rows is not None:
            self._core.add_sources(self._function.core_rows(moves.rows))
        variables = self._variables(moves.numbers)
        self._sources[variables[variables >= 0]] = moves.sources[variables >= 0]
        self._core.apply(moves.sources, variables, moves.coefficients)


class PairShards:
    """The service that holds a shard's part of each pair that is being solved."""

    def __init__(self, part: Part, plan: Plan) -> None:
        self._part, self._plan, self._team = part, plan, solvers.SharedTeam(part.control)
        self._core_rows = plan.function.core_rows(part.X)
        self._open: dict[Pair, PairShard] = {}

    def work(self, sizes: dict[Pair, int], requests: list[Request]) -> list[Any]:
        """Answer one request for each of these pairs, given their rows in all. Forget the rest."""
        self._open = {pair: shard for pair, shard in self._open.items() if pair in sizes}
        answers = []
        for (pair, size), (method, *arguments) in zip(sizes.items(), requests, strict=True):
            if pair not in self._open:
                self._open[pair] = PairShard(
                    self._part, self._core_rows, self._plan, pair, size, self._team
                )
            answers.append(getattr(self._open[pair], method)(*arguments))
        return answers

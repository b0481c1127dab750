"""The client's side of block SMO: it holds the coefficients, and solves one block a round.

It carries out the actions of the schedule of a local fit, as a generator that yields a
request for all shards and is sent their answers, so that several pairs can share a message.
"""

import itertools
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, TypeVar

import numpy as np

from fastsvm._common.arrays import Floats, Indices, Matrix
from fastsvm._common.control import Control, Status
from fastsvm._core import solvers
from fastsvm._solvers.kernel.smo import Outcomes, read_outcomes
from fastsvm.dask._chunks import stack
from fastsvm.dask._pair_shard import (
    NO_SOURCE,
    Block,
    Moves,
    Offer,
    Pair,
    PairShards,
    Plan,
    Report,
    Request,
)
from fastsvm.dask._shards import Shards

Action: TypeAlias = solvers.Action
_Result = TypeVar("_Result")
_Dialogue: TypeAlias = Generator[Request, list[Any], _Result]

# A round costs milliseconds here, so blocks are this many times those of a local fit, within what
# the block solver takes. Each shard may go a variable or two beyond its share.
_BLOCK_FACTOR = 2
_FEWEST_VARIABLES = 512
# Every shard needs a few places in each block.
MOST_SHARDS = 256
# Pairs of classes that share a message. Trades the workers' memory against rounds.
_MOST_OPEN_PAIRS = 32


@dataclass(frozen=True)
class Solution:
    """A pair's support vectors, with the first class positive."""

    numbers: Indices
    coefficients: Floats
    pool: tuple[Indices, Matrix] | None  # Numbers and rows that include these. Pairs may share one.
    outcome: Outcomes


class PairSolver:
    """One pair's state, all of which survives the loss of a shard."""

    def __init__(self, size: int, n_shards: int, plan: Plan, team: Any, control: Control) -> None:
        self.size, self._n_shards, self._plan = size, n_shards, plan
        self._team, self._control = team, control
        self._core: Any = None
        # The sources, in batches, and room for the number and the coefficient of each.
        self._rows: list[Matrix] = []
        self._count, self._numbers, self._beta = 0, np.empty(size, np.int64), np.empty(size)
        self._kept: Indices = np.arange(0)  # The last block's free variables, newest first.
        self._whole: Report = b""

    def solve(self) -> _Dialogue[Solution]:
        """Go on from the coefficients so far, with shards that are new."""
        yield from self._restore()
        offers = None
        while (action := self._core.next(self._control.seconds_left())) != Action.STOP:
            if action == Action.ROUND:
                offers = offers or (yield from self._step(None))
                offers = yield from self._step(self._solve_block(offers))
            else:
                offers = None
                self._observe((yield "audit", action, self._whole))
        used = np.flatnonzero(self._beta[: self._count])
        pool = (self._numbers[used], stack(self._rows)[used]) if self._rows else None
        outcome = self._outcome(np.empty((0, 3)))
        if outcome.status[0] != Status.CONVERGED:
            outcome = self._outcome(np.hstack((yield ("sketch",))).T.copy())
        return Solution(self._numbers[used], self._beta[used], pool, outcome)

    def _outcome(self, sketch: Floats) -> Outcomes:
        return Outcomes.of(read_outcomes(self._core.outcome(sketch)))

    def _restore(self) -> _Dialogue[None]:
        blanks, singles = zip(*(yield ("describe",)), strict=True)
        if self._core is None:
            # Any row may become a source on any shard, so float32 must hold them all.
            self._core = solvers.Coordinator(
                blanks[0], all(singles), self.size, self._plan, self._team
            )
        sources, rows = np.arange(self._count), stack(self._rows) if self._rows else None
        moves = Moves(self._numbers[sources], sources, self._beta[sources], rows)
        self._observe((yield "restore", moves, self._core.resume()))

    def _observe(self, reports: Sequence[Report]) -> None:
        self._whole, gap = self._core.observe(reports)
        self._control.report(gap)

    def _step(self, moves: Moves | None) -> _Dialogue[list[Offer]]:
        size = max(_FEWEST_VARIABLES, _BLOCK_FACTOR * self._core.block_size())
        size = min(size, solvers.MOST_BLOCK_VARIABLES - 2 * self._n_shards)
        self._kept = self._kept[: size // 2]
        wanted = (size - len(self._kept)) // self._n_shards
        offers = yield "step", self._whole, moves, self._kept, wanted
        self._observe([offer.report for offer in offers])
        return offers

    def _solve_block(self, offers: list[Offer]) -> Moves:
        """Solve the block that the shards offer, and take on its moves."""
        block = Block(*map(np.concatenate, zip(*(offer.block for offer in offers), strict=True)))
        sources, beta, count = block.sources, block.beta.copy(), self._count
        new, rows = np.flatnonzero(sources == NO_SOURCE), None
        if len(new):
            rows = stack([offer.rows for offer in offers])
            self._core.set_sources(self._plan.function.core_rows(rows), count)
            sources[new] = count + np.arange(len(new))
        self._core.solve(sources, block, beta)

        moved = beta != block.beta
        # Of the rows that were offered, only those that moved are kept.
        rows = rows[moved[new]] if rows is not None and moved[new].any() else None
        if rows is not None:
            self._core.set_sources(self._plan.function.core_rows(rows), count)
            self._rows.append(rows)
            self._count += rows.shape[0]
            sources[new[moved[new]]] = np.arange(count, self._count)
        moves = Moves(block.numbers[moved], sources[moved], beta[moved], rows)
        self._numbers[moves.sources], self._beta[moves.sources] = moves.numbers, moves.coefficients

        free = block.numbers[(block.lower < beta) & (beta < block.upper)]
        newcomers = free[~np.isin(free, self._kept)]
        self._kept = np.concatenate([newcomers, self._kept[np.isin(self._kept, free)]])
        return moves


def solve_pairs(
    shards: Shards, sizes: dict[Pair, int], plan: Plan, control: Control
) -> dict[Pair, Solution]:
    """Solve each pair of classes, given its rows in all. `plan` has the whole cache of a worker.

    Pairs that have not begun by the deadline are left out, unless there is only one.
    """
    # The open pairs hold at most twice the rows of the data.
    room = 2 * int(shards.census.counts.sum()) // max(1, *sizes.values())
    room = min(room, len(sizes), _MOST_OPEN_PAIRS)
    share = plan.settings.cache_bytes // room
    plan = replace(plan, settings=plan.settings._replace(assumed_cache_bytes=share))
    team = solvers.SharedTeam(control)
    waiting, open_pairs, solved = iter(sizes), dict[Pair, PairSolver](), dict[Pair, Solution]()

    def attempt() -> None:
        shards.open(PairShards, plan)
        dialogues: dict[Pair, _Dialogue[Solution]] = {}
        requests: dict[Pair, Request] = {}
        while True:
            late = len(sizes) > 1 and control.expired()
            for pair in itertools.islice(waiting, 0 if late else room - len(open_pairs)):
                open_pairs[pair] = PairSolver(sizes[pair], len(shards), plan, team, control)
            if not open_pairs:
                return
            for pair, solver in open_pairs.items():
                if pair not in dialogues:
                    dialogues[pair] = solver.solve()
                    requests[pair] = next(dialogues[pair])
            asked = {pair: sizes[pair] for pair in requests}
            replies = shards.ask("work", asked, list(requests.values()))
            for pair, *answers in zip(asked, *replies, strict=True):
                try:
                    requests[pair] = dialogues[pair].send(answers)
                except StopIteration as end:
                    solved[pair] = end.value
                    del open_pairs[pair], dialogues[pair], requests[pair]

    shards.persevere(attempt)
    return solved

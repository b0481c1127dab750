"""The kernel classifier on shards."""

import itertools
from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np

from fastsvm import svm
from fastsvm._common.arrays import Indices, Matrix
from fastsvm._estimator.base import atomic, public
from fastsvm._estimator.certify import controlled
from fastsvm._estimator.inputs import check_arguments
from fastsvm._solvers.kernel.expansion import Expansion, as_support
from fastsvm._solvers.kernel.frame import Frame, gamma_from
from fastsvm._solvers.kernel.functions import COMPILED_KERNELS, KernelFunction
from fastsvm._solvers.kernel.one_vs_one import SortedRows, Support, gather, orientation
from fastsvm._solvers.kernel.smo import Outcomes
from fastsvm.dask._base import DOCS, OnCluster
from fastsvm.dask._chunks import stack
from fastsvm.dask._pair_shard import Pair, Plan, Surveyor
from fastsvm.dask._pair_solver import MOST_SHARDS, Solution, solve_pairs
from fastsvm.dask._shards import Shards


@public("fastsvm.dask", **DOCS)
class SVC(OnCluster, svm.SVC):
    """`fastsvm.SVC` on a Dask array, solved exactly and certified over all rows.

    Each worker keeps its rows and their gradient, and offers its violators. The client solves that
    block and sends back the rows that moved. The objective, the arguments and the attributes are
    the same, with one attribute more. A precomputed or callable kernel, ``C=inf``,
    ``probability=True`` and ``warm_start=True`` raise.

    {n_jobs}
    ``cache_size`` is for each worker too.

    Attributes
    ----------
    {traffic}

    Examples
    --------
    >>> import dask.array as da
    >>> from distributed import Client
    >>> from fastsvm.dask import SVC
    >>> X = da.from_array([[-2, -1], [-1, -1], [1, 1], [2, 1]], chunks=2)
    >>> with Client(n_workers=2, dashboard_address=None):
    ...     SVC().fit(X, [0, 0, 1, 1]).predict(X).compute()
    array([0, 0, 1, 1])
    """

    _local = svm.SVC
    _most_shards = MOST_SHARDS

    @atomic
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit a Dask array of dense or CSR chunks. A row of weight k counts as k copies."""
        check_arguments(self, self._rules)
        self._refuse("kernel", self.kernel not in COMPILED_KERNELS, f"Use {COMPILED_KERNELS}.")
        self._refuse("C", np.isinf(self.C), "Use a finite C.")
        self._refuse("probability", self.probability, "Calibrate to_local() on held-out rows.")
        self._refuse("warm_start", self.warm_start, "Leave it False.")
        with controlled(self) as control, self._shards(X, y, sample_weight, control) as shards:
            census = shards.census
            labels = census.one_row_each(self.class_weight)
            rows = (SortedRows.of(labels).sizes * census.counts).tolist()
            self.classes_, self.class_weight_ = labels.classes, labels.class_weight
            plan = Plan(
                *shards.persevere(lambda: self._fix_kernel(shards)),
                C=float(self.C),
                class_weight=labels.class_weight,
                tol=float(self.tol),
                settings=self._settings(),
            )
            pairs = itertools.combinations(range(len(rows)), 2)
            sizes = {(a, b): rows[a] + rows[b] for a, b in pairs}
            solutions = solve_pairs(shards, sizes, plan, control)
        self._store_solutions(solutions, plan, census.size)
        return self

    def _fix_kernel(self, shards: Shards) -> tuple[KernelFunction, Frame]:
        """Resolve gamma over all rows. Any shard's frame will do, as long as all use the same."""
        moments = lambda: shards.total("moments", shards.ask("origin")[0])  # noqa: E731
        gamma = partial(gamma_from, self.gamma, self.n_features_in_, moments)
        shards.open(Surveyor)
        function = KernelFunction.of(self.kernel, gamma, self.coef0, self.degree)
        return function, shards.ask("frame", function)[0]

    def _store_solutions(self, solutions: dict[Pair, Solution], plan: Plan, n_rows: int) -> None:
        """Lay the model out as a local fit on the support vectors alone would."""
        parts = list(solutions.values())
        sides = [(pair, part.coefficients > 0) for pair, part in solutions.items()]
        numbers, first, places = np.unique(
            np.concatenate([part.numbers for part in parts]), return_index=True, return_inverse=True
        )
        codes = np.concatenate([np.where(positive, a, b) for (a, b), positive in sides])[first]
        order = np.argsort(codes, kind="stable")
        joined = Support(
            outputs=np.concatenate([np.where(positive, b - 1, a) for (a, b), positive in sides]),
            rows=np.argsort(order)[places],
            values=np.concatenate([part.coefficients for part in parts]),
        )
        k, outcomes = len(self.classes_), Outcomes.join([part.outcome for part in parts])
        kept = SortedRows(order, codes[order], np.ones(len(order)), np.bincount(codes, None, k))
        rows, sizes, dual_coef = gather(kept, [joined])
        support, intercept = as_support(numbers[rows], n_rows), orientation(k) * outcomes.intercept
        vectors = _distinct_rows(parts, first[rows], self.n_features_in_)
        model = Expansion(plan.function, support, sizes, vectors, dual_coef, intercept)
        model.canonical(plan.frame).to_state(self.__dict__)
        self.shape_fit_ = n_rows, self.n_features_in_
        self._record_pairs(outcomes, np.full(len(parts), plan.C), np.empty((2, 0)))
        self._certify(outcomes)


def _distinct_rows(parts: Sequence[Solution], positions: Indices, n_features: int) -> Matrix:
    """Return the rows at these positions among all the pairs' support vectors."""
    rows = [part.rows for part in parts if part.rows is not None]
    return stack(rows)[positions] if rows else np.empty((0, n_features))

"""The programmes of kernel regression.

A row has two variables on its one kernel row: the positive and the negative part of c.
"""

from dataclasses import dataclass, replace

import numpy as np

from fastsvm._common.arrays import Floats
from fastsvm._solvers.kernel.smo import Iterate, KernelSolver, Outcomes, Problems

# The ν-form has spent all of Σ|β| if no more than this share is left.
_SPENT = 1e-10


def _parts(problems: Problems, iterate: Iterate) -> Floats:
    """Return the positive and the negative part of each coefficient."""
    return np.clip(iterate.coefficients[:, None], problems.lower, problems.upper)


class Tube:
    """The errors that cost nothing."""

    intercept = True

    def complete(self, problems: Problems) -> Problems:
        """Complete a programme whose p is the target."""
        raise NotImplementedError

    def cold_guess(self, solver: KernelSolver, problems: Problems) -> Floats | None:
        """Return a guess at the coefficients, if there is a better one than zero."""
        return None

    def solve(
        self, solver: KernelSolver, problems: Problems, iterate: Iterate
    ) -> tuple[Iterate, Outcomes]:
        return iterate, solver.solve(problems, iterate)


@dataclass
class FixedTube(Tube):
    epsilon: float
    intercept: bool = True

    def complete(self, problems: Problems) -> Problems:
        linear = problems.linear + self.epsilon * np.array([-1, 1])
        return replace(problems, linear=linear, equalities=self.intercept)

    def cold_guess(self, solver: KernelSolver, problems: Problems) -> Floats | None:
        return solver.linear_guess(problems, problems.linear.sum(axis=1) / 2, self.epsilon)


@dataclass
class NuTube(Tube):
    nu: float

    def complete(self, problems: Problems) -> Problems:
        half = self.nu * problems.upper.sum() / 2
        groups = problems.lower < 0
        return replace(problems, totals=np.array([[half, -half]]), groups=groups)

    def solve(
        self, solver: KernelSolver, problems: Problems, iterate: Iterate
    ) -> tuple[Iterate, Outcomes]:
        """Finish a tube of no width as a fixed one.

        There the ν-form spends what is left of Σ|β| on parts that cancel. They hide a row's bounds,
        and their rounding can exceed the coefficients.
        """
        first, budget = solver.solve(problems, iterate), 2 * problems.totals[0, 0]
        if np.abs(iterate.coefficients).sum() >= budget * (1 - _SPENT) or solver.control.expired():
            return iterate, first
        plain = replace(iterate.scaled(), beta=_parts(problems, iterate))
        updates = max(solver.max_updates - int(first.updates[0]), min(solver.max_updates, 0))
        second = solver.solve(
            replace(problems, totals=np.zeros((1, 2)), groups=None), plain, updates
        )
        if np.abs(plain.coefficients).sum() > budget:
            return iterate, first
        return plain, replace(second, updates=first.updates + second.updates)


def tube_form(tube: Tube, targets: Floats, upper: Floats, tol: float) -> tuple[Problems, float]:
    """Return the programme with |c| ≤ upper, and the constant that it takes out of the targets."""
    # Σc = 0, so a constant in the targets only moves the intercept, and costs digits.
    level = np.partition(targets, len(targets) // 2)[len(targets) // 2] * tube.intercept
    problems = Problems.single(
        linear=(targets - level).repeat(2).reshape(-1, 2),
        lower=upper[:, None] * [0.0, -1.0],
        upper=upper[:, None] * [1.0, 0.0],
        tol=tol,
    )
    return tube.complete(problems), level


def for_model(problems: Problems, iterate: Iterate, outcomes: Outcomes, level: float) -> Outcomes:
    """Return the outcome with the model's own objective and intercept."""
    # Parts that cancel within tol are no part of the model, nor of its objective.
    cancelled = (problems.linear * (iterate.beta - _parts(problems, iterate))).sum()
    return replace(
        outcomes, objective=outcomes.objective + cancelled, intercept=outcomes.intercept + level
    )


def fit_tube(
    solver: KernelSolver,
    tube: Tube,
    targets: Floats,
    upper: Floats,
    tol: float,
    guess: Floats | None = None,
) -> tuple[Iterate, Outcomes]:
    """Fit the targets of the solver's rows, with |c| ≤ upper."""
    problems, level = tube_form(tube, targets, upper, tol)
    if guess is None:
        guess = tube.cold_guess(solver, problems)
    iterate, outcomes = tube.solve(solver, problems, Iterate.guess(problems, guess))
    return iterate, for_model(problems, iterate, outcomes, level)

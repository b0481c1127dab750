"""Newton's method for min ½‖w‖² + Σ loss, over shards of rows.

A squared loss is minimised directly. The hinge and the ε-insensitive loss have kinks, which an
augmented Lagrangian rounds off over a band of residuals of width 1/sigma: only the rows in that
band enter the Hessian. Whenever the rounded problem is nearly solved, its slopes become the next
multipliers and the band narrows. The multipliers converge to the dual variables.

Every access to rows goes through `ask`, so the rows may be anywhere.
"""

import math

import numpy as np

from fastsvm._common.arrays import Floats
from fastsvm._common.control import Control, Status
from fastsvm._solvers.linear.problem import FREE, Options, Outcome, relative
from fastsvm._solvers.linear.shard import Ask, balancing_factors
from fastsvm._solvers.newton_steps import (
    DIAGONAL_SHARE,
    MOST_FACTORISED,
    conjugate_gradients,
    dot,
    line_search,
    solve_positive,
)

# The first sigma, in units of a typical residual, and its growth in each round. A narrower band
# takes fewer rounds, but more Newton steps in each.
_FIRST_SIGMA = 1.0
_SIGMA_GROWTH = 3.0
# Beyond this growth of sigma, rounding errors outweigh what a narrower band gains.
_MOST_SIGMA_GROWTH = 1e10
# A round ends once a step gains less than this share of the rows' gaps.
_ROUND_ENDS = 0.05
# This many steps in a row that neither gain more than rounding nor shrink the gap are a stall.
_MOST_IDLE_STEPS = 8
_ROUNDING = 1e-14
# A tolerance beyond float64's reach leads past the best model. So it is certified and kept at this
# gap, and again after each fall by this factor.
_FIRST_LOOK, _LOOK_FALL = 1e-5, 100.0


class Newton:
    """The steps and the rounds, for a subclass that knows its variables.

    `variables` has the penalty ½ Σ ridge × variable². The shards see `_seen(variables)`.
    """

    _iterated: bool  # Whether directions come from conjugate gradients.

    def __init__(
        self, ask: Ask, variables: Floats, ridge: Floats, squared: bool, control: Control
    ) -> None:
        self._ask, self._variables, self._ridge = ask, variables, ridge
        self._next_look = _FIRST_LOOK
        self._result = variables  # The best that `run` certified.
        self._squared, self._control = squared, control
        rows, cost, spread = ask("start", self._seen(variables)).tolist()
        self._mean_cost = cost / max(rows, 1)
        self._sigma = 2.0 if squared else _FIRST_SIGMA * (cost / spread if spread > 0 else 1.0)
        self._largest_sigma = self._sigma * _MOST_SIGMA_GROWTH
        self._advance(0.0)

    def _seen(self, variables: Floats) -> Floats:
        return variables

    def _mismatch(self, pull: Floats) -> float:
        """Return the part of the duality gap that is due to the weights not being Σ beta x."""
        raise NotImplementedError

    def _direction(self) -> Floats:
        raise NotImplementedError

    def _certified_sums(self) -> Floats:
        """Return what the shards' `advance` does, from scratch and for feasible dual variables."""
        raise NotImplementedError

    def run(self, options: Options) -> Outcome:
        """Step until the relative duality gap is within `options.tol`. May be called again."""
        gain = best_gap = kept_objective = kept_gap = math.inf
        steps = idle = 0
        while True:
            objective, mismatch = self._penalty() + self._loss, self._mismatch(self._pull)
            gap = relative(self._row_gaps + mismatch, objective)
            self._control.report(gap)
            progress = gain > _ROUNDING * objective or gap < best_gap / 2
            idle, best_gap = 0 if progress else idle + 1, min(gap, best_gap)
            status = self._reason_to_stop(steps, idle, options)
            if gap <= max(options.tol, self._next_look) or status is not None:
                self._next_look = min(self._next_look, gap / _LOOK_FALL)
                true_objective, true_gap = self._certificate()
                if true_gap < kept_gap or not math.isfinite(kept_gap):
                    kept_objective, kept_gap = true_objective, true_gap
                    self._result = self._variables
                if kept_gap <= options.tol:
                    status = Status.CONVERGED
                if status is not None:
                    return Outcome(kept_objective, kept_gap, steps, status)
                self._advance(0.0)  # The certificate has cleared the sums of their rounding.
            # Once the rows' gaps are small, what is left of the gap yields to steps alone.
            rounded_off = not self._squared and self._row_gaps > options.tol * objective / 2
            # Conjugate gradients stop early, so their gain understates what is left.
            left = max(gain / _ROUND_ENDS, mismatch if self._iterated else 0.0)
            if rounded_off and left <= self._row_gaps:
                self._next_round()
            gain = self._step()
            steps += 1

    def _reason_to_stop(self, steps: int, idle: int, options: Options) -> Status | None:
        if steps >= options.max_iter:
            return Status.MAX_ITER
        if self._control.expired():
            return Status.MAX_TIME
        return Status.STALLED if idle > _MOST_IDLE_STEPS else None

    def _penalty(self) -> float:
        return dot(self._ridge * self._variables, self._variables) / 2

    def _certificate(self) -> tuple[float, float]:
        sums = self._certified_sums()
        objective = self._penalty() + float(sums[0])
        return objective, relative(float(sums[1]) + self._mismatch(sums[2:]), objective)

    def _advance(self, step: float) -> None:
        sums = self._ask("advance", self._sigma, step)
        self._loss, self._row_gaps, self._pull = float(sums[0]), float(sums[1]), sums[2:]

    def _next_round(self) -> None:
        self._ask("update_multipliers")
        self._sigma = min(self._sigma * _SIGMA_GROWTH, self._largest_sigma)
        self._advance(0.0)

    def _step(self) -> float:
        """Take one Newton step, and return roughly how much the rounded objective fell."""
        direction = self._direction()
        penalised = self._ridge * direction
        along, length = dot(penalised, self._variables), dot(penalised, direction)
        first_slope = along - dot(self._pull, self._seen(direction))
        if not -math.inf < first_slope < 0:
            return 0.0
        self._ask("aim", self._seen(direction))

        def derivatives(step: float) -> tuple[float, float]:
            pull, bend = self._ask("probe", self._sigma, step).tolist()
            return along + step * length - pull, length + self._sigma * bend

        step = line_search(derivatives, first_slope)
        self._variables = self._variables + step * direction
        self._advance(step)
        return -first_slope * max(step, 1.0) / 2


def usable_centre(centre: Floats | None, intercept_scaling: float) -> Floats | None:
    """Return the centre that `SingleNewton` and its shards may use."""
    if centre is None or intercept_scaling == FREE or len(centre) <= MOST_FACTORISED:
        return centre
    return None


class SingleNewton(Newton):
    """Newton's method for one model, from `start` (the weights, then the intercept).

    The variables are the weights, the intercept of the centred rows, and the true intercept, which
    is the former less centre · weights. Keeping both avoids that subtraction, which cancels.
    """

    def __init__(
        self,
        ask: Ask,
        start: Floats,
        centre: Floats | None,
        intercept_scaling: float,
        squared: bool,
        control: Control,
    ) -> None:
        weights, intercept = start[:-1], start[-1]
        self._centre = np.zeros(len(weights)) if centre is None else centre
        self._give = intercept_scaling**2  # At the optimum, intercept = give × Σ beta.
        self._iterated = len(weights) > MOST_FACTORISED
        self._tie = 0.0  # The multiplier of the equation between the two intercepts.
        variables = np.append(weights, [intercept + dot(self._centre, weights), intercept])
        ridge = np.append(np.ones(len(weights)), [0.0, 1 / self._give if self._give else 0.0])
        super().__init__(ask, variables, ridge, squared, control)

    @property
    def model(self) -> Floats:
        weights, (centred, intercept) = self._result[:-2], self._result[-2:]
        if self._give == FREE:
            intercept = centred - dot(self._centre, weights)
        return np.append(weights, intercept)

    def _seen(self, variables: Floats) -> Floats:
        return variables[:-1]

    def _mismatch(self, pull: Floats) -> float:
        total, off = float(pull[-1]), self._variables[:-2] - pull[:-1]
        if self._give == FREE:
            return dot(off, off) / 2
        off -= total * self._centre
        intercept_off = float(self._variables[-1]) - self._give * total
        return (dot(off, off) + float(self._ridge[-1]) * intercept_off * intercept_off) / 2

    def _certified_sums(self) -> Floats:
        if self._give == FREE:
            return self._ask("certify", self._variables[:-1], *balancing_factors(self._ask))
        weights, intercept = self._variables[:-2], self._variables[-1]
        centred = np.append(weights, intercept + dot(self._centre, weights))
        return self._ask("certify", centred, 1.0, 1.0)

    def _direction(self) -> Floats:
        downhill = self._pull - (self._ridge * self._variables)[:-1]
        if self._iterated:
            return self._iterated_direction(downhill)
        return self._factorised_direction(downhill)

    def _intercept_bend(self, bend: float) -> float:
        """Stand in for a free intercept's curvature while no row is in the band."""
        return bend if bend > 0 or self._give != FREE else self._sigma * self._mean_cost

    def _factorised_direction(self, downhill: Floats) -> Floats:
        """Eliminate the weights, then solve for the centred intercept and the tie."""
        hessian = self._sigma * self._ask("hessian", 1 / self._sigma)
        block, cross, centre = hessian[:-1, :-1], hessian[-1, :-1], self._centre
        block[np.diag_indices_from(block)] += 1
        right = np.array([downhill[:-1] + self._tie * centre, cross, centre]).T
        plain, by_intercept, by_tie = solve_positive(block, right).T
        bend = self._intercept_bend(hessian[-1, -1])
        bend = max(bend - dot(cross, by_intercept), _ROUNDING * bend)
        push = downhill[-1] - self._tie - dot(cross, plain)
        if self._give == FREE:
            shift = push / bend if bend > 0 else 0.0
            return np.append(plain - shift * by_intercept, [shift, 0.0])
        link, give = 1 + dot(cross, by_tie), self._give + dot(centre, by_tie)
        intercept = self._variables[-1]
        apart = intercept - self._give * self._tie - dot(centre, plain)
        determinant = bend * give + link * link
        shift = (push * give - link * apart) / determinant
        tie_change = (push * link + bend * apart) / determinant
        self._tie += tie_change
        weights = plain - shift * by_intercept + tie_change * by_tie
        # The shift is derived again, so that no length of step can part the two intercepts.
        change = self._give * self._tie - intercept
        return np.append(weights, [change + dot(centre, weights), change])

    def _iterated_direction(self, downhill: Floats) -> Floats:
        """Use conjugate gradients. Unless the intercept is free, there is no centre."""
        ridge = np.delete(self._ridge, -2)
        downhill[-1] -= ridge[-1] * self._variables[-1]
        diagonal = self._sigma * self._ask("hessian_diagonal")
        ridge[-1] += self._intercept_bend(diagonal[-1]) - diagonal[-1]
        scale = ridge + DIAGONAL_SHARE * diagonal
        scale[-1] = ridge[-1] + diagonal[-1] if self._give else math.inf
        direction = conjugate_gradients(
            lambda v: ridge * v + self._sigma * self._ask("hessian_times", v),
            downhill,
            scale,
            self._control,
        )
        return np.append(direction, direction[-1])

"""A proximal Newton method for min ‖w‖₁ + Σ squared hinge loss.

Each step minimises the loss's quadratic model plus the penalty, by an active-set method on the
Hessian. With many features the steps run on a working set of them.
"""

import math
from dataclasses import replace

import numpy as np

from fastsvm._common.arrays import Floats, Matrix
from fastsvm._common.control import Control, Status
from fastsvm._solvers.linear.problem import FREE, Loss, Options, Outcome, by_rows, relative
from fastsvm._solvers.linear.shard import Rows, Shard, ask_one, balancing_factors
from fastsvm._solvers.newton_steps import MOST_FACTORISED, dot, line_search, solve_positive, times

# The slope of a squared loss is this times cost × excess.
_SIGMA = 2.0
# A working set has the non-zero weights and this many more, or half as many more if that is
# larger. Trades the size of its Hessian against the number of working sets.
_SPARE_FEATURES = 100
# A working set is solved until its gap is this share of the whole problem's.
_WORKING_GAP = 0.05
# The share of its diagonal that is added to the Hessian, which is often singular. It starts high,
# and falls by a factor after each full step.
_FIRST_DAMPING, _LEAST_DAMPING, _DAMPING_FALL = 1e-3, 1e-13, 0.1
# Changes of the active set within one step. Trades factorisations against passes over the rows.
_MOST_PIVOTS = 20
# Each frees this many weights, plus a quarter of those in use. More tend to make it singular.
_FEW = 10
# This many steps in a row that lower neither the objective nor the gap are a stall.
_MOST_IDLE_STEPS = 8


class L1Newton:
    """Improves `model`: the weights, then the intercept of the centred rows."""

    def __init__(
        self,
        X: Matrix,
        centre: Floats | None,
        loss: Loss,
        intercept_scaling: float,
        model: Floats,
        control: Control,
    ) -> None:
        self._X, self._centre, self._scaling = X, centre, intercept_scaling
        self.model, self._control = model.copy(), control
        self._price = np.append(np.ones(X.shape[1]), 1 / (intercept_scaling or 1.0))
        self._shard = Shard(Rows(X, centre, control), loss)
        self._damping = _FIRST_DAMPING
        self._restart()

    def run(self, options: Options) -> Outcome:
        """Step until the relative duality gap is within `options.tol`."""
        steps = idle = 0
        best_objective = best_gap = math.inf
        while True:
            objective, gap = self._certificate()
            self._control.report(gap)
            progress = objective < best_objective * (1 - 1e-14) or gap < best_gap / 2
            idle = 0 if progress else idle + 1
            best_objective, best_gap = min(objective, best_objective), min(gap, best_gap)
            chosen = self._working_set()
            if gap <= options.tol:
                return Outcome(objective, gap, steps, Status.CONVERGED)
            if steps >= options.max_iter:
                return Outcome(objective, gap, steps, Status.MAX_ITER)
            if self._control.expired():
                return Outcome(objective, gap, steps, Status.MAX_TIME)
            if idle > _MOST_IDLE_STEPS or len(chosen) > MOST_FACTORISED:
                return Outcome(objective, gap, steps, Status.STALLED)
            if len(chosen) == self._X.shape[1]:
                self._step()
                steps += 1
            else:
                tol = max(options.tol / 2, _WORKING_GAP * gap)
                inner = replace(options, tol=tol, max_iter=options.max_iter - steps)
                steps += max(self._solve_on(chosen, inner), 1)

    def _restart(self) -> None:
        self._shard.start(self.model)
        self._advance(0.0)

    def _advance(self, step: float) -> None:
        self._pull = self._shard.advance(_SIGMA, step)[2:]
        if not self._scaling:
            self._pull[-1] = 0.0

    def _certificate(self) -> tuple[float, float]:
        """Scale the loss's slopes until no feature's pull exceeds its price: a dual point."""
        shard, free = self._shard, self._scaling == FREE
        positive, negative = balancing_factors(ask_one(shard)) if free else (1.0, 1.0)
        sums = shard.certify(self.model, positive, negative)
        priced = slice(None, -1 if free or not self._scaling else None)
        largest = max(1.0, np.max(np.abs(sums[2:][priced]) / self._price[priced]))
        size = np.abs(shard.beta) * np.where(shard.beta > 0, positive, negative) / largest
        share = np.divide(size, shard.loss.cost, out=np.zeros_like(size), where=size > 0)
        objective = dot(self._price, np.abs(self.model)) + float(sums[0])
        return objective, relative(objective - dot(size, 1 - share / 4), objective)

    def _working_set(self) -> np.ndarray:
        used = self.model[:-1] != 0
        count = int(np.count_nonzero(used))
        size = max(min(count + count // 2, MOST_FACTORISED), count + _SPARE_FEATURES)
        if 2 * size >= len(used) and len(used) <= MOST_FACTORISED:
            return np.arange(len(used))
        urgency = np.where(used, np.inf, np.abs(self._pull[:-1]))
        return np.sort(np.argsort(-urgency, kind="stable")[:size])

    def _solve_on(self, chosen: np.ndarray, options: Options) -> int:
        X = self._X[:, chosen] if hasattr(self._X, "indptr") else self._X.take(chosen, axis=1)
        centre = None if self._centre is None else self._centre[chosen]
        entries = np.append(chosen, -1)
        inner = L1Newton(
            by_rows(X), centre, self._shard.loss, self._scaling, self.model[entries], self._control
        )
        inner._damping = self._damping
        steps = inner.run(options).n_iter
        self.model[entries], self._damping = inner.model, inner._damping
        self._restart()
        return steps

    def _step(self) -> None:
        hessian = _SIGMA * self._shard.hessian(0.0)
        hessian[np.diag_indices_from(hessian)] *= 1 + self._damping
        if not self._scaling:
            hessian[-1] = hessian[:, -1] = 0.0
        model, price = self.model, self._price
        goal = _minimise_model(hessian, self._pull, price, model, self._control)
        direction = goal - model
        first_slope = dot(price, np.abs(goal) - np.abs(model)) - dot(self._pull, direction)
        if not -math.inf < first_slope < 0:
            return
        self._shard.aim(direction)

        def derivatives(step: float) -> tuple[float, float]:
            pull, bend = self._shard.probe(_SIGMA, step).tolist()
            moved = model + step * direction
            signs = np.sign(np.where(moved == 0, model, moved))
            return dot(price * signs, direction) - pull, _SIGMA * bend

        step = line_search(derivatives, first_slope, longest=1.0)
        if step > 0.5:
            self._damping = max(self._damping * _DAMPING_FALL, _LEAST_DAMPING)
        self.model = model + step * direction
        self._advance(step)


def _minimise_model(
    hessian: Floats, pull: Floats, price: Floats, start: Floats, control: Control
) -> Floats:
    """Lower ½ dᵀ hessian d − pull · d + price · |start + d|, and return start + d."""
    flat = hessian.diagonal() <= 0
    point = np.where(flat & (price > 0), 0.0, start)
    reach, settled = np.where(flat, 1.0, hessian.diagonal()) ** -0.5, True
    for _ in range(_MOST_PIVOTS):
        left = pull - times(hessian, point - start)
        urge = np.where((point == 0) & ~flat, np.abs(left) - price, 0.0)
        entering = urge > 0
        entering[np.argsort(-urge * reach)[_FEW + np.count_nonzero(point) // 4 :]] = False
        signs = np.where(point == 0, np.sign(left) * entering, np.sign(point))
        free = np.flatnonzero(((signs != 0) | (price == 0)) & ~flat)
        downhill, direction = left - price * signs, np.zeros_like(point)
        direction[free] = solve_positive(hessian[free][:, free], downhill[free])
        # Entering weights that head the wrong way stay at zero.
        while (wrong := (point[free] == 0) & (direction * signs * price < 0)[free]).any():
            direction[free[wrong]], free = 0.0, free[~wrong]
            direction[free] = solve_positive(hessian[free][:, free], downhill[free])
        crossing = np.flatnonzero((signs * (point + direction) < 0) & (price > 0))
        if not len(crossing):
            point = point + direction
            if (settled and not entering.any()) or control.expired():
                break
            settled = True
            continue
        # Follow the direction with each weight stopped at zero: as far as pays, and at least until
        # the first one stops.
        stops = -point[crossing] / direction[crossing]
        best, best_rise = point, math.inf
        for step in np.geomspace(stops.min(), 1.0, 8):
            trial = point + step * direction
            trial[crossing[stops <= step]] = 0.0
            rise = dot(trial - point, times(hessian, trial - point) / 2 - downhill)
            if rise < best_rise:
                best, best_rise = trial, rise
        point, settled = best, False
        if control.expired():
            break
    return point

"""The numerical steps that the linear SVMs' Newton methods share."""

import math
from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from fastsvm._common.arrays import Floats
from fastsvm._common.control import Control

# Up to this many unknowns the Hessian is formed and factorised. Trades its memory and cubic cost
# against conjugate gradients, which ill-conditioned data slows down.
MOST_FACTORISED = 1500
# A line search ends once the slope has fallen to this share of its start.
_FLAT_ENOUGH = 0.02
_MOST_PROBES = 60
# Conjugate gradients stop at this relative residual. Trades their iterations against Newton steps.
_CG_RESIDUAL = 0.1
_MOST_CG_ITERATIONS = 500
# The share of the rows' diagonal in their preconditioner. All of it would over-correct sparse
# data, where most eigenvalues are the penalty's own.
DIAGONAL_SHARE = 0.01


def dot(a: Floats, b: Floats) -> float:
    """Return a · b without waking the BLAS threads, which would spin beside the solver's own."""
    return float(np.einsum("i,i->", a, b))


def times(matrix: Floats, vector: Floats) -> Floats:
    """Return matrix @ vector, likewise."""
    return np.einsum("ij,j->i", matrix, vector)


def solve_positive(matrix: Floats, right: Floats) -> Floats:
    """Solve a positive definite system. If rounding made it indefinite, enlarge its diagonal."""
    if not len(matrix):
        return right
    for damping in (0.0, 1e-14, 1e-12, 1e-9, 1e-6, 1e-3):
        damped = matrix.copy()
        damped.flat[:: len(matrix) + 1] *= 1 + damping
        factor, failure = lapack.dpotrf(damped.T, lower=True, clean=False, overwrite_a=True)
        if not failure:
            return lapack.dpotrs(factor, right, lower=True)[0]
    return np.zeros_like(right)


def conjugate_gradients(
    product_with: Callable[[Floats], Floats], right: Floats, scale: Floats, control: Control
) -> Floats:
    """Roughly solve product_with(x) = right, with the diagonal preconditioner `scale`."""
    solution, residual = np.zeros_like(right), right.copy()
    direction = residual / scale
    first = size = dot(residual, direction)
    for _ in range(_MOST_CG_ITERATIONS):
        product = product_with(direction)
        bend = dot(direction, product)
        if not bend > 0:
            break
        solution += size / bend * direction
        residual -= size / bend * product
        scaled = residual / scale
        size, last = dot(residual, scaled), size
        direction = scaled + size / last * direction
        if size <= _CG_RESIDUAL**2 * first or control.expired():
            break
    return solution


def line_search(
    derivatives: Callable[[float], tuple[float, float]],
    first_slope: float,
    longest: float = math.inf,
) -> float:
    """Minimise a convex function of the step, given its first two derivatives.

    The slope is piecewise linear, so a Newton step may overshoot: a bracket guards it.
    """
    low, low_slope, high, high_slope = 0.0, first_slope, math.inf, math.inf
    step = 1.0
    for probe in range(_MOST_PROBES):
        slope, bend = derivatives(step)
        if abs(slope) <= -_FLAT_ENOUGH * first_slope or (slope < 0 and step == longest):
            return step
        if slope < 0:
            low, low_slope = step, slope
        else:
            high, high_slope = step, slope
        step = min(step - slope / bend if bend > 0 else math.inf, longest)
        if low < step < high:
            continue
        if high == math.inf:
            step = 4 * low
        elif probe % 2 and math.isfinite(high_slope):
            step = low + (high - low) * low_slope / (low_slope - high_slope)
        else:
            step = math.sqrt(low * high) if low > 0 else high / 8
    return low

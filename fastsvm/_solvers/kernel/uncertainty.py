"""LIBSVM's probabilities for machines without classes: regression noise, and one-class ranks."""

import math

import numpy as np

from fastsvm._common.arrays import Floats

N_MARKS = 10
# A residual beyond this many standard deviations is an outlier, which the noise leaves out.
_OUTLYING = 5
# The probabilities below the first mark, between neighbours, and above the last.
_LEVELS = np.clip(np.arange(N_MARKS + 1) / N_MARKS, 0.001, 0.999)


def laplace_scale(residuals: Floats) -> float:
    """Fit σ of the density exp(−|z|/σ) / 2σ to held-out residuals (Lin and Weng)."""
    sizes = np.abs(residuals)
    return float(sizes[sizes <= _OUTLYING * math.sqrt(2) * sizes.mean()].mean())


def density_marks(decisions: Floats) -> Floats | None:
    """Return the decisions at which the probability of being normal steps up (Que and Lin).

    They lie midway between quantiles of the training rows on each side of the boundary. None if
    a side has too few rows.
    """
    ordered, half = np.sort(decisions), N_MARKS // 2
    outside, inside, steps = ordered[ordered < 0], ordered[ordered >= 0], np.arange(half)
    if min(len(outside), len(inside)) < half:
        return None
    below, above = steps * len(outside) // half, (steps + 1) * len(inside) // half - 1
    quantiles = np.concatenate([outside[below], [0.0], inside[above]])
    return (quantiles[:-1] + quantiles[1:]) / 2


def normal_probability(decisions: Floats, marks: Floats) -> Floats:
    """Return the probability that each row is normal. The last mark counts as below itself."""
    return _LEVELS[np.searchsorted(marks[:-1], decisions, "right") + (decisions > marks[-1])]

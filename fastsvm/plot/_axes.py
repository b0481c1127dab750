"""Where a plot is drawn."""

from matplotlib import pyplot
from matplotlib.axes import Axes


def given_or_new(ax: Axes | None) -> Axes:
    return pyplot.subplots(layout="constrained")[1] if ax is None else ax

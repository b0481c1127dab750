"""Shaded tables: a confusion matrix, and the scores of a search."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from fastsvm.metrics import Report
from fastsvm.plot._axes import given_or_new

# More rows or columns than this leave no room to write in the cells.
_MOST_WRITTEN = 15


def confusion(report: Report, ax: Axes | None = None) -> Axes:
    """Draw the confusion matrix of `fastsvm.metrics.evaluate`'s report, and return the axes.

    Cells show their counts, and are shaded by their share of the actual class, so that a rare
    class's errors stand out as much as a common one's.

    Examples
    --------
    >>> from fastsvm import SVC, metrics
    >>> X, y = [[0], [1]], ["no", "yes"]
    >>> confusion(metrics.evaluate(SVC().fit(X, y), X, y)).get_ylabel()
    'actual'
    """
    if not isinstance(report, Report):
        raise TypeError(f"report must come from metrics.evaluate; got {type(report).__name__}.")
    ax, counts = given_or_new(ax), report.confusion
    shares = counts / np.where(report.support > 0, report.support, 1)[:, None]
    image = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    _write_cells(ax, image, counts, "{:d}" if counts.dtype.kind == "i" else "{:.4g}")
    names = [str(label) for label in report.labels.tolist()]
    _label_cells(ax, names, names)
    ax.set(xlabel="predicted", ylabel="actual", title=f"accuracy {report.accuracy:.4f}")
    ax.figure.colorbar(image, ax=ax, label="share of the actual class")
    return ax


def search(model: Any, ax: Axes | None = None) -> Axes:
    """Draw a fitted `SVCCV`'s cross-validated score over C and gamma, and return the axes.

    A frame marks the chosen cell. A ``GridSearchCV`` over those two arguments will do too.

    Examples
    --------
    >>> from sklearn.model_selection import GridSearchCV
    >>> from fastsvm import SVC
    >>> grid = GridSearchCV(SVC(), {"C": [1, 10], "gamma": [0.1, 1]}, cv=2)
    >>> search(grid.fit([[0], [1], [4], [5]], [0, 0, 1, 1])).get_title()
    'chosen: C = 1, gamma = 0.1'
    """
    check_is_fitted(model)
    results = getattr(model, "cv_results_", {})
    if not {"param_C", "mean_test_score"} <= results.keys():
        raise ValueError(
            f"search needs cv_results_ with param_C and mean_test_score, as SVCCV has; the given "
            f"{type(model).__name__} has none."
        )
    chosen = (model.C_, model.gamma_) if hasattr(model, "C_") else None
    C, gamma = chosen or (model.best_params_["C"], model.best_params_.get("gamma"))
    tried_Cs = results["param_C"].tolist()
    # A linear kernel's search has no gamma, which leaves one column.
    tried_gammas = np.ma.asarray(results.get("param_gamma", [gamma] * len(tried_Cs))).tolist()
    Cs, gammas = _in_order(tried_Cs), _in_order(tried_gammas)
    scores = np.full((len(Cs), len(gammas)), np.nan)
    cells = [Cs.index(value) for value in tried_Cs], [gammas.index(value) for value in tried_gammas]
    np.fmax.at(scores, cells, results["mean_test_score"])

    ax = given_or_new(ax)
    # The worst cells would otherwise take up nearly all of the colours.
    floor = np.nanquantile(scores, 0.25)
    floor = floor if floor < np.nanmax(scores) else np.nanmin(scores)
    image = ax.imshow(scores, cmap="cividis", vmin=floor, origin="lower", aspect="auto")
    _write_cells(ax, image, scores, "{:.3f}")
    _label_cells(ax, [_short(value) for value in gammas], [_short(value) for value in Cs])
    corner = (gammas.index(gamma) if len(gammas) > 1 else 0) - 0.5, Cs.index(C) - 0.5
    ax.add_patch(Rectangle(corner, 1, 1, fill=False, edgecolor="black", linewidth=3, clip_on=False))
    ax.set(xlabel="gamma", ylabel="C", title=f"chosen: C = {_short(C)}, gamma = {_short(gamma)}")
    below = "min" if floor > np.nanmin(scores) else "neither"
    ax.figure.colorbar(image, ax=ax, label="mean cross-validated score", extend=below)
    return ax


def _in_order(values: list[Any]) -> list[Any]:
    """Return the distinct values: numbers in ascending order, then names such as "scale"."""
    distinct = list(dict.fromkeys(values))
    names = [value for value in distinct if value is None or isinstance(value, str)]
    return sorted(value for value in distinct if value not in names) + names


def _short(value: Any) -> str:
    if value is None:
        return "unused"
    return value if isinstance(value, str) else f"{value:.3g}"


def _write_cells(ax: Axes, image: Any, values: NDArray[Any], form: str) -> None:
    if max(values.shape) > _MOST_WRITTEN:
        return
    light = image.to_rgba(image.get_array())[..., :3] @ [0.3, 0.59, 0.11] > 0.5
    size = "small" if max(values.shape) > 6 else "medium"
    for (row, column), value in np.ndenumerate(values):
        if np.isfinite(value):
            colour = "black" if light[row, column] else "white"
            ax.text(column, row, form.format(value), ha="center", va="center", c=colour, size=size)


def _label_cells(ax: Axes, columns: list[str], rows: list[str]) -> None:
    crowded = len(columns) * (max(map(len, columns)) + 1) > 55
    slant: Any = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    ax.set_xticks(range(len(columns)), columns, **slant)
    ax.set_yticks(range(len(rows)), rows)

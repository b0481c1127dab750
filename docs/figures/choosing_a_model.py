"""Draw the figure of docs/choosing-a-model.md, beside this script or into the file given."""

import sys
from pathlib import Path

import numpy as np
from matplotlib import pyplot
from sklearn.datasets import make_moons

import fastsvm
from fastsvm import SVC, plot


def three_classes():
    """Return classes in a row, with a narrow one in the middle: hard for some linear models."""
    y = np.arange(150) % 3
    noise = np.random.default_rng(0).normal(size=(150, 2))
    spreads = np.array([[0.9, 1.0], [0.45, 0.5], [0.9, 1.0]])
    return noise * spreads[y] + np.array([[-2.4, -1.2], [0, 0], [2.4, 1.2]])[y], y


def with_outlier():
    """Return separable classes, with one row close to the wrong side."""
    y = np.arange(60) % 2
    X = np.random.default_rng(1).normal(size=(60, 2)) * [0.5, 1] + np.outer(y - 0.5, [4, 0])
    X[0] = [1.1, 1.6]
    return X, y


def panels():
    """Return each row of the figure: its heading, its data, and its models by title."""
    classes, moons = three_classes(), make_moons(120, noise=0.25, random_state=0)
    linear = {
        "Least squares": fastsvm.LeastSquaresClassifier(),
        "LDA": fastsvm.LinearDiscriminantAnalysis(),
        "Logistic regression": fastsvm.LogisticRegression(),
        "LinearSVC, Crammer–Singer": fastsvm.LinearSVC(multi_class="crammer_singer"),
    }
    curved = {
        "QDA": fastsvm.QuadraticDiscriminantAnalysis(),
        "SVC, RBF kernel": SVC(),
        "SVC, cubic kernel": SVC(kernel="poly", coef0=1),
        "NuSVC, nu = 0.2": fastsvm.NuSVC(nu=0.2),
    }
    margins = {"Hard margin, C = ∞": SVC(kernel="linear", C=np.inf)}
    margins |= {f"Soft margin, C = {C:g}": SVC(kernel="linear", C=C) for C in (1, 0.1, 0.02)}
    by_C = {f"C = {C:g}": SVC(C=C, gamma=1) for C in (0.1, 1, 100, 10_000)}
    by_gamma = {f"gamma = {gamma:g}": SVC(gamma=gamma) for gamma in (0.05, 1, 10, 100)}
    return [
        ("Linear boundaries", classes, linear),
        ("Curved boundaries", classes, curved),
        ("Hard against soft margin", with_outlier(), margins),
        ("The effect of C (gamma = 1)", moons, by_C),
        ("The effect of gamma (C = 1)", moons, by_gamma),
    ]


def main(path):
    rows = panels()
    figure, axes = pyplot.subplots(len(rows), 4, figsize=(13, 14.5), dpi=80, layout="constrained")
    for row, (heading, (X, y), models) in zip(axes, rows, strict=True):
        for ax, (title, model) in zip(row, models.items(), strict=True):
            plot.decision_regions(model.fit(X, y), X, y, ax=ax)
            ax.set(title=title, xlabel="", ylabel="", xticks=[], yticks=[])
            ax.get_legend().remove()
        row[0].set_ylabel(heading, fontsize="large", fontweight="bold")
    handles, names = axes[1, 1].get_legend_handles_labels()
    names[:3] = [f"class {name}" for name in names[:3]]
    figure.legend(handles, names, loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(path)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).with_suffix(".png"))

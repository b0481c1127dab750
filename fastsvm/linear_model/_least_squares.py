"""Classification by linear regression on class indicators."""

from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, lsqr
from sklearn.utils import Tags

from fastsvm._common import arguments as rule
from fastsvm._common.arrays import Floats, Indices, Labels, Matrix
from fastsvm._estimator.base import atomic, public
from fastsvm._estimator.certify import warn_unconverged
from fastsvm._estimator.inputs import check_arguments, check_weights, check_X_y, encode_labels
from fastsvm._estimator.linear import LinearClassifier
from fastsvm._solvers.covariance import gram_of_centred, solve_if_trusted
from fastsvm._solvers.least_squares import Design, solve_normal_equations, solve_sparse_ridge
from fastsvm._solvers.moments import Moments, centred_rows, class_moments, shift_full_columns
from fastsvm._solvers.products import product, square

# Up to this many features the d × d scatter is cheap, whatever the rows are like.
_ALWAYS_SCATTER = 1024
# LSQR's relative tolerance, and its bound on iterations for each row or column, if fewer.
_LSQR_TOL, _LSQR_SWEEPS = 1e-11, 10
# LSQR sees no column this many times longer or shorter than the median one. Full scaling would
# converge sooner, but choose another solution where there are many.
_WIDEST_SCALE = 1e3


@public()
class LeastSquaresClassifier(LinearClassifier):
    """One linear fit to each class's indicator; a row goes to the class with the highest fit.

    With sample weights sᵢ, class k's coefficients and intercept minimise::

        Σ sᵢ ([yᵢ = k] − wₖᵀxᵢ − bₖ)²  +  alpha ‖wₖ‖²

    If many do, as with collinear features, the shortest wₖ is taken. A class that lies between
    two others can be masked, and never predicted; LDA costs the same and does not have this fault.

    Parameters
    ----------
    alpha : float, default=0.0
        The ridge penalty. The intercept is not penalised.
    fit_intercept : bool, default=True
        Whether the fits have an intercept.
    {class_weight}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        The wₖ; with two classes w₁ − w₀, which is the fit to targets of ±1.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The bₖ, likewise.
    {features_in}

    Examples
    --------
    >>> from fastsvm import LeastSquaresClassifier
    >>> model = LeastSquaresClassifier().fit([[0], [1], [2], [3]], ["a", "a", "b", "b"])
    >>> model.coef_.round(2), model.predict([[1.4], [1.6]]).tolist()
    (array([[0.8]]), ['a', 'b'])
    """

    alpha: float = 0.0
    _: KW_ONLY
    fit_intercept: bool = True
    class_weight: Any = None

    @atomic
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit dense or sparse rows. A row of weight k counts as k copies."""
        check_arguments(self, {"alpha": rule.NON_NEGATIVE})
        X, y = check_X_y(self, X, y)
        weights = check_weights(sample_weight, len(y))
        labels = encode_labels(y, weights, self.class_weight, keep_pair=True)
        if not labels.weights.any():
            raise ValueError(f"class_weight is zero for every class; got {self.class_weight!r}.")
        d = X.shape[1]
        if len(labels.classes) == 2 and not labels.class_weight.all():
            self.classes_, self.coef_ = labels.classes, np.zeros((1, d))
            self.intercept_ = np.sign(np.diff(labels.class_weight))
            return self
        quickly = self._fit_by_gradients if sp.issparse(X) else self._fit_by_row_products
        if not quickly(X, labels):
            tall = d <= _ALWAYS_SCATTER or d * d <= X.size
            (self._fit_tall if tall else self._fit_wide)(X, labels)
        return self

    def _fit_by_gradients(self, X: Matrix, labels: Labels) -> bool:
        """Fit sparse rows by conjugate gradients, and return whether that was done."""
        design = self._design(X, labels, np.zeros(X.shape[1]))
        if (coef := solve_sparse_ridge(design, self.fit_intercept)) is not None:
            self._store(labels, coef, design.centre)
        return coef is not None

    def _fit_by_row_products(self, X: Floats, labels: Labels) -> bool:
        """Fit wide, well-conditioned rows from their products, and return whether they are such."""
        if X.shape[1] <= np.count_nonzero(labels.weights):
            return False
        rows, kept, centre = self._weighted_rows(X, labels)
        weights = labels.weights[kept]
        with np.errstate(over="ignore", invalid="ignore"):
            groups = np.zeros_like(kept)
            gram = gram_of_centred(rows, groups, weights) if self.fit_intercept else square(rows.T)
            gram.flat[:: len(gram) + 1] += self.alpha
        if not gram.diagonal().max() < np.inf:
            return False
        if (dual := solve_if_trusted(gram, self._weighted_targets(labels, kept))) is None:
            return False
        self._store(labels, product(dual.T, rows).T, centre)
        return True

    def _design(self, X: Matrix, labels: Labels, centre: Floats) -> Design:
        aims = _targets(len(labels.classes)) - self._mean_targets(labels)
        return Design(X, labels.codes, aims, labels.weights, centre, float(self.alpha))

    def _weighted_rows(self, X: Floats, labels: Labels) -> tuple[Floats, Indices, Floats]:
        """Return dense rows less the centre and times √weight, which they are, and the centre."""
        centred = centred_rows(X, np.zeros_like(labels.codes), labels.weights, 1)
        centred.moments.check_range(underflow=not self.alpha)
        kept = centred.index
        if self.fit_intercept:
            return centred.rows, kept, centred.moments.means[0]
        return X[kept] * np.sqrt(labels.weights[kept, None]), kept, np.zeros(X.shape[1])

    def _weighted_targets(self, labels: Labels, kept: Indices) -> Floats:
        aims = _targets(len(labels.classes)) - self._mean_targets(labels)
        return aims[labels.codes[kept]] * np.sqrt(labels.weights[kept, None])

    def _mean_targets(self, labels: Labels) -> Floats:
        counts = np.bincount(labels.codes.clip(0), labels.weights, len(labels.classes))
        return counts / counts.sum() @ _targets(len(counts)) * self.fit_intercept

    def _fit_tall(self, X: Matrix, labels: Labels) -> None:
        """Solve the normal equations from pooled moments."""
        classes, weights = labels.classes, labels.weights
        moments = class_moments(X, labels.codes, weights, len(classes), "pooled")
        moments.check_range(underflow=not self.alpha)
        counts, means = moments.counts, moments.means
        # Differences from one mean keep a constant feature exactly 0.
        first = means[counts.argmax()]
        centre = (first + counts @ (means - first) / counts.sum()) * self.fit_intercept
        sums = counts[:, None] * (means - centre)
        with np.errstate(over="ignore", invalid="ignore"):
            gram = product((means - centre).T, sums)
            gram += moments.scatter
        Moments(counts, means, gram).check_range(underflow=False)
        right = product(sums.T, _targets(len(classes)))
        coef = solve_normal_equations(self._design(X, labels, centre), gram, right)
        self._store(labels, coef, centre)

    def _fit_wide(self, X: Matrix, labels: Labels) -> None:
        """Solve without a d × d matrix."""
        if sp.issparse(X):
            kept = np.flatnonzero(labels.weights)
            X, weights = X[kept], labels.weights[kept]
            overall = class_moments(X, np.zeros_like(kept), weights, 1, "diagonal")
            overall.check_range(underflow=not self.alpha)
            centre = overall.means[0] * self.fit_intercept
            squares = overall.scatter + weights.sum() * (overall.means[0] - centre) ** 2
            rows, targets = (
                _centred_operator(X, weights, centre),
                self._weighted_targets(labels, kept),
            )
            coef = _ridge_by_lsqr(rows, squares, overall.scatter, targets, self.alpha)
        else:
            rows, kept, centre = self._weighted_rows(X, labels)
            coef = _ridge_by_svd(rows, self._weighted_targets(labels, kept), self.alpha)
        self._store(labels, coef, centre)

    def _store(self, labels: Labels, coef: Floats, centre: Floats) -> None:
        self.classes_ = labels.classes
        self.coef_ = np.ascontiguousarray(coef.T)
        self.intercept_ = self._mean_targets(labels) - np.einsum("ij,j->i", self.coef_, centre)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _targets(n_classes: int) -> Floats:
    """Return, a class to a row, what each fit aims at."""
    return np.array([[-1.0], [1.0]]) if n_classes == 2 else np.eye(n_classes)


def _ridge_by_svd(rows: Floats, targets: Floats, alpha: float) -> Floats:
    right, values, left = linalg.svd(rows.T, full_matrices=False, overwrite_a=True)
    kept = values > np.finfo(np.float64).eps * max(rows.shape) * values[0]
    gains = 1 / (values[kept] + alpha / values[kept])
    return right[:, kept] @ (gains[:, None] * (left[kept] @ targets))


def _centred_operator(X: Matrix, weights: Floats, centre: Floats) -> LinearOperator:
    """Return the sparse rows less `centre`, each times √weight, without densifying them."""
    X, origin = shift_full_columns(X)
    roots, shift = np.sqrt(weights), centre - origin
    return LinearOperator(
        X.shape,
        matvec=lambda w: roots * (X @ w - np.sum(shift * w)),
        rmatvec=lambda r: X.T @ (roots * r) - shift * np.sum(roots * r),
        dtype=np.float64,
    )


def _ridge_by_lsqr(
    rows: LinearOperator, squares: Floats, scatter: Floats, targets: Floats, alpha: float
) -> Floats:
    """Solve for each column of `targets`, given each feature's sum of squares and its scatter."""
    (n, d), lengths = rows.shape, np.sqrt(squares + alpha)
    unit, varying = np.zeros(d), squares > 0
    if varying.any():
        relative = lengths[varying] / np.median(lengths[varying])
        unit[varying] = relative.clip(1 / _WIDEST_SCALE, _WIDEST_SCALE) / lengths[varying]
    damping = np.sqrt(alpha) * unit
    system = LinearOperator(
        (n + d, d),
        matvec=lambda z: np.concatenate([rows.matvec(unit * z), damping * z]),
        rmatvec=lambda r: unit * rows.rmatvec(r[:n]) + damping * r[n:],
        dtype=np.float64,
    )
    # LSQR's tolerance is relative to the whole matrix, but the fit rests on the part that varies.
    whole, varied = (linalg.norm(unit * np.sqrt(part + alpha)) for part in (squares, scatter))
    atol = _LSQR_TOL * varied / (whole or 1)
    most = _LSQR_SWEEPS * min(n, d) + 100
    runs = [
        lsqr(system, np.pad(target, (0, d)), 0, atol, _LSQR_TOL, conlim=0, iter_lim=most)
        for target in targets.T
    ]
    if any(run[2] >= most for run in runs):
        warn_unconverged(
            f"LeastSquaresClassifier stopped short of the solution after {most} iterations. The "
            "problem is ill-conditioned: raise alpha, or scale the features."
        )
    return unit[:, None] * np.column_stack([run[0] for run in runs])

"""Linear and quadratic discriminant analysis."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import linalg
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from fastsvm._base import public
from fastsvm._covariance import full_rank_basis, shrunk, whiten, whiten_rows
from fastsvm._gaussian import DOCS, GaussianClassifier, Sample, UndeterminedError
from fastsvm._inputs import Floats, check_X
from fastsvm._linear_model import LinearClassifier, best_classes
from fastsvm._matrices import row_blocks
from fastsvm._moments import Layout, Moments, centred_rows

__all__ = ["LinearDiscriminantAnalysis", "QuadraticDiscriminantAnalysis"]

# Up to this many features a covariance matrix is cheap however few the rows are, and keeping it
# lets partial_fit continue the model.
_ALWAYS_COVARIANCE = 512
# A class this near the centre of an axis, relative to the furthest, cannot decide the axis's sign.
_ON_CENTRE = 1e-6


@public(**DOCS)
class LinearDiscriminantAnalysis(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, GaussianClassifier, LinearClassifier
):
    """Linear discriminant analysis: Gaussian classes that share one covariance.

    With class means μₖ, priors πₖ and the pooled covariance Σ, a row goes to the class with the
    highest::

        δₖ(x) = xᵀΣ⁻¹μₖ − ½ μₖᵀΣ⁻¹μₖ + log πₖ

    Directions in which no class varies, as with constant or collinear features, are ignored.

    Parameters
    ----------
    {solver}
    {shrinkage}
    {priors}
    n_components : int, default=None
        The columns that ``transform`` returns: at most, and by default,
        min(n_classes − 1, n_features).
    store_covariance : bool, default=False
        Keep ``covariance_``. Any ``solver`` but "svd" keeps it too.
    tol : float, default=1e-4
        Ignore directions in which the standardised features deviate by less than this.
    {covariance_estimator}
    unbiased : bool, default=False
        Divide the pooled scatter by n − K, as textbooks do, instead of n.

    Attributes
    ----------
    {classes}
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        Σ⁻¹(μₖ − ``xbar_``); with two classes, the second row less the first.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The constant term of each score.
    covariance_ : ndarray of shape (n_features, n_features)
        Σ, if it is kept.
    xbar_ : ndarray of shape (n_features,)
        The mean of the class means, weighted by the priors.
    scalings_ : ndarray of shape (n_features, rank)
        The discriminant axes, scaled to unit variance within the classes. On each, the first
        class off the centre lies on the negative side.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Each axis's share of the variance between the classes.
    {features_in}

    Examples
    --------
    >>> from fastsvm import LinearDiscriminantAnalysis
    >>> model = LinearDiscriminantAnalysis().fit([[0], [2], [4], [6]], ["a", "a", "b", "b"])
    >>> model.predict([[2.9], [3.1]]).tolist()
    ['a', 'b']
    >>> model.transform([[5]])
    array([[2.]])
    """

    _layout = "pooled"
    _solvers = ("svd", "lsqr", "eigen")
    _derived = (
        "coef_",
        "intercept_",
        "covariance_",
        "xbar_",
        "scalings_",
        "explained_variance_ratio_",
        "_n_features_out",
    )

    def __init__(
        self,
        solver: str = "svd",
        shrinkage: float | str | None = None,
        priors: ArrayLike | None = None,
        n_components: int | None = None,
        store_covariance: bool = False,
        tol: float = 1e-4,
        covariance_estimator: Any = None,
        *,
        unbiased: bool = False,
    ) -> None:
        self.solver = solver
        self.shrinkage = shrinkage
        self.priors = priors
        self.n_components = n_components
        self.store_covariance = store_covariance
        self.tol = tol
        self.covariance_estimator = covariance_estimator
        self.unbiased = unbiased

    def decision_function(self, X: Any) -> Floats:
        """Return each class's log-probability up to a constant; for two classes, the log-odds."""
        self._check_determined()
        return super().decision_function(X)

    def transform(self, X: Any) -> Floats:
        """Project rows onto the axes that best separate the classes."""
        self._check_determined()
        X, axes = check_X(self, X, accept_sparse=False), self.scalings_[:, : self._n_features_out]
        return np.concatenate([(X[rows] - self.xbar_) @ axes for rows in row_blocks(*X.shape)])

    def _keeps_covariance(self) -> bool:
        return self.store_covariance or self.solver != "svd"

    def _layout_for(self, sample: Sample) -> Layout:
        wide = sample.X.shape[1] > max(np.count_nonzero(sample.weights), _ALWAYS_COVARIANCE)
        return "diagonal" if wide and not (self.shrinkage or self._needs_rows()) else "pooled"

    def _derive(self, moments: Moments, sample: Sample | None) -> None:
        most = min(len(self.classes_) - 1, moments.means.shape[1])
        if (self.n_components or 0) > most:
            raise ValueError(
                "n_components cannot be larger than min(n_features, n_classes - 1), which is "
                f"{most}; got {self.n_components}."
            )
        basis = self._whitening_basis(moments, sample)
        seen = moments.counts > 0
        shares = self.priors_ * seen / (self.priors_ @ seen)
        self.xbar_ = shares @ moments.means
        centres = ((moments.means - self.xbar_) * seen[:, None]) @ basis
        coef = centres @ basis.T
        intercept = self._log_priors() - np.sum(centres**2, axis=1) / 2 - coef @ self.xbar_
        if len(coef) == 2:
            coef, intercept = np.diff(coef, axis=0), np.diff(intercept)
        self.coef_, self.intercept_ = coef, intercept
        self._find_axes(basis, centres, shares, most)

    def _whitening_basis(self, moments: Moments, sample: Sample | None) -> Floats:
        """Return W with WᵀΣW = I, and keep Σ if asked to."""
        n_means = int(np.count_nonzero(moments.counts))
        divisor = self._divisor(moments.counts.sum(), n_means, "all")
        if sample is not None and moments.scatter.ndim == 1:
            rows = centred_rows(sample.X, sample.codes, sample.weights / divisor, moments.means)
            basis = whiten_rows(rows, self.tol)
            if self._keeps_covariance():
                self.covariance_ = rows.T @ rows
        else:
            if sample is not None and self._needs_rows():
                covariance = sum(self._scatters_from_rows(sample), np.zeros(1)) / divisor
            else:
                covariance = shrunk(moments.scatter / divisor, self.shrinkage or 0)
            basis = whiten(covariance, 0 if self.shrinkage else self.tol).basis
            if self._keeps_covariance():
                self.covariance_ = covariance
        if not basis.size:
            raise UndeterminedError(
                "No feature varies within any class, so there is no covariance to estimate. The "
                "number of samples must be more than the number of classes, and tol below 1."
            )
        return basis

    def _find_axes(self, basis: Floats, centres: Floats, shares: Floats, most: int) -> None:
        """Find the principal axes of the whitened class means."""
        _, spreads, axes = linalg.svd(np.sqrt(shares)[:, None] * centres, full_matrices=False)
        rank = min(most, int(np.count_nonzero(spreads > self.tol * spreads[0])))
        places = centres @ axes[:rank].T
        decider = np.argmax(np.abs(places) > _ON_CENTRE * np.abs(places).max(axis=0), axis=0)
        self.scalings_ = basis @ axes[:rank].T * -np.sign(places[decider, np.arange(rank)])
        self._n_features_out = min(rank, self.n_components or most)
        ratios = spreads**2 / (np.sum(spreads**2) or 1)
        self.explained_variance_ratio_ = ratios[: self.n_components or most]


@public(**DOCS)
class QuadraticDiscriminantAnalysis(GaussianClassifier):
    """Quadratic discriminant analysis: Gaussian classes, each with its own covariance.

    With class means μₖ, covariances Σₖ and priors πₖ, a row goes to the class with the highest::

        δₖ(x) = −½ (x − μₖ)ᵀΣₖ⁻¹(x − μₖ) − ½ log det Σₖ + log πₖ

    Parameters
    ----------
    {solver}
    {shrinkage}
    {priors}
    reg_param : float, default=0.0
        Replace each covariance Σ, after any shrinkage, by (1 − reg_param) Σ + reg_param I.
    store_covariance : bool, default=False
        Keep ``covariance_``.
    tol : float, default=1e-4
        Without regularisation, a class is singular, and ``fit`` raises, if its standardised
        features deviate by less than this in some direction.
    {covariance_estimator}
    unbiased : bool, default=False
        Divide each class's scatter by nₖ − 1, as textbooks do, instead of nₖ.

    Attributes
    ----------
    {classes}
    covariance_ : list of ndarray of shape (n_features, n_features)
        Each Σₖ, if they are kept.
    rotations_ : list of ndarray of shape (n_features, n_features)
        The principal axes of each Σₖ, as columns. Computed when first read.
    scalings_ : list of ndarray of shape (n_features,)
        The variances along those axes, largest first. Computed when first read.
    {features_in}

    Examples
    --------
    >>> from fastsvm import QuadraticDiscriminantAnalysis
    >>> X, y = [[-1], [1], [-9], [9]], ["narrow", "narrow", "wide", "wide"]
    >>> QuadraticDiscriminantAnalysis().fit(X, y).predict([[-5], [0], [5]]).tolist()
    ['wide', 'narrow', 'wide']
    """

    _layout = "per_class"
    _solvers = ("svd", "eigen")
    _derived = ("covariance_", "rotations_", "scalings_", "_bases")

    def __init__(
        self,
        *,
        solver: str = "svd",
        shrinkage: float | str | None = None,
        priors: ArrayLike | None = None,
        reg_param: float = 0.0,
        store_covariance: bool = False,
        tol: float = 1e-4,
        covariance_estimator: Any = None,
        unbiased: bool = False,
    ) -> None:
        self.solver = solver
        self.shrinkage = shrinkage
        self.priors = priors
        self.reg_param = reg_param
        self.store_covariance = store_covariance
        self.tol = tol
        self.covariance_estimator = covariance_estimator
        self.unbiased = unbiased

    def decision_function(self, X: Any) -> Floats:
        """Return δₖ for each row and class; for two classes, the log-odds of ``classes_[1]``."""
        self._check_determined()
        X = check_X(self, X, accept_sparse=False)
        distances = np.empty((len(X), len(self.classes_)))
        for rows in row_blocks(*X.shape):
            for k, (mean, basis) in enumerate(zip(self.means_, self._bases, strict=True)):
                # The basis is an upper triangle, so half of a full product would be zeros.
                centred = np.subtract(X[rows], mean, order="C").T
                white = linalg.blas.dtrmm(1.0, basis.T, centred, lower=True, overwrite_b=True)
                distances[rows, k] = np.einsum("ij,ij->j", white, white)
        log_volumes = np.log(np.diagonal(self._bases, axis1=1, axis2=2)).sum(axis=1)
        scores = self._log_priors() + log_volumes - distances / 2
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the most probable class for each row of `X`."""
        scores = self.decision_function(X)
        return best_classes(self.classes_, scores)

    @cached_property
    def rotations_(self) -> list[Floats]:
        self._check_determined()
        return [linalg.svd(basis)[0][:, ::-1].copy() for basis in self._bases]

    @cached_property
    def scalings_(self) -> list[Floats]:
        self._check_determined()
        return [linalg.svdvals(basis)[::-1] ** -2.0 for basis in self._bases]

    def _derive(self, moments: Moments, sample: Sample | None) -> None:
        from_rows = sample is not None and self._needs_rows()
        scatters = self._scatters_from_rows(sample) if sample and from_rows else moments.scatter
        amount = 0 if from_rows else self.shrinkage or 0
        tol = 0 if self.reg_param or self.shrinkage else self.tol
        bases, covariances = np.empty_like(moments.scatter), []
        for k, (label, scatter) in enumerate(zip(self.classes_.tolist(), scatters, strict=True)):
            if count := moments.counts[k]:
                share = (1 - self.reg_param) / self._divisor(count, 1, f"class {label!r}")
                covariance = shrunk(share * scatter, amount)
                covariance.flat[:: len(covariance) + 1] += self.reg_param
            else:
                covariance = np.eye(len(scatter))  # Any will do: the class has probability 0.
            basis = full_rank_basis(covariance, tol)
            if basis is None:
                raise UndeterminedError(_singular(label, covariance))
            bases[k] = basis
            if self.store_covariance:
                covariances.append(covariance)
        self._bases = bases
        if self.store_covariance:
            self.covariance_ = covariances


def _singular(label: Any, covariance: Floats) -> str:
    constant = np.flatnonzero(covariance.diagonal() == 0)
    cause = "its features are collinear, or it has no more rows than features"
    if len(constant) == len(covariance):
        cause = "it has only 1 sample, or copies of one"
    elif len(constant):
        cause = f"feature {constant[0]} is constant in it"
    return (
        f"The covariance matrix of class {label!r} is not full rank: {cause}. Raise reg_param or "
        "shrinkage, drop the redundant features, or use LinearDiscriminantAnalysis."
    )

"""The kernel classifiers: SVC and NuSVC."""

from dataclasses import KW_ONLY

from fastsvm._common.arguments import real
from fastsvm._estimator.base import public
from fastsvm._solvers.kernel.classification import CFormulation, Formulation, NuFormulation
from fastsvm.svm._kernel import KERNEL_DOCS, KERNEL_RULES
from fastsvm.svm._one_vs_one import CLASSIFIER_DOCS, OneVsOneClassifier


@public(**KERNEL_DOCS, **CLASSIFIER_DOCS)
class SVC(OneVsOneClassifier):
    """Support vector classification with a kernel.

    For each pair of classes, with labels y = ±1 and row weights w, it solves

        min ½ βᵀKβ − yᵀβ   subject to   0 ≤ yβ ≤ C·w   and   Σβ = 0.

    Parameters
    ----------
    C : float, default=1.0
        The price of a margin violation. ``numpy.inf`` asks for a hard margin, and raises
        ValueError if the classes overlap.
    {intercept kernel gamma smo class_weight voting}
    {n_jobs device max_time warm_start verbose}

    Attributes
    ----------
    {classes}
    {expansion certificate features_in}

    Examples
    --------
    >>> from fastsvm import SVC
    >>> model = SVC().fit([[-2, -1], [-1, -1], [1, 1], [2, 1]], ["a", "a", "b", "b"])
    >>> model.predict([[-0.8, -1]]).tolist(), model.converged_
    (['a'], True)
    """

    _rules = KERNEL_RULES | {"C": real(0, ends="(]")}

    _: KW_ONLY
    C: float = 1.0
    fit_intercept: bool = True

    def _formulation(self) -> Formulation:
        return CFormulation(float(self.C), self.tol, bool(self.fit_intercept))


@public(**KERNEL_DOCS, **CLASSIFIER_DOCS)
class NuSVC(OneVsOneClassifier):
    """Support vector classification, with the share of support vectors as the argument.

    For each pair of classes, with labels y = ±1 and row weights w, it solves

        min ½ βᵀKβ   subject to   0 ≤ yβ ≤ w,   Σβ = 0   and   Σ|β| = ν·Σw,

    and divides β by the margin ρ. The gap and the objective are those after the division.

    Parameters
    ----------
    nu : float, default=0.5
        ν: at most this share of the weight violates the margin, and at least this share is
        support vectors. It cannot exceed twice the smaller class's share of any pair.
    {kernel gamma smo class_weight voting}
    {n_jobs device max_time warm_start verbose}

    Attributes
    ----------
    {classes}
    {expansion certificate features_in}

    Examples
    --------
    >>> from fastsvm import NuSVC
    >>> model = NuSVC().fit([[-2, -1], [-1, -1], [1, 1], [2, 1]], [1, 1, 2, 2])
    >>> model.predict([[-0.8, -1]]).tolist()
    [1]
    """

    _: KW_ONLY
    nu: float = 0.5

    def _formulation(self) -> Formulation:
        return NuFormulation(self.nu, self.tol)

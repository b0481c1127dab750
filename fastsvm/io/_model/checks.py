"""Which estimators a model file can hold, and the shapes and indices that each must have."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

import fastsvm
from fastsvm._common import arguments as rule
from fastsvm._solvers.kernel.expansion import Expansion
from fastsvm._solvers.kernel.functions import KERNELS
from fastsvm.svm._kernel import KERNEL_RULES

ESTIMATORS: dict[str, type] = {
    name: value for name in fastsvm.__all__ if isinstance(value := getattr(fastsvm, name), type)
}

# None stands for any length.
_Shape = tuple[int | None, ...]


class _Fields:
    """An estimator's attributes, each checked as it is asked for."""

    def __init__(self, model: Any) -> None:
        self.model, self.held, self.owner = model, vars(model), type(model).__name__
        self.width = int(self.value("n_features_in_", rule.integer(1)))

    def error(self, name: str, fault: str) -> ValueError:
        return ValueError(f"{self.owner}.{name} {fault}.")

    def get(self, name: str) -> Any:
        if name not in self.held:
            raise self.error(name, "is missing")
        return self.held[name]

    def value(self, name: str, allowed: rule.Rule) -> Any:
        if not allowed.allows(value := self.get(name)):
            raise self.error(name, f"must be {allowed.words}; got {value!r:.80}")
        return value

    def index(self, name: str, end: int) -> None:
        if self.value(name, rule.integer(0)) >= end:
            raise self.error(name, f"must be below {end}; got {self.held[name]}")

    def array(self, name: str, shape: _Shape, dtype: Any = np.float64, sparse: bool = False) -> Any:
        return self.check(name, self.get(name), shape, dtype, sparse)

    def check(self, name: str, value: Any, shape: _Shape, dtype: Any, sparse: bool = False) -> Any:
        is_array = isinstance(value, np.ndarray) and not np.ma.isMaskedArray(value)
        if not (is_array or (sparse and sp.issparse(value))):
            raise self.error(name, f"must be an array; got a {type(value).__name__}")
        if not np.issubdtype(value.dtype, dtype):
            raise self.error(name, f"must hold {dtype.__name__}; got {value.dtype}")
        if value.ndim != len(shape) or any(
            wanted not in (None, size) for wanted, size in zip(shape, value.shape, strict=True)
        ):
            raise self.error(name, f"must have shape {shape}; got {value.shape}")
        return value

    def finite(self, name: str, shape: _Shape, sparse: bool = False) -> Any:
        value = self.array(name, shape, sparse=sparse)
        if not np.isfinite(value.data if sp.issparse(value) else value).all():
            raise self.error(name, "holds NaN or infinity")
        return value

    def optional(self, name: str, shape: _Shape, dtype: Any = np.float64) -> None:
        if self.held.get(name) is not None:
            self.array(name, shape, dtype)

    def n_classes(self) -> int:
        if len(classes := self.array("classes_", (None,), np.generic)) < 2:
            raise self.error("classes_", "must hold at least two classes")
        return len(classes)

    def n_scores(self) -> int:
        return count if (count := self.n_classes()) > 2 else 1

    def sigmoids(self, count: int) -> None:
        shape = (count if len(self.array("probA_", (None,))) else 0,)
        self.finite("probA_", shape)
        self.finite("probB_", shape)

    def certificate(self, count: int | None) -> None:
        for name in ("objective_", "optimality_gap_", "margin_"):
            self.optional(name, (count,))


def _kernel_machine(fields: _Fields, n_groups: int = 1) -> int:
    """Check the expansion, and return its number of decisions."""
    n_decisions = max(1, n_groups * (n_groups - 1) // 2)
    if fields.value("_kernel", rule.one_of(*KERNELS)) == "callable":
        raise fields.error("kernel", "was a callable in fit, and a model file holds no code")
    fields.value("_gamma", rule.NON_NEGATIVE)
    fields.value("_coef0", KERNEL_RULES["coef0"])
    fields.value("_degree", KERNEL_RULES["degree"])
    fields.array("support_", (None,), np.signedinteger)
    fields.array("n_support_", (n_groups,), np.int32)
    fields.finite("intercept_", (n_decisions,))
    fields.finite("dual_coef_", (None, None), sparse=True)
    vectors = fields.finite("support_vectors_", (None, None), sparse=True)
    if sp.issparse(vectors) and not vectors.has_canonical_format:
        raise fields.error("support_vectors_", "has unsorted or repeated indices")
    if KERNELS[fields.get("_kernel")].has_weights:
        fields.finite("_coef", (None, None), sparse=True)
    Expansion.from_state(fields.held).validate(fields.width)
    fields.certificate(n_decisions)
    if "_bounds" in fields.held:  # What a warm start uses. A model from a LIBSVM file has none.
        fields.array("_bounds", (n_decisions,))
        rows = fields.get("support_").max(initial=0)
        beyond = rule.Rule(lambda v: isinstance(v, tuple) and v[0] > rows, f"over {rows} rows")
        fields.value("shape_fit_", beyond)
    return n_decisions


def _kernel_classifier(fields: _Fields) -> None:
    k = fields.n_classes()
    fields.sigmoids(_kernel_machine(fields, k))
    fields.optional("class_weight_", (k,))
    if fields.held.get("_tie_order") is not None:
        order = fields.array("_tie_order", (k,), np.signedinteger)
        if not np.array_equal(np.sort(order), np.arange(k)):
            raise fields.error("_tie_order", "must list each class once")


def _one_class(fields: _Fields) -> None:
    _kernel_machine(fields)
    fields.finite("offset_", (1,))


def _linear(fields: _Fields, n_scores: int) -> None:
    coef = fields.get("coef_")
    flat = "classes_" not in fields.held and not sp.issparse(coef)
    fields.finite("coef_", (fields.width,) if flat else (n_scores, fields.width), sparse=True)
    if not isinstance(fields.get("intercept_"), float):
        fields.array("intercept_", (n_scores,))  # A class of prior zero has −∞.
    fields.certificate(None)


def _linear_classifier(fields: _Fields) -> None:
    _linear(fields, fields.n_scores())


def _linear_svc(fields: _Fields) -> None:
    _linear_classifier(fields)
    fields.sigmoids(fields.n_scores())


def _linear_regressor(fields: _Fields) -> None:
    _linear(fields, 1)


def _gaussian(fields: _Fields, scatter: _Shape) -> bool:
    """Check the moments, and return whether they have determined a model yet."""
    k = fields.n_classes()
    fields.finite("means_", (k, fields.width))
    fields.finite("priors_", (k,))
    fields.finite("_counts", (k,))
    if fields.get("_scatter") is not None:
        fields.array("_scatter", scatter)
    reason = rule.Rule(lambda v: isinstance(v, str), "a string")
    return not fields.value("_undetermined", rule.NONE | reason)


def _linear_discriminant(fields: _Fields) -> None:
    d = fields.width
    if _gaussian(fields, (d, d)):
        _linear_classifier(fields)
        fields.finite("xbar_", (d,))
        fields.optional("covariance_", (d, d))
        fields.index("_n_features_out", fields.finite("scalings_", (d, None)).shape[1] + 1)


def _quadratic_discriminant(fields: _Fields) -> None:
    shape = fields.n_classes(), fields.width, fields.width
    if _gaussian(fields, shape):
        fields.finite("_bases", shape)
    for name, each in (
        ("covariance_", shape[1:]),
        ("rotations_", shape[1:]),
        ("scalings_", shape[2:]),
    ):
        if name in fields.held:
            a_class = rule.Rule(lambda v: isinstance(v, list) and len(v) == shape[0], "one a class")
            for item in fields.value(name, a_class):
                fields.check(name, item, each, np.float64)


def _search(fields: _Fields) -> None:
    best = fields.value("best_estimator_", rule.Rule(lambda v: type(v) is fastsvm.SVC, "an SVC"))
    check_model(best)
    for name in ("classes_", "n_features_in_", "feature_names_in_"):
        if not np.array_equal(np.asarray(fields.held.get(name)), np.asarray(vars(best).get(name))):
            raise fields.error(name, "differs from that of best_estimator_")
    fields.certificate(len(best.intercept_))
    results = fields.value("cv_results_", rule.Rule(lambda v: isinstance(v, dict), "a dict"))
    cells = len(results.get("params", ()))
    if any(len(column) != cells for column in results.values()):
        raise fields.error("cv_results_", "has columns of different lengths")
    fields.index("best_index_", cells)


_CHECKS: dict[str, Callable[[_Fields], object]] = {
    "SVC": _kernel_classifier,
    "NuSVC": _kernel_classifier,
    "SVCCV": _search,
    "SVR": _kernel_machine,
    "NuSVR": _kernel_machine,
    "OneClassSVM": _one_class,
    "LinearSVC": _linear_svc,
    "LinearSVR": _linear_regressor,
    "LogisticRegression": _linear_classifier,
    "LeastSquaresClassifier": _linear_classifier,
    "LinearDiscriminantAnalysis": _linear_discriminant,
    "QuadraticDiscriminantAnalysis": _quadratic_discriminant,
}


def check_model(model: Any) -> None:
    """Raise ValueError unless the attributes of one of `ESTIMATORS` fit one another."""
    fields = _Fields(model)
    for name in fields.held:
        if callable(getattr(type(model), name, None)):
            raise fields.error(name, "hides a method")
    fields.optional("feature_names_in_", (fields.width,), np.object_)
    _CHECKS[fields.owner](fields)

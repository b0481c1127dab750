"""The linear SVMs' objectives in NumPy, and their optima by SciPy's general optimisers."""

import numpy as np
import scipy.sparse as sp
from kernel_oracle import dense
from scipy.optimize import minimize
from support import blobs

from fastsvm import LinearSVC, LinearSVR

FORMS = {
    "squared_hinge": (LinearSVC, {}),
    "hinge": (LinearSVC, {"loss": "hinge"}),
    "l1": (LinearSVC, {"penalty": "l1"}),
    "crammer_singer": (LinearSVC, {"multi_class": "crammer_singer"}),
    "epsilon": (LinearSVR, {"epsilon": 0.2}),
    "squared_epsilon": (LinearSVR, {"epsilon": 0.2, "loss": "squared_epsilon_insensitive"}),
}
L2_FORMS = ["squared_hinge", "hinge", "epsilon", "squared_epsilon"]


def machine(form, **arguments):
    kind, fixed = FORMS[form]
    return kind(**fixed | arguments)


def problem(form, n=60, k=2, d=3, sep=1.0):
    X, y = blobs(n, k, d, sep)
    return X, (y + X[:, 0] / 2 if "epsilon" in form else y)


def wide_problem(form, n=150, k=2, d=2000):
    """Return sparse rows with too many features for a factorised Hessian."""
    X, y = problem(form, n, k)
    noise = sp.random(n, d - 3, 0.01, random_state=np.random.default_rng(0))
    return sp.hstack([X / 4, noise], format="csr"), y


def scores(model, X):
    return model.predict(X) if isinstance(model, LinearSVR) else model.decision_function(X)


def _is_joint(model):
    return getattr(model, "multi_class", None) == "crammer_singer"


def _targets(model, y):
    if isinstance(model, LinearSVR):
        return [y]
    classes = np.unique(y)
    return [np.where(y == c, 1.0, -1.0) for c in (classes[1:] if len(classes) == 2 else classes)]


def _intercept_price(model):
    return 1 / model.intercept_scaling if model.fit_intercept and model.penalize_intercept else 0.0


def objectives(model, X, y, weights=1.0):
    """Return the documented objective of each subproblem, from the fitted attributes."""
    coef = np.atleast_2d(model.coef_)
    intercept = np.broadcast_to(model.intercept_, len(coef))
    if _is_joint(model) and len(coef) == 1:
        coef, intercept = np.r_[-coef, coef] / 2, np.r_[-intercept, intercept] / 2
    values = (X @ coef.T + intercept).T
    penalised = np.c_[coef, intercept * _intercept_price(model)]
    if _is_joint(model):
        own = np.unique(y)[:, None] == y
        losses = (values + ~own).max(axis=0) - (values * own).sum(axis=0)
        return np.array([(penalised**2).sum() / 2 + model.C * np.sum(weights * losses)])
    targets = np.array(_targets(model, y))
    if isinstance(model, LinearSVR):
        excess = np.abs(targets - values) - model.epsilon
    else:
        excess = 1 - targets * values
    losses = np.maximum(excess, 0) ** (2 if "squared" in model.loss else 1)
    penalty = np.abs(penalised) if getattr(model, "penalty", None) == "l1" else penalised**2 / 2
    return penalty.sum(axis=1) + model.C * (weights * losses).sum(axis=1)


def _quadratic_programme(squares, prices, rows, floors, lowest):
    """Return min Σ squares × v² + prices · v subject to rows @ v ≥ floors and v ≥ lowest."""
    found = minimize(
        lambda v: (squares @ v**2 + prices @ v, 2 * squares * v + prices),
        np.zeros(len(prices)),
        jac=True,
        method="SLSQP",
        bounds=[(low, None) for low in lowest],
        constraints={"type": "ineq", "fun": lambda v: rows @ v - floors, "jac": lambda v: rows},
        options={"ftol": 1e-13, "maxiter": 1000},
    )
    assert np.all(rows @ found.x >= floors - 1e-7)
    return found.fun


def optima(model, X, y, weights=1.0):
    """Return the least objective of each subproblem, with one slack variable for each row."""
    n, price = len(y), np.r_[np.ones(X.shape[1]), _intercept_price(model)]
    Z, cost = (
        np.c_[dense(X), np.full(n, float(model.fit_intercept))],
        model.C * weights * np.ones(n),
    )

    def solve(rows, floors, repeats):
        width = rows.shape[1]
        prices = np.tile(price, width // len(price))
        slacks = np.tile(np.eye(n), (repeats, 1))
        squared = "squared" in model.loss and not _is_joint(model)
        if getattr(model, "penalty", None) == "l1":
            rows, prices, lowest = np.c_[rows, -rows], np.tile(prices, 2), 0.0
            squares = 0 * prices
        else:
            squares, prices, lowest = prices**2 / 2, 0 * prices, None
        return _quadratic_programme(
            np.r_[squares, cost * squared],
            np.r_[prices, cost * (not squared)],
            np.c_[rows, slacks],
            floors,
            [lowest] * len(prices) + [0.0] * n,
        )

    if _is_joint(model):
        own = (np.unique(y) == y[:, None]).astype(float)
        lead = [(own - rival)[:, :, None] * Z[:, None, :] for rival in np.eye(own.shape[1])]
        return np.array(
            [solve(np.vstack(lead).reshape(own.size, -1), 1 - own.T.ravel(), len(lead))]
        )
    if isinstance(model, LinearSVR):
        return np.array([solve(np.r_[Z, -Z], np.r_[y, -y] - model.epsilon, 2)])
    return np.array([solve(t[:, None] * Z, np.ones(n), 1) for t in _targets(model, y)])


def assert_bounded_by_certificate(model, X, y, best, weights=1.0):
    """Check that `objective_` is true, and no further above `best` than the gap says."""
    found = objectives(model, X, y, weights)
    np.testing.assert_allclose(model.objective_, found, rtol=1e-9)
    assert np.all(found * (1 - model.optimality_gap_) <= best * (1 + 1e-8))
    assert model.converged_ == np.all(model.optimality_gap_ <= model.tol)

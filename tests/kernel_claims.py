"""What a kernel machine claims, recomputed in extended precision. See hard_cases.py."""

import numpy as np
from hard_cases import pick
from kernel_oracle import (
    _class_weights,
    _classification,
    _novelty,
    _regression,
    dense,
    gamma_of,
    pair_coefficients,
)

NAMES = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM", "SVCCV", "SVRCV"]
REFUSALS = (
    "nu is infeasible|the classes overlap|overflows float64|has no solution|1 class|n_splits"
    "|no training rows of positive weight"
)
UNIT = 2.0**-53


def arguments(name, rng, data):
    kernel = pick(rng, "rbf", "rbf", "rbf", "linear", "linear", "poly", "laplacian", "sigmoid")
    unit = data.scale ** (1 if kernel == "laplacian" else 2) * data.X.shape[1]
    gamma = pick(rng, "scale", "scale", 10 ** rng.uniform(-2, 2) / unit)
    C = pick(rng, 1.0, 10 ** rng.uniform(-3, 3), 10 ** rng.uniform(-6, 6))
    chosen = {
        "kernel": kernel,
        "degree": pick(rng, 2, 3),
        "coef0": pick(rng, 0.0, 1.0),
        "tol": pick(rng, 1e-3, 1e-3, 1e-6),
        "shrinking": pick(rng, True, True, False),
        # A hopeless problem would otherwise take seconds to be called stalled.
        "max_iter": pick(rng, *[50_000] * 7, int(rng.integers(60))),
        "max_time": pick(rng, *[None] * 11, 1e-9),
    }
    if name.endswith("CV"):
        chosen |= {"Cs": [C / 4, C, 4 * C][: pick(rng, 1, 3)], "gammas": [gamma], "cv": 2}
    else:
        chosen["gamma"] = gamma
    if "SVC" in name:
        chosen["class_weight"] = pick(rng, None, None, "balanced", {0: 2.0})
        chosen["decision_function_shape"] = "ovo"
    if name in ("SVC", "SVR", "NuSVR"):
        chosen["C"] = pick(rng, *[C] * 9, np.inf if name == "SVC" else C)
    if name in ("SVC", "SVR", "SVCCV", "SVRCV"):
        chosen["fit_intercept"] = pick(rng, True, True, True, False)
    if name == "SVR":
        chosen["epsilon"] = pick(rng, 0.1, 0.0, 10 ** rng.uniform(-5, 1))
    if name in ("NuSVC", "NuSVR", "OneClassSVM"):
        chosen["nu"] = pick(rng, 0.5, 0.1, rng.uniform(0.01, 1), 0.25 if name == "NuSVC" else 1.0)
    return chosen


def _plain(model):
    return getattr(model, "best_estimator_", model)


def _kernel(model, data, centred):
    """Return the Gram matrix, and a bound on the float64 rounding of each of its entries."""
    X, d = data.X.astype(np.longdouble), data.X.shape[1]
    gamma = gamma_of(model, X - X[data.weights.argmax(), 0], data.weights)
    about = X - np.median(X[data.weights > 0], axis=0)
    if model.kernel in ("rbf", "laplacian"):
        power = 2 if model.kernel == "rbf" else 1
        K = np.exp(-gamma * (np.abs(X[:, None] - X) ** power).sum(axis=2))
        # Exponents come from norms about a centre amid the rows, or directly if it is far off.
        norm = min(gamma * (np.ptp(X, axis=0) ** power).sum(), 4096)
        return K, UNIT * K * (d + 40) * (1 + 2 * norm) + 1e-250
    X = about if centred and model.kernel == "linear" else X
    products, sizes = X @ X.T, np.abs(X) @ np.abs(X).T
    if model.kernel == "linear":
        return products, UNIT * (d + 40) * sizes
    inner, sizes = gamma * products + model.coef0, gamma * sizes + model.coef0
    if model.kernel == "sigmoid":
        return np.tanh(inner), UNIT * (d + 40) * (1 + sizes * (np.abs(inner) < 20 + 1e-9 * sizes))
    return inner**model.degree, UNIT * (d + 40) * model.degree * sizes**model.degree


def _coefficients(model, data):
    """Return each row's coefficient in each decision."""
    beta = np.zeros((len(data.y), len(model.intercept_)), np.longdouble)
    if hasattr(model, "classes_"):
        beta[model.support_] = np.column_stack([c for *_, c in pair_coefficients(model, data.y)])
    else:
        beta[model.support_] = dense(model.dual_coef_).T
    return beta


def rounding(model, data, rows):
    model = _plain(model)
    if model.kernel == "linear":
        sums = np.abs(data.X[rows]) @ np.abs(dense(model.coef_)).T * UNIT * (data.X.shape[1] + 40)
    else:
        sums = _kernel(model, data, False)[1][rows] @ np.abs(_coefficients(model, data))
    return (sums + 4 * UNIT * np.abs(model.intercept_)).max(axis=1)


def _truths(model, data, beta, sums, intercepts):
    """Yield each subproblem's rows, and the fields of its `Certificate`."""
    if not hasattr(model, "classes_"):
        judge = _novelty if type(model).__name__ == "OneClassSVM" else _regression
        shifted = type(model)(**model.get_params())
        shifted.intercept_ = intercepts
        yield data.weights > 0, judge(shifted, beta[:, 0], sums[:, 0], data.y, data.weights)
        return
    members = [np.flatnonzero(data.y == label) for label in model.classes_]
    factors = _class_weights(model, members, data.weights)
    for p, (i, j, _) in enumerate(pair_coefficients(model, data.y)):
        rows = np.r_[members[i], members[j]]
        signs = np.where(data.y[rows] == i, 1.0, -1.0) * (-1 if len(members) == 2 else 1)
        weights = data.weights[rows] * factors[data.y[rows]]
        found = _classification(model, beta[rows, p], sums[rows, p], signs, weights, intercepts[p])
        yield rows[weights > 0], found


def check(model, data):
    model = _plain(model)
    one_class = type(model).__name__ == "OneClassSVM"
    # With Σβ = 0, moving the origin of a linear kernel changes only the intercept.
    centred = not one_class and getattr(model, "fit_intercept", True)
    K, error = _kernel(model, data, centred)
    beta, intercepts = _coefficients(model, data), model.intercept_.astype(np.longdouble)
    sums, noise = K @ beta, error @ np.abs(beta)
    if model.kernel == "linear" and centred:
        noise += np.abs(beta.sum(axis=0)) * (np.ptp(data.X, axis=0) ** 2).sum()  # Σβ is rounded.
        intercepts = intercepts + dense(model.coef_) @ np.median(
            data.X[data.weights > 0], axis=0
        ).astype(np.longdouble)
    np.testing.assert_array_equal(dense(model.support_vectors_), data.X[model.support_])
    evaluation = rounding(model, data, slice(None))[:, None]
    _check_predictions(model, data, sums + intercepts, noise + evaluation)

    mass = min(1.0, model.nu * data.weights.sum()) if one_class else 1.0
    targets = 0 if hasattr(model, "classes_") or one_class else np.abs(data.y).max()
    for p, (rows, truth) in enumerate(_truths(model, data, beta, sums, intercepts)):
        gap, objective, _, _, infeasibility, intercept_error = truth
        doubt = (
            2
            * (noise[rows, p].max() + 4 * UNIT * (1 + targets + np.abs(sums[rows, p]).max()))
            / mass
        )
        if model.converged_:
            assert infeasibility <= 1e-10, f"infeasible by {infeasibility:.2g}"
            # The proof may not hide behind its own rounding.
            assert gap <= model.tol + min(doubt, model.tol / 2), f"converged at gap {gap:.3g}"
            assert intercept_error <= model.tol + doubt + evaluation.max() / mass, "the intercept"
        if np.isfinite(model.optimality_gap_[p]):
            assert gap <= model.optimality_gap_[p] * (1 + 1e-6) + doubt, "the gap is understated"
        if model.converged_:
            allowed = 1e-5 * abs(objective) + np.abs(beta[:, p]).sum() * doubt
            assert abs(model.objective_[p] - objective) <= allowed, "the objective"
    if one_class and model.converged_:
        outside = data.weights[model.predict(data.X) < 0].sum()
        assert outside <= model.nu * data.weights.sum() * (1 + 1e-9), "more than nu is flagged"


def _check_predictions(model, data, values, doubt):
    score = getattr(model, "decision_function", model.predict)
    assert np.all(np.abs(score(data.X).reshape(values.shape) - values) <= doubt), "the decisions"
    clear = np.all(np.abs(values) > doubt, axis=1)
    if hasattr(model, "classes_"):
        k, wins = len(model.classes_), (values > 0) != (len(model.classes_) == 2)
        winners = np.where(wins, *np.triu_indices(k, 1))
        expected = (winners[:, :, None] == np.arange(k)).sum(axis=1).argmax(axis=1)
    elif hasattr(model, "offset_"):
        expected = np.sign(values[:, 0])
    else:
        return
    assert np.array_equal(model.predict(data.X)[clear], expected[clear]), "the labels"

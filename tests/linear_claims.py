"""The claims of the linear SVMs and the classical models, for `hard_cases`.

An allowance is the standard bound on a float64 sum: its number of terms, times ε, times the sum of
their sizes. Any model is a witness against a claimed bound on the optimum, wherever it came from,
since its objective is computed here.
"""

import warnings

import numpy as np
from hard_cases import pick
from scipy.special import log_softmax, softmax
from sklearn.base import clone

NAMES = [
    "LinearSVC",
    "LinearSVR",
    "LogisticRegression",
    "LeastSquaresClassifier",
    "LinearDiscriminantAnalysis",
    "QuadraticDiscriminantAnalysis",
    "LinearSVCCV",
    "LogisticRegressionCV",
]
REFUSALS = "is not full rank|No feature varies|unbiased=True needs more"
EPS = np.finfo(float).eps


def arguments(name, rng, data):
    k = len(np.unique(data.y))
    if name.endswith("CV"):
        chosen = arguments(name.removesuffix("CV"), rng, data)
        if "l1_ratio" in chosen:
            chosen["l1_ratios"] = [chosen.pop("l1_ratio")]
        C, rows = chosen.pop("C"), np.arange(len(data.y))
        return chosen | {"Cs": [C / 30, C, 4 * C][: pick(rng, 1, 3)], "cv": [(rows, rows[::2])]}
    if "Discriminant" in name:
        ridge = {"reg_param": pick(rng, 0, 0, 1e-6, 0.3)} if "Quadratic" in name else {}
        return ridge | {
            "shrinkage": pick(rng, None, None, 1e-6, 0.3, "auto"),
            "priors": pick(rng, None, rng.dirichlet(np.ones(k))),
            "unbiased": pick(rng, False, False, True),
            "store_covariance": True,
        }
    chosen = {"fit_intercept": pick(rng, True, True, False)}
    if name != "LinearSVR":
        chosen["class_weight"] = pick(rng, None, None, "balanced", {0: 10 ** rng.uniform(-2, 2)})
    C = 10 ** rng.uniform(-4, 4) / pick(rng, 1, data.scale**2)
    if name == "LeastSquaresClassifier":
        return chosen | {"alpha": pick(rng, 0, 1 / C)}
    chosen |= {"C": C, "tol": pick(rng, 1e-2, 1e-4, 1e-4, 1e-8), "max_iter": 200}
    chosen |= pick(rng, {}, {}, {}, {"max_iter": int(rng.integers(6))}, {"max_time": 1e-9})
    chosen["intercept_scaling"] = pick(rng, 1, 1, 10 ** rng.uniform(-2, 3))
    if name == "LogisticRegression":
        return chosen | {
            "C": pick(rng, C, C, C, np.inf),
            "l1_ratio": pick(rng, 0, 0, 0.5, 1),
            "solver": pick(rng, "auto", "lbfgs", "liblinear" if k == 2 else "saga"),
        }
    chosen |= {"dual": pick(rng, "auto", True, False), "penalize_intercept": pick(rng, True, False)}
    if name == "LinearSVR":
        loss = pick(rng, "epsilon_insensitive", "squared_epsilon_insensitive")
        return chosen | {"loss": loss, "epsilon": pick(rng, 0, 0.1, 3) * data.y.std()}
    joint = {"multi_class": "crammer_singer", "penalize_intercept": True}
    chosen |= {"loss": "squared_hinge", "penalty": "l2", "multi_class": "ovr"}
    return chosen | pick(rng, {}, {"loss": "hinge"}, {"penalty": "l1", "dual": "auto"}, joint)


def _table(model):
    """Return the rows of coefficients, each followed by its intercept."""
    coef = np.atleast_2d(model.coef_)
    return np.c_[coef, np.broadcast_to(model.intercept_, len(coef))]


def _scores(table, X):
    """Return the scores and their errors, which cover a solver's own origin among the rows."""
    coef, intercept = table[:, :-1].T, table[:, -1]
    sizes = (np.abs(X) + np.abs(X).max(axis=0)) @ np.abs(coef) + np.abs(intercept)
    return X @ coef + intercept, (X.shape[1] + 2) * EPS * sizes


def rounding(model, data, rows):
    if hasattr(model, "coef_"):
        return _scores(_table(model), data.X)[1][rows].max(axis=1)
    return _quadratic_scores(model, data.X[rows])[1].sum(axis=1)


def _class_factors(model, data):
    totals, given = np.bincount(data.y, data.weights), model.class_weight
    if given == "balanced":
        return totals.mean() / totals
    return np.array([(given or {}).get(k, 1.0) for k in range(len(totals))])


def _assert_close(found, expected, allowance):
    assert np.all(np.abs(found - expected) <= allowance), np.max(abs(found - expected) / allowance)


def _svm_objectives(model, data, table):
    """Return each subproblem's objective at `table`, and its error."""
    y, cost = data.y[:, None], model.C * data.weights[:, None]
    joint = getattr(model, "multi_class", None) == "crammer_singer"
    if joint and len(table) == 1:
        table = np.r_[-table, table] / 2
    values, errors = _scores(table, data.X)
    if hasattr(model, "epsilon"):
        excess, errors = np.abs(y - values) - model.epsilon, errors + 2 * EPS * np.abs(y)
    else:
        own, factors = y == model.classes_[-len(table) :], _class_factors(model, data)[y]
        cost = cost * (factors if joint or len(table) == 1 else np.where(own, factors, 1))
        excess, errors = 1 - np.where(own, values, -values), errors + EPS
        if joint:
            excess = (values + ~own).max(axis=1, keepdims=True) - values[own][:, None]
            errors = 2 * errors.max(axis=1, keepdims=True)
    power = 2 if "squared" in model.loss and not joint else 1
    losses, worst = (
        np.sum(cost * e.clip(0) ** power, axis=0) for e in (excess, excess + 2 * errors)
    )
    priced = np.c_[table[:, :-1], table[:, -1] * model.penalize_intercept / model.intercept_scaling]
    penalty = np.abs(priced) if getattr(model, "penalty", None) == "l1" else priced**2 / 2
    objective = losses + penalty.sum(axis=None if joint else 1)
    return objective, worst - losses + (len(y) + table.size) * EPS * objective


def _check_svm(model, data):
    table = _table(model)
    objective, error = _svm_objectives(model, data, table)
    _assert_close(model.objective_, objective, error)
    with warnings.catch_warnings(action="ignore"):
        tight = clone(model).set_params(tol=1e-10, dual=False, max_iter=100, max_time=None)
        best = _table(tight.fit(data.X, data.y, data.weights))
    for rival in (best, (best + table) / 2, 0 * table, 0.999 * table, 1.001 * table):
        reached, slack = _svm_objectives(model, data, rival)
        assert np.all(objective * (1 - model.optimality_gap_) <= reached + slack + error)


def _check_logistic(model, data):
    X, table = data.X, _table(model)
    weights = data.weights * _class_factors(model, data)[data.y]
    values, errors = _scores(table, X)
    logs = log_softmax(np.c_[0 * values, values] if len(table) == 1 else values, axis=1)
    errors = 4 * errors.max(axis=1) + (len(X) + len(table)) * EPS  # Of a row's loss, and its slope.
    _assert_close(model.predict_proba(X), np.exp(logs), errors[:, None])
    coef, free = table[:, :-1], model.fit_intercept and model.solver != "liblinear"
    if model.fit_intercept and not free:
        X = np.c_[X, np.full(len(X), model.intercept_scaling)]
        coef = np.c_[coef, table[:, -1] / model.intercept_scaling]
    total, ratio = weights.sum(), model.l1_ratio
    l2, l1, shares = (1 - ratio) / model.C / total, ratio / model.C / total, weights / total
    mean = l2 / 2 * np.sum(coef**2) + l1 * np.abs(coef).sum()
    mean -= shares @ logs[np.arange(len(X)), data.y]
    found = model.objective_ / total / (model.C if np.inf > model.C else 1)
    _assert_close(found, mean, shares @ errors + (len(X) + coef.size) * EPS * mean)

    # The gradient in the documented variables, whose metric is ZᵀZ.
    centred = X - X[0] - shares @ (X - X[0]) if free else X
    pulls = shares[:, None] * (np.exp(logs) - np.eye(logs.shape[1])[data.y])[:, -len(table) :]
    gradient, gap = pulls.T @ centred + l2 * coef, model.optimality_gap_[0]
    noise = (shares * errors) @ np.abs(centred) + len(X) * EPS * (
        shares @ np.abs(X) + l2 * abs(coef)
    )
    Z = np.r_[0.1 * np.sqrt(shares)[:, None] * centred, np.sqrt(l2) * np.eye(X.shape[1])]
    lengths = np.linalg.norm(Z, axis=0)
    if free:
        assert np.all(np.abs(pulls.sum(axis=0)) <= 0.1 * gap + shares @ errors)
    if l1:
        inward = np.minimum(np.sign(coef) * gradient + l1, np.abs(coef) * lengths**2)
        bound = gap * np.where(lengths > 0, lengths, 1) + noise + len(X) * EPS * l1
        assert np.all(np.maximum(np.abs(gradient) - l1, inward) <= bound)
        return
    # No entry exceeds the gap, so no slope exceeds √d times it: along an axis, or the steepest way.
    inverse = (
        np.linalg.pinv(Z / np.where(lengths, lengths, 1), 1e-6)
        / np.where(lengths, lengths, 1)[:, None]
    )
    ways = np.c_[np.eye(X.shape[1]), inverse @ inverse.T @ gradient.T]
    jitter = np.sqrt(1e-14 * (X.shape[1] + 100)) * lengths @ np.abs(ways)
    reach = np.sqrt(X.shape[1]) * (np.linalg.norm(Z @ ways, axis=0) + jitter)
    assert np.all(np.abs(gradient @ ways) <= gap * reach + noise @ np.abs(ways))


def _check_least_squares(model, data):
    (n, d), table = data.X.shape, _table(model)
    roots = np.sqrt(data.weights * _class_factors(model, data)[data.y])[:, None]
    targets = 2.0 * data.y[:, None] - 1 if len(table) == 1 else np.eye(len(table))[data.y]
    A = np.r_[
        roots * np.c_[data.X, np.full(n, model.fit_intercept)], model.alpha**0.5 * np.eye(d, d + 1)
    ]
    targets = np.r_[roots * targets, np.zeros((d, len(table)))]
    lengths = np.linalg.norm(A, axis=0)
    units = np.where(lengths, lengths, 1)
    best = np.linalg.lstsq(A / units, targets)[0].T / units
    found, least = (np.linalg.norm(A @ w.T - targets, axis=0) for w in (table, best))
    # Either may ignore what is within the documented number of roundings of the features.
    sizes = (np.abs(table) + np.abs(best)) @ lengths + np.linalg.norm(targets, axis=0)
    # The normal equations are trusted up to a condition number of 1e6.
    squaring = 1e6 * d * EPS * np.linalg.norm(roots)
    assert np.all(found <= least + max(n, d, 64) * EPS * sizes + squaring), np.max(found - least)


def _standardised(covariance):
    """Return the deviations, and the eigenvalues and eigenvectors of the correlations."""
    scale = np.sqrt(covariance.diagonal())
    scale = np.where(scale, scale, np.inf)
    return scale, *np.linalg.eigh(covariance / scale / scale[:, None])


def _quadratic_scores(model, X):
    scores, errors = [], []
    for mean, covariance, prior in zip(model.means_, model.covariance_, model.priors_, strict=True):
        scale, values, vectors = _standardised(covariance)
        distances = np.sum(((X - mean) / scale @ vectors) ** 2 / values, axis=1)
        logs = np.r_[np.log(prior), -np.log(scale), -np.log(values) / 2]
        scores.append(logs.sum() - distances / 2)
        condition = values[-1] / values[0]
        errors.append(len(logs) * EPS * (condition * (distances + len(logs)) + np.abs(logs).sum()))
    return np.transpose(scores), np.transpose(errors)


def _check_moments(model, data):
    (n, d), totals = data.X.shape, np.bincount(data.y, data.weights)
    priors = totals / totals.sum() if model.priors is None else model.priors
    _assert_close(model.priors_, priors, n * EPS * priors)
    scatters = []
    for k, total in enumerate(totals):
        members = (data.y == k) & (data.weights > 0)
        rows, weights = data.X[members], data.weights[members]
        mean = weights @ (rows - rows[0]) / total
        _assert_close(model.means_[k], rows[0] + mean, n * EPS * np.abs(rows).max(axis=0))
        scatters.append((rows - rows[0] - mean).T * weights @ (rows - rows[0] - mean))
    if model.shrinkage == "auto":
        return
    counts, amount = totals - model.unbiased, model.shrinkage or 0
    if hasattr(model, "coef_"):
        triples = [(model.covariance_, sum(scatters), counts.sum())]
    else:
        triples = zip(model.covariance_, scatters, counts, strict=True)
    for found, scatter, count in triples:
        covariance = ((1 - amount) * scatter + amount * scatter.trace() / d * np.eye(d)) / count
        ridge = getattr(model, "reg_param", 0)
        covariance = (1 - ridge) * covariance + ridge * np.eye(d)
        scale = np.sqrt(covariance.diagonal())
        terms = (n + d) * (1 + totals.sum() / count)  # The count's own subtraction may cancel.
        _assert_close(found, covariance, terms * EPS * np.outer(scale, scale))


def _check_lda(model, data):
    _check_moments(model, data)
    scale, values, vectors = _standardised(model.covariance_)
    d, k = len(scale), len(model.classes_)
    _assert_close(
        model.xbar_, model.priors_ @ model.means_, k * EPS * np.abs(model.means_).max(axis=0)
    )
    cut, doubt = max(0 if model.shrinkage else model.tol**2, 16 * d * EPS), d * EPS * values[-1]
    apart = (model.means_ - model.xbar_) / scale
    kept = values > cut
    coef = apart @ vectors[:, kept] / values[kept] @ vectors[:, kept].T
    # A perturbation turns the kept eigenvectors by its size over their distance from the cut.
    least = values[kept][0]
    turn = (
        4 * doubt / (least - values[~kept].max(initial=0)) + (np.abs(values - cut) <= doubt).any()
    )
    error = turn * np.linalg.norm(apart, axis=1) / least
    sizes = np.abs(apart) / 2 + np.abs(model.xbar_) / scale
    intercept = np.log(model.priors_) - np.sum(coef * (apart / 2 + model.xbar_ / scale), axis=1)
    expected = np.c_[coef / scale, intercept]
    errors = np.c_[error[:, None] / scale, error * sizes.sum(axis=1) + k * EPS * np.abs(intercept)]
    if k == 2:
        expected, errors = np.diff(expected, axis=0), errors.sum(axis=0)
    _assert_close(_table(model), expected, errors)


def _check_qda(model, data):
    _check_moments(model, data)
    scores, errors = _quadratic_scores(model, data.X)
    _assert_close(model.predict_proba(data.X), softmax(scores, axis=1), errors.sum(axis=1)[:, None])
    if scores.shape[1] == 2:
        scores, errors = scores[:, 1] - scores[:, 0], errors.sum(axis=1)
    _assert_close(model.decision_function(data.X), scores, errors)


_CHECKS = [_check_svm, _check_svm, _check_logistic, _check_least_squares, _check_lda, _check_qda]


def check(model, data):
    if best := getattr(model, "best_estimator_", None):
        assert np.array_equal(model.predict(data.X), best.predict(data.X))
        assert best.converged_ or not model.converged_
        return check(best, data)
    _CHECKS[NAMES.index(type(model).__name__)](model, data)
    scores = getattr(model, "decision_function", model.predict)(data.X).reshape(len(data.X), -1)
    if hasattr(model, "coef_"):
        _assert_close(scores, *_scores(_table(model), data.X))
        assert getattr(model, "fit_intercept", True) or not np.any(model.intercept_)
    if hasattr(model, "classes_"):
        scores = np.c_[0 * scores, scores] if scores.shape[1] == 1 else scores
        assert np.array_equal(model.predict(data.X), model.classes_[scores.argmax(axis=1)])
    if hasattr(model, "converged_") and np.inf > model.C:
        assert model.converged_ == np.all(model.optimality_gap_ <= model.tol)

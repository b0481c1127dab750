"""The quality of a fit of any estimator, ours or scikit-learn's, from its fitted attributes."""

from typing import Any

import numpy as np
from data import Split
from isolate import Record
from oracle import recompute
from scipy.special import log_softmax
from tables import Row, excess, peers
from workload import LINEAR_MODELS, OURS, accuracy

OBJECTIVE_TOLERANCE = 1e-4
# Two solutions within `tol` of one optimum still disagree on a few test rows near a tie.
SCORE_TOLERANCE = 0.02
# A peer's solver counts if its objective is this near the best, relatively.
NEAR_BEST = 1e-3


def _linear_objective(name: str, arguments: dict[str, Any], model: Any, data: Split) -> float:
    W, b = np.atleast_2d(model.coef_).astype(np.float64), np.float64(model.intercept_)
    scores, C = data.X @ W.T + b, arguments.get("C", 1.0)
    if name == "LinearSVR":
        slack = np.abs(scores[:, 0] - data.y) - model.epsilon
    else:
        own = data.y[:, None] == model.classes_
        signs = 2.0 * own[:, -len(W) :] - 1
        slack = 1 - signs * scores
    if name == "LogisticRegression":
        scores = np.column_stack([0 * scores, scores]) if len(W) == 1 else scores
        share = arguments.get("l1_ratio", 0.0)
        penalty = share * np.abs(W).sum() + (1 - share) * np.sum(W**2) / 2
        return penalty - C * log_softmax(scores, axis=1)[own].sum()
    if name == "LeastSquaresClassifier":
        # With many classes we fit targets of 0 and 1, and scikit-learn targets of ±1.
        if len(W) > 1 and type(model).__name__ == name:
            W, scores = 2 * W, 2 * scores - 1
        return np.sum((scores - signs) ** 2) + model.alpha * np.sum(W**2)
    W = np.column_stack([W, b])
    if arguments.get("multi_class") == "crammer_singer":
        return np.sum(W**2) / 2 + C * np.sum((scores + ~own).max(axis=1) - scores[own])
    penalty = np.abs(W).sum() if arguments.get("penalty") == "l1" else np.sum(W**2) / 2
    return penalty + C * np.sum(np.maximum(slack, 0) ** (2 if "squared" in model.loss else 1))


def quality(name: str, arguments: dict[str, Any], model: Any, data: Split) -> Record:
    """Return the objective of a linear or one-class model, and the test score of any other."""
    if name in LINEAR_MODELS:
        return {"objective": float(_linear_objective(name, arguments, model, data))}
    if name == "OneClassSVM":
        return {"objective": float(recompute(model, data.X).dual.sum())}
    predictions = model.predict(data.X_test)
    if name.endswith("SVR"):
        return {"score": float(1 - np.mean((predictions - data.y_test) ** 2) / data.y_test.var())}
    return {"score": accuracy(predictions, data)}


def near_best(rivals: Row) -> str | None:
    """Name the fastest solver that ends near the best objective, or was cut off before any did."""
    timed = {label: record for label, record in rivals.items() if "fit" in record}
    best = min((record.get("objective", np.inf) for record in timed.values()), default=np.inf)
    good = [
        k
        for k, record in timed.items()
        if record.get("objective", best) <= best + NEAR_BEST * abs(best)
    ]
    return min(good, key=lambda label: timed[label]["fit"], default=None)


def shortfall(row: Row) -> str | None:
    """Say how our fit is worse than the best peer's; "" if it is not, None if that is unknown."""
    ours = row.get(OURS, {})
    if (above := excess(row, "objective", peers(row))) is not None:
        # An objective of 0, as when least squares interpolates, has only rounding to compare.
        worse = above > OBJECTIVE_TOLERANCE and abs(ours["objective"]) > 1e-12
        return f"objective {above:+.1e}" if worse else ""
    scores = [record["score"] for record in peers(row) if "score" in record]
    if not scores or "score" not in ours:
        return None
    behind = max(scores) - ours["score"]
    return f"score {-behind:+.3f}" if behind > SCORE_TOLERANCE else ""


def verdict(row: Row) -> str:
    fault = shortfall(row)
    return "–" if fault is None else f"**{fault}**" if fault else "no worse"

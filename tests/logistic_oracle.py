"""The objective and the optimality conditions of logistic regression, in NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import log_softmax, softmax


def class_scores(model, X):
    scores = X @ model.coef_.T + model.intercept_
    return np.hstack([0 * scores, scores]) if scores.shape[1] == 1 else scores


def objective(model, X, y, C=1.0, l1_ratio=0.0):
    loss = -log_softmax(class_scores(model, X), axis=1)[np.arange(len(y)), y].sum()
    W = model.coef_
    return C * loss + (1 - l1_ratio) / 2 * np.sum(W**2) + l1_ratio * np.abs(W).sum()


def residuals(model, X, y):
    errors = softmax(class_scores(model, X), axis=1) - np.eye(len(model.classes_))[y]
    return errors[:, -len(model.coef_) :]


def assert_optimal(model, X, y, atol):
    errors, W, ratio = residuals(model, X, y), model.coef_, model.l1_ratio
    slope = model.C * (X.T @ errors).T + (1 - ratio) * W
    assert_allclose((slope + ratio * np.sign(W))[W != 0], 0, atol=atol)
    assert np.all(np.abs(slope[W == 0]) <= ratio + atol)
    assert_allclose(errors.sum(axis=0) if model.fit_intercept else model.intercept_, 0, atol=atol)
    assert model.objective_ == pytest.approx([objective(model, X, y, model.C, ratio)], rel=1e-10)

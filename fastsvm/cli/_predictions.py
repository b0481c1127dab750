"""What a LIBSVM model says of some rows, as svm-predict has it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastsvm._common.arrays import Floats, Matrix, canonical
from fastsvm._solvers.calibration import couple, pair_probabilities
from fastsvm._solvers.kernel.expansion import Expansion
from fastsvm._solvers.kernel.one_vs_one import orientation
from fastsvm._solvers.kernel.uncertainty import normal_probability
from fastsvm.io._text.model_format import LibsvmModel
from fastsvm.io._text.names import REGRESSOR_TYPES


def prepared(model: LibsvmModel, X: Matrix) -> tuple[Expansion, Matrix]:
    """Return the model's expansion, and the rows in the form that it takes."""
    expansion = model.expansion()
    return expansion, canonical(X if expansion.function.compiled else X[:, expansion.support])


def predictions(
    model: LibsvmModel, X: Matrix, probability: bool, threads: int | None
) -> tuple[NDArray[Any], Floats | None]:
    """Return each row's prediction and, if asked for, its probabilities in the model's order."""
    (expansion, X), k = prepared(model, X), len(model.sizes)
    if model.svm_type in REGRESSOR_TYPES:
        return expansion.decisions(X, threads)[:, 0], None
    if model.labels is None:
        if not probability or model.marks is None:
            return 1 - 2 * expansion.winners(X, 1.0, threads), None
        decisions = expansion.decisions(X, threads)[:, 0]
        normal = normal_probability(decisions, model.marks)
        return np.where(decisions > 0, 1, -1), np.column_stack([normal, 1 - normal])
    if not probability or model.sigmoids is None:
        return model.labels[expansion.winners(X, orientation(k), threads)], None
    A, B = orientation(k) * model.sigmoids[0], model.sigmoids[1]
    table = expansion.summaries(X, lambda d: couple(pair_probabilities(d, A, B), k), threads)
    return model.labels[table.argmax(axis=1)], table

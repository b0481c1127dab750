"""The measurement of one kernel machine."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from data import Source, Split, size_in_bytes
from isolate import MB, Probe
from oracle import recompute
from threadpoolctl import threadpool_limits
from workload import OURS, Entry, Workload, accuracy, estimator, timed_fit

LIBRARIES = (OURS, "sklearnex", "sklearn")
TOL = 1e-3  # Every library's default.
MEMORY_ALLOWANCE_MB = 100


def note_memory_bound(model: Any, data: Split, probe: Probe) -> None:
    fitted = size_in_bytes(model.support_vectors_) + size_in_bytes(model.dual_coef_)
    copies = 2 * size_in_bytes(data.X)
    probe.note(bound_mb=model.cache_size + (copies + fitted) / MB + MEMORY_ALLOWANCE_MB)


def note_certificate(model: Any, data: Split, probe: Probe) -> None:
    # BLAS threads would still be spinning when the prediction is timed.
    with threadpool_limits(1, "blas"):
        truth = recompute(model, data.X, data.y)
    probe.note(gap=truth.gap.max(), objective=truth.dual.sum())


def note_sampled_gap(model: Any, data: Split, count: int, probe: Probe) -> None:
    """Note the gap among some rows. It can refute the model's own figure, but not prove it."""
    rows = np.random.default_rng(0).permutation(len(data.y))[:count]
    probe.note(gap=recompute(model, data.X, data.y, rows=rows).gap.max())


def note_prediction(model: Any, data: Split, probe: Probe) -> None:
    predictions = probe.time("predict", lambda: model.predict(data.X_test))
    if hasattr(model, "classes_"):
        probe.note(score=accuracy(predictions, data))
    elif type(model).__name__ == "OneClassSVM":
        probe.note(score=np.mean(predictions == 1))
    else:
        probe.note(score=1 - np.mean((predictions - data.y_test) ** 2) / data.y_test.var())


def _task(make: Callable[[], Any], data: Split, probe: Probe) -> None:
    model = timed_fit(make, data, probe)
    probe.note(support=len(model.support_))
    if not sp.issparse(data.X) and model.kernel != "linear":
        probe.note(floor_flops=2 * data.X.size * len(model.support_))
    note_memory_bound(model, data, probe)
    note_certificate(model, data, probe)
    note_prediction(model, data, probe)


def contest(
    name: str,
    prepare: Callable[[Source], Split],
    target: float | None = None,
    model: str = "SVC",
    slow: Sequence[str] = (),
    **arguments: Any,
) -> Workload:
    """Describe a workload in which each library fits and predicts with the same arguments."""
    entries = [
        Entry(lib, partial(_task, partial(estimator, lib, model, **arguments)), slow=lib in slow)
        for lib in LIBRARIES
        if (lib, model) != ("sklearnex", "OneClassSVM")  # It has no such estimator.
    ]
    return Workload(name, prepare, entries, target)

"""What a suite is made of: workloads, and the entries that compete in each."""

import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
import scipy.sparse as sp
from data import Source, Split, as_float64, stand_in
from isolate import Probe

OURS = "fastsvm"
# Each library's import name, and the distribution that provides it.
LIBRARIES = {
    OURS: "fastsvm",
    "sklearn": "scikit-learn",
    "sklearnex": "scikit-learn-intelex",
    "liblinear": "liblinear-official",
    "snapml": "snapml",
    "skglm": "skglm",
}
_PEER_MODULES = {
    "LogisticRegression": "linear_model",
    "LogisticRegressionCV": "linear_model",
    "RidgeClassifier": "linear_model",
    "LinearDiscriminantAnalysis": "discriminant_analysis",
    "QuadraticDiscriminantAnalysis": "discriminant_analysis",
}
_PEER_NAMES = {"LeastSquaresClassifier": "RidgeClassifier"}
WARM_UP_ROWS = 200

LDA, QDA = "LinearDiscriminantAnalysis", "QuadraticDiscriminantAnalysis"
KERNEL_MACHINES = ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM")
LINEAR_MODELS = ("LinearSVC", "LinearSVR", "LogisticRegression", "LeastSquaresClassifier")
# Every estimator that has a counterpart in scikit-learn.
ESTIMATORS = (*KERNEL_MACHINES, *LINEAR_MODELS, LDA, QDA)

Task = Callable[[Split, Probe], None]


@dataclass(frozen=True)
class Entry:
    """One measurement of a workload. It is stored under `label`, or else under `library`.

    A task that times several libraries in turn names the others in `beside`. It is then given
    `libraries`, those of them all that the run includes, and notes each through `Probe.of`.
    """

    library: str
    task: Task
    label: str | None = None
    slow: bool = False  # Takes many minutes, so it runs only on request.
    beside: Sequence[str] = ()


@dataclass(frozen=True)
class Workload:
    name: str
    prepare: Callable[[Source], Split]
    entries: Sequence[Entry]
    target: float | None = None
    cap: float | None = None  # Seconds for each timed call of every library, ours too.
    repeat_seconds: float = 1.0  # A call is repeated as often as fits in this time.
    as_given: bool = False  # The rows keep their dtype and order.

    def load(self, source: Source) -> Split:
        data = self.prepare(source)
        return data if self.as_given else as_float64(data)


def estimator(library: str, name: str, **arguments: Any) -> Any:
    name = name if library == OURS else _PEER_NAMES.get(name, name)
    module = library if library == OURS else f"{library}.{_PEER_MODULES.get(name, 'svm')}"
    return getattr(importlib.import_module(module), name)(**arguments)


def timed_fit(make: Callable[[], Any], data: Split, probe: Probe) -> Any:
    """Warm the library up on a small, easy problem in the same container, then time `fit`."""
    easy = stand_in("magic", WARM_UP_ROWS)
    easy = easy.map(sp.csr_matrix) if sp.issparse(data.X) else easy
    model = make()
    model.set_params(**{name: 1.0 for name in ("C", "gamma") if name in model.get_params()})
    model.fit(easy.X, easy.y)
    model.predict(easy.X_test)
    probe.note(rows=data.X.shape[0], features=data.X.shape[1])
    return probe.time("fit", lambda: make().fit(data.X, data.y))


def liblinear_fit(flags: str, data: Split, probe: Probe) -> SimpleNamespace:
    """Time LIBLINEAR's training with a bias, and return the model as scikit-learn lays it out."""
    from liblinear.liblinearutil import parameter, problem, train

    def converted(split: Split) -> problem:
        return problem(split.y.astype(np.float64), sp.csr_matrix(split.X), bias=1)

    options = parameter(f"{flags} -B 1 -q")
    train(converted(stand_in("magic", WARM_UP_ROWS)), options)
    rows = converted(data)
    model = probe.time("fit", lambda: train(rows, options))
    labels = np.array(model.get_labels())
    shape = (model.nr_feature + 1, 1 if len(labels) == 2 else len(labels))
    W, coef = np.ctypeslib.as_array(model.w, shape).T, np.zeros((shape[1], data.X.shape[1]))
    W = W[labels.argsort()] if len(labels) > 2 else W * np.sign(labels[0] - labels[1])
    coef[:, : model.nr_feature] = W[:, :-1]
    return SimpleNamespace(classes_=np.sort(labels), coef_=coef, intercept_=W[:, -1])


def accuracy(predictions: np.ndarray, data: Split) -> float:
    return float(np.mean(predictions == data.y_test))

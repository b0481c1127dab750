"""The contents of a LIBLINEAR model file, in the file's own order and signs."""

from dataclasses import dataclass
from typing import IO, Self

import numpy as np

from fastsvm._common.arrays import Floats, Indices
from fastsvm.io._files import File, reading_text, writing_text
from fastsvm.io._text.header import LIBLINEAR, Header, with_infinities
from fastsvm.io._text.rows import read_table, write_table


@dataclass(frozen=True)
class SolverType:
    """The objective that a name stands for. The primal and the dual route share their optimum."""

    number: int  # For the option -s.
    name: str
    loss: str  # As the estimators call it.
    l1: bool
    tolerance: float  # The default of the option -e.

    @property
    def regresses(self) -> bool:
        return self.loss.endswith("insensitive")

    @property
    def has_labels(self) -> bool:
        return not self.regresses and self.loss != "one_class"

    @property
    def dual(self) -> bool:
        return self.name.endswith("DUAL")

    def n_columns(self, n_classes: int) -> int:
        return 1 if n_classes == 2 and self.loss != "crammer_singer" else n_classes


SOLVER_TYPES = {
    solver.name: solver
    for solver in (
        SolverType(0, "L2R_LR", "logistic", False, 0.01),
        SolverType(1, "L2R_L2LOSS_SVC_DUAL", "squared_hinge", False, 0.1),
        SolverType(2, "L2R_L2LOSS_SVC", "squared_hinge", False, 0.01),
        SolverType(3, "L2R_L1LOSS_SVC_DUAL", "hinge", False, 0.1),
        SolverType(4, "MCSVM_CS", "crammer_singer", False, 0.1),
        SolverType(5, "L1R_L2LOSS_SVC", "squared_hinge", True, 0.01),
        SolverType(6, "L1R_LR", "logistic", True, 0.01),
        SolverType(7, "L2R_LR_DUAL", "logistic", False, 0.1),
        SolverType(11, "L2R_L2LOSS_SVR", "squared_epsilon_insensitive", False, 0.0001),
        SolverType(12, "L2R_L2LOSS_SVR_DUAL", "squared_epsilon_insensitive", False, 0.1),
        SolverType(13, "L2R_L1LOSS_SVR_DUAL", "epsilon_insensitive", False, 0.1),
        SolverType(21, "ONECLASS_SVM", "one_class", False, 0.01),
    )
}
ONE_CLASS = SOLVER_TYPES["ONECLASS_SVM"]


@dataclass(frozen=True)
class LiblinearModel:
    """A score is weights · [x, bias], less rho if there is one.

    Of two classes the first wins if the first score is positive. Of more, the earliest with the
    highest score wins. A one-class model gives +1 for a positive score, and else −1.
    """

    solver: SolverType
    labels: Indices | None
    weights: Floats  # A row for each feature from index 1 on, and last for the bias if it has one.
    bias: float  # Negative for none.
    rho: float | None = None  # Of a one-class model.

    @property
    def n_features(self) -> int:
        return len(self.weights) - (self.bias >= 0)

    @property
    def has_probabilities(self) -> bool:
        return self.solver.loss == "logistic"

    @property
    @np.errstate(over="ignore")
    def intercepts(self) -> Floats:
        sums = self.weights[-1] * self.bias if self.bias >= 0 else np.zeros(self.weights.shape[1])
        return sums if self.rho is None else sums - self.rho

    def write(self, path: File) -> None:
        lines = [f"solver_type {self.solver.name}"]
        if self.labels is None:
            lines += ["nr_class 2"]
        else:
            lines += [f"nr_class {len(self.labels)}", " ".join(["label", *map(str, self.labels)])]
        lines += [f"nr_feature {self.n_features}", f"bias {self.bias:.17g}"]
        if self.rho is not None:
            lines += [f"rho {with_infinities(np.array(self.rho)):.17g}"]
        with writing_text(path) as file:
            file.write("\n".join([*lines, "w", ""]).encode())
            write_table(file, self.weights)

    @classmethod
    def read(cls, path: File) -> Self:
        with reading_text(path) as file:
            return cls.parse(file, Header(file, path, LIBLINEAR))

    @classmethod
    def parse(cls, file: IO[str], header: Header) -> Self:
        """Parse a file. No count in it is trusted: each is compared with what the file holds."""
        solver = SOLVER_TYPES[header.word("solver_type", list(SOLVER_TYPES))]
        k = int(header.integers("nr_class", 1, *((1,) if solver.has_labels else (2, 2)))[0])
        labels = header.labels(k) if solver.has_labels else None
        rho = float(header.thresholds(1)[0]) if solver is ONE_CLASS else None
        n_features, bias = header.integers("nr_feature", 1, 0)[0], float(header.reals("bias", 1)[0])
        header.check_all_read(solver.name)
        weights, _ = read_table(file, header.path, solver.n_columns(k), header.lines)
        model = cls(solver, labels, weights, bias, rho)
        if model.n_features != n_features:
            counts = f"{n_features + (bias >= 0)} lines of weights, but the file has {len(weights)}"
            raise header.error("nr_feature", f"and bias ask for {counts}")
        if not np.isfinite(model.intercepts).all():
            raise header.error("bias", "times its weight overflows")
        return model


def winners(scores: Floats, labels: Indices) -> Indices:
    """Return each row's label, given its scores in the order of a file."""
    return labels[(scores[:, 0] <= 0).astype(int) if len(labels) == 2 else scores.argmax(axis=1)]

"""A LIBSVM model as its file has it, in order and signs, and as svm-predict applies it."""

from dataclasses import dataclass, replace
from typing import IO, Any, Self

import numpy as np
from numpy.typing import NDArray

from fastsvm._common.arrays import Floats, Indices, Matrix, canonical, dense
from fastsvm._core._fastsvm_text import LARGEST_INDEX
from fastsvm._solvers.calibration import couple, pair_probabilities
from fastsvm._solvers.kernel.expansion import Expansion
from fastsvm._solvers.kernel.functions import KERNELS, KernelFunction
from fastsvm._solvers.kernel.one_vs_one import orientation
from fastsvm._solvers.kernel.pairs import MOST_CLASSES, class_pairs
from fastsvm._solvers.kernel.uncertainty import N_MARKS, normal_probability
from fastsvm.io._files import File, reading_text, writing_text
from fastsvm.io._text.header import LIBSVM, Header, are_certain, with_infinities
from fastsvm.io._text.rows import Columns, read_rows, write_rows

# LIBSVM's machines and kernels, in the order of svm-train's numbers for them.
SVM_TYPES = ("c_svc", "nu_svc", "one_class", "epsilon_svr", "nu_svr")
CLASSIFIER_TYPES = SVM_TYPES[:2]
REGRESSOR_TYPES = SVM_TYPES[3:]
ESTIMATOR_NAMES = dict(zip(SVM_TYPES, ("SVC", "NuSVC", "OneClassSVM", "SVR", "NuSVR"), strict=True))
# Each with its name in the kernel table.
KERNEL_TYPES = {
    "linear": "linear",
    "polynomial": "poly",
    "rbf": "rbf",
    "sigmoid": "sigmoid",
    "precomputed": "precomputed",
}


@dataclass(frozen=True)
class LibsvmModel:
    """A decision is Σ coefficient · K(vector, x) − rho; positive for its pair's first class."""

    svm_type: str
    kernel_type: str
    arguments: dict[str, Any]  # The kernel's.
    vectors: Matrix  # For a precomputed kernel, one column of row numbers that count from 1.
    coefficients: Floats  # (classes − 1, vectors)
    rho: Floats
    sizes: Indices  # Vectors in each class; without classes, their total.
    labels: Indices | None = None
    sigmoids: Floats | None = None  # probA above probB.
    noise: float | None = None  # A regression's probA: the scale of its errors.
    marks: Floats | None = None  # A one-class model's prob_density_marks.

    @classmethod
    def of(cls, svm_type: str, expansion: Expansion) -> Self:
        """Take a fitted machine, whose classes keep their order and have no labels yet."""
        function, support, sizes, vectors, dual_coef, intercept, *_ = expansion
        if svm_type in CLASSIFIER_TYPES and len(sizes) == 1:  # One class makes no pair.
            dual_coef, intercept = dual_coef[:0], intercept[:0]
        names = {ours: name for name, ours in KERNEL_TYPES.items()}
        if function.name not in names:
            remedy = "fastsvm.io.save" if function.compiled else "pickle"
            raise ValueError(f"LIBSVM has no {function.name} kernel. Use {remedy} for this model.")
        arguments = {name: getattr(function, name) for name in function.kind.arguments}
        sign = orientation(len(sizes))
        vectors = vectors if function.compiled else support[:, None] + 1.0
        arrays = vectors, sign * dense(dual_coef), -sign * intercept, sizes
        return cls(svm_type, names[function.name], arguments, *arrays)

    @property
    def has_probabilities(self) -> bool:
        return any(part is not None for part in (self.sigmoids, self.noise, self.marks))

    def expansion(self) -> Expansion:
        """Undo `of`. A model of one class gets one decision, which is always positive."""
        function = KernelFunction(KERNEL_TYPES[self.kernel_type], **self.arguments)
        vectors, support = self.vectors, np.arange(self.vectors.shape[0], dtype=np.int32)
        if not function.compiled:
            vectors, support = np.empty((0, 0)), vectors[:, 0].astype(np.int32) - 1
        sign = orientation(len(self.sizes))
        sums = sign * self.coefficients, -sign * self.rho
        if not len(self.rho):
            sums = np.empty((1, 0)), np.ones(1)
        return Expansion(function, support, self.sizes, vectors, *sums).canonical()

    def decisions(self, X: Matrix, threads: int | None) -> Floats:
        """Return a column for each decision of the `expansion`."""
        expansion, X = self._prepared(X)
        return expansion.decisions(X, threads)

    def predict(
        self, X: Matrix, probability: bool, threads: int | None
    ) -> tuple[NDArray[Any], Floats | None]:
        """Return each row's prediction and, if asked for, its probabilities in the file's order."""
        (expansion, X), k = self._prepared(X), len(self.sizes)
        if self.svm_type in REGRESSOR_TYPES:
            return expansion.decisions(X, threads)[:, 0], None
        if self.labels is None:
            if not probability or self.marks is None:
                return 1 - 2 * expansion.winners(X, 1.0, threads), None
            decisions = expansion.decisions(X, threads)[:, 0]
            normal = normal_probability(decisions, self.marks)
            return np.where(decisions > 0, 1, -1), np.column_stack([normal, 1 - normal])
        if not probability or self.sigmoids is None:
            return self.labels[expansion.winners(X, orientation(k), threads)], None
        A, B = orientation(k) * self.sigmoids[0], self.sigmoids[1]
        table = expansion.summaries(X, lambda d: couple(pair_probabilities(d, A, B), k), threads)
        return self.labels[table.argmax(axis=1)], table

    def _prepared(self, X: Matrix) -> tuple[Expansion, Matrix]:
        expansion = self.expansion()
        return expansion, canonical(X if expansion.function.compiled else X[:, expansion.support])

    def reordered(self, order: Indices) -> Self:
        """Put class order[k] in place k, keeping each pair's vote. The inverse order undoes it."""
        assert self.labels is not None
        k = len(order)
        first, second = class_pairs(k)
        pair_of = np.zeros((k, k), np.int64)
        pair_of[first, second] = pair_of[second, first] = np.arange(len(first))
        pairs = pair_of[order[first], order[second]]
        signs = np.where(order[first] < order[second], 1.0, -1.0)

        places = np.repeat(np.argsort(order), self.sizes)
        rows = np.argsort(places, kind="stable")
        # Row r of the coefficients is against class r, or r + 1 from the vector's own class on.
        own, rival = places[rows], np.arange(k - 1)[:, None]
        rival = rival + (rival >= own)
        old_rows = order[rival] - (order[rival] > order[own])
        # A decision of exactly zero votes for the second class. So a reversed pair's threshold
        # drops to the next double, where "above" means what "at or above" did.
        rho = np.where(signs < 0, np.nextafter(-self.rho[pairs], -np.inf), self.rho[pairs])
        sigmoids = self.sigmoids
        return replace(
            self,
            vectors=self.vectors[rows],
            coefficients=self.coefficients[old_rows, rows] * signs[pair_of[own, rival]],
            rho=rho,
            sizes=self.sizes[order],
            labels=self.labels[order],
            sigmoids=None if sigmoids is None else sigmoids[:, pairs] * [abs(signs), signs],
        )

    def write(self, path: File, columns: Columns) -> None:
        classified = self.labels is not None
        rho = self.rho if self.svm_type in REGRESSOR_TYPES else with_infinities(self.rho)
        prob_a, prob_b = None if self.noise is None else np.array([self.noise]), None
        if self.sigmoids is not None:
            prob_a, prob_b = np.where(are_certain(self.rho), 0, self.sigmoids[0]), self.sigmoids[1]
        fields: dict[str, Any] = {name: [value] for name, value in self.arguments.items()}
        fields |= {"nr_class": [len(self.coefficients) + 1], "total_sv": [self.vectors.shape[0]]}
        fields |= {"rho": rho, "label": self.labels, "probA": prob_a, "probB": prob_b}
        fields |= {"prob_density_marks": self.marks, "nr_sv": self.sizes if classified else None}
        lines = [f"svm_type {self.svm_type}", f"kernel_type {self.kernel_type}"]
        lines += [
            " ".join([name, *(f"{value:.17g}" for value in values)])
            for name, values in fields.items()
            if values is not None
        ]
        with writing_text(path) as file:
            file.write("\n".join([*lines, "SV", ""]).encode())
            write_rows(file, self.vectors, self.coefficients.T, _columns(self.kernel_type, columns))

    @classmethod
    def read(cls, path: File, columns: Columns) -> Self:
        with reading_text(path) as file:
            return cls.parse(file, Header(file, path, LIBSVM), columns)

    @classmethod
    def parse(cls, file: IO[str], header: Header, columns: Columns) -> Self:
        """Parse a file. No count in it is trusted: each is compared with what the file holds."""
        svm_type = header.word("svm_type", SVM_TYPES)
        kernel_type = header.word("kernel_type", list(KERNEL_TYPES))
        kind = KERNELS[KERNEL_TYPES[kernel_type]]
        arguments = {name: _argument(header, name) for name in kind.arguments}
        classified = svm_type in CLASSIFIER_TYPES
        fewest, most = (1, MOST_CLASSES) if classified else (2, 2)
        k = int(header.integers("nr_class", 1, fewest, most)[0])
        sizes = total = header.integers("total_sv", 1, 0, LARGEST_INDEX if k > 1 else 0)
        regresses = svm_type in REGRESSOR_TYPES
        rho = header.reals("rho", 1) if regresses else header.thresholds(k * (k - 1) // 2)
        labels = sigmoids = noise = marks = None
        if classified:
            labels = header.labels(k)
            sizes = header.integers("nr_sv", k, 0)
            if sizes.sum() != total[0]:
                raise header.error("nr_sv", f"does not add up to total_sv, {total[0]}")
            if {"probA", "probB"} & header.fields.keys():
                sigmoids = np.array([header.reals(f"prob{c}", len(rho)) for c in "AB"])
                # svm-train cannot fit a certain pair's sigmoid, and leaves it flat, at probA 0.
                sigmoids[0, are_certain(rho)] = -1
        elif regresses and "probA" in header.fields:
            noise = float(header.reals("probA", 1)[0])
        elif svm_type == "one_class" and "prob_density_marks" in header.fields:
            marks = header.reals("prob_density_marks", N_MARKS)
            if np.any(marks[1:] < marks[:-1]):
                raise header.error("prob_density_marks", "must be in ascending order")
        header.check_all_read(svm_type, besides=("degree", "gamma", "coef0"))
        layout = _columns(kernel_type, columns)
        rows = read_rows(file, header.path, layout, max(k - 1, 1), header.lines)
        vectors, coefficients = rows.X, rows.targets
        if len(rows.query_rows):
            place = rows.query_rows[0] + 1
            raise ValueError(f"{header.path}: support vector {place} has a qid, as only data may.")
        if len(coefficients) != total[0]:
            raise header.error("total_sv", f"is {total[0]}, but the file has {len(coefficients)}")
        if kernel_type == "precomputed":
            vectors = vectors.toarray() if vectors.shape[1] == 1 else np.zeros((total[0], 1))
            if not are_row_numbers(vectors, LARGEST_INDEX):
                raise header.error("kernel_type", "needs support vectors of the form 0:row_number")
        expansion = vectors, coefficients.T[: k - 1], rho, sizes
        return cls(svm_type, kernel_type, arguments, *expansion, labels, sigmoids, noise, marks)


def are_row_numbers(values: Floats, count: int) -> bool:
    return bool(np.all((values >= 1) & (values <= count) & (values == np.floor(values))))


def _columns(kernel_type: str, columns: Columns) -> Columns:
    return Columns(0) if kernel_type == "precomputed" else columns


def _argument(header: Header, name: str) -> int | float:
    if name == "degree":
        return int(header.integers(name, 1, 0)[0])
    value = float(header.reals(name, 1)[0])
    if name == "gamma" and value < 0:
        raise header.error(name, f"must not be negative; got {value:g}")
    return value

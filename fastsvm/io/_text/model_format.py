"""The contents of a LIBSVM model file, in the file's own order and signs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import IO, Any, Self

import numpy as np

from fastsvm._common.arrays import Floats, Indices, Matrix
from fastsvm._core._fastsvm_text import LARGEST_INDEX
from fastsvm._solvers.kernel.functions import KERNELS
from fastsvm._solvers.kernel.pairs import MOST_CLASSES, class_pairs
from fastsvm.io._files import FilePath, reading_text, writing_text
from fastsvm.io._text.names import CLASSIFIER_TYPES, KERNEL_TYPES, SVM_TYPES
from fastsvm.io._text.rows import Columns, read_rows, write_rows

_KEYWORDS = {
    *("svm_type", "kernel_type", "degree", "gamma", "coef0", "nr_class", "total_sv", "rho"),
    *("label", "probA", "probB", "prob_density_marks", "nr_sv"),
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

    def write(self, path: FilePath, columns: Columns) -> None:
        classified = self.labels is not None
        prob_a, prob_b = (None, None) if self.sigmoids is None else self.sigmoids
        fields: dict[str, Any] = {name: [value] for name, value in self.arguments.items()}
        fields |= {"nr_class": [len(self.coefficients) + 1], "total_sv": [self.vectors.shape[0]]}
        fields |= {"rho": self.rho, "label": self.labels, "probA": prob_a, "probB": prob_b}
        fields |= {"nr_sv": self.sizes if classified else None}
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
    def read(cls, path: FilePath, columns: Columns) -> Self:
        """Parse a file. No count in it is trusted: each is compared with what the file holds."""
        with reading_text(path) as file:
            header = _Header(file, path)
            svm_type = header.word("svm_type", SVM_TYPES)
            kernel_type = header.word("kernel_type", list(KERNEL_TYPES))
            kind = KERNELS[KERNEL_TYPES[kernel_type]]
            arguments = {name: header.argument(name) for name in kind.arguments}
            classified = svm_type in CLASSIFIER_TYPES
            k = int(header.integers("nr_class", 1, 2, MOST_CLASSES if classified else 2)[0])
            sizes = total = header.integers("total_sv", 1, 0)
            rho = header.reals("rho", k * (k - 1) // 2)
            labels = sigmoids = None
            if classified:
                labels = header.integers("label", k, -LARGEST_INDEX - 1)
                sizes = header.integers("nr_sv", k, 0)
                if len(set(labels)) < k:
                    raise header.error("label", "repeats a label")
                if sizes.sum() != total[0]:
                    raise header.error("nr_sv", f"does not add up to total_sv, {total[0]}")
                if {"probA", "probB"} & header.fields.keys():
                    sigmoids = np.array([header.reals(f"prob{c}", len(rho)) for c in "AB"])
            layout = _columns(kernel_type, columns)
            vectors, coefficients = read_rows(file, path, layout, k - 1, header.lines)
        if len(coefficients) != total[0]:
            raise header.error("total_sv", f"is {total[0]}, but the file has {len(coefficients)}")
        if kernel_type == "precomputed":
            vectors = vectors.toarray() if vectors.shape[1] == 1 else np.zeros((total[0], 1))
            if not are_row_numbers(vectors, LARGEST_INDEX):
                raise header.error("kernel_type", "needs support vectors of the form 0:row_number")
        expansion = vectors, coefficients.T, rho, sizes
        return cls(svm_type, kernel_type, arguments, *expansion, labels, sigmoids)


def are_row_numbers(values: Floats, count: int) -> bool:
    return bool(np.all((values >= 1) & (values <= count) & (values == np.floor(values))))


def _columns(kernel_type: str, columns: Columns) -> Columns:
    return Columns(0) if kernel_type == "precomputed" else columns


class _Header:
    """The lines before "SV", each a keyword and its values."""

    def __init__(self, file: IO[str], path: FilePath) -> None:
        self.path, self.lines = path, 0
        self.fields: dict[str, tuple[int, list[str]]] = {}
        while line := file.readline():
            self.lines += 1
            name, *values = line.partition("#")[0].split() or [""]
            if name == "SV" and not values:
                return
            if name in self.fields or (name and name not in _KEYWORDS):
                fault = "is repeated" if name in self.fields else "is no keyword of a LIBSVM model"
                raise ValueError(f"{path}, line {self.lines}: {name[:40]!a} {fault}.")
            if name:
                self.fields[name] = self.lines, values
        raise ValueError(f"{path}: there is no line 'SV', so this is not a whole LIBSVM model.")

    def error(self, name: str, fault: str) -> ValueError:
        return ValueError(f"{self.path}, line {self.fields[name][0]}: {name} {fault}.")

    def _texts(self, name: str, count: int) -> list[str]:
        if name not in self.fields:
            raise ValueError(f"{self.path}: the model has no line {name!r}.")
        texts = self.fields[name][1]
        if len(texts) != count:
            raise self.error(name, f"has {len(texts)} values; expected {count}")
        return texts

    def word(self, name: str, allowed: Sequence[str]) -> str:
        (text,) = self._texts(name, 1)
        if text not in allowed:
            raise self.error(name, f"must be one of {', '.join(allowed)}; got {text[:40]!a}")
        return text

    def reals(self, name: str, count: int) -> Floats:
        texts = self._texts(name, count)
        for text in texts:
            try:
                finite = math.isfinite(float(text))
            except ValueError:
                finite = False
            if not finite:
                raise self.error(name, f"has {text[:40]!a}, which is not a finite number")
        return np.array(texts, dtype=np.float64)

    def integers(self, name: str, count: int, low: int, high: int = LARGEST_INDEX) -> Indices:
        values = self.reals(name, count)
        for value in values:
            if not (low <= value <= high and value.is_integer()):
                raise self.error(name, f"has {value:.17g}; expected an integer in [{low}, {high}]")
        return values.astype(np.int64)

    def argument(self, name: str) -> int | float:
        if name == "degree":
            return int(self.integers(name, 1, 0)[0])
        value = float(self.reals(name, 1)[0])
        if name == "gamma" and value < 0:
            raise self.error(name, f"must not be negative; got {value:g}")
        return value

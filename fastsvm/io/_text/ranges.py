"""svm-scale's range files, which say how to scale each feature and perhaps the label."""

from dataclasses import dataclass
from typing import IO, Self

import numpy as np

from fastsvm._common.arrays import Floats, Indices
from fastsvm._core._fastsvm_text import LARGEST_INDEX
from fastsvm.io._files import File, name_of, reading_text, writing_text
from fastsvm.io._text.rows import read_table


@dataclass(frozen=True)
class Scaling:
    """The linear maps that take each of `lows` to `lower`, and each of `highs` to `upper`."""

    lower: float
    upper: float
    lows: Floats
    highs: Floats

    @np.errstate(all="ignore")
    def __call__(self, values: Floats, which: Indices | slice = slice(None)) -> Floats:
        """Apply map which[i] to values[i]. The ends are exact, and an overflow is not finite."""
        low, high = self.lows[which], self.highs[which]
        scaled = self.lower + (self.upper - self.lower) * (values - low) / (high - low)
        scaled = np.where(values == low, self.lower, np.where(values == high, self.upper, scaled))
        return np.where(np.isfinite((self.upper - self.lower) * (high - low)), scaled, np.nan)


@dataclass(frozen=True)
class Ranges:
    indices: Indices  # Ascending: the features that vary. Any other is dropped.
    x: Scaling
    y: Scaling | None

    def write(self, path: File) -> None:
        x, y, lines = self.x, self.y, []
        if y is not None:
            lines += ["y", f"{y.lower:.17g} {y.upper:.17g}", f"{y.lows[0]:.17g} {y.highs[0]:.17g}"]
        lines += ["x", f"{x.lower:.17g} {x.upper:.17g}"]
        rows = zip(self.indices.tolist(), x.lows.tolist(), x.highs.tolist(), strict=True)
        lines += [f"{index} {low:.17g} {high:.17g}" for index, low, high in rows]
        with writing_text(path) as file:
            file.write("\n".join([*lines, ""]).encode())

    @classmethod
    def read(cls, path: File) -> Self:
        with reading_text(path) as file:
            head, y = _Head(file, name_of(path)), None
            if head.letter("x", "y") == "y":
                lower, upper = head.interval("limit")
                low, high = head.interval("label", strict=False)
                y = Scaling(lower, upper, np.array([low]), np.array([high]))
                head.letter("x")
            limits = head.interval("limit")
            table, lines = read_table(file, path, 3, head.lines)
        order = np.argsort(table[:, 0], kind="stable")
        (indices, lows, highs), lines = table[order].T, lines[order]
        faults = {
            f"the index must be an integer in [0, {LARGEST_INDEX}]": (
                indices != indices.round().clip(0, LARGEST_INDEX)
            ),
            "the index is repeated": indices == np.append(np.nan, indices[:-1]),
            "the smallest value is above the largest": lows > highs,
        }
        for fault, rows in faults.items():
            if rows.any():
                raise ValueError(f"{name_of(path)}, line {lines[rows].min()}: {fault}.")
        kept = lows < highs
        return cls(indices[kept].astype(np.int64), Scaling(*limits, lows[kept], highs[kept]), y)


class _Head:
    """The lines before the features' own."""

    def __init__(self, file: IO[str], path: str) -> None:
        self.file, self.path, self.lines = file, path, 0

    def _next(self) -> str:
        while line := self.file.readline():
            self.lines += 1
            if text := line.partition("#")[0].strip():
                return text
        raise ValueError(f"{self.path}: it ends too soon to be a whole range file.")

    def _error(self, expected: str, text: str) -> ValueError:
        return ValueError(
            f"{self.path}, line {self.lines}: a range file has {expected} here; got {text[:40]!a}."
        )

    def letter(self, *allowed: str) -> str:
        if (text := self._next()) not in allowed:
            raise self._error(" or ".join(map(repr, allowed)), text)
        return text

    def interval(self, noun: str, strict: bool = True) -> tuple[float, float]:
        text = self._next()
        try:
            low, high = map(float, text.split())
        except ValueError:
            low = high = np.nan
        if not -np.inf < low <= high < np.inf or (strict and low == high):
            raise self._error(f"a lower and an upper {noun}", text)
        return low, high

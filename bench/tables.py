"""Ratios of times, and Markdown tables of them."""

import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from isolate import Record
from workload import OURS, Workload

Row = dict[str, Record]  # One workload's records, by label.
Results = dict[str, Row]  # One suite's rows, by workload.

ABSENT = "–"


@dataclass(frozen=True)
class Ratio:
    """A peer's time over ours. If the peer was cut off, the true ratio is larger."""

    value: float
    lower_bound: bool = False

    def __str__(self) -> str:
        return f"{'> ' if self.lower_bound else ''}{self.value:.{2 if self.value < 10 else 1}f}×"


def finished(record: Record | None, stage: str) -> bool:
    return record is not None and stage in record and record.get("capped") != stage


def ratio(ours: Record | None, rivals: Iterable[Record | None], stage: str = "fit") -> Ratio | None:
    """Compare our time with that of the fastest rival that reached the stage."""
    timed = [r for r in rivals if r and stage in r and (finished(r, stage) or "error" not in r)]
    if not timed or not finished(ours, stage):
        return None
    fastest = min(timed, key=lambda record: record[stage])
    return Ratio(fastest[stage] / ours[stage], not finished(fastest, stage))


def peers(row: Row) -> list[Record]:
    return [record for label, record in row.items() if label != OURS]


def lead(row: Row, stage: str = "fit") -> Ratio | None:
    return ratio(row.get(OURS), peers(row), stage)


def against(result: Ratio | None, target: float | None) -> str:
    """Put a target beside its result, and say so if it is not met."""
    if target is None or result is None:
        return str(result or ABSENT) + ("" if target is None else f" ({target:g}×)")
    if result.value >= target:
        return f"{result} ({target:g}×)"
    return f"{result} ({target:g}×, **{'undecided' if result.lower_bound else 'missed'}**)"


def summary(name: str, ratios: Sequence[Ratio | None], mean: float | None, least: float | None):
    """Give the geometric mean and the smallest of the ratios that were measured."""
    known = [result for result in ratios if result is not None]
    if not known:
        return ""
    value = statistics.geometric_mean(result.value for result in known)
    overall = Ratio(value, any(result.lower_bound for result in known))
    smallest = min(known, key=lambda result: result.value)
    return (
        f"{name}, over {len(known)} workloads: geometric mean {against(overall, mean)}, "
        f"smallest {against(smallest, least)}."
    )


def seconds(record: Record | None, stage: str = "fit") -> str:
    if record is not None and finished(record, stage):
        return f"{record[stage]:.{'3g' if record[stage] < 100 else '0f'}}"
    if record is not None and "error" in record:
        return "failed"
    return f"> {record[stage]:g}" if record and stage in record else ABSENT


def microseconds(record: Record | None, stage: str) -> str:
    return f"{record[stage] * 1e6:,.1f}" if record and finished(record, stage) else ABSENT


def figure(record: Record | None, key: str, form: str = "") -> str:
    return ABSENT if record is None or record.get(key) is None else format(record[key], form)


def each(row: Row, labels: Sequence[str], key: str, form: str) -> str:
    return " / ".join(figure(row.get(label), key, form) for label in labels)


def at_most(value: float | None, limit: float, form: str) -> str:
    if value is None:
        return ABSENT
    return format(value, form) + ("" if value <= limit else " (**missed**)")


def excess(row: Row, key: str, rivals: Iterable[Record | None]) -> float | None:
    """Return how far our figure lies above the rivals' lowest, relative to it."""
    values = [record[key] for record in rivals if record and key in record]
    if not values or key not in row.get(OURS, {}):
        return None
    return (row[OURS][key] - min(values)) / (abs(min(values)) or 1.0)


def measured(workloads: Sequence[Workload], results: Results) -> Iterator[tuple[Workload, Row]]:
    return ((each, results[each.name]) for each in workloads if each.name in results)


def markdown(rows: Iterable[dict[str, Any]]) -> str:
    """Lay out rows that map each column's heading to its cell."""
    rows = list(rows)
    if not rows:
        return ""
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)

"""Data that no constant was tuned on. The aim is to lose nowhere."""

from isolate import Record
from kernel_table import tables
from kernel_task import contest
from tables import Results, lead, summary

TITLE = "Held-out data"

WORKLOADS = [
    contest("w8a", lambda get: get("w8a"), 1, C=10),
    contest("usps", lambda get: get("usps"), 1, C=10),
    contest("casp", lambda get: get("casp").std().std_target(), 1, "SVR"),
    contest("sector", lambda get: get("sector").first(None, 1000), 1, C=10),
]


def report(results: Results, machine: Record) -> list[str]:
    speed, *quality = tables(WORKLOADS, results, machine)
    fit = summary("Fit", [lead(row) for row in results.values()], None, 1)
    predict = summary("Predict", [lead(row, "predict") for row in results.values()], None, 1)
    return [speed, fit, predict, *quality]

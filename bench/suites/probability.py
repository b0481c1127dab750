"""What `probability=True` costs, and how good its probabilities are."""

from functools import partial

from data import Split
from isolate import Probe, Record
from sklearn.metrics import log_loss
from tables import Results, at_most, each, excess, markdown, measured, ratio, seconds
from workload import OURS, Entry, Workload, estimator, timed_fit

TITLE = "Probabilities"
PLAIN = "fastsvm plain"
LOG_LOSS_TOLERANCE = 0.02


def _task(library: str, probability: bool, data: Split, probe: Probe) -> None:
    arguments = {"C": 32, "gamma": 2, "probability": probability, "random_state": 0}
    model = timed_fit(partial(estimator, library, "SVC", **arguments), data, probe)
    if probability:
        probe.note(log_loss=log_loss(data.y_test, model.predict_proba(data.X_test)))


ENTRIES = [
    Entry(OURS, partial(_task, OURS, False), PLAIN),
    Entry(OURS, partial(_task, OURS, True)),
    Entry("sklearn", partial(_task, "sklearn", True)),
]
WORKLOADS = [Workload("ijcnn1", lambda get: get("ijcnn1"), ENTRIES, 3.5, repeat_seconds=3)]


def report(results: Results, machine: Record) -> list[str]:
    rows = []
    for workload, row in measured(WORKLOADS, results):
        cost = ratio(row.get(PLAIN), [row.get(OURS)])
        loss = excess(row, "log_loss", [row.get("sklearn")])
        rows.append(
            {
                "workload": workload.name,
                "plain fit": seconds(row.get(PLAIN)),
                "with probabilities": seconds(row.get(OURS)),
                f"cost (at most {workload.target}×)": at_most(
                    cost and cost.value, workload.target, ".2f"
                ),
                "sklearn with probabilities": seconds(row.get("sklearn")),
                "test log loss, fastsvm / sklearn": each(row, [OURS, "sklearn"], "log_loss", ".5f"),
                "above sklearn's (at most 2%)": at_most(loss, LOG_LOSS_TOLERANCE, "+.2%"),
            }
        )
    return [markdown(rows)]

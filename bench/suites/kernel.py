"""The main table: fit and batch prediction of the kernel machines."""

from data import Source, Split
from isolate import Record
from kernel_table import tables
from kernel_task import contest
from tables import Results, lead, summary

TITLE = "Kernel machines"


def covtype(source: Source, train: int | None = None, test: int | None = None) -> Split:
    return source("covtype").first(train, test).std().binary(lambda y: y == 2)


def covtype_100k(source: Source) -> Split:
    return covtype(source, 100_000, 20_000)


def pixels(split: Split) -> Split:
    return split.map(lambda X: X / 255)


def shirts(source: Source) -> Split:
    return pixels(source("fashion").classes(0, 6))


def _news20_binary(source: Source) -> Split:
    return source("news20").first(None, 2000).binary(lambda y: y < 10)


SLOW = ["sklearn"]
TABLE = [
    contest("a9a", lambda get: get("a9a").dense(), 4),
    contest("ijcnn1", lambda get: get("ijcnn1"), 10, C=32, gamma=2),
    contest("cod-rna", lambda get: get("cod-rna").std(), 5),
    contest("magic", lambda get: get("magic").std(), 6, C=100),
    contest("shirts", shirts, 3, C=10),
    contest("letter", lambda get: get("letter").std(), 8, C=10),
    contest("fashion-20k", lambda get: pixels(get("fashion").first(20_000, 2000)), 5, C=10),
    contest("svmguide1", lambda get: get("svmguide1").std(), 6, C=2),
    contest("covtype-100k", covtype_100k, 10, slow=SLOW, C=10),
    contest("cadata", lambda get: get("cadata").std().std_target(), 5, "SVR", C=10),
    contest("a9a-csr", lambda get: get("a9a"), 4, slow=SLOW),
    contest("news20-binary", _news20_binary, 4, C=10, gamma=1),
    contest("a9a-linear", lambda get: get("a9a").dense(), 15, slow=SLOW, kernel="linear"),
]
# These have targets of their own, and stay out of the means.
OTHER_FORMS = [
    contest("magic-nu", lambda get: get("magic").std(), 3, "NuSVC", nu=0.35),
    contest("magic-one-class", lambda get: get("magic").std(), 3, "OneClassSVM", nu=0.2),
]
WORKLOADS = TABLE + OTHER_FORMS


def report(results: Results, machine: Record) -> list[str]:
    speed, *quality = tables(WORKLOADS, results, machine)
    rows = [results[workload.name] for workload in TABLE if workload.name in results]
    fit = summary("Fit", [lead(row) for row in rows], 6, 2.5)
    predict = summary("Predict", [lead(row, "predict") for row in rows], 2.5, 1.5)
    return [speed, fit, predict, *quality]

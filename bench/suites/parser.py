"""Reading a LIBSVM text file, beside scikit-learn's loader."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from data import Split
from isolate import MB, Probe, Record
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from tables import Results, against, each, figure, lead, markdown, measured, seconds
from workload import OURS, Entry, Workload

TITLE = "LIBSVM text files"
LIBRARIES = (OURS, "sklearn")


def _task(library: str, data: Split, probe: Probe) -> None:
    if library == OURS:
        from fastsvm.io import read_libsvm as read
    else:
        read = load_svmlight_file
    X = sp.csr_matrix(data.X)
    load = partial(read, n_features=X.shape[1], zero_based=False)
    with tempfile.TemporaryDirectory() as folder:
        small, whole = (str(Path(folder, name)) for name in ("small", "whole"))
        dump_svmlight_file(X[:10], data.y[:10], small, zero_based=False)
        dump_svmlight_file(X, data.y, whole, zero_based=False)
        load(small)
        read_X, read_y = probe.time("read", lambda: load(whole))
        probe.note(file_mb=Path(whole).stat().st_size / MB)
    # The file holds 16 digits of each value.
    close = abs(read_X - X).max() <= 1e-15 * abs(X).max() and np.array_equal(read_y, data.y)
    probe.note(right=bool(close))


ENTRIES = [Entry(library, partial(_task, library)) for library in LIBRARIES]
WORKLOADS = [
    Workload(name, lambda get, name=name: get(name), ENTRIES, 5)
    for name in ("a9a", "ijcnn1", "news20")
]


def report(results: Results, machine: Record) -> list[str]:
    table = markdown(
        {"workload": workload.name, "file MB": figure(row.get(OURS), "file_mb", ".1f")}
        | {library: seconds(row.get(library), "read") for library in LIBRARIES}
        | {
            "ratio": against(lead(row, "read"), workload.target),
            "values right": each(row, LIBRARIES, "right", ""),
        }
        for workload, row in measured(WORKLOADS, results)
    )
    return [table]

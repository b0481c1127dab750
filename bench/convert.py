"""Turn LIBSVM text files into the NAME.npz file that the benchmarks read."""

import argparse
from pathlib import Path

import numpy as np
from sklearn.datasets import load_svmlight_files

TRAINING_SHARE = 0.8


def convert(output: Path, files: list[str], dense: bool, features: int | None) -> None:
    X, y, *test = load_svmlight_files(files, n_features=features, zero_based=False)
    if not test:
        order = np.random.default_rng(0).permutation(len(y))
        train, rest = np.split(order, [int(TRAINING_SHARE * len(y))])
        X, y, test = X[train], y[train], (X[rest], y[rest])
    arrays = {"y_train": y, "y_test": test[1]}
    for key, rows in {"X_train": X, "X_test": test[0]}.items():
        if dense:
            arrays[key] = rows.toarray()
        else:
            parts = ("data", "indices", "indptr", "shape")
            arrays |= {f"{key}_{part}": getattr(rows, part) for part in parts}
    np.savez_compressed(output, **arrays)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="FOLDER/NAME.npz")
    parser.add_argument("train", help="the training file; .gz and .bz2 are read too")
    parser.add_argument("test", nargs="?", help="the test file; without one, an 80/20 split")
    parser.add_argument("--dense", action="store_true", help="store arrays, not CSR matrices")
    parser.add_argument("--features", type=int, help="default: the largest index in the files")
    options = parser.parse_args()
    files = [options.train] + ([options.test] if options.test else [])
    convert(options.output, files, options.dense, options.features)

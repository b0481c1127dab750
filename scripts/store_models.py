"""Store a small model of every kind in the current format, for tests/io/test_stored_models.py."""

import argparse
import pickle
import sys
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from fastsvm._state import FORMAT_VERSION
from fastsvm.io import save

TESTS = Path(__file__).resolve().parents[1] / "tests"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--replace", action="store_true", help="rewrite existing files: only before their release"
    )
    replace = parser.parse_args().replace
    folder = TESTS / "io" / "stored" / f"format-{FORMAT_VERSION}"
    sys.path.insert(0, str(TESTS))
    from fitted_models import CASES, fit_case, outputs

    missing = [name for name in CASES if replace or not (folder / f"{name}.npz").exists()]
    fitted = {name: fit_case(name) for name in missing}
    folder.mkdir(parents=True, exist_ok=True)
    for name, (model, X) in fitted.items():
        save(model, folder / f"{name}.fastsvm")
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(model, protocol=4))
        answers = {
            method: np.array(values.tolist()) for method, values in outputs(model, X).items()
        }
        rows = X.toarray() if sp.issparse(X) else np.asarray(X)
        np.savez_compressed(folder / f"{name}.npz", X=rows, **answers)
    print(f"Stored {len(fitted)} models in {folder}.")


if __name__ == "__main__":
    main()

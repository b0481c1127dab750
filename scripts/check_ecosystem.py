"""Use converted and patched models in other packages. Run it once for each scikit-learn release.

It needs: skops mlflow-skinny pandas eli5 m2cgen nilearn skl2onnx onnxruntime. Each use is first
tried on scikit-learn's own model, and one that fails there too is not held against fastsvm.
"""

import os
import sys
import tempfile
import warnings
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path
from typing import Any

import numpy as np
import sklearn
from sklearn.svm import SVC

import fastsvm

y = np.arange(60) % 2
X = np.random.default_rng(0).normal(size=(60, 8)) + y[:, None]


def skops_round_trip(model: Any) -> None:
    from skops.io import dumps, loads

    assert (loads(dumps(model)).predict(X) == model.predict(X)).all()


def mlflow_round_trip(model: Any) -> None:
    import mlflow.sklearn

    mlflow.sklearn.save_model(model, "model", pip_requirements=[])
    assert (mlflow.sklearn.load_model("model").predict(X) == model.predict(X)).all()


def mlflow_autolog(model: Any) -> None:
    import mlflow.sklearn

    mlflow.set_tracking_uri(Path("runs").resolve().as_uri())
    mlflow.set_experiment("check")
    mlflow.sklearn.autolog(log_models=False, log_datasets=False, silent=True)
    try:
        model.fit(X, y)
    finally:
        mlflow.sklearn.autolog(disable=True)
    assert mlflow.last_active_run().data.params["kernel"] == "linear"


def eli5_weights(model: Any) -> None:
    import eli5

    assert eli5.explain_weights(model).targets


def m2cgen_code(model: Any) -> None:
    import m2cgen

    names: dict[str, Any] = {}
    exec(m2cgen.export_to_python(model), names)
    assert np.isclose(names["score"](X[0]), model.decision_function(X[:1])[0])


def nilearn_decoder(model: Any) -> None:
    from nibabel import Nifti1Image
    from nilearn.decoding import Decoder

    mask = Nifti1Image(np.ones((2, 2, 2), np.int8), np.eye(4))
    images = Nifti1Image(X.T.reshape(2, 2, 2, -1), np.eye(4))
    decoder = Decoder(model, mask, cv=2, param_grid={"C": [1.0]}, screening_percentile=100)
    assert np.mean(decoder.fit(images, y).predict(images) == y) > 0.8


def skl2onnx_graph(model: Any) -> None:
    from onnxruntime import InferenceSession
    from skl2onnx import to_onnx

    rows = X.astype(np.float32)
    session = InferenceSession(to_onnx(model, rows).SerializeToString())
    assert (session.run(None, {"X": rows})[0] == model.predict(X)).all()


USES = [
    skops_round_trip,
    mlflow_round_trip,
    eli5_weights,
    m2cgen_code,
    nilearn_decoder,
    skl2onnx_graph,
    mlflow_autolog,
]


def outcome(use: Callable[[Any], None], model: Any) -> str:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        try:
            use(model)
        except Exception as error:
            return f"{error!r:.160}"
    return "ok"


def main() -> int:
    os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", MLFLOW_ALLOW_FILE_STORE="true")
    warnings.simplefilter("ignore")
    failed = False
    print("scikit-learn", sklearn.__version__)
    for use in USES:
        if (stock := outcome(use, SVC(kernel="linear").fit(X, y))) != "ok":
            print(f"{use.__name__}: fails without fastsvm: {stock}")
            continue
        converted = outcome(use, fastsvm.to_sklearn(fastsvm.SVC(kernel="linear").fit(X, y)))
        with fastsvm.patch_sklearn():
            model = SVC(kernel="linear").fit(X, y)
            patched = outcome(use, model)
            assert model.converged_
        print(f"{use.__name__}: converted {converted}, patched {patched}", flush=True)
        failed |= {converted, patched} != {"ok"}
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

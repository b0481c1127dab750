"""What `to_onnx` adds to skl2onnx for the steps of a pipeline that are scikit-learn's."""

import sys
from typing import Any

import numpy as np
from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType, guess_proto_type
from skl2onnx.operator_converters.imputer_op import convert_sklearn_imputer
from sklearn.base import is_classifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.multiclass import OneVsRestClassifier

from fastsvm.io._onnx.graph import DOUBLE, Graph

# scikit-learn's default token, for onnxruntime, whose \w knows only ASCII.
_WORD = r"[\pL\pN_]{2,}"


def options(steps: list[Any], ours: bool) -> dict[int, dict[str, Any]]:
    """Return skl2onnx's options for the steps. `ours` says whether the last is fastsvm's."""
    chosen: dict[int, dict[str, Any]] = {}
    first, last = steps[0], steps[-1]
    if isinstance(first, CountVectorizer):
        # The default, American English, is often not installed on Linux; Windows lacks C.UTF-8.
        chosen[id(first)] = {"locale": "C.UTF-8"} if sys.platform == "linux" else {}
        if first.analyzer == "word" and first.token_pattern == CountVectorizer().token_pattern:
            chosen[id(first)]["tokenexp"] = _WORD
    if is_classifier(last) and not ours:
        chosen[id(last)] = {"zipmap": False}
        if isinstance(last, OneVsRestClassifier) and not hasattr(last, "predict_proba"):
            chosen[id(last)]["raw_scores"] = True
    return chosen


def _impute(scope: Any, operator: Any, container: Any) -> None:
    """Fill in missing cells by plain operators, since ONNX's Imputer lacks float64."""
    model, (rows, *others) = operator.raw_operator, operator.inputs
    if model.add_indicator:
        raise ValueError("add_indicator=True has no converter.")
    if others or not isinstance(rows.type, DoubleTensorType | FloatTensorType):
        convert_sklearn_imputer(scope, operator, container)
        return
    graph = Graph(scope.get_unique_variable_name)
    x, element = graph.op("Cast", rows.onnx_name, to=DOUBLE), guess_proto_type(rows.type)
    mark, fill = float(model.missing_values), model.statistics_.astype(float)
    missing = graph.op("IsNaN", x) if np.isnan(mark) else graph.op("Equal", x, mark)
    kept = np.flatnonzero(~np.isnan(fill))
    filled = graph.columns(graph.op("Where", missing, fill, x), kept)
    graph.nodes.append(("Cast", [filled], operator.outputs[0].onnx_name, {"to": element}))
    graph.add_to(container)


CONVERTERS = {SimpleImputer: _impute}

"""A whole model's graph, with every module of converters entered in the list."""

from typing import Any

from fastsvm.io._onnx import (  # noqa: F401
    categories,
    classical,
    composites,
    ensembles,
    estimators,
    multiclass,
    numeric,
    text,
    trees,
)
from fastsvm.io._onnx.graph import STRING
from fastsvm.io._onnx.proved import predict, transform
from fastsvm.io._onnx.signature import Signature


def build(model: Any, signature: Signature, shapes: list[tuple[int, ...]]) -> Any:
    """Return the ONNX model, given the shapes of its methods' results for one row."""
    if hasattr(model, "predict"):
        signature.give_prediction(predict(model, signature.rows), shapes)
    else:
        rows = transform(model, signature.rows)
        if not rows.blocks:
            raise ValueError(f"model must give at least one column; {model!r} keeps none.")
        if all(block.text for block in rows.blocks):
            signature.give("variable", rows.texts(), shapes[0], STRING)
        else:
            signature.give("variable", rows.numbers(), shapes[0])
    return signature.to_model(type(model).__name__)

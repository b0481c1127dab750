"""A small builder of ONNX graphs in float64, and the products that all models need."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from onnx import TensorProto, helper, numpy_helper

DOUBLE = TensorProto.DOUBLE
# The first opset whose ScatterElements can add.
OLDEST_OPSET = 16
# A sparse matrix is made dense, for a faster product, if that takes no more entries than this...
_DENSE_ENTRIES = 1 << 22
# ...or if at least this share of them is stored, where the sparse form is no smaller.
_DENSE_SHARE = 1 / 3


class Graph:
    """Collects nodes and constants. A string is a tensor's name; any other input is a constant."""

    def __init__(self, unique_name: Callable[[str], str]) -> None:
        self._unique_name = unique_name
        self.nodes: list[tuple[str, list[str], str, dict[str, Any]]] = []
        self.constants: list[TensorProto] = []

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node, and return the name of its output."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = self._unique_name(kind.lower())
        self.nodes.append((kind, names, output, attributes))
        return output

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        if array.dtype.kind == "U":  # skl2onnx's initializers would lose the strings.
            return self.op("Constant", value=numpy_helper.from_array(array.astype(object)))
        array = array.astype(np.float64 if array.dtype.kind == "f" else np.int64)
        self.constants.append(numpy_helper.from_array(array, self._unique_name("constant")))
        return self.constants[-1].name

    def columns(self, x: str, indices: Any) -> str:
        return self.op("Gather", x, np.asarray(indices, np.int64), axis=1)

    def sum(self, x: str, axis: int = 1, keep: bool = True) -> str:
        return self.op("ReduceSum", x, [axis], keepdims=int(keep))

    def squares(self, x: str) -> str:
        return self.sum(self.op("Mul", x, x))

    def normalised(self, x: str) -> str:
        return self.op("Div", x, self.sum(x))

    def argmax(self, x: str) -> str:
        return self.op("ArgMax", x, axis=1, keepdims=0)

    def indicator(self, condition: str) -> str:
        """Turn a column of booleans into a flat tensor of 0 and 1."""
        return self.op("Cast", self.op("Reshape", condition, [-1]), to=TensorProto.INT64)

    def map_rows(self, x: str, function: Callable[["Graph", str], str]) -> str:
        """Stack `function(row)`, one row at a time so that its temporaries stay small."""
        inner, row = Graph(self._unique_name), self._unique_name("row")
        result = function(inner, row)
        nodes = [helper.make_node(kind, of, [out], **rest) for kind, of, out, rest in inner.nodes]
        ins, outs = [[helper.make_tensor_value_info(n, DOUBLE, [None])] for n in (row, result)]
        body = helper.make_graph(nodes, self._unique_name("body"), ins, outs, inner.constants)
        return self.op("Scan", x, body=body, num_scan_inputs=1)

    def sum_over_entries(self, x: str, matrix: Any, term: Callable[["Graph", str], str]) -> str:
        """For each row of `x` and of a CSR matrix, add up `term` of x's values at its entries."""
        owners = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))

        def one_row(graph: Graph, row: str) -> str:
            terms = term(graph, graph.op("Gather", row, matrix.indices))
            zeros = np.zeros(matrix.shape[0])
            return graph.op("ScatterElements", zeros, owners, terms, reduction="add")

        return self.map_rows(x, one_row)

    def products(self, x: str, matrix: Any) -> str:
        """Return ``x @ matrix.T`` for a dense or CSR matrix."""
        matrix = compact_form(matrix)
        if sp.issparse(matrix):
            return self.sum_over_entries(x, matrix, lambda g, at: g.op("Mul", at, matrix.data))
        return self.op("MatMul", x, np.atleast_2d(matrix).T)

    def add_to(self, container: Any) -> None:
        """Hand the nodes and constants to skl2onnx."""
        for tensor in self.constants:
            container.add_initializer(tensor.name, tensor.data_type, list(tensor.dims), tensor)
        for kind, inputs, output, attributes in self.nodes:
            version = container.target_opset
            container.add_node(kind, inputs, output, name=output, op_version=version, **attributes)


def compact_form(matrix: Any) -> Any:
    """Return a matrix as an array, unless it is large and sparse."""
    if not sp.issparse(matrix):
        return matrix
    entries = matrix.shape[0] * matrix.shape[1]
    dense = entries <= _DENSE_ENTRIES or matrix.nnz >= _DENSE_SHARE * entries
    return matrix.toarray() if dense else matrix

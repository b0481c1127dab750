"""A small builder of ONNX graphs in float64, and the operations that many steps need."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
from onnx import TensorProto, helper, numpy_helper

DOUBLE, INT64, STRING = TensorProto.DOUBLE, TensorProto.INT64, TensorProto.STRING
DOMAINS = {"LabelEncoder": "ai.onnx.ml", "Tokenizer": "com.microsoft"}
# The first opset whose ScatterElements can add.
OLDEST_OPSET = 16
# A sparse matrix is made dense, for a faster product, if that takes no more entries than this...
_DENSE_ENTRIES = 1 << 22
# ...or if at least this share of them is stored, where the sparse form is no smaller.
_DENSE_SHARE = 1 / 3


class Graph:
    """Collects nodes and constants. A string is a tensor's name; any other input is a constant."""

    def __init__(self, unique_name: Callable[[str], str]) -> None:
        self.unique_name = unique_name
        self.nodes: list[tuple[str, list[str], str, dict[str, Any]]] = []
        self.constants: list[TensorProto] = []
        self.operators: set[str] = set()  # Those of the subgraphs too.
        self.widest = 1  # The most columns that a step hands on.

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node, and return the name of its output."""
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        output = self.unique_name(kind.lower())
        self.nodes.append((kind, names, output, attributes))
        self.operators.add(kind)
        return output

    def constant(self, value: Any) -> str:
        array = np.asarray(value)
        if array.dtype.kind in "UO":  # skl2onnx's initializers would lose the strings.
            return self.op("Constant", value=numpy_helper.from_array(array.astype(object)))
        if array.dtype.kind != "b":
            array = array.astype(np.float64 if array.dtype.kind == "f" else np.int64)
        self.constants.append(numpy_helper.from_array(array, self.unique_name("constant")))
        return self.constants[-1].name

    def columns(self, x: str, indices: Any) -> str:
        return self.op("Gather", x, np.asarray(indices, np.int64), axis=1)

    def stack(self, blocks: Sequence[str]) -> str:
        """Put matrices side by side."""
        return self.op("Concat", *blocks, axis=1) if len(blocks) > 1 else blocks[0]

    def slice(self, x: str, start: int, stop: int = 1 << 62, step: int = 1) -> str:
        return self.op("Slice", x, [start], [stop], [0], [step])

    def fill(self, like: str, value: float) -> str:
        """Return a column of one value, with as many rows as `like`."""
        shape = self.op("Concat", self.op("Shape", like, end=1), [1], axis=0)
        return self.op("Expand", float(value), shape)

    def number(self, x: str) -> str:
        return self.op("Cast", x, to=DOUBLE)

    def rounded(self, x: str, dtype: Any) -> str:
        """Round as storing in `dtype` would. After +, −, × or ÷ that is float32's own result."""
        return self.number(self.op("Cast", x, to=TensorProto.FLOAT)) if dtype == np.float32 else x

    def clip(self, x: str, low: float, high: float) -> str:
        """Leave NaN as it is, which Min and Max do not promise."""
        x = self.op("Where", self.op("Less", x, float(low)), float(low), x)
        return self.op("Where", self.op("Greater", x, float(high)), float(high), x)

    def sigmoid(self, x: str) -> str:
        """Keep the digits of a tiny result, which onnxruntime's Sigmoid rounds to zero."""
        return self.op("Reciprocal", self.op("Add", self.op("Exp", self.op("Neg", x)), 1.0))

    def add_all(self, terms: Sequence[str]) -> str:
        """Add in the given order, as scikit-learn does, so that ties fall the same way."""
        total = terms[0]
        for term in terms[1:]:
            total = self.op("Add", total, term)
        return total

    def mean(self, terms: Sequence[str], weights: Any = None) -> str:
        if weights is None:
            return self.op("Div", self.add_all(terms), float(len(terms)))
        terms = [self.op("Mul", x, float(w)) for x, w in zip(terms, weights, strict=True)]
        return self.op("Div", self.add_all(terms), float(np.sum(weights)))

    def place(self, x: str, positions: Any, width: int) -> str:
        """Move the columns of `x` to these positions among `width` columns of zeros."""
        sources = np.full(width, len(positions))
        sources[positions] = np.arange(len(positions))
        return self.columns(self.stack([x, self.fill(x, 0)]), sources)

    def find(self, texts: str, keys: Sequence[str]) -> str:
        """Return the position of each text among `keys`, or their number if it is absent."""
        if not keys:
            return self.op("Expand", 0, self.op("Shape", texts))
        positions = list(range(len(keys)))
        return self.op(
            "LabelEncoder",
            texts,
            keys_strings=keys,
            values_int64s=positions,
            default_int64=len(keys),
        )

    def search(self, x: str, edges: Sequence[Any]) -> str:
        """Count, by bisection, how many of its column's sorted `edges` each value has reached."""
        size = 1 << max(1, *map(len, edges)).bit_length()
        flat, starts = _joined(edges, size)
        table, position = self.constant(flat), self.constant(starts)
        while size > 1:
            size //= 2
            edge = self.op("Gather", table, self.op("Add", position, size - 1))
            reached = self.op("Cast", self.op("LessOrEqual", edge, x), to=INT64)
            position = self.op("Add", position, self.op("Mul", reached, size))
        return self.op("Sub", position, starts)

    def interpolate(self, x: str, knots: Any, values: Any) -> str:
        """Apply `numpy.interp` to each column, with that column's knots and values."""
        lefts, levels, slopes = [], [], []
        for at, value in zip(knots, values, strict=True):
            at, value = np.asarray(at, float), np.asarray(value, float)
            runs = np.diff(at)
            lefts.append(np.r_[at[0], at])
            levels.append(np.r_[value[0], value])
            slopes.append(np.r_[0, np.diff(value) / np.where(runs > 0, runs, np.inf), 0])
        size = max(map(len, lefts))
        piece = self.op("Add", self.search(x, knots), size * np.arange(len(knots)))
        left, level, slope = (
            self.op("Gather", _joined(table, size)[0], piece) for table in (lefts, levels, slopes)
        )
        return self.op("Add", self.op("Mul", slope, self.op("Sub", x, left)), level)

    def sum(self, x: str, axis: int = 1, keep: bool = True) -> str:
        return self.op("ReduceSum", x, [axis], keepdims=int(keep))

    def squares(self, x: str) -> str:
        return self.sum(self.op("Mul", x, x))

    def normalised(self, x: str) -> str:
        return self.op("Div", x, self.sum(x))

    def shares(self, x: str, k: int) -> str:
        """Make each row of k columns sum to one. A row of zeros is shared evenly."""
        return self.op("Where", self.op("Equal", self.sum(x), 0.0), 1 / k, self.normalised(x))

    def argmax(self, x: str) -> str:
        return self.op("ArgMax", x, axis=1, keepdims=0)

    def indicator(self, condition: str) -> str:
        """Turn a column of booleans into a flat tensor of 0 and 1."""
        return self.op("Cast", self.op("Reshape", condition, [-1]), to=INT64)

    def body(self, function: Callable[..., Any], inputs: list[Any], outputs: list[Any]) -> Any:
        """Return the subgraph of `function(graph, *inputs)`, given each tensor's type and shape."""
        inner, names = Graph(self.unique_name), [self.unique_name("input") for _ in inputs]
        results = function(inner, *names)
        self.operators |= inner.operators
        return inner.to_proto(
            self.unique_name("body"), _described(names, inputs), _described(results, outputs)
        )

    def map_rows(self, x: str, function: Callable[["Graph", str], str], kind: int = DOUBLE) -> str:
        """Stack `function(row)`, one row at a time so that its temporaries stay small."""
        body = self.body(lambda g, row: [function(g, row)], [(kind, [None])], [(DOUBLE, [None])])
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

    def _prune(self, outputs: list[str]) -> None:
        """Drop the nodes and constants that these outputs do not need."""
        needed = set(outputs)
        for _, inputs, output, _ in reversed(self.nodes):
            if output in needed:
                needed.update(inputs)
        self.nodes = [node for node in self.nodes if node[2] in needed]
        self.constants = [tensor for tensor in self.constants if tensor.name in needed]

    def to_proto(self, name: str, inputs: list[Any], outputs: list[Any]) -> Any:
        self._prune([output.name for output in outputs])
        nodes = [
            helper.make_node(kind, of, [out], out, domain=DOMAINS.get(kind), **attributes)
            for kind, of, out, attributes in self.nodes
        ]
        return helper.make_graph(nodes, name, inputs, outputs, self.constants)

    def add_to(self, container: Any, outputs: list[str]) -> None:
        """Hand the nodes and constants to skl2onnx."""
        self._prune(outputs)
        for tensor in self.constants:
            container.add_initializer(tensor.name, tensor.data_type, list(tensor.dims), tensor)
        for kind, inputs, output, attributes in self.nodes:
            version = container.target_opset
            container.add_node(kind, inputs, output, name=output, op_version=version, **attributes)


def _described(names: list[str], forms: list[Any]) -> list[Any]:
    pairs = zip(names, forms, strict=True)
    return [helper.make_tensor_value_info(name, *form) for name, form in pairs]


def _joined(rows: Sequence[Any], size: int) -> tuple[Any, Any]:
    """Return the rows end to end, each padded with NaN to `size`, and where each starts."""
    table = np.full((len(rows), size), np.nan)
    for padded, row in zip(table, rows, strict=True):
        padded[: len(row)] = row
    return table.ravel(), size * np.arange(len(rows))


def compact_form(matrix: Any) -> Any:
    """Return a matrix as an array, unless it is large and sparse."""
    if not sp.issparse(matrix):
        return matrix
    entries = matrix.shape[0] * matrix.shape[1]
    dense = entries <= _DENSE_ENTRIES or matrix.nnz >= _DENSE_SHARE * entries
    return matrix.toarray() if dense else matrix

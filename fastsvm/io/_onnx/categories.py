"""Imputers and encoders, whose columns may hold numbers or strings.

ONNX's strings cannot be missing. onnxruntime turns NaN and None into "nan" and "None" as they are
fed, so those texts stand for them here.
"""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, TargetEncoder

from fastsvm.io._onnx.graph import Graph
from fastsvm.io._onnx.proved import TRANSFORMERS, proved
from fastsvm.io._onnx.table import Block, Table, runs

_MARKS = Real, str, None
_GROUPING = "categories min_frequency max_categories"
_TYPES = np.float32, np.int64, np.int32, int, float


def _is_nan(value: Any) -> bool:
    return isinstance(value, Real) and value != value


def _missing(graph: Graph, rows: Table, mark: Any) -> str:
    """Return booleans that tell which cells hold the mark."""
    masks = []
    for block in rows.blocks:
        if block.text and (_is_nan(mark) or not isinstance(mark, Real)):
            masks.append(graph.op("Equal", graph.find(block.tensor, [str(mark)]), 0))
        elif mark is None or _is_nan(mark):
            masks.append(graph.op("IsNaN", block.tensor))
        elif isinstance(mark, str):
            masks.append(graph.op("Expand", False, graph.op("Shape", block.tensor)))
        else:
            x = rows._replace(blocks=[block]).exact_numbers()
            held = np.asarray(mark, np.result_type(rows.dtype, mark))
            masks.append(graph.op("Equal", x, held))
    return graph.stack(masks)


@proved(
    TRANSFORMERS,
    MissingIndicator,
    free="features sparse error_on_new",
    missing_values=_MARKS,
    exact=True,
)
def _indicate(graph: Graph, step: Any, rows: Table) -> str:
    return graph.columns(graph.number(_missing(graph, rows, step.missing_values)), step.features_)


@proved(
    TRANSFORMERS,
    SimpleImputer,
    free="strategy fill_value copy add_indicator keep_empty_features",
    missing_values=_MARKS,
)
def _impute(graph: Graph, step: Any, rows: Table) -> list[Block]:
    fills, blocks = step.statistics_, []
    kept = np.flatnonzero([step.keep_empty_features or not _is_nan(fill) for fill in fills])
    is_text = np.array([isinstance(fill, str) for fill in fills[kept]])
    missing = _missing(graph, rows, step.missing_values)
    for run in runs(is_text):
        columns, text = kept[run], bool(is_text[run[0]])
        part = rows._replace(blocks=list(rows.blocks_at(columns)))
        x = part.texts() if text else part.numbers()
        fill = fills[columns] if text else _numeric_fills(step, rows, columns)
        filled = graph.op("Where", graph.columns(missing, columns), fill, x)
        blocks.append(Block(filled, len(columns), text, part.exact))
    if step.add_indicator and len(step.indicator_.features_):
        blocks.append(
            Block(_indicate(graph, step.indicator_, rows), len(step.indicator_.features_))
        )
    return blocks


def _numeric_fills(step: Any, rows: Table, columns: Any) -> Any:
    """Return the statistics, rounded to the training rows' type and then to the sample's."""
    trained = getattr(step, "_fill_dtype", np.float64)
    return step.statistics_[columns].astype(trained).astype(rows.dtype)


def _category(graph: Graph, rows: Table, column: int, categories: Any) -> str:
    """Return a column's positions among the categories, or their number for an unknown value."""
    (block,) = rows.blocks_at(np.array([column]))
    part, listed = rows._replace(blocks=[block]), categories.tolist()
    has_numbers = any(isinstance(value, Real) and not _is_nan(value) for value in listed)
    is_text = any(isinstance(value, str) for value in listed) or (block.text and not has_numbers)
    if categories.dtype.kind not in "biufUO" or any(
        isinstance(value, int) and abs(value) >= 2**53 for value in listed
    ):
        raise ValueError(
            f"the categories of column {column}, of type {categories.dtype}, do not fit in "
            "float64. Make them strings."
        )
    values = [str(value) for value in listed] if is_text else categories.astype(float)
    if len(set(map(str, values))) < len(values):
        raise ValueError(
            f"column {column} has categories that a graph cannot tell apart, such as None and "
            "'None'. Rename or impute one of them."
        )
    if is_text:
        return graph.op("Reshape", graph.find(part.texts(), values), [-1])
    x = part.exact_numbers()
    absent = graph.op("And", graph.op("IsNaN", x), np.isnan(values))
    matches = graph.number(graph.op("Or", graph.op("Equal", x, values), absent))
    return graph.argmax(graph.stack([matches, graph.fill(x, 0.5)]))


def _look_up(graph: Graph, table: Any, positions: str) -> str:
    """Gather from the table. One that has no row for unknown values makes the runtime raise."""
    result = graph.unique_name("unknown_category_is_an_error")
    graph.nodes.append(("Gather", [graph.constant(table), positions], result, {}))
    return result


def _groups(step: Any, column: int) -> tuple[Any, int | None]:
    """Return each category's group, and that of the infrequent ones, which comes last."""
    categories = step.categories_[column]
    infrequent = getattr(step, "infrequent_categories_", [None] * len(step.categories_))[column]
    if infrequent is None:
        return np.arange(len(categories)), None
    names = set(map(repr, infrequent))  # NaN equals nothing, but its name does.
    rare = np.array([repr(value) in names for value in categories])
    last = int(np.count_nonzero(~rare))
    return np.where(rare, last, np.cumsum(~rare) - 1), last


@proved(
    TRANSFORMERS,
    OneHotEncoder,
    free=f"{_GROUPING} drop sparse_output feature_name_combiner",
    handle_unknown=("ignore", "infrequent_if_exist", "warn"),
    dtype=_TYPES,
    exact=True,
)
def _one_hot(graph: Graph, step: Any, rows: Table) -> str:
    blocks = []
    for column, categories in enumerate(step.categories_):
        groups, rare = _groups(step, column)
        if step.handle_unknown == "warn" and rare is not None:
            raise ValueError(
                "handle_unknown='warn' puts unknown values among the infrequent ones only in some "
                "releases of scikit-learn. Use 'infrequent_if_exist' or 'ignore'."
            )
        shown = np.unique(groups)
        if step.drop_idx_ is not None and step.drop_idx_[column] is not None:
            shown = shown[shown != groups[step.drop_idx_[column]]]
        if step.handle_unknown != "error":
            groups = np.r_[groups, -1 if rare is None or step.handle_unknown == "ignore" else rare]
        if len(shown):
            group = _look_up(graph, groups[:, None], _category(graph, rows, column, categories))
            blocks.append(graph.op("Equal", group, shown))
    return graph.number(graph.stack(blocks))


@proved(
    TRANSFORMERS,
    OrdinalEncoder,
    free=f"{_GROUPING} unknown_value encoded_missing_value",
    handle_unknown=("use_encoded_value",),
    dtype=_TYPES,
    exact=True,
)
def _ordinal(graph: Graph, step: Any, rows: Table) -> str:
    blocks = []
    for column, categories in enumerate(step.categories_):
        codes = _groups(step, column)[0].astype(float)
        if _is_nan(categories[-1]):
            # NaN is no group, so that of the infrequent categories moves up.
            codes -= codes > codes[-1]
            codes[-1] = step.encoded_missing_value
        if step.handle_unknown != "error":
            codes = np.r_[codes, step.unknown_value]
        codes = codes.astype(step.dtype)[:, None].astype(float)
        blocks.append(_look_up(graph, codes, _category(graph, rows, column, categories)))
    return graph.stack(blocks)


@proved(
    TRANSFORMERS,
    TargetEncoder,
    free="categories target_type smooth cv shuffle random_state",
    exact=True,
)
def _target(graph: Graph, step: Any, rows: Table) -> str:
    means, blocks = np.atleast_1d(step.target_mean_), []
    for column, categories in enumerate(step.categories_):
        encodings = step.encodings_[column * len(means) : (column + 1) * len(means)]
        table = np.vstack([np.column_stack(encodings), means])
        blocks.append(graph.op("Gather", table, _category(graph, rows, column, categories)))
    return graph.stack(blocks)

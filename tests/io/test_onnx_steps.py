"""Every class, argument and choice in the list of exported steps, judged on hard new rows.

The cases are made from the list, so one that gains an entry without a value here fails.
"""

import re
from pathlib import Path

import numpy as np
import onnx_rows as rows
import pytest
import scipy.sparse as sp
from onnx_arguments import BASE, BESIDE, MIXABLE, VALUES, entry
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler
from sklearn.utils import get_tags
from support import SEED
from threadpoolctl import threadpool_limits

from fastsvm.interop._namesakes import defaults
from fastsvm.io._onnx import build  # noqa: F401
from fastsvm.io._onnx.numeric import SKLEARN_VERSION
from fastsvm.io._onnx.proved import PREDICTORS, TRANSFORMERS, Rule, is_choice

pytestmark = pytest.mark.filterwarnings("ignore")

LISTED = {
    f"{kind.__module__.partition('.')[0]}-{kind.__name__}-{role}": (kind, rule, role == "transform")
    for role, rules in (("transform", TRANSFORMERS), ("predict", PREDICTORS))
    for kind, rule in rules.items()
}
# How many mixable arguments one case tries.
MIX = 8
# Arguments whose effect depends on the type of the rows or the number of classes.
BY_FORM = {"method", "missing_values", "handle_unknown", "output_distribution", "loss"}


def values_of(kind, rule, name):
    """Return the values to try for an argument, and whether others may share its case."""
    default, choices = defaults(kind)[name], rule.choices.get(name, ())
    values = entry(VALUES, kind, name, [])
    if choices:
        plain = [choice for choice in choices if name == "dtype" or not isinstance(choice, type)]
        values = [default, *plain, *values]
        assert all(any(is_choice(value, choice) for value in values) for choice in choices)
    elif not values and isinstance(default, bool):
        return [not default], True
    elif not values and name in MIXABLE:
        return [MIXABLE[name]], True
    return values, False


def variations(kind, rule):
    """Return sets of arguments that together try all that a rule allows."""
    known, alone, mixable = defaults(kind), [], []
    for name in sorted(known.keys() & (rule.free | rule.choices.keys())):
        values, mixes = values_of(kind, rule, name)
        assert any(repr(value) != repr(known[name]) for value in values), f"{name} is not tried"
        beside = entry(BESIDE, kind, name, {})
        beside = {key: value for key, value in beside.items() if key in known}
        if mixes and not beside:
            mixable.append((name, values[0]))
        else:
            alone += [beside | {name: value} for value in values]
    n_cases = -(-len(mixable) // MIX)
    return alone + [dict(mixable[start::n_cases]) for start in range(n_cases)]


def inputs(step, rng):
    """Return the forms of rows that the step takes, the most telling first."""
    name = type(step).__name__
    if "Vectorizer" in name:
        return [rows.texts(rng)]
    if name == "ColumnTransformer":
        return [rows.frames(rng)]
    if "Encoder" in name:
        return category_inputs(step, rng)
    if hasattr(step, "missing_values"):
        return missing_inputs(step, rng)
    if getattr(step, "binarize", 0) is None:
        return [rows.counts(rng).map(np.sign)]
    if name in ("TfidfTransformer", "MultinomialNB", "ComplementNB", "BernoulliNB"):
        return [rows.counts(rng), rows.counts(rng).map(sp.csr_matrix)]
    if name == "KernelCenterer":
        plain = rows.numbers(rng)
        return [plain.map(lambda X: X @ plain.train.T)]
    if getattr(step, "method", None) == "box-cox":
        return [rows.positive(rng)]
    return numeric_inputs(step, rng)


def category_inputs(step, rng):
    def draw(values, unseen=("RED", "red ", "grun", "?")):
        raises = getattr(step, "handle_unknown", None) == "error"
        return rows.categories(rng, values, () if raises else unseen)

    yield draw(rows.COLOURS).map(lambda X: X.astype(str))
    yield draw(["red", np.nan, "tan", None, "", "grün"])
    yield draw([*rows.COLOURS, np.nan])
    codes = draw([2, 0.1, np.nan, -1, 7, 1e9], unseen=(3, 0.5))
    yield codes.map(lambda X: X.astype(float))
    yield codes.map(lambda X: X.astype(np.float32))


def missing_inputs(step, rng):
    mark = step.missing_values
    if isinstance(mark, int | float):
        holed = rows.with_holes(rng, rows.numbers(rng), mark)
        holed.train[:, 0] = mark
        yield holed
        yield holed.map(lambda X: X.astype(np.float32))
    if getattr(step, "strategy", "most_frequent") == "most_frequent" and mark not in (-1, 0.1):
        yield rows.with_holes(rng, rows.categories(rng), mark)


def numeric_inputs(step, rng):
    plain, takes = rows.numbers(rng), get_tags(step).input_tags
    if not re.search("Scaler|Power|Quantile|Bin|Tree|Forest|Variance", type(step).__name__):
        plain = plain.map(lambda X: (X - [0, 200, 0, 0, 0]) / [1, 30, 1, 2, 2])
    yield plain
    yield plain.map(lambda X: X.astype(np.float32))
    if takes.allow_nan and not any(name.startswith("estimator") for name in defaults(type(step))):
        yield rows.with_holes(rng, plain)
    if takes.sparse and type(step).__name__ not in ("QuantileTransformer", "FunctionTransformer"):
        yield rows.counts(rng).map(sp.csr_matrix)


def targets(step):
    name = type(step).__name__
    if name == "MultiOutputRegressor":
        return ["many values"]
    if name == "MultiOutputClassifier":
        return ["many labels", "tags"]
    if name == "OneVsRestClassifier":
        return ["three classes", "two classes", "tags"]
    if is_regressor(step) or getattr(step, "target_type", None) == "continuous":
        return ["values", "many values"] if get_tags(step).target_tags.multi_output else ["values"]
    if "Threshold" in name or getattr(step, "solver", None) == "liblinear":
        return ["two classes"]
    if name == "MLPClassifier" and step.early_stopping:  # In 1.6 that fails on labels of text.
        return ["two classes"]
    if name == "NeighborhoodComponentsAnalysis":  # So does this in 1.10.
        return ["two classes"]
    if is_classifier(step) or name == "TargetEncoder":
        return ["three classes", "two classes"]
    return ["three classes"]


def make(kind, arguments):
    missing = object()
    base = {name: entry(BASE, kind, name, missing) for name in defaults(kind)}
    arguments = {name: value for name, value in base.items() if value is not missing} | arguments
    if arguments.get("handle_unknown") == "error":
        arguments.pop("unknown_value", None)
    if arguments.get("handle_unknown") == "warn":
        del arguments["min_frequency"]
    if kind is SimpleImputer and not isinstance(arguments.get("missing_values", 0), int | float):
        arguments["strategy"] = "most_frequent"
    return kind(**arguments)


def fit(step, as_transformer, X, y):
    model = clone(step)
    if isinstance(step, FrozenEstimator):
        inner = MaxAbsScaler() if as_transformer else clone(step.estimator)
        model = FrozenEstimator(inner.fit(X, y))
    elif getattr(step, "prefit", False):
        model.estimator.fit(X, y)
    return (make_pipeline(model, "passthrough") if as_transformer else model).fit(X.copy(), y)


def cases(step, every_form):
    """Pair forms of rows with kinds of target: only the first of both, or else each in turn."""
    (first, *forms), (target, *kinds) = inputs(step, np.random.default_rng(SEED)), targets(step)
    others = [(first, kind) for kind in kinds] + [(form, target) for form in forms]
    return [(first, target), *(others if every_form else [])]


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    with threadpool_limits(1):
        yield


@pytest.mark.parametrize("name", LISTED)
def test_a_listed_step_agrees_on_new_rows(name, tmp_path, monkeypatch, stand_in):
    monkeypatch.chdir(tmp_path)
    kind, rule, as_transformer = LISTED[name]
    for arguments in [{}, *variations(kind, rule)]:
        if arguments.get("method") == "temperature" and SKLEARN_VERSION < (1, 8):
            continue
        step = make(kind, arguments)
        every_form = not arguments or not arguments.keys().isdisjoint(BY_FORM)
        for form, target in cases(step, every_form):
            try:
                model = fit(step, as_transformer, form.train, form.target(target))
                rows.assert_exports(model, form.train, form.new)
            except Exception as error:
                error.add_note(f"{name} with {arguments}, for {target}")
                raise


def test_an_argument_that_is_listed_but_not_tried_fails():
    class Step:
        def __init__(self, untried=0.5):
            pass

    with pytest.raises(AssertionError, match="untried is not tried"):
        variations(Step, Rule(None, frozenset({"untried"}), {}))


def test_the_guide_names_every_listed_step_and_no_other():
    guide = (Path(__file__).parents[2] / "docs" / "deployment.md").read_text(encoding="utf-8")
    table = guide.partition("| kind | steps |")[2].partition("\n\n")[0]
    theirs = {kind.__name__ for name, (kind, *_) in LISTED.items() if name.startswith("sklearn")}
    assert set(re.findall(r"`([A-Z]\w+)`", table)) == theirs

"""The metrics against scikit-learn's on seeded random labels, and the printed report."""

import itertools
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics as peer
from sklearn.exceptions import UndefinedMetricWarning

from fastsvm import metrics

SCORES = ["precision_score", "recall_score", "f1_score"]
ECHO = SimpleNamespace(predict=lambda X: X)


def random_case(seed, k):
    """Return few enough labels that classes go missing, with one of three kinds of weights."""
    rng = np.random.default_rng(seed)
    names = [np.arange(9), np.array(list("abcdefghi"))][seed % 2]
    n = rng.integers(2, 15)
    weights = [None, rng.integers(1, 4, n), rng.random(n)][seed % 3]
    return *names[rng.integers(0, k, (2, n))], weights, names


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("name", SCORES)
def test_scores_equal_scikit_learns(seed, name):
    actual, predicted, weights, names = random_case(seed, 5)
    common = {"sample_weight": weights, "zero_division": [0, 1, np.nan, 0][seed // 3]}
    for average, labels in itertools.product(
        [None, "micro", "macro", "weighted"], [None, names[[3, 8, 0]]]
    ):
        found, expected = (
            getattr(module, name)(actual, predicted, average=average, labels=labels, **common)
            for module in (metrics, peer)
        )
        assert_allclose(found, expected)
    actual, predicted, _, _ = random_case(seed, 2 if seed else 1)
    found, expected = (
        getattr(module, name)(actual, predicted, pos_label=names.tolist()[1], **common)
        for module in (metrics, peer)
    )
    assert type(found) is float
    assert_allclose(found, expected)


@pytest.mark.parametrize("seed", range(12))
def test_confusion_and_accuracy_equal_scikit_learns(seed):
    actual, predicted, weights, names = random_case(seed, 5)
    for normalize, labels in itertools.product([None, "true", "pred", "all"], [None, names[:0:-1]]):
        arguments = {"labels": labels, "sample_weight": weights, "normalize": normalize}
        found = metrics.confusion_matrix(actual, predicted, **arguments)
        expected = peer.confusion_matrix(actual, predicted, **arguments)
        assert_allclose(found, expected)
        assert found.dtype == expected.dtype
    for normalize in (True, False):
        arguments = {"sample_weight": weights, "normalize": normalize}
        found = metrics.accuracy_score(actual, predicted, **arguments)
        assert found == pytest.approx(peer.accuracy_score(actual, predicted, **arguments))


@pytest.mark.parametrize(
    "actual",
    [
        [True, False, True],
        [1.0, 0.0, 1.0],
        [[1], [0], [1]],
        pd.Series([1, 0, 1], dtype="category"),
        pd.Series([1, 0, 1], dtype="Int64"),
        pl.Series([1, 0, 1]),
        np.array([1, 0, 1], dtype=object),
    ],
)
def test_any_container_of_labels_will_do(actual):
    assert_array_equal(metrics.confusion_matrix(actual, [1, 0, 0]), [[1, 0], [1, 1]])
    assert metrics.recall_score(actual, [1, 0, 0]) == 0.5


def test_very_many_classes_need_no_dense_matrix():
    labels = np.arange(300_000)
    assert metrics.accuracy_score(labels, labels // 2 * 2) == 0.5


def test_an_undefined_score_warns_at_the_callers_line():
    with pytest.warns(UndefinedMetricWarning, match="no predicted samples") as caught:
        assert metrics.precision_score([0, 1], [0, 0]) == 0
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("actual", "predicted", "arguments", "message"),
    [
        ([0, 1], [0], {}, "2 in y_true and 1 in y_pred"),
        ([], [], {}, "non-empty"),
        ([[0, 1], [1, 0]], [0, 1], {}, r"shape \(2, 2\)"),
        ([0, 1], [0.2, 0.9], {}, "y_pred must hold labels.* 0.2"),
        ([0, np.nan], [0, 1], {}, "y_true must hold labels.* nan"),
        (["a", None], ["a", "b"], {}, "NoneType, str"),
        ([0, 1], ["0", "1"], {}, "Mix of label input types"),
        ([0, 1, 2], [0, 1, 2], {}, "multiclass but average='binary'"),
        (["a", "b"], ["a", "b"], {}, "pos_label=1 is not a valid label"),
        ([0, 1], [0, 1], {"average": "samples"}, "'average' parameter"),
        ([0, 1], [0, 1], {"zero_division": 2}, "'zero_division' parameter"),
        ([0, 1], [0, 1], {"sample_weight": [1, -1]}, "negative"),
    ],
)
def test_bad_input_is_named(actual, predicted, arguments, message):
    with pytest.raises(ValueError, match=message):
        metrics.f1_score(actual, predicted, **arguments)


def test_the_report_holds_every_metric():
    actual, predicted, weights, _ = random_case(5, 4)
    report = metrics.evaluate(ECHO, predicted, actual, sample_weight=weights)
    expected = peer.precision_recall_fscore_support(
        actual, predicted, sample_weight=weights, zero_division=0
    )
    assert_allclose([report.precision, report.recall, report.f1, report.support], expected)
    assert_allclose(
        report.confusion, peer.confusion_matrix(actual, predicted, sample_weight=weights)
    )
    assert_array_equal(report.labels, np.union1d(actual, predicted))
    assert report.accuracy == pytest.approx(np.average(actual == predicted, weights=weights))


def test_the_report_prints_actual_rows_and_predicted_columns():
    report = metrics.evaluate(ECHO, ["cat", "dog", "dog", "dog"], ["cat", "cat", "cat", "dog"])
    assert str(report).splitlines() == [
        "        predicted",
        "actual  cat  dog  |  precision  recall     f1  support",
        "cat       1    2  |      1.000   0.333  0.500        3",
        "dog       0    1  |      0.333   1.000  0.500        1",
        "accuracy 0.5000",
    ]


@pytest.mark.parametrize("name", ["precision_score", "recall_score", "f1_score"])
def test_a_score_documents_its_arguments(name):
    assert "\nzero_division : " in getattr(metrics, name).__doc__


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("average", ["macro", "micro", "weighted", "samples", None])
def test_scores_of_several_labels_a_row_are_scikit_learns(seed, average):
    rng = np.random.default_rng(seed)
    actual, predicted = rng.random((2, 9, 4)) < 0.3
    form = [np.asarray, sp.csr_matrix][seed % 2]
    weights = [None, rng.integers(1, 4, 9), rng.random(9)][seed % 3]
    for name, fallback, labels in itertools.product(SCORES, [0, 1, np.nan], [None, [3, 0]]):
        options = {
            "average": average,
            "sample_weight": weights,
            "zero_division": fallback,
            "labels": labels,
        }
        expected = getattr(peer, name)(actual, predicted, **options)
        assert_allclose(getattr(metrics, name)(form(actual), predicted, **options), expected)
    expected = peer.accuracy_score(actual, predicted, sample_weight=weights)
    assert metrics.accuracy_score(actual, form(predicted), sample_weight=weights) == pytest.approx(
        expected
    )


@pytest.mark.parametrize(
    ("predicted", "options", "message"),
    [
        (np.eye(2), {}, "multilabel-indicator but average='binary'"),
        ([0, 1], {"average": None}, "must both have one label a row"),
        (np.eye(2), {"average": None, "labels": [2]}, "labels must be columns"),
    ],
)
def test_what_indicators_cannot_mean_is_refused(predicted, options, message):
    with pytest.raises(ValueError, match=message):
        metrics.f1_score(np.eye(2), predicted, **options)


def test_a_notebook_gets_a_table_with_the_labels_as_text():
    labels = ["<b>&", "<b>&", "ok"]
    table = ElementTree.fromstring(metrics.evaluate(ECHO, labels[::-1], labels)._repr_html_())
    rows = [[cell.text for cell in row] for row in table.iter("tr")]
    assert rows[1][:4] == ["actual", "<b>&", "ok", "precision"]
    assert rows[2] == ["<b>&", "1", "1", "0.500", "0.500", "0.500", "2"]
    assert table.find("caption").text == "accuracy 0.3333"

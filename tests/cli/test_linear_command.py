import re
from pathlib import Path

import numpy as np
import pytest
from libsvm_tools import liblinear_predict, read_output, run_tool, svm_predict
from numpy.testing import assert_allclose, assert_array_equal
from support import blobs, run_python

from fastsvm.io import read_libsvm, read_libsvm_model, write_libsvm

SOLVERS = [0, 1, 2, 3, 4, 5, 6, 7, 11, 12, 13]
MODEL, THEIRS, OUTPUT = map(Path, ["model", "theirs", "output"])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files([5, -1, 2])


def write_files(labels, density=1.0):
    """The test file has a row without entries, and a column that training never saw."""
    X, codes = blobs(200, k=len(labels), d=6, sep=0.8)
    X *= np.random.default_rng(0).random(X.shape) < density
    X[:, 2], X[-1], y = 0, 0, np.take(labels, codes)
    write_libsvm(X[:120, :5], y[:120], "data")
    write_libsvm(X[120:], y[120:], "test")


def parts(path):
    head, weights = path.read_text().split("\nw\n")
    return head, np.loadtxt(weights.splitlines(), ndmin=2)


def figure(text):
    return float(re.search(r"= ([\d.e+-]+)", text)[1])


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    ("labels", "density", "flags"),
    [
        ([-1, 1], 1, ""),
        ([2, 7], 0.5, "-B 3 -c 0.3 -w7 4 -p 0.5"),
        ([5, -1, 2], 0.5, "-B 0"),
        ([5, -1, 2], 1, "-B 0.5 -c 0.2 -w5 3 -w2 0.5 -w5 2"),
    ],
)
def test_each_solver_gives_liblinears_model(fastsvm, solver, labels, density, flags):
    write_files(labels, density)
    flags = f"-s {solver} -e 1e-8 {flags}"
    run_tool("liblinear-train", *flags.split(), "data", THEIRS)
    assert "gap" not in fastsvm(f"linear {flags} data model").err
    (head, weights), (expected_head, expected) = parts(MODEL), parts(THEIRS)
    assert head == expected_head
    # LIBLINEAR's dual solvers stop after 1,000 passes, whatever -e says.
    assert_allclose(weights, expected, atol=2e-2 if solver in (3, 13) else 1e-4)
    for model in (MODEL, THEIRS):
        probability = solver in (0, 6, 7)
        printed = fastsvm(f"predict -b {probability:d} test {model} output").out
        ours, theirs = read_output(OUTPUT), liblinear_predict("test", model, probability)
        assert_allclose(ours[0], theirs[0], atol=1e-14)
        if probability:
            assert_allclose(ours[1], theirs[1], rtol=2e-5)
        assert printed.startswith(run_tool("liblinear-predict", "test", model, OUTPUT))


@pytest.mark.parametrize("solver", SOLVERS)
def test_the_defaults_are_liblinears(fastsvm, solver):
    fastsvm(f"linear -s {solver} data")
    fastsvm(f"linear -s {solver} -c 1 -p 0.1 -B -1 -e 1e-8 data model")
    (head, weights), (expected_head, expected) = parts(Path("data.model")), parts(MODEL)
    assert head == expected_head
    assert_allclose(weights, expected, atol=0.02)


def test_the_printed_objective_is_the_models(fastsvm):
    write_files([1, -1])
    printed = fastsvm("linear --cost 2 --bias 3 data model").out
    (X, y), (head, weights) = read_libsvm("data"), parts(MODEL)
    slack = (1 - y * (X @ weights[:-1, 0] + 3 * weights[-1, 0])).clip(0)
    assert figure(printed) == pytest.approx(np.sum(weights**2) / 2 + 2 * slack @ slack)
    assert head.startswith("solver_type L2R_L2LOSS_SVC_DUAL\n")
    assert fastsvm("linear -q data model") == ("", "")


@pytest.mark.parametrize("solver", [0, 1, 4, 5, 11])
def test_leaving_one_out_scores_as_liblinear_does(fastsvm, solver):
    Path("data").write_text("\n".join(Path("data").read_text().splitlines()[:30]))
    flags = f"-q -s {solver} -B 1 -e 1e-6 -v 30"
    printed, expected = (
        fastsvm(f"linear {flags} data").out,
        run_tool("liblinear-train", *flags.split(), "data"),
    )
    assert re.sub("=.*", "", printed) == re.sub("=.*", "", expected)
    assert figure(printed) == pytest.approx(figure(expected), rel=1e-4)
    assert not Path("data.model").exists()


@pytest.mark.parametrize("flags", ["", "-s 0", "-s 4 -c 16", "-s 6", "-s 11 -p 1"])
def test_the_search_finds_the_best_of_what_cross_validation_gives(fastsvm, flags):
    *table, last = fastsvm(f"linear -C {flags} -e 1e-5 data").out.splitlines()
    assert not Path("data.model").exists()
    *best, score = map(float, re.findall(r"= ([\d.e+-]+)", last))
    scores = [float(line.rpartition("=")[2]) for line in table]
    assert score == (min if "11" in flags else max)(scores)
    chosen = f"-s 2 {flags} -e 1e-5 -c {best[0]} -p {best[-1]}"
    assert figure(fastsvm(f"linear {chosen} -v 5 data").out) == pytest.approx(score, rel=1e-5)
    assert fastsvm(f"linear -q -C {flags} -e 1e-5 data model").out == last + "\n"
    fastsvm(f"linear {chosen} data theirs")
    assert_allclose(parts(MODEL)[1], parts(THEIRS)[1], atol=1e-4)


@pytest.mark.parametrize("solver", [0, 2, 11])
def test_the_search_tries_liblinears_range(fastsvm, solver):
    """On small features LIBLINEAR does not stop early."""
    X = np.random.default_rng(0).normal(2, 1, (60, 3))
    y = X @ [1, 2, 3]
    write_libsvm(X * 1e-3, y if solver == 11 else y > 12, "data")
    ours = fastsvm(f"linear -s {solver} -C data").out
    theirs = run_tool("liblinear-train", "-s", solver, "-C", "data")
    cells = re.compile(r"log2c=.*\t")
    assert cells.findall(ours) == cells.findall(theirs)
    if solver == 11:
        assert figure(ours.splitlines()[-1]) == pytest.approx(2**20, rel=1e-5)
        assert float(ours.rpartition("=")[2]) < 1e-3


@pytest.mark.parametrize("solver", [0, 2, 4])
@pytest.mark.parametrize("labels", [[5, 2], [5, -1, 2]])
def test_a_fold_is_fitted_as_a_file_of_its_training_rows_is(fastsvm, solver, labels):
    """The last class has one row, far from the others and across the origin."""
    X, y = blobs(12, k=len(labels) - 1, d=2, sep=1)
    X, y = np.vstack([X + 3, [-20, -20]]), np.append(np.take(labels, y), labels[-1])
    flags, right = f"-s {solver} -e 1e-6 -w5 3", 0
    for row in range(len(y)):
        write_libsvm(np.delete(X, row, 0), np.delete(y, row), "data")
        write_libsvm(X[[row]], y[[row]], "test")
        fastsvm(f"linear {flags} data model")
        fastsvm("predict test model output")
        right += int(OUTPUT.read_text()) == y[row]
    write_libsvm(X, y, "data")
    expected = pytest.approx(100 * right / len(y), rel=1e-5)
    assert figure(fastsvm(f"linear {flags} -v 13 data").out) == expected
    searched = fastsvm(f"linear {flags} -C -c 1 -v 13 data").out
    assert float(searched.splitlines()[0].rpartition("=")[2]) == expected


@pytest.mark.parametrize("density", [1, 0.5])
def test_the_one_class_model_is_svm_trains_with_a_linear_kernel(fastsvm, density):
    """ν times the rows is no integer, which makes rho unique."""
    write_files([1, 1, -1], density)
    run_tool("svm-train", "-s", 2, "-t", 0, "-n", 0.81, "-e", 1e-8, "data", THEIRS)
    expected = read_libsvm_model(THEIRS)
    assert not fastsvm("linear -s 21 -n 0.81 -e 1e-8 data model").err
    head, weights = parts(MODEL)
    assert head.startswith("solver_type ONECLASS_SVM\nnr_class 2\nnr_feature 5\nbias -1\nrho ")
    assert_allclose(weights.T, expected.coef_.toarray(), atol=1e-4)
    assert float(head.split()[-1]) == pytest.approx(expected.offset_[0], rel=1e-4)
    assert fastsvm("predict test model output").out.startswith("Accuracy")
    assert_array_equal(read_output(OUTPUT)[0], svm_predict("test", THEIRS)[0])
    assert fastsvm("linear -s 21 -e 1e-8 -v 3 data") == fastsvm("train -s 2 -t 0 -e 1e-8 -v 3 data")


@pytest.mark.parametrize(("used", "ignored"), [("-s 0", "-n 0 -p -1"), ("-s 21", "-c 0 -p -1")])
def test_options_that_the_type_ignores_may_have_any_value(fastsvm, used, ignored):
    fastsvm(f"linear {used} data theirs")
    fastsvm(f"linear {used} {ignored} data model")
    assert MODEL.read_text() == THEIRS.read_text()


@pytest.mark.parametrize("solver", [0, 1, 4, 5, 6, 13])
@pytest.mark.parametrize(
    ("content", "flags"),
    [
        ("3 1:1\n3 2:2\n", ""),
        ("1\n2\n1\n", ""),
        ("1\n2\n2\n3\n", "-B 1"),
        ("1 1:1\n2 1:-1\n2 2:1\n", "-w1 0"),
        ("1 1:1\n2 1:-1\n3 2:1\n", "-w1 0 -B 1"),
    ],
)
def test_degenerate_files_give_models_that_both_programs_read(fastsvm, solver, content, flags):
    Path("data").write_text(content)
    assert "gap" not in fastsvm(f"linear -s {solver} {flags} data model").err
    fastsvm("predict test model output")
    assert_allclose(read_output(OUTPUT)[0], liblinear_predict("test", MODEL)[0], atol=1e-14)
    assert fastsvm(f"linear -s {solver} {flags} -v 2 data").out.startswith("Cross Validation")


def test_a_large_index_costs_nothing_but_lines_of_the_model(fastsvm):
    Path("wide").write_text("1 2147483647:1\n-1 1:1\n" * 2)
    assert "above the limit of 268435456" in fastsvm("linear wide", 1).err
    assert fastsvm("linear -v 2 wide").out == "Cross Validation Accuracy = 100%\n"
    fastsvm("linear data model")
    fastsvm("predict wide model output")
    assert_array_equal(read_output(OUTPUT)[0][0], 5)


@pytest.mark.parametrize(
    ("line", "content", "status", "cause"),
    [
        ("linear -s 8 data", "", 2, "must be 0 to 7, 11 to 13"),
        ("linear -c 0 data", "", 2, "-c/--cost: must be"),
        ("linear -s 11 -p -1 data", "", 2, "-p/--epsilon: must be"),
        ("linear -s 21 -n 2 data", "", 2, "-n/--nu: must be"),
        ("linear -s 21 -B 1 data", "", 2, "takes no -B"),
        ("linear -s 21 -C data", "", 2, "which -s 21 does not have"),
        ("linear -s 21 other", "1 2147483647:1\n", 1, "above the limit"),
        ("linear data data", "", 1, "would be overwritten"),
        ("linear -c 1e60 data", "", 1, "C times the weights reaches"),
        ("linear -s 0 -B 1e60 data", "", 1, "or -B, reaches"),
        ("linear -w5 0 -w2 0 -w-1 0 data", "", 1, "zero for every row"),
        ("linear --max-iter 1 data", "", 0, "ended with optimality gap"),
        ("linear -s 0 --max-iter 1 -v 3 data", "", 0, "ended with optimality gap"),
        ("linear -w9 2 data", "", 0, "-w9 is ignored"),
        ("linear -s 11 -w5 2 data", "", 0, "regression ignores it"),
        ("linear other", "1 1:1\n2.5 1:2\n", 1, "row 2 has 2.5. For regression use -s 11"),
        ("linear other", "1 1:1\n2 0:2\n", 1, "row 2 has index 0"),
        ("predict other model output", "1 1:1\n\n2\n2 0:2\n", 1, "row 3 has index 0"),
        ("predict -b 1 test model output", "", 1, "train it with -s 0, 6 or 7"),
        ("predict test data output", "", 1, "no keyword of a LIBSVM or LIBLINEAR model"),
    ],
)
def test_a_mistake_gets_one_line(fastsvm, line, content, status, cause):
    fastsvm("linear data model")
    Path("other").write_text(content)
    (message,) = fastsvm(line, status).err.splitlines()
    assert cause in message


def test_extreme_scores_give_probabilities_or_an_error(fastsvm):
    MODEL.write_text("solver_type L2R_LR\nnr_class 3\nlabel 3 1 2\nnr_feature 1\nbias -1\nw\n9 2 2")
    Path("other").write_text("nan 1:-1e6\n")
    fastsvm("predict -b 1 other model output")
    assert OUTPUT.read_text() == "labels 3 1 2\n1 0 0.5 0.5\n"
    Path("other").write_text("1 1:1e308\n")
    assert "row 1 overflows" in fastsvm("predict other model output", 1).err


def test_the_commands_start_without_the_heavy_libraries():
    program = f"""
        import os
        from fastsvm.cli import main
        os.chdir({str(Path.cwd())!r})
        assert main("scale -s ranges data".split()) == main("scale -r ranges test".split()) == 0
        for solver in {SOLVERS}:
            assert main(f"linear -s {{solver}} -B 1 data model".split()) == 0
            assert main(f"predict -b {{solver == 0:d}} test model output".split()) == 0
        assert main("linear -C data".split()) == main("linear -s 21 data".split()) == 0
        print(sorted({{"sklearn", "scipy.special", "scipy.optimize", "tqdm"}} & set(sys.modules)))
    """
    assert run_python(program).endswith("\n[]\n")


@pytest.mark.parametrize(("solver", "content"), [(2, "1\n2\n1\n2\n"), (11, "0 1:1\n0 1:2\n")])
def test_a_search_with_nothing_to_learn_tries_only_the_last_cost(fastsvm, solver, content):
    Path("data").write_text(content)
    cell, _ = fastsvm(f"linear -s {solver} -C data").out.splitlines()
    assert cell.startswith(f"log2c=  {20 if solver == 11 else 10}.00")

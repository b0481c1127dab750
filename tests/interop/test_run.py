"""`fastsvm run` is `python`, with another solver."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import SEED, posix_only

from fastsvm.cli import main

pytestmark = pytest.mark.slow
PYTHON, RUN = [sys.executable], [sys.executable, "-m", "fastsvm", "run"]
FITS = """
def is_patched(_=None):
    from sklearn.svm import SVC
    return hasattr(SVC().fit([[0], [1]], [0, 1]), "converged_")
"""
# What a program can learn of how it was started.
START = """
import atexit, os, pickle, sys
class Own: pass
atexit.register(lambda: print(len(pickle.dumps(Own()))))
print(__name__, globals().get("__file__"), __spec__ and __spec__.name, sys.argv, sys.path)
print(sys.flags, sys.warnoptions, "numpy" in sys.modules, "sitecustomize" in sys.modules)
os.chdir(os.path.dirname(globals().get("__file__", "")) or ".")
sys.exit(7)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def outcome(command, stdin=""):
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=300)
    return done.returncode, done.stdout, done.stderr


def test_random_uses_of_scikit_learn_differ_only_in_the_solver():
    script = [str(Path(__file__).with_name("random_script.py")), str(SEED), "144"]
    runs = [outcome([*launcher, *script]) for launcher in (PYTHON, RUN)]
    assert [(status, errors) for status, _, errors in runs] == [(0, "")] * 2
    plain, patched = ([json.loads(line) for line in run[1].splitlines()] for run in runs)
    assert sum(use.pop("certified") for use in plain) == 0
    assert sum(use.pop("certified") for use in patched) > 60
    for expected, found in zip(plain, patched, strict=True):
        score, expected_score = found.pop("score", 0), expected.pop("score", 0)
        del found["converged"]
        if expected.pop("converged"):  # scikit-learn's "sag" can diverge on weighted rows.
            # Three of the 80 test rows may lie within the solvers' tolerances of a boundary.
            assert score == pytest.approx(expected_score, abs=0.04), expected["use"]
        assert found == expected


@pytest.mark.parametrize(
    "arguments",
    [
        ["place/script.py", "-v", "--", "-I", "--help"],
        ["-m", "place.script", "-S"],
        ["-uOW", "error", "-B", "-c", START, "-E"],
        ["-"],
        ["missing.py"],
        ["-c", "raise ValueError('own')"],
        pytest.param(["-c", "import os; os.kill(os.getpid(), 15)"], marks=posix_only),
    ],
)
def test_a_program_starts_and_ends_as_under_python(arguments):
    Path("place").mkdir()
    Path("place/script.py").write_text(START)
    expected = outcome([*PYTHON, *arguments], START)
    assert expected[0] != 0
    assert outcome([*RUN, *arguments], START) == expected


def test_options_given_to_the_python_that_runs_the_command_hold():
    program = ["-c", "import sys; print(sys.flags.optimize, sys.warnoptions)"]
    launcher = [sys.executable, "-W", "error", "-Om", "fastsvm", "run"]
    assert outcome([*launcher, *program]) == (0, "1 ['error']\n", "")


def test_the_user_s_own_sitecustomize_still_runs(monkeypatch):
    Path("own").mkdir()
    Path("own/sitecustomize.py").write_text("MARK = 5")
    monkeypatch.setenv("PYTHONPATH", str(Path("own").resolve()), prepend=os.pathsep)
    program = "import sys; print(sys.modules['sitecustomize'].MARK)"
    assert outcome([*RUN, "-c", program]) == (0, "5\n", "")


def test_early_variables_hold_and_workers_are_patched_while_joblib_is_not():
    program = """
if __name__ == "__main__":
    import multiprocessing, os
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    import fastsvm.svm, joblib, threadpoolctl  # It is fastsvm that first imports scikit-learn.
    print(is_patched(), {pool["num_threads"] for pool in threadpoolctl.threadpool_info()})
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.map(is_patched, [0]), joblib.Parallel(2)([joblib.delayed(is_patched)()]))
    print(hasattr(joblib.parallel.BatchedCalls.__reduce__, "__wrapped__"))
"""
    Path("script.py").write_text(FITS + program)
    status, printed, errors = outcome([*RUN, "-v", "script.py"])
    assert (status, printed) == (0, "True {1}\n[True] [True]\nFalse\n")
    assert errors == "SVC.fit ran in fastsvm\n" * 3


@posix_only
def test_a_signal_to_the_command_reaches_the_program():
    program = """
import signal, sys, time
signal.signal(signal.SIGTERM, lambda *_: sys.exit(9))
print(flush=True)
time.sleep(60)
"""
    with subprocess.Popen([*RUN, "-c", program], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGTERM)
    assert process.returncode == 9


def test_a_caller_of_main_gets_the_status_and_goes_on():
    assert main(["run", "-c", "raise SystemExit(3)"]) == 3


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [([], "nothing to run"), (["-I", "a.py"], "-I turns off"), (["-X", "dev", "-uE"], "-E turns")],
)
def test_what_would_not_run_patched_is_refused(arguments, reason, capsys):
    assert main(["run", *arguments]) == 2
    assert reason in capsys.readouterr().err


def test_the_help_is_the_command_s_own(capsys):
    assert main(["run", "--help"]) == 0
    assert capsys.readouterr().out.startswith("usage: fastsvm run")

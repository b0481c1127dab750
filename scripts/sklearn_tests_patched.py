"""Run scikit-learn's installed SVM, logistic and discriminant tests under the patch.

Arguments go to pytest. The status is 0 if at least 95% of the tests that ran passed.
"""

import sys
import tempfile
from collections import Counter
from contextlib import chdir

import pytest

import fastsvm

MODULES = "svm.tests", "linear_model.tests.test_logistic", "tests.test_discriminant_analysis"
LEAST_SHARE = 0.95


class Tally:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" or report.failed:
            self.counts[report.outcome] += 1


def main() -> int:
    tally, modules = Tally(), [f"sklearn.{name}" for name in MODULES]
    options = ["-q", "--tb=no", "-p", "no:cacheprovider", *sys.argv[1:]]
    # Outside the checkout, so that the project's settings for pytest do not apply.
    with tempfile.TemporaryDirectory() as folder, chdir(folder), fastsvm.patch_sklearn():
        pytest.main([*options, "--pyargs", *modules], plugins=[tally])
    passed, ran = tally.counts["passed"], tally.counts["passed"] + tally.counts["failed"]
    print(f"{passed} of {ran} passed: {passed / max(ran, 1):.1%}")
    return int(passed < LEAST_SHARE * max(ran, 1))


if __name__ == "__main__":
    sys.exit(main())

"""The whole claim of every estimator, on random hostile data. scripts/check_claims.py runs more."""

import pytest
from hard_cases import claims_by_name, run_case


@pytest.mark.parametrize("name", claims_by_name())
def test_what_a_fit_claims_is_true(name):
    endings = [run_case(name, seed) for seed in range(100)]
    assert endings.count("converged") >= 30, "too few cases reach a certificate to test it"

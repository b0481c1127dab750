"""Products in the core and in BLAS against NumPy's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastsvm._solvers import products


@pytest.mark.parametrize("route", ["core", "blas"])
@pytest.mark.parametrize("orders", ["CC", "CF", "FC", "FF"])
@pytest.mark.parametrize(("m", "k", "n"), [(1, 1, 1), (7, 5, 16), (63, 200, 17), (2, 400, 111)])
def test_products_are_numpys(route, orders, m, k, n, monkeypatch):
    if route == "blas":
        monkeypatch.setattr(products, "MOST_IN_CORE", 0)
        monkeypatch.setattr(products.solvers, "small_add_product", None)
    else:
        monkeypatch.setattr(products, "scipy", None)
    rng = np.random.default_rng(0)
    left, right = rng.normal(size=(m, k)).copy(orders[0]), rng.normal(size=(k, n)).copy(orders[1])
    assert_allclose(products.product(left, right), left @ right, atol=1e-12)
    assert_allclose(products.square(right), right.T @ right, atol=1e-11)

"""The public interface changes only on purpose."""

from pathlib import Path

import pytest
from public_names import signatures


def test_the_names_and_signatures_are_the_recorded_ones():
    """A line of the record may be added, or gain an optional argument. None may go."""
    for extra in ("distributed", "matplotlib"):
        pytest.importorskip(extra)
    assert signatures() == Path(__file__).with_name("public_names.txt").read_text().splitlines()

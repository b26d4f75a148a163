"""What studies do to one store over time. One real worker runs in this process, without Ray."""

import pytest

from tests.studies.lab import lab_in


@pytest.fixture
def lab(tmp_path):
    with lab_in(tmp_path) as found:
        yield found

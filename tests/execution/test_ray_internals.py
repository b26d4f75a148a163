import re
from pathlib import Path

import pytest

from olora_ray.execution.ray import ray_internals


@pytest.mark.parametrize("name", ray_internals.MODULES)
def test_the_installed_ray_has_it(name):
    assert getattr(ray_internals, name) is not None


def test_no_other_file_imports_a_private_part_of_ray():
    own = Path(ray_internals.__file__)
    files = [file for file in own.parents[1].rglob("*.py") if file != own]
    assert [f.name for f in files if re.search(r"\bray(\.\w+)*\._\w", f.read_text())] == []

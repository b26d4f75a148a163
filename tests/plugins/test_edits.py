"""An edit of any code that a plug-in runs changes its version, or the plug-in is refused."""

import importlib
import sys

import pytest

from olora_ray import api
from olora_ray.plugins.loading import loaded, named_and_installed
from olora_ray.plugins.registry import CONSTRAINTS, METHODS
from olora_ray.settings.declarations import SETTINGS
from tests.plugins.files import PENALTY, saved

USES_HELPER = """
from olora_ray import api

@api.constraint("mine")
def mine(old, stage):
    return helper.SCALE
"""
ON_PATH = "import os, sys\nsys.path.insert(0, os.path.abspath('lib'))\n"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    """Whatever a test imports is forgotten after it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    before = [(names, dict(names)) for names in (CONSTRAINTS, SETTINGS)]
    yield
    for names, content in before:
        names.clear()
        names.update(content)
    for name in ("mine", "helper"):
        sys.modules.pop(name, None)


def version_and_scale(*plugins):
    importlib.invalidate_caches()
    with named_and_installed(plugins):
        return CONSTRAINTS["mine"].tag, CONSTRAINTS["mine"].build(None, None)


@pytest.mark.parametrize(
    "start",
    [
        ON_PATH + "import helper",
        ON_PATH + "import helper\nsys.path.pop(0)",
        ON_PATH + "import importlib\nhelper = importlib.import_module('helper')",
        "import sys\ndef find():\n    sys.path.append('lib')\nfind()\nimport helper",
    ],
)
def test_a_helper_that_comes_through_sys_path_counts_and_travels(start):
    file, found = saved("ideas/mine.py", start, USES_HELPER), []
    for scale in (1, 2, 1):
        saved("lib/helper.py", f"SCALE = {scale}")
        found.append(version_and_scale(file))
    assert [scale for _, scale in found] == [1, 2, 1]
    assert found[0][0] == found[2][0] != found[1][0]
    with named_and_installed([file]):
        source = CONSTRAINTS["mine"].plugin
    saved("lib/helper.py", "raise SystemExit")
    with loaded([source]):
        assert CONSTRAINTS["mine"].build(None, None) == 1


def test_a_helper_on_the_callers_own_path_counts(tmp_path):
    sys.path.append(str(tmp_path / "lib"))
    file = saved("ideas/mine.py", "import helper", USES_HELPER)
    saved("lib/helper.py", "SCALE = 1")
    first = version_and_scale(file)
    importlib.import_module("helper")
    saved("lib/helper.py", "SCALE = 2")
    second = version_and_scale(file)
    assert (first[1], second[1]) == (1, 2) and first[0] != second[0]


@pytest.mark.parametrize("again", [importlib.import_module, None], ids=["import", "reload"])
def test_an_imported_plug_in_runs_as_it_is_on_the_disk(tmp_path, again):
    sys.path.insert(0, str(tmp_path))
    saved("mine.py", "import helper", USES_HELPER), saved("helper.py", "SCALE = 1")
    module = importlib.import_module("mine")
    first = version_and_scale()
    saved("helper.py", "SCALE = 2")
    again("mine") if again else importlib.reload(module)
    second = version_and_scale()
    assert (first[1], second[1]) == (1, 2) and first[0] != second[0]
    assert second == version_and_scale("mine.py")
    assert sys.modules["mine"] is module


@pytest.mark.parametrize(
    "code",
    [
        "exec(open('lib/helper.py').read())",
        "import runpy\nrunpy.run_path('lib/helper.py')",
        "import importlib.util as u\nu.spec_from_file_location('helper', 'lib/helper.py')",
        "import importlib\ndef load(name):\n    return importlib.import_module(name)",
        "import sys\ndef late():\n    sys.path.append('lib')\n    import helper",
        "def hook(optimizer):\n    optimizer.register_optimizer_step_pre_hook(print)",
    ],
)
def test_code_that_cannot_be_hashed_is_refused(code):
    saved("lib/helper.py", "SCALE = 1")
    with pytest.raises(api.InputError, match=r"mine\.py, line \d"):
        version_and_scale(saved("mine.py", code, PENALTY))


@pytest.mark.parametrize("second", ["1.0", "2", "api.Setting(2.0, low=1)"])
def test_one_setting_cannot_be_declared_in_two_ways(second):
    def constraint(name, default):
        return f"api.constraint('{name}', settings={{'power': {default}}})(print)\n"

    start = "from olora_ray import api\n" + constraint("mine", "2.0")
    with pytest.raises(api.InputError, match="constraint mine has declared it otherwise"):
        version_and_scale(saved("mine.py", start, constraint("other", second)))
    with named_and_installed([saved("mine.py", start, constraint("other", "2.0"))]):
        assert SETTINGS["power"].default == 2.0


def test_a_reload_may_change_a_default(tmp_path):
    sys.path.insert(0, str(tmp_path))
    both = PENALTY + PENALTY.replace("mine", "other")
    saved("mine.py", both)
    module = importlib.import_module("mine")
    saved("mine.py", both.replace("Setting(2,", "Setting( 3,"))
    importlib.reload(module)
    assert SETTINGS["power"].default == 3


@pytest.mark.parametrize(
    ("keywords", "inherits"), [("", True), ("defaults={'lambda1': 0}", False), ("uses=()", False)]
)
def test_a_subclass_with_its_own_weights_does_not_get_the_published_ones(keywords, inherits):
    text = f"""
    from olora_ray import api
    from olora_ray.methods.olora import OLoRA
    api.method("mine", {keywords})(type("Mine", (OLoRA,), {{}}))
    """
    with named_and_installed([saved("mine.py", text)]):
        assert METHODS["mine"].published_schedules == inherits

import os
import subprocess
import sys
from pathlib import Path

import pytest

from olora_ray import api
from olora_ray.plugins.loading import loaded, named_and_installed
from olora_ray.plugins.registry import CONSTRAINTS
from olora_ray.plugins.source import read_plugin
from olora_ray.settings.declarations import SETTINGS
from tests.plugins.files import EXAMPLES, PENALTY, STRATEGY, saved

FEW = {"train_rows": 8, "validation_rows": 4, "test_rows": 4}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def planned(command=api.train, settings=None, **keywords):
    settings = FEW | (settings or {})
    return command(tasks="CB,RTE", preset="demo", dry_run=True, settings=settings, **keywords)


def test_names_last_for_one_call():
    before = dict(CONSTRAINTS), dict(SETTINGS), set(sys.modules)
    with named_and_installed([saved("mine.py", PENALTY)]):
        assert CONSTRAINTS["mine"].settings == ("power",)
    assert (CONSTRAINTS, SETTINGS, set(sys.modules)) == before
    with pytest.raises(api.InputError, match="no such constraint, built in or from --plugin"):
        planned(settings={"constraint": "mine"})


def test_a_package_runs_from_the_text_that_was_read():
    saved("lab/__init__.py", "")
    saved("lab/ideas/mine.py", "from ..sizes import SCALE", PENALTY)
    saved("lab/sizes.py", "SCALE = 7")
    source = read_plugin("lab.ideas.mine")
    Path("lab").rename("gone")
    with loaded([source]):
        assert CONSTRAINTS["mine"].build.__globals__["SCALE"] == 7


def test_an_installed_plug_in_needs_no_flag(monkeypatch):
    saved("site-packages/lab_ideas.py", PENALTY)
    saved("site-packages/lab-1.dist-info/METADATA", "Name: lab\nVersion: 1\n")
    saved("site-packages/lab-1.dist-info/entry_points.txt", "[olora_ray]\nideas = lab_ideas\n")
    monkeypatch.syspath_prepend("site-packages")
    assert planned(settings={"constraint": "mine"}).name.startswith("train-2tasks-")


def test_each_version_has_a_study_of_its_own_and_other_studies_keep_their_name():
    def name(text, **settings):
        return planned(plugins=saved("mine.py", text), settings=settings).name

    assert name(PENALTY, constraint="mine") != name(PENALTY + "X = 1", constraint="mine")
    assert name(PENALTY) == planned().name


def test_a_space_that_only_may_choose_it_is_named_for_its_version():
    space = {"constraint": {"choice": ["olora", "mine"]}}
    texts = PENALTY, PENALTY + "X = 1"
    assert len({planned(api.tune, plugins=saved("a.py", t), space=space).name for t in texts}) == 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("def mine(:", "mine.py, line 1: invalid syntax"),
        ("\nimport no_such_library", "mine.py, line 2: ModuleNotFoundError"),
        ("import sys; sys.exit(3)", "line 1: SystemExit"),
        ("X = 1", "registers nothing"),
        (PENALTY.replace('"mine"', '"olora"'), "constraint olora is built in already"),
        (PENALTY.replace('"mine"', '"My Idea"'), "cannot be named 'My Idea'"),
        (PENALTY.replace('"power"', '"rank"'), "setting rank is built in already"),
        (PENALTY.replace('"power"', '"seed"'), "cannot have a setting named seed"),
        (PENALTY.replace("Setting(2", "Setting(9"), "default 9, which breaks its own rule"),
        (PENALTY.replace("Setting(2", "Setting([2]"), "a number, a flag or a text"),
        (STRATEGY.replace("1.0}", "api.Setting(1, per_task=True)}"), "cannot be per_task"),
        (PENALTY + "api.train(order=1, plugins=__file__)", "not start work"),
    ],
    ids=lambda text: text[-30:],
)
def test_a_broken_plug_in_is_refused_with_its_cause(text, cause):
    with pytest.raises(api.InputError, match="--plugin") as refusal:
        planned(plugins=[saved("mine.py", text)])
    assert cause in str(refusal.value)
    assert "mine" not in CONSTRAINTS


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"plugins": "nowhere.py"}, "neither a .py file nor"),
        ({"plugins": "no.such.module"}, "there is no module"),
        ({"plugins": ["mine.py", "twin.py"]}, "mine.py already"),
        ({"plugins": "mine.py", "settings": {"power": 3}}, "It belongs to: constraint mine"),
        ({"plugins": "mine.py", "settings": {"power": 2.5}}, "power cannot be 2.5"),
        ({"plugins": "mine.py", "settings": {"power": 3}, "method": "ewc"}, "no effect on ewc"),
    ],
)
def test_a_wrong_use_is_refused(keywords, cause):
    saved("mine.py", PENALTY), saved("twin.py", PENALTY)
    with pytest.raises(api.InputError, match=cause):
        planned(**keywords)


def test_a_file_of_settings_loads_no_code():
    saved("mine.py", "open('ran', 'w')", PENALTY)
    for text in ("plugins: [mine.py]", "constraint: mine", "method: mine:Mine"):
        with pytest.raises(api.InputError):
            planned(schedule=saved("schedule.yaml", text))
    assert not Path("ran").exists()


def test_importing_a_plug_in_registers_it_but_a_script_cannot_be_one():
    saved("mine.py", PENALTY)
    script = """
        import sys, mine
        from olora_ray.plugins.registry import CONSTRAINTS
        print(CONSTRAINTS["mine"].tag, {"torch", "ray", "pandas"} & set(sys.modules))
    """
    command = [sys.executable, saved("script.py", script, PENALTY.replace("mine", "other"))]
    environment = os.environ | {"PYTHONPATH": str(EXAMPLES.parent)}
    ended = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    version = read_plugin("mine.py").version("constraint", "mine")
    assert ended.stdout == f"constraint mine@{version} set()\n"
    assert "must be a file of its own" in ended.stderr

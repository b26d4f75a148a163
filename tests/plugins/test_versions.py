"""A plug-in's source is part of the ids of the stages that it acts on, and of no others."""

import pytest

from olora_ray.data.orders import Order
from olora_ray.data.sources import Generated
from olora_ray.execution.local import LocalBackend
from olora_ray.plugins.loading import named_and_installed
from olora_ray.plugins.source import read_plugin
from olora_ray.runs.datasets import Datasets
from olora_ray.runs.planner import Planner
from olora_ray.runs.presets import PRESETS
from olora_ray.runs.run import Run
from olora_ray.runs.settings import Settings
from olora_ray.store.files import Files
from tests.plugins.files import EXAMPLES, METRIC, PENALTY, saved

ORDER = Order.of(["CB", "RTE", "MNLI"])
PLANNER = Planner("study", Files("results"), Datasets(Generated()), LocalBackend())
HELPED = PENALTY.replace("1.0 *", "scale() *") + "def scale():\n    from tools import sizes\n"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def version(*text, name="mine.py"):
    return read_plugin(str(saved(name, *text))).version("constraint", "mine")


def stage_ids(*plugins, **changes):
    with named_and_installed(plugins):
        few = PRESETS["demo"].settings | {"train_rows": 8, "validation_rows": 4}
        settings = Settings().updated(few | changes, "").fitted(ORDER, "")
        run = Run(ORDER, 1, settings, "train", "")
        return [stage.id for stage in PLANNER._plan(run, is_draft=False).stages]


def same(first, second):
    return [a == b for a, b in zip(first, second, strict=True)]


def test_comments_line_ends_the_path_and_other_registered_names_do_not_count():
    plain = version(PENALTY)
    assert version("\ufeff# An idea.", PENALTY.replace("\n", "\r\n")) == plain
    assert version(PENALTY, name="elsewhere/renamed.py") == plain
    assert version(PENALTY, METRIC) == version(PENALTY, METRIC.replace("1.0", "0.9"))


def test_whatever_the_code_can_reach_counts():
    assert version(PENALTY) != version(PENALTY.replace("1.0", "-1000.0"))
    assert version("SCALE = 1", PENALTY) != version("SCALE = 2", PENALTY)
    calling = PENALTY.replace("1.0", "half('', '', 0)")
    assert version(calling, METRIC) != version(calling, METRIC.replace("1.0", "0.9"))


@pytest.mark.parametrize("edited", ["tools/__init__.py", "tools/sizes.py", "tools/deep.py"])
def test_the_users_own_modules_count_however_they_are_imported(edited):
    saved("tools/__init__.py", "")
    saved("tools/sizes.py", "from .deep import SCALE\n")
    saved("tools/deep.py", "SCALE = 1\n")
    before = version(HELPED)
    saved("tools/unused.py", "SCALE = 3")
    assert version(HELPED) == before
    saved(edited, "SCALE = 2")
    assert version(HELPED) != before


def test_a_neighbour_does_not_hide_a_library():
    saved("json.py", "raise SystemExit")
    assert len(read_plugin(str(saved("random.py", "import json", PENALTY))).files) == 1


def test_an_edit_renames_only_the_stages_that_the_constraint_acts_on():
    olora, lambda1 = stage_ids(), [1, 0, 1]
    free = stage_ids(lambda1=0)
    before = stage_ids(saved("mine.py", PENALTY), constraint="mine", lambda1=lambda1)
    edited = saved("mine.py", PENALTY.replace("1.0", "-1000.0"))
    after = stage_ids(edited, constraint="mine", lambda1=lambda1)
    assert same(before, after) == same(after, free) == [True, True, False]
    assert stage_ids(edited, power=3) == olora


def test_its_own_settings_are_part_of_the_id():
    file = saved("mine.py", PENALTY)
    ids = [stage_ids(file, constraint="mine", power=power) for power in (2, 3)]
    assert same(*ids) == [True, False, False]


def test_a_constraint_acts_on_the_first_task_unless_it_says_that_it_looks_back():
    file = saved("mine.py", PENALTY.replace("looks_back=True, ", ""))
    assert stage_ids(file, constraint="mine")[0] != stage_ids()[0]


def test_it_may_read_the_built_in_forms_without_saying_so():
    file = saved("mine.py", PENALTY)
    assert stage_ids(file, constraint="mine", factor="B") != stage_ids(file, constraint="mine")


def test_a_method_shares_no_stage_with_its_parent_or_its_other_versions():
    text = (EXAMPLES / "averaged.py").read_text()
    first = stage_ids(saved("mine.py", text), method="averaged")
    assert same(first, stage_ids("mine.py", method="averaged", keep=0.1)) == [True, False, False]
    edited = stage_ids(saved("mine.py", text.replace("self.keep)", "0.1)")), method="averaged")
    assert len({*first, *edited, *stage_ids(method="seqlora")}) == 9


def test_what_a_plug_in_says_that_it_uses_has_no_bearing_on_other_runs():
    greedy = (
        PENALTY.replace("looks_back=True", 'uses=("rank", "epochs")')
        + """
from olora_ray.methods.seqlora import SeqLoRA
api.method("other", uses=("rank", "learning_rate"))(type("Other", (SeqLoRA,), {}))
"""
    )
    changes = {"rank": 2, "epochs": 2, "learning_rate": 0.5}
    assert stage_ids(saved("mine.py", greedy), **changes) == stage_ids(**changes)

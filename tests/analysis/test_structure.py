"""Imports point one way, and a new table, figure or setting takes one source file."""

import json
import os
import shutil
import subprocess
import sys
from types import ModuleType

import pytest

from olora_ray import analysis
from tests.analysis.stores import Store
from tests.test_layers import PACKAGE, imported

LEVELS = {"stats": 1, "tables": 2, "report": 3}
"""The modules at the top are level 0."""

NEW_TABLE = """
from olora_ray.analysis.report.registry import RESULTS, table

@table(
    "stage_counts",
    lambda results: results.stages.groupby("task", as_index=False).size(),
    title="Stages by task",
    caption="Reused stages count too.",
    section=RESULTS,
)
def _stage_counts(rows, chapter):
    return rows.astype(str)
"""
NEW_FIGURE = """
from olora_ray.analysis.report.figures.style import panels
from olora_ray.analysis.report.registry import Section, figure

@figure("seeds", title="Seeds in use", caption="One bar a seed.", section=Section(9, "My own"))
def _seeds(chapter):
    drawn, axes = panels(1, 1, 2)
    axes[0, 0].hist(chapter.results.runs.seed.astype(int))
    return drawn
"""
NEW_SETTINGS = """
    jitter: PerTask[NonNegative] = setting(0.0, "A number.")
    flavour: PerTask[Text] = setting("plain", "A text.")
    passes: Count = setting(1, "A number for the whole run.")
"""


@pytest.fixture
def copy(tmp_path):
    """A copy of the package, which a test may edit."""
    ignored = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(PACKAGE, tmp_path / "source/olora_ray", ignore=ignored)


def run_with(copy, *arguments):
    path = os.pathsep.join([str(copy.parent), str(PACKAGE.parent)])
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=copy.parent,
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_report_imports_tables_which_import_stats_which_import_results():
    upward = set()
    for file in (PACKAGE / "analysis").rglob("*.py"):
        own = file.relative_to(PACKAGE / "analysis").parts[0]
        for name in imported(file):
            if own != "__init__.py" and name.startswith("olora_ray.analysis."):
                part = name.split(".")[2]
                if LEVELS.get(part, 0) > LEVELS.get(own, 0) or part in analysis.__all__:
                    upward.add((file.name, name))
    assert upward == set()


def test_no_module_hides_a_public_name():
    assert not {path.stem for path in (PACKAGE / "analysis").iterdir()} & set(analysis.__all__)
    assert not [n for n in analysis.__all__ if isinstance(getattr(analysis, n), ModuleType)]


def test_a_table_or_figure_in_a_file_of_its_own_is_in_every_output(copy, tmp_path):
    (copy / "analysis/report/tables/mine.py").write_text(NEW_TABLE)
    (copy / "analysis/report/figures/mine.py").write_text(NEW_FIGURE)
    Store(store := tmp_path / "store").add(tasks=["north"])
    out = tmp_path / "out"
    script = (
        "import sys; from olora_ray.analyze import main; store, out = sys.argv[1:]\n"
        "main([store, '--all', '--html', out + '/page.html', '--figures', out, '--tables', out])\n"
        "print('JSON FOLLOWS')\n"
        "main([store, '--json', '--tables', out, '--table-format', 'md'])"
    )
    printed, record = run_with(copy, "-c", script, store, out).split("JSON FOLLOWS")
    assert "Stages by task" in printed
    assert json.loads(record)["stage_counts"] == [{"task": "north", "size": 1}]
    assert (out / "stage_counts.csv").read_text() == '"task","size"\n"north",1\n'
    assert (out / "stage_counts.md").read_text().startswith("**Stages by task**")
    assert (out / "seeds.svg").read_text().startswith("<?xml")
    page = (out / "page.html").read_text()
    parts = ["<h2>Cost", "<h2>All results", "Stages by task", "Reused stages count too."]
    parts += ["<h2>My own", 'alt="Seeds in use"', "One bar a seed."]
    assert sorted(parts, key=page.index) == parts


def test_a_newly_declared_setting_is_held_equal_and_can_be_swept(copy, tmp_path):
    declarations, last = copy / "settings/declarations.py", "\n    own: tuple["
    source = declarations.read_text()
    assert last in source
    declarations.write_text(source.replace(last, NEW_SETTINGS + last))
    script = """
import json, sys
from olora_ray import analysis
from tests.analysis.stores import Store

usual = {"jitter": [0.0] * 4, "flavour": ["plain"] * 4, "passes": 1}
others = {"jitter": [0.5] * 4, "flavour": ["spicy"] * 4, "passes": 2}
sources = {}
for name in ("nothing", *others):
    store = Store(folder := f"{sys.argv[1]}/{name}")
    store.add(lambda1=0.0, **usual)
    store.add(lambda1=5.0, **usual | {key: others[key] for key in others if key == name})
    sources[name] = sorted(set(analysis.paired_effects(analysis.load(folder)).source))
store = Store(folder := f"{sys.argv[1]}/sweep")
store.add(**usual)
store.add(**usual | {"jitter": others["jitter"]})
print(json.dumps([sources, list(analysis.sweeps(analysis.load(folder)).sweep)]))
"""
    sources, swept = json.loads(run_with(copy, "-c", script, tmp_path))
    assert sources == {"nothing": ["siblings", "twins"], "jitter": [], "flavour": [], "passes": []}
    assert swept == ["jitter", "jitter"]

"""The tutorial works as it is written."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from peft import PeftConfig

from olora_ray import analysis, api

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


def as_script(page):
    """Join a page's shell blocks. A Python block is saved under the name in its first line."""
    lines = ["set -euo pipefail"]
    for language, code in re.findall(r"(?ms)^```(\w+)\n(.*?)^```", page):
        if language == "sh":
            lines.append(code)
        elif language == "python":
            name = re.match(r"# (\w+\.py)\n", code)[1]
            lines.append(f"cat > {name} <<'END_OF_FILE'\n{code}END_OF_FILE")
    return "\n".join(lines)


@pytest.fixture(scope="module")
def followed(tmp_path_factory):
    """Follow the tutorial beside a copy of the examples. Return its folder, and what it printed."""
    checkout = tmp_path_factory.mktemp("checkout")
    shutil.copytree(ROOT / "examples", checkout / "examples")
    environment = os.environ | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PYTHONPATH": str(ROOT),
        "HF_HUB_OFFLINE": "1",  # The tutorial promises that nothing is downloaded.
    }
    script = as_script((ROOT / "docs/start/tutorial.md").read_text())
    done = subprocess.run(
        ["bash", "-c", script], cwd=checkout, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return checkout / "tutorial", done.stdout


@pytest.fixture(scope="module")
def results(followed):
    return analysis.load(followed[0] / "results")


def test_without_a_constraint_the_model_learns_and_forgets(results):
    (run,) = results.metrics.query("role == 'train' and split == 'test'").itertuples()
    assert run.learning_accuracy > 75  # Guessing gets 39.
    assert run.forgetting > 5


def test_both_winners_are_confirmed_and_can_be_compared(results):
    assert "failed" not in set(results.runs.status)
    rows = analysis.compare(results, "mine/winner", "olora/winner").set_index("metric")
    assert rows.pairs["average_accuracy"] == 3


def test_the_report_is_a_page_with_figures(followed):
    assert "data:image/" in (followed[0] / "report.html").read_text()


def test_the_readers_constraint_is_what_the_second_search_trains_under(results):
    (winner,) = results.runs.query("study == 'mine' and won").itertuples()
    assert [tag.partition("@")[0] for tag in winner.plugins] == ["constraint mine"]
    stages = results.stages[results.stages.run_id == winner.run_id].sort_values("position")
    largest = results.details("steps", stages).groupby("stage_id").orthogonality.max()
    assert list(largest[stages.stage_id] > 0) == [False, True, True]


def test_stock_peft_answers_as_the_winner_does(followed, results):
    folder, printed = followed
    (winner,) = results.runs.query("study == 'mine' and won").itertuples()
    assert PeftConfig.from_pretrained(folder / "adapter").r == sum(winner.rank)
    rows = folder / "tasks/news/test.csv"
    ours = api.predict(winner.run_id, rows, task="news", results=folder / "results")
    right, count = map(int, re.search(r"(\d+) of (\d+) right", printed).groups())
    assert 100 * right / count == pytest.approx(ours.accuracy)
    assert ours.accuracy > 50  # Guessing gets 33.

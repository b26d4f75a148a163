"""The tutorial works as it is written."""

import re

import pytest
from peft import PeftConfig

from olora_ray import analysis, api
from tests.docs.reader import follow

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def followed(tmp_path_factory):
    """Follow the tutorial. Return its folder, and what it printed."""
    checkout = tmp_path_factory.mktemp("checkout")
    return checkout / "tutorial", follow("docs/start/tutorial.md", checkout)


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

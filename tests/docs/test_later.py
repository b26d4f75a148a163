"""The guide "Adding a task later" works as it is written."""

import pytest
from peft import PeftConfig

from olora_ray import analysis
from tests.docs.reader import follow


@pytest.mark.slow
def test_the_model_learns_a_task_after_the_old_rows_are_deleted(tmp_path):
    printed, folder = follow("docs/guides/later.md", tmp_path), tmp_path / "later"
    here, elsewhere = (analysis.load(folder / name) for name in ("results", "elsewhere"))
    assert not (folder / "january").exists() and "not measured" in printed
    assert "failed" not in set(here.runs.status)
    assert set(here.runs.query("label != 'candidate'").status) == {"complete"}

    later = "role == 'train' and split == 'test' and after_run.notna()"
    ours, theirs = (r.metrics.query(later).learning_accuracy.item() for r in (here, elsewhere))
    assert ours == theirs > 60  # Guessing gets 33.
    assert list(here.runs.query("won and role != 'train'").earlier_tasks.item()) == [
        "reviews",
        "news",
    ]
    assert PeftConfig.from_pretrained(folder / "february-model").r == 8
    assert ["news"] in [list(tasks) for tasks in here.runs.protect]

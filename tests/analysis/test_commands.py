"""The commands that a report suggests are whole, and do what it says."""

import shlex
import shutil

import pandas as pd
import pytest

from olora_ray import analysis
from olora_ray.__main__ import main
from olora_ray.analysis.report import chapters
from olora_ray.analysis.report.commands import study_command, train_commands
from olora_ray.analysis.report.next_steps import next_steps
from olora_ray.analysis.report.usage import usage
from olora_ray.analysis.stats.intervals import estimates
from olora_ray.store.studies import write_study
from olora_ray.studies.tune import fresh_seeds
from tests.analysis.stores import TASKS, Store, ablation, chapter_of, inert
from tests.studies.lab import lab_in

TWO = "dbpedia,agnews"
PLAN = """
base: {lambda1: 0}
variants:
  by task: {lambda1: [0, 5], rank: 2, lr_schedule: linear}
  kfac: {constraint: kfac, lambda1: 100, statistics_rows: 4}
  Replay: {method: replay}
"""


def test_a_studys_command_gets_its_inputs_and_loses_what_would_stop_it(tmp_path):
    store = ablation(Store(tmp_path), [1], {"a": {"lambda1": 5.0}})
    command = (
        "olora-ray ablate 'my plan.yaml' --seed 1 2 --set rank=4 --set test_rows=9 --max-hours 1"
    )
    inputs = {"preset": "small", "data": "my data", "plugins": ["a.py", "b.py"]}
    write_study(store.files, "study", {"command": command, "inputs": inputs, "winners": {}})
    written = study_command(analysis.load(tmp_path), "study", {"--seed": [3]}, {"test_rows": 36})
    assert shlex.split(written) == [
        *("olora-ray", "ablate", "my plan.yaml", "--set", "rank=4", "--preset", "small"),
        *("--data", "my data", "--plugin", "a.py", "--plugin", "b.py"),
        *("--results", str(tmp_path), "--seed", "3", "--set", "test_rows=36"),
    ]


@pytest.mark.parametrize(("limit", "expected"), [(50, 1), (200, 0), (None, 0)])
def test_more_rows_are_suggested_only_where_a_task_has_more(tmp_path, limit, expected):
    store = Store(tmp_path, inert, 0.1, row_luck=20)
    ablation(store, range(3), {"a": {"lambda1": 5.0}}, TASKS[:2], test_rows=limit)
    command = "olora-ray ablate plan.yaml --study study"
    write_study(store.files, "study", {"command": command, "winners": {}})
    study = chapter_of(store).subject
    row = study.contrasts.set_index("metric").loc["average_accuracy"]
    steps = next_steps([study])
    assert len(steps) == expected
    for words in (shlex.split(step.commands[0]) for step in steps):
        assert f"test_rows={50 * row.rows_factor}" in words
        assert words[words.index("--study") + 1] != "study"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("commands")
    (folder / "my plan.yaml").write_text(PLAN)
    with lab_in(folder) as lab:
        lab("tune", tasks=TWO, study="unconfirmed")
        lab("tune", tasks=TWO, confirm=1, study="confirmed")
        lab("ablate", folder / "my plan.yaml", tasks=TWO, seed=[1, 2], study="from-a-file")
        lab("ablate", {"vary": {"rank": [2]}}, tasks=TWO, seed=1)
        for value in (0, 5):
            lab("train", tasks=TWO, settings={"lambda1": value})
        yield lab


def dry_run(command, capsys, *flags):
    capsys.readouterr()
    assert main([*shlex.split(command)[1:], "--dry-run", *flags]) == 0, command
    return capsys.readouterr().out


@pytest.mark.slow
def test_every_suggested_command_passes_a_dry_run(lab, capsys):
    (chapter,) = chapters(lab.load())
    assert len(chapter.studies) == 5
    for study in chapter.studies:
        steps = next_steps([study])
        assert steps and all(step.hours > 0 for step in steps), study.name
        assert [s.changes_answer for s in steps] == sorted(s.changes_answer for s in steps)[::-1]
        for command in (command for step in steps for command in step.commands):
            assert "Stages to train: 0." not in dry_run(command, capsys)
        for command in use.commands if (use := usage(study)) else ():
            assert "Stages to train: 0." in dry_run(command, capsys)


@pytest.mark.slow
@pytest.mark.parametrize("study", ["confirmed", "from-a-file"])
def test_more_rows_make_a_study_that_passes_a_dry_run(lab, capsys, study):
    dry_run(study_command(lab.load(), study, {"--study": ["more"]}, {"test_rows": 32}), capsys)


@pytest.mark.slow
def test_the_command_of_an_arm_finds_its_very_stages_from_the_tables_alone(lab, capsys, tmp_path):
    shutil.copytree(lab.results / "tables", tmp_path / "tables")
    (chapter,) = chapters(analysis.load(tmp_path, "from-a-file"))
    study = chapter.subject
    assert len(study.arms) == 4
    for _, runs in study.runs.groupby("arm"):
        (command,) = train_commands(study.results, runs, [1, 2])
        printed = dry_run(command, capsys, "--local", "--results", str(lab.results))
        assert "Stages to train: 0." in printed


@pytest.mark.slow
def test_confirm_auto_judges_the_intervals_that_the_report_shows(lab, monkeypatch):
    judged = []

    def noted(*given, **keywords):
        judged.append(estimates(*given, **keywords))
        return judged[-1]

    monkeypatch.setattr(fresh_seeds, "estimates", noted)
    rows = {"test_rows": 40}
    study = lab("tune", tasks=TWO, confirm="auto", margin=0.001, max_seeds=4, settings=rows)
    shown = analysis.comparisons(study.results).query("label == 'winner' and covers.notna()")
    shown = shown[shown.metric == "average_accuracy"].set_index("against")
    leads = judged[-1].set_index("rival")
    assert leads.rows_variance.max() > 0
    pd.testing.assert_series_equal(leads.lead, shown.difference.sort_index(), check_names=False)
    # The report's are 98% intervals here, and so wider than these 95% ones by a known bound.
    ratio = (shown.high - shown.low) / (leads.high - leads.low)
    assert ratio.between(1.18, 1.43).all()

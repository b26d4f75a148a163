"""Models, adapters and rows that only have the same name are never taken for each other."""

import shlex
import shutil
from contextlib import chdir

import pytest
from safetensors.torch import load_file, save_file

from olora_ray import analysis, api
from olora_ray.__main__ import main
from olora_ray.analysis.report.commands import train_commands
from olora_ray.store import tables
from olora_ray.store.files import Files
from olora_ray.store.studies import read_study, write_study
from tests.plugins.files import METRIC, PENALTY, STRATEGY, saved

pytestmark = pytest.mark.slow

PLAN = {"vary": {"rank": [2]}}


def seeds_of_each_mean(lab):
    rows = analysis.comparisons(lab.load()).query("split == 'test'")
    return sorted(rows[rows.metric == "average_accuracy"].seeds)


@pytest.fixture
def replays(lab, ask, tmp_path):
    """Run the command that `show` gives, from another folder. It must find the run's stages."""

    def replays(run_id):
        (elsewhere := tmp_path / "elsewhere").mkdir(exist_ok=True)
        with chdir(elsewhere):
            command = ask("show", run_id, "--json")["replay"]
            assert main([*shlex.split(command)[1:], "--study", f"r{len(lab.load().runs)}"]) == 0
        results = lab.load()
        stages = results.stages.groupby("run_id").stage_id.agg(list)
        assert stages[results.runs.run_id.iloc[-1]] == stages[run_id]
        return command

    return replays


@pytest.mark.parametrize("paths", [("final", "final"), ("a/final", "b/final")])
def test_two_models_of_one_name_are_two_set_ups(lab, tmp_path, replays, paths):
    studies = []
    for version, (path, seeds) in enumerate(zip(paths, ([1], [2, 3]), strict=True)):
        folder = lab.write_model(tmp_path / path, version)
        studies.append(lab("ablate", PLAN, tasks="CB", model=folder, seed=seeds))
    assert seeds_of_each_mean(lab) == [1, 2]
    assert lab.load().runs.setup.nunique() == 2
    assert "over 2 seeds" in " ".join(studies[1].summary.split())
    replays(studies[0].run_ids[0])
    assert f"model={folder}" in replays(studies[1].run_ids[0])


def test_a_variants_overwritten_model_is_not_pooled(lab, tmp_path):
    for version, seeds in enumerate(([1], [2, 3])):
        folder = lab.write_model(tmp_path / "final", version)
        lab("ablate", {"variants": {"mine": {"model": folder}}}, tasks="CB", seed=seeds)
    assert seeds_of_each_mean(lab) == [1, 2]


def test_an_overwritten_adapter_is_another_set_up_and_its_runs_still_replay(lab, replays):
    adapter = lab.export(lab("train", tasks="RTE").run_ids[0])
    first = lab("ablate", PLAN, tasks="CB", init_adapter=adapter, seed=[1])
    weights = load_file(file := adapter / "adapter_model.safetensors")
    save_file({name: tensor * 0.9 for name, tensor in weights.items()}, file)
    second = lab("ablate", PLAN, tasks="CB", init_adapter=adapter, seed=[2, 3])
    assert seeds_of_each_mean(lab) == [1, 2]
    assert str(adapter) not in replays(first.run_ids[0])
    assert str(adapter) in replays(second.run_ids[0])


@pytest.fixture
def languages(lab, tmp_path, monkeypatch):
    """`en/data` and `de/data` have a task of one name, with other training and test rows."""
    monkeypatch.chdir(tmp_path)
    for language, like in {"en": "yelp", "de": "IMDB"}.items():
        lab.write_task("reviews", like, folder=tmp_path / language / "data")

    def train(data, **keywords):
        return lab("train", tasks="reviews", data=data, **keywords)

    return train


def evaluated(lab, run_id, **keywords):
    found = api.evaluate(run_id, tasks="reviews", results=lab.results, local=True, **keywords)
    return found.eval_id.item()


def eval_id_of(study):
    return study.results.scores.query("split == 'test'").eval_id.item()


def test_two_folders_of_one_name_are_two_studies(lab, languages, replays, tmp_path):
    english, german = languages("en/data"), languages("de/data")
    assert english.name != german.name
    assert [languages(f"{name}/data").name for name in ("de", "en")] == [german.name, english.name]
    assert ["en/data" in setup for setup in lab.load().runs.setup] == [True, False]
    assert evaluated(lab, english.run_ids[0]) == eval_id_of(english) != eval_id_of(german)
    assert evaluated(lab, english.run_ids[0], data="de/data") == eval_id_of(german)
    assert f"--data {tmp_path}/en/data" in replays(english.run_ids[0])
    languages("en/data", study="mine")
    with pytest.raises(api.InputError, match="de/data has other rows"):
        languages("de/data", study="mine")


def test_a_folder_that_is_moved_or_edited_stays_with_its_study(lab, languages, replays, tmp_path):
    english, german = languages("en/data"), languages("de/data")
    shutil.move("de", "moved")
    assert (languages("moved/data").name, lab.jobs) == (german.name, 0)
    assert "moved/data" in replays(german.run_ids[0])
    lab.write_task("reviews", "IMDB", version=1, folder=tmp_path / "moved/data")
    assert languages("moved/data").name == german.name
    shutil.copytree("en", "copy")
    assert languages("copy/data").name == english.name
    lab.write_task("reviews", version=1, folder=tmp_path / "copy/data")
    assert languages("copy/data").name not in (english.name, german.name)


@pytest.mark.parametrize("part", ["train", "test"])
def test_a_run_is_neither_replayed_nor_evaluated_on_edited_rows(lab, languages, ask, part):
    (run,) = languages("en/data", settings={"train_rows": 100}).run_ids
    file = lab.results.with_name("en") / f"data/reviews/{part}.csv"
    file.write_text((before := file.read_text()).replace('\n"', '\n"good ', 1))
    shown = ask("show", run, "--json")
    assert shown["replay"] is None and "reviews" in shown["replay_note"]
    with pytest.raises(api.InputError, match="had other rows"):
        evaluated(lab, run)
    file.write_text(before)
    assert ask("show", run, "--json")["replay"] and evaluated(lab, run)


def test_a_study_that_did_not_record_its_rows_is_told_apart_too(lab, languages, ask, tmp_path):
    english = languages("en/data")
    files, (run,) = Files(lab.results), english.run_ids
    record = read_study(files, english.name)
    write_study(files, english.name, record | {"places": None, "inputs": {"data": "en/data"}})
    rows, notes = tables.read_part(files, "runs", run)
    tables.write_part(files, "runs", run, rows.drop_columns("data_ids"), notes)
    assert languages("de/data").name != english.name
    assert "unknown" in ask("show", run, "--json")["replay_note"]
    assert evaluated(lab, run) == eval_id_of(english)
    lab.write_task("reviews", version=1, folder=tmp_path / "en/data")
    with pytest.raises(api.InputError, match="had other rows"):
        evaluated(lab, run)
    assert languages("en/data").name == english.name


def test_a_replay_names_what_the_environment_and_relative_paths_gave(
    lab, languages, replays, ask, monkeypatch, tmp_path
):
    lab.write_task("reviews", folder=tmp_path / "en/data", yaml="metric: half")
    lab.write_model(tmp_path / "models/final")
    saved("mine.py", PENALTY, METRIC)
    settings = {"constraint": "mine", "prelude": "other", "learning_rate": 1 / 3e3}
    lab.write_task("other", "IMDB", folder=tmp_path / "en/data")
    with monkeypatch.context() as patch:
        patch.setenv("OLORA_RAY_DATA", "en/data")
        study = languages(None, model="models/final", plugins="mine.py", settings=settings)
    assert "--data en/data" in ask("show", study.name, "--json")["command"]
    assert f"--plugin {tmp_path}/mine.py" in replays(study.run_ids[0])
    saved("mine.py", PENALTY.replace("1.0 *", "2.0 *"), METRIC)
    assert f"--plugin {lab.results}/plugins/" in replays(study.run_ids[0])


def test_a_trial_of_a_plug_ins_strategy_replays(lab, replays, tmp_path):
    file = saved(tmp_path / "mine.py", STRATEGY)
    study = lab("tune", tasks="CB,RTE", plugins=file, strategy="corners", settings={"corner": 0.7})
    replays(study.results.runs.query("label == 'sample'").run_id.iloc[-1])


def test_the_reports_command_names_a_models_folder_by_its_path(lab, tmp_path):
    lab.write_model(folder := tmp_path / "models/final", 0)
    results = lab("train", tasks="CB,RTE", model=folder).results
    (command,) = train_commands(results, results.runs, [1])
    assert f"model={folder}" in command.split()
    assert main([*command.split()[1:], "--dry-run"]) == 0

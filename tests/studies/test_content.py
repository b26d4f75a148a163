"""Tasks, rows and weights are known by their content, not by their names."""

import pytest

from olora_ray import analysis, api
from olora_ray.__main__ import main
from olora_ray.store import tables
from olora_ray.store.files import Files
from olora_ray.studies.lookup import find_run
from olora_ray.trained.questions import read_questions
from tests.data.folders import own_task

MANY = {"train_rows": 100, "epochs": 3}


def own(lab, command="train", tasks="reviews", **keywords):
    return lab(command, tasks=tasks, data=lab.data, **keywords)


def stored_accuracy(study):
    return study.results.scores.query("split == 'test'").accuracy.item()


def test_a_run_keeps_its_own_prompt(lab):
    runs = {}
    for instruction in ("first words", "other words"):
        lab.write_task("reviews", yaml=f"instruction: {instruction}")
        (runs[instruction],) = own(lab, study="same").run_ids
    for instruction, run in runs.items():
        assert find_run(str(lab.results), run).tasks["reviews"].instruction == instruction
    card = (lab.export(runs["first words"]) / "README.md").read_text()
    assert ("first words" in card, "other words" in card) == (True, False)


@pytest.mark.parametrize("part", ["train", "test"])
def test_runs_on_corrected_files_stand_apart(lab, capsys, part):
    lab.write_task("reviews")
    own(lab, seed=[1, 2], settings={"train_rows": 100})
    file = lab.data / "reviews" / f"{part}.csv"
    file.write_text(file.read_text().replace('\n"', '\n"good ', 1))
    own(lab, seed=3, settings={"train_rows": 100})
    rows = analysis.summary(lab.load()).query("split == 'test'")
    assert dict(
        zip(rows.setup.str.contains("earlier version of reviews"), rows.seeds, strict=True)
    ) == {
        True: 2,
        False: 1,
    }
    assert main(["analyze", str(lab.results)]) == 0
    assert "stand apart because" in " ".join(capsys.readouterr().out.split())


def test_runs_that_read_the_same_files_in_other_ways_do_not(lab):
    for settings in ({}, {"name_dataset": False}, {"validation_rows": 5}, {"scoring": "generate"}):
        lab("train", tasks="CB,RTE", settings=settings)
    for tasks in ("CB,RTE", "CB,MNLI"):
        lab("train", tasks=tasks, method="mtl", settings={"trainable": "lora"})
    assert set(lab.load().runs.outdated) == {""}


def test_predict_reads_labels_through_the_tasks_own_mapping(lab):
    lab.write_task("reviews", like="IMDB")
    for file in lab.data.glob("reviews/*.csv"):
        text = file.read_text().replace(",Good\n", ",1\n").replace(",Bad\n", ",0\n")
        file.write_text(text.replace("text,label", "review,stars"))
    (lab.data / "reviews.yaml").write_text("labels: {1: Good, 0: Bad}\ntext: review\nlabel: stars")
    study = own(lab, settings=MANY)
    said = api.predict("best", lab.data / "reviews/test.csv", results=lab.results)
    assert said.accuracy == stored_accuracy(study) > 0


def test_predict_reads_two_text_columns(lab, tmp_path, caplog):
    lab.write_task("reviews", like="IMDB", yaml="text: [title, text]")
    for file in lab.data.glob("reviews/*.csv"):
        file.write_text("title," + file.read_text().replace('\n"', '\n good ,"'))
    study, file = own(lab, settings=MANY), lab.data / "reviews/test.csv"
    said = api.predict("best", file, results=lab.results)
    assert said.accuracy == stored_accuracy(study) > 0

    (other := tmp_path / "new.csv").write_text(file.read_text().replace("title,text", "a,b"))
    run = find_run(str(lab.results), "best")
    rows = read_questions(file, run, None, []).rows
    assert rows[0].text.startswith("title: good\ntext: ")
    assert read_questions(other, run, None, ["a", "b"]).rows == rows
    assert read_questions(file, run, None, ["text", "title"]).rows == rows
    with pytest.raises(api.InputError, match="has 2 columns: title, text"):
        read_questions(other, run, None, ["a"])
    label = run.tasks["reviews"].options[0]
    other.write_text(f"title,text,label\nsome,words,-1\nmore,words,{label}\n")
    assert read_questions(other, run, None, []).answers == [[], [label]]
    other.write_text(other.read_text() + "other,words,7\n")
    assert read_questions(other, run, None, []).answers == [[], [], []]
    assert "1 of its labels are none of their task's" in caplog.text


def test_train_restores_weights_that_clean_has_deleted(lab):
    variant = lab("ablate", {"seeds": [1], "vary": {"rank": [2]}}, tasks="CB,RTE").run_ids[-1]
    assert lab.clean() == 0
    with pytest.raises(api.StudyError, match="`olora-ray train`"):
        lab.export(variant)
    (run,) = lab("train", tasks="CB,RTE", settings={"rank": 2}).run_ids
    assert lab.export(run).is_dir() and lab.export(variant).is_dir()


@pytest.mark.parametrize("command", ["train", "tune"])
@pytest.mark.parametrize("method", ["olora", "seqlora", "pertaskft"])
def test_the_same_command_restores_truncated_weights(lab, command, method, caplog):
    same = {"tasks": "CB,RTE", "method": method}
    before = lab(command, **same).results
    (winner,) = before.runs.query("won").run_id
    for file in lab.results.glob("stages/*/*.safetensors"):
        file.write_bytes(file.read_bytes()[:100])
    caplog.set_level("INFO", "olora_ray")
    lab(command, dry_run=True, **same)
    assert "Stages to train: 0." not in caplog.text
    after = lab(command, **same).results
    assert after.stages.checksum.tolist() == before.stages.checksum.tolist()
    assert all(find_run(str(lab.results), winner).weights(task) for task in ("CB", "RTE"))


def questions(numbers):
    return [
        {"question": f"which {n}?", "choices": ["cat", "dog"], "answer": n % 2, "system": "Pick."}
        for n in numbers
    ]


def test_predict_shows_choices_and_turns_and_the_tables_count_shared_rows(lab):
    source = own_task(lab.data, questions(range(20)), test=questions(range(17, 23)))
    study = own(lab, tasks="t")
    assert study.results.runs.overlap_rows.map(list).tolist() == [[3]]
    asked = read_questions(lab.data / "t/test.jsonl", find_run(str(lab.results), "best"), None, [])
    assert asked.rows[0].text == "system: Pick.\nuser: which 17?\nA. cat\nB. dog"
    assert asked.answers == [[row.label] for row in source.rows("t", "test")]


def test_a_run_from_before_choices_were_read_is_evaluated_as_it_was_trained(lab):
    early = "ignore: [choices, system]\nscorer: ascii\noverlap: keep"
    own_task(lab.data, questions(range(20)), early, test=questions(range(20)))
    study = own(lab, tasks="t")
    (lab.data / "t.yaml").unlink()
    files, (run,) = Files(lab.results), study.run_ids
    rows, notes = tables.read_part(files, "runs", run)
    tables.write_part(files, "runs", run, rows.drop_columns("overlap_rows"), notes)
    scores = api.evaluate("best", tasks="t", results=lab.results, local=True)
    assert scores.eval_id.item() == study.results.scores.query("split == 'test'").eval_id.item()

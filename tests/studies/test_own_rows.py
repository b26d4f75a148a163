"""What a study does with a user's own rows when it is told nothing: limits, preset and summary."""

import io
import logging
import re
import shlex
from contextlib import redirect_stdout
from dataclasses import replace

import pytest

from olora_ray import api
from olora_ray.__main__ import main
from olora_ray.data.benchmarks.demo_tasks import WORDS
from olora_ray.execution.local import LocalBackend
from olora_ray.runs.presets import PRESETS
from olora_ray.studies.arguments import TrainArguments
from olora_ray.studies.inputs import Inputs
from olora_ray.utils.errors import InputError
from tests.data.folders import folder_of, lines
from tests.studies import families

FILLER = WORDS[0]


def rows(numbers, words=3, answer_words=1):
    """The end of each text is what tells it from the others."""
    answers = [" ".join([word] * answer_words) for word in WORDS[1:3]]
    return [{"input": f"{FILLER} " * words + str(n), "output": answers[n % 2]} for n in numbers]


def write(lab, name="t", train=None, test=None):
    parts = {"train": train or rows(range(20)), "test": test or rows(range(20, 24))}
    folder_of(lab.data, {f"{name}/{part}.jsonl": lines(own) for part, own in parts.items()})


def settings_of(lab, tasks="t", **keywords):
    arguments = TrainArguments(tasks=tasks, data=lab.data, **{"preset": "demo"} | keywords)
    inputs = Inputs.of(arguments, LocalBackend())
    return inputs.settings(inputs.orders()[0])


def limits(lab, tasks="t", **keywords):
    settings = settings_of(lab, tasks, **keywords)
    return settings.max_source_tokens, settings.max_target_tokens


@pytest.mark.parametrize(
    ("train", "test", "wanted"),
    [
        ({}, {}, (512, 50)),
        ({"words": 600}, {}, (640, 50)),
        ({}, {"words": 600}, (640, 50)),
        ({"answer_words": 70}, {}, (512, 96)),
        ({"words": 3000}, {"answer_words": 1500}, (1024, 1504)),
    ],
)
def test_the_limits_grow_until_they_hold_every_row(lab, train, test, wanted):
    write(lab, train=rows(range(20), **train), test=rows(range(20, 24), **test))
    assert limits(lab) == wanted


def test_a_limit_that_the_user_gives_stays(lab):
    write(lab, train=rows(range(20), words=600, answer_words=70))
    assert limits(lab, settings={"max_source_tokens": 512}) == (512, 96)
    assert limits(lab, settings={"max_target_tokens": 50}) == (640, 50)


def test_a_benchmarks_task_keeps_its_limits(lab):
    long = [{"sentence": f"{FILLER} " * 600 + str(n), "label": "Good"} for n in range(9)]
    files = {"labels": ["Good", "Bad"], "train": long[:8], "test": long[8:]}
    folder_of(lab.data, {f"SC/IMDB/{name}.json": own for name, own in files.items()})
    assert limits(lab, "IMDB") == (512, 50)


@pytest.mark.parametrize(("method", "wanted"), [("olora", (228, 72)), ("progprompt", (218, 72))])
def test_the_answer_gets_a_models_positions_first(lab, method, wanted):
    model = families.save("gpt2", lab.results.parent / "gpt2", n_positions=300)
    answers = [row | {"output": "a" * 69 + row["input"][-1]} for row in rows(range(20), words=200)]
    write(lab, train=answers)
    assert limits(lab, model=str(model), method=method) == wanted


def test_a_run_on_whole_rows_predicts_and_is_evaluated_on_whole_rows(lab, caplog):
    caplog.set_level(logging.INFO, "olora_ray")
    write(lab, train=rows(range(20), words=600))
    [run] = lab("train", tasks="t", data=lab.data).results.runs.itertuples()
    assert (run.max_source_tokens, list(run.cut_rows)) == (640, [0])

    write(lab, "longer", test=rows(range(20, 24), words=800))
    store = {"results": lab.results}
    api.predict(run.run_id, lab.data / "longer/test.jsonl", **store)
    api.evaluate(run.run_id, tasks="longer", data=lab.data, local=True, **store)
    assert re.findall(r"(\d+)% truncated", caplog.text) == ["0", "0", "0"]


def test_a_run_on_cut_rows_goes_on_cutting_them(lab, caplog, capsys):
    caplog.set_level(logging.INFO, "olora_ray")
    first = [row | {"input": row["input"][::-1] + f" {FILLER}" * 600} for row in rows(range(24), 0)]
    write(lab, train=first[:20], test=first[20:])
    study = lab("train", tasks="t", data=lab.data, settings={"max_source_tokens": 512})
    [run] = study.results.runs.itertuples()
    assert (run.max_source_tokens, list(run.cut_rows)) == (512, [24])
    api.predict(run.run_id, lab.data / "t/test.jsonl", results=lab.results)
    assert re.findall(r"(\d+)% truncated", caplog.text) == ["100", "100"]

    main(["show", run.run_id, "--results", str(lab.results)])
    replay = re.search(r"olora-ray (train .*)", capsys.readouterr().out.replace("\\\n", " "))[1]
    lab.jobs = 0
    assert main([*shlex.split(replay), "--local"]) == 0
    assert lab.jobs == 0


def test_new_rows_whose_question_cannot_be_kept_are_not_answered(lab):
    asked = [{"question": row["input"], "answer": row["output"]} for row in rows(range(24))]
    write(lab, train=asked[:20], test=asked[20:])
    lab("train", tasks="t", data=lab.data)
    folder_of(lab.data, {"new.jsonl": lines([{"question": f"{FILLER} " * 2000}])})
    with pytest.raises(InputError, match="its question would be cut"):
        api.predict("best", lab.data / "new.jsonl", results=lab.results)


def test_a_dry_run_shows_a_whole_prompt_and_its_answer(lab, caplog):
    caplog.set_level(logging.INFO, "olora_ray")
    write(lab, train=[row | {"output": "yes"} for row in rows(range(20), words=600)])
    lab("train", tasks="t", data=lab.data, dry_run=True)
    shown = rf"prompt \| Task:custom Dataset:t ({FILLER} ){{600}}\d+ Answer:</s>\n.*\| yes</s>"
    assert re.search(shown, caplog.text)


@pytest.mark.parametrize(
    ("keywords", "model"),
    [
        ({"tasks": "t", "data": True}, "google-t5/t5-small"),
        ({"benchmark": "superni"}, "google-t5/t5-small"),
        ({"tasks": "t", "data": True, "preset": "demo"}, "demo"),
        ({"order": 5}, "demo"),
    ],
)
def test_real_rows_get_a_pretrained_model_unless_the_demo_is_asked_for(lab, keywords, model):
    write(lab)
    keywords = keywords | {"data": lab.data if "data" in keywords else None}
    backend = LocalBackend()
    if backend.has_gpu:
        pytest.skip("with a GPU, the preset is the paper's")
    inputs = Inputs.of(TrainArguments(**keywords), backend)
    assert inputs.preset.settings["model"] == model
    assert bool(inputs.caveat) == (model == "demo")


def test_a_task_that_never_passes_its_most_common_answer_is_called_not_learned(lab):
    lab.write_task("easy", like="dbpedia")
    coin = [row | {"output": WORDS[1 + (n % 4 == 0)]} for n, row in enumerate(rows(range(28)))]
    write(lab, "noise", train=coin[:20], test=coin[20:])
    study = lab("train", tasks="easy,noise", data=lab.data, settings={"epochs": 12})
    scores = study.results.scores.query("split == 'test'").groupby("eval_task")
    assert scores.most_common.first()["noise"] == 75
    assert scores.accuracy.max()["easy"] > scores.most_common.first()["easy"]
    notes = dict(re.findall(r"^(easy|noise) +[\d. ]+(.*)$", study.summary, re.MULTILINE))
    assert notes == {"easy": "", "noise": "not learned"}


@pytest.mark.parametrize(
    ("family", "given", "rate"),
    [("t5", {}, 3), ("llama", {}, 0.03), ("llama", {"learning_rate": 1}, 1)],
)
def test_a_soft_prompts_rate_suits_the_models_embeddings(lab, tmp_path, family, given, rate):
    write(lab)
    families.save(family, tmp_path / family)
    keywords = {
        "preset": "small",
        "method": "l2p",
        "model": str(tmp_path / family),
        "settings": given,
    }
    assert settings_of(lab, **keywords).learning_rate == (rate,)


@pytest.mark.parametrize(
    ("given", "damping"),
    [({}, 0), ({"constraint": "kfac"}, 0.1), ({"constraint": "kfac", "statistics_damping": 0}, 0)],
)
def test_the_presets_of_t5_large_damp_kfac_alone(lab, given, damping):
    write(lab)
    assert (
        settings_of(lab, preset="paper", model="demo", settings=given).statistics_damping == damping
    )


@pytest.mark.slow
def test_a_space_that_races_kfac_damps_it_too(lab, monkeypatch):
    preset = replace(PRESETS["demo"], by_constraint=PRESETS["paper"].by_constraint)
    monkeypatch.setitem(PRESETS, "demo", preset)
    runs = lab("tune", tasks="CB,RTE", space="constraints", trials=3).results.runs
    damping = runs.statistics_damping[runs.constraint.str[-1] == "kfac"]
    assert set(damping.explode()) == {0.1}


@pytest.mark.slow
def test_the_toy_models_numbers_are_marked_wherever_they_appear(lab, ask, tmp_path):
    write(lab)
    study = lab("train", tasks="t", data=lab.data)
    (run,) = study.run_ids
    for command in (["analyze", str(lab.results)], ["show", run, "--results", str(lab.results)]):
        with redirect_stdout(io.StringIO()) as printed:
            assert main(command) == 0
        assert "toy model" in printed.getvalue()
    assert ask("show", study.name, "--json")["mark"] == "toy model"
    assert api.predict(run, lab.data / "t/test.jsonl", results=lab.results).mark == "toy model"
    assert "is a toy" in (lab.export(run) / "README.md").read_text()

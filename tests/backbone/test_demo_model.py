from functools import cache

import numpy as np
import pytest
from transformers import AutoTokenizer

from olora_ray.backbone import demo_model as model
from olora_ray.backbone.loading import load
from olora_ray.data.benchmarks.demo_tasks import OPTIONS, generate
from olora_ray.domain.evaluation import Evaluation
from olora_ray.domain.stage import ModelSpec, Stage
from olora_ray.runs.presets import DEMO_SETTINGS
from olora_ray.settings.declarations import StageSettings
from olora_ray.testing import tiny

ORDER_5 = (
    *("MultiRC", "BoolQA", "WiC", "MNLI", "CB", "COPA", "QQP", "RTE"),
    *("IMDB", "SST-2", "dbpedia", "agnews", "yelp", "amazon", "yahoo"),
)
CHANCE = np.array([100 / len(OPTIONS[name]) for name in ORDER_5])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("demo")
    model.save("demo", path)
    return path


def engine_for(folder):
    return tiny.engine(lambda: load(ModelSpec(str(folder), "", is_folder=True), tiny.CPU))


@cache
def rows_of(name):
    options, train, test = generate(name)
    start = f"Task:{name}\nDataset:{name}\nOption: {', '.join(options)} \n"
    return [
        tiny.tokenised(
            [f"{start}{text}\nAnswer:" for text, _ in rows], [y for _, y in rows], options
        )
        for rows in (train[: DEMO_SETTINGS["train_rows"]], test)
    ]


def accuracy(engine, history, name):
    return engine.score(history, rows_of(name)[1], Evaluation(name, "test", "")).accuracy


@cache
def run(folder, lambda1):
    """Each task's accuracy when it was learned, and at the end."""
    recipe = {key: value for key, value in DEMO_SETTINGS.items() if key != "train_rows"}
    settings = StageSettings(lambda1=lambda1, **recipe)
    engine, history, learned = engine_for(folder), [], []
    for position, name in enumerate(ORDER_5, start=1):
        stage = Stage("", "", position, name, 0, "", settings)
        history.append(engine.train(history, stage, rows_of(name)[0]).learned.state)
        learned.append(accuracy(engine, history, name))
    return np.array(learned), np.array([accuracy(engine, history, name) for name in ORDER_5])


def test_tasks_are_learned_and_without_the_constraint_forgotten(folder):
    learned, final = run(folder, 0.0)
    assert (learned > CHANCE + 15).all()
    assert learned.mean() > 88
    assert final.mean() < learned.mean() - 15


def test_the_constraint_curbs_forgetting_and_still_learns(folder):
    learned, final = run(folder, 0.5)
    assert learned.mean() > 85
    assert final.mean() > run(folder, 0.0)[1].mean() + 5


@pytest.mark.parametrize("name", model.WIDTHS)
def test_untrained_models_guess_among_the_options(name, tmp_path):
    model.save(name, tmp_path)
    engine = engine_for(tmp_path)
    assert engine.after([]).network.config.d_model == model.WIDTHS[name]
    how = Evaluation("", "test", "", "generate")
    answers = [engine.score([], rows_of(task)[1], how) for task in ORDER_5]
    assert all(scored.valid.all() for scored in answers)
    assert np.mean([scored.accuracy for scored in answers]) < CHANCE.mean() + 10


def test_saving_again_writes_the_same_bytes(folder, tmp_path):
    model.save("demo", tmp_path)
    assert (tmp_path / "model.safetensors").exists()
    for file in folder.iterdir():
        assert file.read_bytes() == (tmp_path / file.name).read_bytes()


def test_a_generated_word_is_one_token_with_its_offsets(folder):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    text = generate("CB")[1][0][0]
    encoded = tokenizer(text, return_offsets_mapping=True)
    assert [text[a:b].strip() for a, b in encoded["offset_mapping"][:-1]] == text.split()
    assert encoded["input_ids"][-1] == tokenizer.eos_token_id


@pytest.mark.parametrize("text", ["Naïve café, 世界 🙂", "Society & Culture", "very Truest, 3.5%"])
def test_any_text_can_be_spelt(folder, text):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    assert tokenizer.decode(tokenizer(text)["input_ids"], skip_special_tokens=True) == text

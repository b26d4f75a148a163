"""The other methods and decoder-only models, through every command."""

import json
import re
import shlex

import pytest
import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

from olora_ray import analysis
from olora_ray.backbone import demo_model as demo
from olora_ray.data.prompts import prompt
from olora_ray.data.sources import Generated
from olora_ray.methods import METHODS
from olora_ray.testing import tiny
from tests.commands.test_export import assert_predicts_the_stored_answers, assert_reproduces, call

pytestmark = pytest.mark.slow

TASKS = "--tasks dbpedia,agnews,yahoo"


def weights(store):
    return {path.parent.name for path in store.path.glob("stages/*/*.safetensors")}


def test_one_plan_gives_the_papers_table_and_marks_what_a_method_is_given(store):
    output = store(f"ablate paper-table {TASKS} --seed 1 --set drift=true")
    means = analysis.summary(analysis.load(store.path)).query("split == 'test'").set_index("method")
    assert set(means.index) == set(list(METHODS)[:12])
    assert means.average_accuracy.notna().all()
    assert means.forgetting.isna().to_dict() == {name: name == "mtl" for name in means.index}
    assert set(means.query("caveat == 'needs the task id'").index) == {"progprompt", "pertaskft"}
    assert (means.forgetting[["progprompt", "pertaskft"]] == 0).all()
    assert re.search("Replay .* stores old rows", output)
    assert "stores old rows" in next(store.path.glob("studies/*/report.html")).read_text()

    runs = store.table("runs").set_index("method")
    rates = {"seqlora": 0.01, "seqft": 1e-5, "l2p": 0.03}
    assert {name: runs.learning_rate[name][0] for name in rates} == rates
    assert runs.loc["seqft", ["lambda1", "rank", "prompt_length"]].isna().all()
    stages = store.table("stages").merge(runs.reset_index()[["run_id", "method"]])
    assert stages.query("method == 'replay'").replayed_rows.tolist() == [0, 1, 2]
    written = stages.query("method == 'lfpt5'")
    assert (written.replayed_rows + written.malformed_rows).tolist() == [0, 4, 8]
    [pooled] = stages.query("method == 'mtl'").stage_id
    assert (store.table("steps").stage_id == pooled).sum() == 3 * 32 / 16

    drift = store.table("drift").merge(stages.query("position == 3"), on="stage_id")
    moved = drift.groupby("method").drift.max() > 0
    assert set(moved.index[~moved]) == {"progprompt", "pertaskft"}


def test_inclora_finds_the_stages_of_olora_without_penalties(store):
    store(f"train {TASKS} --set lambda1=0")
    assert "Stages trained or scored: 0." in store(f"train {TASKS} --method IncLoRA")


def test_mtl_is_one_stage_for_every_order_of_the_same_tasks(store):
    store("train --order 1 2 3 --method mtl")
    assert store.table("stages").position.tolist() == [4, 4, 4]
    assert len(weights(store)) == 1


def test_of_whole_models_only_the_last_stays_and_the_others_come_back_when_needed(store, tmp_path):
    train = f"train {TASKS},CB --method seqft"
    store(train)
    first = store.table("stages")
    assert weights(store) == {first.stage_id[3]}
    assert "Stages trained or scored: 0." in store(train)
    error = call(
        store, "export", "best", "--merged", "--position", 1, "--to", tmp_path / "a", status=2
    )
    assert "only its last model is kept" in error.err

    store(f"train {TASKS},RTE --method seqft")
    assert set(store.table("runs").status) == {"complete"}
    assert store.table("stages").query("position < 4").checksum.nunique() == 3
    assert weights(store) == set(store.table("stages").query("position == 4").stage_id)


@pytest.mark.parametrize("method", ["ewc", "mtl"])
def test_a_method_is_searched_confirmed_reported_and_replayed(store, method):
    few = "--set fisher_rows=4" * (method == "ewc")
    output = store(f"tune {TASKS} --method {method} --trials 4 --confirm 1 {few}")
    runs, stages = store.table("runs"), store.table("stages")
    assert set(runs.method) == {method}
    assert runs.error.isna().all()
    assert ("unconstrained" in set(runs.label)) == (method == "ewc")
    losers = stages.merge(runs.query("label == 'candidate'")[["run_id", "positions"]])
    whole = stages.merge(runs.query("status == 'complete'")[["run_id"]])  # They may share one.
    assert (own := set(losers.query("position == positions").stage_id) - set(whole.stage_id)) or (
        method == "mtl"
    )
    assert not weights(store) & own
    store(*shlex.split(re.search("Replay it: olora-ray (.*)", output)[1]), quick=False)
    assert set(store.table("stages").stage_id) == set(stages.stage_id)


def test_an_export_of_one_shared_lora_reproduces_the_stored_answers(store, tmp_path):
    store("train --tasks yelp,agnews --method seqlora", quick=False)
    call(store, "export", "best", "--to", folder := tmp_path / "out")
    model = AutoModelForSeq2SeqLM.from_pretrained(folder)
    assert_reproduces(store, model, demo.tokenizer(), 2)


def assert_gives_the_stored_loss(store, model, tokenizer):
    stored = store.table("answers").query("eval_task == 'RTE' and split == 'test'").iloc[0]
    row = Generated().rows("RTE", "test")[stored.example_id]
    source, target = tokenizer([prompt(Generated().task("RTE"), row.text), row.label]).input_ids
    if not model.config.is_encoder_decoder:
        source, target = source[:-1] + target, [-100] * (len(source) - 1) + target
    loss = model(input_ids=torch.tensor([source]), labels=torch.tensor([target])).loss
    assert loss.item() == pytest.approx(stored.loss, rel=1e-4)


def test_an_export_of_all_weights_gives_the_stored_loss(store, tmp_path):
    store("train --tasks CB,RTE --method mtl")
    call(store, "export", "best", "--to", folder := tmp_path / "out", "--merged")
    assert_gives_the_stored_loss(
        store, AutoModelForSeq2SeqLM.from_pretrained(folder), demo.tokenizer()
    )
    with pytest.raises(AssertionError):
        assert_gives_the_stored_loss(
            store, demo.network(demo.WIDTHS["demo"]).eval(), demo.tokenizer()
        )


@pytest.fixture
def llama(tmp_path):
    model = tiny.llama()
    model.network.save_pretrained(tmp_path / "llama")
    model.tokenizer.save_pretrained(tmp_path / "llama")
    return tmp_path / "llama"


@pytest.mark.parametrize(
    ("kind", "method"), [("t5", "progprompt"), ("llama", "progprompt"), ("llama", "olora")]
)
def test_stock_peft_gives_the_stored_loss_and_the_card_runs(
    store, tmp_path, llama, monkeypatch, kind, method
):
    store(
        f"train --tasks CB,RTE --method {method}", "--model", llama if kind == "llama" else "demo"
    )
    call(store, "export", "best", "--to", folder := tmp_path / "out")
    base = json.loads((folder / "adapter_config.json").read_text())["base_model_name_or_path"]
    auto = AutoModelForCausalLM if kind == "llama" else AutoModelForSeq2SeqLM
    model = PeftModel.from_pretrained(auto.from_pretrained(base), folder)
    assert_gives_the_stored_loss(store, model, AutoTokenizer.from_pretrained(base))
    monkeypatch.chdir(folder)
    exec(re.search(r"(?s)```python\n(.*?)```", (folder / "README.md").read_text())[1], {})


@pytest.mark.parametrize("method", ["pertaskft", "l2p", "llama"])
def test_predict_gives_the_stored_answers(store, tmp_path, llama, method):
    flags = f"--method {method}" if method != "llama" else f"--model {llama} --set epochs=3"
    store(f"train --tasks agnews,RTE {flags}", quick=False)
    assert_predicts_the_stored_answers(store, tmp_path)


@pytest.mark.parametrize(
    ("method", "flags", "cause"),
    [
        ("l2p", [], "predict"),
        ("seqft", [], "--merged"),
        ("progprompt", ["--merged"], "soft prompt"),
    ],
)
def test_an_export_that_no_stock_model_could_load_is_refused(store, tmp_path, method, flags, cause):
    store(f"train --tasks CB --method {method}")
    assert cause in call(store, "export", "best", "--to", tmp_path / "out", *flags, status=2).err
    assert not (tmp_path / "out").exists()

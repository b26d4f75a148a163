"""Models and adapters that are out of the ordinary, from training to their export."""

import json
import logging
import re
from contextlib import chdir

import pytest
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file
from transformers import AutoModelForImageTextToText, AutoTokenizer

from olora_ray import api
from olora_ray.utils.errors import InputError
from tests.studies.families import save
from tests.studies.stock import TEMPLATE, check_adapter, check_against, stock

pytestmark = pytest.mark.slow

UNTRAINED = {"learning_rate": 1e-12}
WRAPPER = "Qwen3_5ForConditionalGeneration"


def merged(lab, run="best"):
    folder = lab.results.parent / f"merged-{run}"
    return api.export(run, results=lab.results, to=folder, merged=True).folder


def edit_generation(folder, **changes):
    path = folder / "generation_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("family", "kind"), [("qwen3_5", WRAPPER), ("llava", None), ("mixtral", None)]
)
def test_a_model_that_is_stored_under_other_names_trains_and_exports(
    lab, train, tmp_path, family, kind
):
    study = train(folder := save(family, tmp_path / family, kind))
    check_adapter(folder, study, lab)
    check_against(stock(merged(lab)), folder, study, lab)


def test_an_adapter_of_the_whole_model_fits_its_text_model(lab, train, tmp_path):
    folder = save("qwen3_5", tmp_path / "model", WRAPPER)
    config = LoraConfig(r=2, target_modules=["q_proj"], init_lora_weights=False)
    theirs = get_peft_model(AutoModelForImageTextToText.from_pretrained(folder), config).eval()
    theirs.save_pretrained(tmp_path / "adapter")
    check_against(theirs, folder, train(folder, UNTRAINED, init_adapter=tmp_path / "adapter"), lab)


@pytest.mark.parametrize("family", ["qwen3_5_text", "lfm2"])
def test_every_layer_of_a_hybrid_learns_unless_the_names_say_otherwise(
    lab, train, tmp_path, caplog, family
):
    def layers_that_learned(study):
        tensors = load_file(lab.export(study.run_ids[0]) / "adapter_model.safetensors")
        return {key.split(".")[4] for key, one in tensors.items() if "lora_B" in key and one.any()}

    caplog.set_level(logging.INFO, "olora_ray")
    study = train(folder := save(family, tmp_path / family), {"constraint": "kfac"})
    assert layers_that_learned(study) == {"0", "1"}
    check_adapter(folder, study, lab)
    assert layers_that_learned(train(folder, {"target_modules": ["q_proj", "v_proj"]})) == {"1"}
    assert re.findall(r"in (\d) of the 2 layers", caplog.text) == ["2", "1"]


def test_answers_are_scored_anew_only_where_there_are_further_end_tokens(train, tmp_path):
    def evaluations(name, ends):
        edit_generation(folder := save("llama", tmp_path / name), eos_token_id=ends)
        return set(train(folder, results=tmp_path / f"{name}-results").results.scores.eval_id)

    plain = evaluations("plain", 1)
    assert evaluations("unreachable", [1, 99_999]) == plain
    assert evaluations("several", [1, 7]).isdisjoint(plain)


def test_an_export_has_the_files_of_its_base_and_the_template_that_it_trained_with(
    lab, train, tmp_path
):
    folder = save("llama", tmp_path / "chat")
    (folder / "tokenizer.model").write_bytes(b"pieces")
    (folder / "LICENSE").write_text("terms")
    templates, runs = [TEMPLATE, TEMPLATE.replace("<assistant>", "<model>")], []
    for template in templates:
        (folder / "chat_template.jinja").write_text(template)
        runs += train(folder, {"chat_template": True}).run_ids[:1]
    for run, template in zip(runs, templates, strict=True):
        for export in (lab.export(run), whole := merged(lab, run)):
            assert AutoTokenizer.from_pretrained(export).chat_template == template
            assert (export / "tokenizer.model").read_bytes() == b"pieces"
        assert (whole / "LICENSE").read_text() == "terms"


@pytest.mark.parametrize("family", ["llama", "bart"])
def test_the_cards_code_gives_our_answer_whatever_the_base_would_do(
    lab, train, tmp_path, capsys, family
):
    folder = save(family, tmp_path / family)
    edit_generation(folder, do_sample=True, temperature=50.0, repetition_penalty=9.0, num_beams=2)
    study = train(folder)
    (rows := tmp_path / "rows.csv").write_text("text\nTEXT\n")
    (ours,) = api.predict("best", rows, task="q", results=lab.results).rows.prediction
    for export in (lab.export(study.run_ids[0]), whole := merged(lab)):
        capsys.readouterr()
        with chdir(export):
            exec(re.search(r"(?s)```python\n(.*?)```", (export / "README.md").read_text())[1], {})
        assert capsys.readouterr().out.strip() == ours
    assert stock(whole).generation_config.repetition_penalty is None


def test_an_export_has_one_rank_and_scale(lab, train, tmp_path):
    folder = save("llama", tmp_path / "llama")
    config = LoraConfig(r=3, target_modules="all-linear", init_lora_weights=False)
    config.rank_pattern, config.alpha_pattern = {"up_proj": 1}, {"k_proj": 5}
    get_peft_model(stock(folder), config).save_pretrained(tmp_path / "adapter")
    study = train(folder, {"rank": 2}, init_adapter=tmp_path / "adapter")
    export = lab.export(study.run_ids[0])
    written = json.loads((export / "adapter_config.json").read_text())
    assert (written["r"], written["lora_alpha"]) == (7, 7)
    assert not (written["rank_pattern"] or written["alpha_pattern"] or written["use_rslora"])
    assert "rank 7 and scale 1" in (export / "README.md").read_text()
    check_against(PeftModel.from_pretrained(stock(folder), export).eval(), folder, study, lab)


@pytest.mark.parametrize(
    ("family", "layer"), [("llama", "input"), ("llama", "output"), ("gpt2", "input")]
)
def test_saved_embeddings_pass_only_if_they_are_the_models_own(train, tmp_path, family, layer):
    folder, adapter = save(family, tmp_path / family), tmp_path / "adapter"
    theirs = get_peft_model(stock(folder).bfloat16(), LoraConfig(r=2))
    theirs.save_pretrained(adapter, save_embedding_layers=True)
    train(folder, init_adapter=adapter, dry_run=True)
    with torch.no_grad():
        getattr(theirs, f"get_{layer}_embeddings")().weight[5] += 0.01
    theirs.save_pretrained(adapter, save_embedding_layers=True)
    with pytest.raises(InputError, match="that is not the model's"):
        train(folder, init_adapter=adapter, dry_run=True)

"""What the files of a model reveal before any weight is loaded."""

import io
import json

import numpy as np
import pytest
import sentencepiece
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, AutoTokenizer

from olora_ray.backbone.loading import load
from olora_ray.domain.examples import Examples
from olora_ray.domain.stage import ModelSpec
from olora_ray.runs.fit import check_model, check_tokens
from olora_ray.runs.models import inspect_model
from olora_ray.runs.settings import Settings
from olora_ray.utils.errors import InputError, StudyError
from tests.studies.families import save

Q = "model.layers.0.self_attn.q_proj"
INDEX = "model.safetensors.index.json"


def edit_weights(folder, change):
    weights = {name: one.clone() for name, one in load_file(folder / "model.safetensors").items()}
    change(weights)
    save_file(weights, folder / "model.safetensors", {"format": "pt"})


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def remove_tokenizer(folder):
    for path in folder.glob("tokenizer*"):
        path.unlink()


@pytest.fixture
def llama(tmp_path):
    return save("llama", tmp_path / "llama")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda w: w.pop("lm_head.weight"), r"lacks 1 weight \(lm_head.weight\)"),
        (lambda w: w.update({f"_orig_mod.{k}": w.pop(k) for k in list(w)}), "_orig_mod.lm_head"),
        (lambda w: w.update({f"{Q}.weight": torch.ones(8, 32)}), r"is \(8, 32\), and should be"),
        (lambda w: w.update({f"{Q}.bias": torch.ones(32)}), "q_proj.bias.* would be dropped"),
        (lambda w: w.update({f"{Q}.qweight": w.pop(f"{Q}.weight").int()}), "qweight as I32"),
        (lambda w: w.update({k: v.to(torch.float8_e4m3fn) for k, v in w.items()}), "as F8_E4M3"),
    ],
)
def test_weights_that_would_not_load_as_they_are_refused(llama, change, cause):
    edit_weights(llama, change)
    with pytest.raises(InputError, match=cause):
        inspect_model(str(llama))


@pytest.mark.parametrize("family", ["t5", "bart", "gpt2", "gemma3", "mixtral"])
def test_the_loss_of_any_weight_is_noticed(tmp_path, family):
    folder = save(family, tmp_path)
    inspect_model(str(folder))
    whole = (folder / "model.safetensors").read_bytes()
    names = sorted(name for name in load_file(folder / "model.safetensors") if "weight" in name)
    for name in np.random.default_rng(0).choice(names, 5, replace=False):
        (folder / "model.safetensors").write_bytes(whole)
        edit_weights(folder, lambda weights, name=name: weights.pop(name))
        with pytest.raises(InputError, match=r"random values|another shape|cannot join"):
            inspect_model(str(folder))


@pytest.mark.parametrize("family", ["t5", "mt5"])
@pytest.mark.parametrize("lost", ["lm_head.weight", "shared.weight"])
def test_an_untied_t5_needs_both_its_head_and_its_embeddings(tmp_path, family, lost):
    folder = save(family, tmp_path)
    edit_json(folder / "config.json", tie_word_embeddings=False)
    edit_weights(folder, lambda w: w.update({"lm_head.weight": -w["shared.weight"]}))
    inspect_model(str(folder))
    edit_weights(folder, lambda weights: weights.pop(lost))
    with pytest.raises(InputError, match=rf"lacks 1 weight \({lost}\)"):
        inspect_model(str(folder))


def test_names_that_transformers_translates_and_spare_weights_pass(tmp_path):
    def as_published(weights):
        weights.update({k.removeprefix("transformer."): weights.pop(k) for k in list(weights)})
        weights["h.0.attn.bias"] = torch.ones(1, 1, 4, 4, dtype=torch.uint8)
        weights["v_head.summary.weight"] = torch.ones(1, 32)

    edit_weights(folder := save("gpt2", tmp_path), as_published)
    assert inspect_model(str(folder)).is_decoder_only


def test_an_encoder_needs_no_pooler_but_all_its_layers(tmp_path):
    folder = save("bert", tmp_path, "BertForMaskedLM")
    assert inspect_model(str(folder), "encoder", writes=False).folder == folder
    edit_weights(folder, lambda weights: weights.pop("bert.encoder.layer.0.output.dense.bias"))
    with pytest.raises(InputError, match=r"encoder: .* lacks 1 weight"):
        inspect_model(str(folder), "encoder", writes=False)


def test_a_worker_loads_no_random_layer_either(llama):
    edit_weights(llama, lambda weights: weights.pop("lm_head.weight"))
    with pytest.raises(StudyError, match=r"lacks lm_head\.weight"):
        load(ModelSpec(str(llama), "", is_folder=True), torch.device("cpu"))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda shard: shard.unlink(), "lacks model-00002"),
        (lambda shard: shard.write_bytes(shard.read_bytes()[:-9]), "damaged model-00002"),
        (lambda shard: shard.write_text("version https://git-lfs"), "damaged model-00002"),
        (lambda shard: shard.with_name(INDEX).unlink(), "no .safetensors file that"),
        (lambda shard: shard.with_name(INDEX).write_text("[]"), f"damaged {INDEX}"),
        (lambda shard: edit_json(shard.with_name(INDEX), weight_map={"a": "a.bin"}), "'a.bin'"),
    ],
)
def test_lost_and_damaged_shards_are_refused(llama, damage, cause):
    network = AutoModelForCausalLM.from_pretrained(llama)
    (llama / "model.safetensors").unlink()
    network.save_pretrained(llama, max_shard_size="40KB")
    inspect_model(str(llama))
    damage(next(llama.glob("model-00002-*")))
    with pytest.raises(InputError, match=cause):
        inspect_model(str(llama))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"quantization_config": {"quant_method": "awq"}}, r"is quantised \(awq"),
        ({"num_hidden_layers": 2}, r"lacks 9 weights \(model.layers.1"),
        ({"transformers_weights": "adapter_model.bin"}, "is no .safetensors file"),
        ({"model_type": "unheard-of"}, "config.json that transformers cannot use"),
        ({"hidden_size": "wide"}, "config.json that transformers cannot use"),
    ],
)
def test_an_unsound_configuration_is_refused(llama, changes, cause):
    edit_json(llama / "config.json", **changes)
    with pytest.raises(InputError, match=cause):
        inspect_model(str(llama))


def test_an_adapter_is_no_model(llama):
    (llama / "adapter_config.json").write_text("{}")
    with pytest.raises(InputError, match="--init-adapter"):
        inspect_model(str(llama))


@pytest.mark.parametrize(
    "family", ["llama", "t5", "gpt2", "qwen3", "bart", "gemma2", "marian", "mbart", "gpt_neox"]
)
def test_a_missing_tokenizer_is_refused_even_where_transformers_makes_one_up(tmp_path, family):
    remove_tokenizer(folder := save(family, tmp_path))
    with pytest.raises(InputError, match="has no tokenizer"):
        inspect_model(str(folder))


def test_a_vocabulary_needs_its_merges(tmp_path):
    remove_tokenizer(folder := save("gpt2", tmp_path))
    pieces = ["<|endoftext|>", "a", "b", "c", "ab"]
    (folder / "vocab.json").write_text(json.dumps({piece: n for n, piece in enumerate(pieces)}))
    with pytest.raises(InputError, match=r"cannot be built from its vocab\.json"):
        inspect_model(str(folder))
    (folder / "merges.txt").write_text("a b\n")
    assert inspect_model(str(folder)).tokenizer.tokenize("abc") == ["ab", "c"]


def test_a_damaged_tokenizer_is_refused_by_its_file(llama):
    (llama / "tokenizer.json").write_text("{")
    with pytest.raises(InputError, match=r"cannot be built from its .*tokenizer\.json"):
        inspect_model(str(llama))


def test_a_tokenizer_of_sentencepiece_alone_loads(llama):
    remove_tokenizer(llama)
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["the cat sat on the mat", "a dog ate the hat"]),
        model_writer=(pieces := io.BytesIO()),
        model_type="bpe",
        vocab_size=30,
        minloglevel=2,
    )
    (llama / "tokenizer.model").write_bytes(pieces.getvalue())
    (llama / "tokenizer_config.json").write_text('{"tokenizer_class": "LlamaTokenizer"}')
    expected = sentencepiece.SentencePieceProcessor(model_proto=pieces.getvalue()).encode("the cat")
    tokenizer = inspect_model(str(llama)).tokenizer
    assert tokenizer.encode("the cat", add_special_tokens=False) == expected


def test_a_token_past_the_embeddings_is_refused_only_in_rows_that_have_it(llama):
    tokenizer = AutoTokenizer.from_pretrained(llama)
    tokenizer.add_tokens(["<|turn|>"])
    tokenizer.save_pretrained(llama)
    model = inspect_model(str(llama))
    plain, marked = ([np.array(tokenizer.encode(text))] for text in ("a b", "a <|turn|> b"))
    check_tokens("task", Examples.of(plain, plain), model)
    for rows in (Examples.of(marked, plain), Examples.of(plain, marked)):
        with pytest.raises(InputError, match=r"task has the token '<\|turn\|>'"):
            check_tokens("task", rows, model)


@pytest.mark.parametrize(
    ("family", "changes", "most"),
    [
        ("gpt2", {"n_positions": 40}, 40),
        ("mpt", {"max_seq_len": 40}, 40),
        ("opt", {"max_position_embeddings": 40}, 40),
        ("roberta", {"max_position_embeddings": 40, "is_decoder": True}, 39),
    ],
)
def test_the_position_limit_is_the_longest_row_that_runs(tmp_path, family, changes, most):
    model = inspect_model(str(save(family, tmp_path, **changes)))
    network = AutoModelForCausalLM.from_pretrained(tmp_path)
    network(torch.full((1, most), 7))
    with pytest.raises((IndexError, RuntimeError)):
        network(torch.full((1, most + 1), 7))
    check_model(Settings(max_source_tokens=most - 8, max_target_tokens=8), model)
    with pytest.raises(InputError, match=f"--set max_source_tokens={most - 8}"):
        check_model(Settings(max_source_tokens=most - 7, max_target_tokens=8), model)


def test_an_answer_must_fit_the_decoders_positions(tmp_path):
    model = inspect_model(str(save("bart", tmp_path, max_position_embeddings=40)))
    check_model(Settings(max_source_tokens=40, max_target_tokens=40), model)
    with pytest.raises(InputError, match="--set max_target_tokens=40"):
        check_model(Settings(max_source_tokens=40, max_target_tokens=41), model)

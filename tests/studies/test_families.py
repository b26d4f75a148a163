"""Whatever model passes a dry run trains, exports, and gives stock transformers' numbers."""

import pytest
import torch
from peft import LoraConfig, PeftModel, get_peft_model

from olora_ray import api
from olora_ray.backbone.loading import load
from olora_ray.backbone.stock import StockDecoderOnly, StockEncoderDecoder
from olora_ray.domain.stage import ModelSpec
from olora_ray.utils.errors import InputError
from tests.studies.families import FAMILIES, save
from tests.studies.stock import TEMPLATE, check_adapter, check_against, stock

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_trains_exports_and_matches_stock_peft(lab, train, tmp_path, family):
    folder = save(family, tmp_path / family)
    check_adapter(folder, train(folder), lab)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("family", [name for name in FAMILIES if name != "mamba"])
def test_all_linear_adapts_what_it_does_in_peft_and_works_with_kfac(lab, train, tmp_path, family):
    folder = save(family, tmp_path / family)
    study = train(folder, {"target_modules": "all-linear", "constraint": "kfac"})
    ours = PeftModel.from_pretrained(stock(folder), lab.export(study.run_ids[0])).eval()
    check_against(ours, folder, study, lab)
    theirs = get_peft_model(stock(folder), LoraConfig(target_modules="all-linear"))
    expected = {name for name in theirs.targeted_module_names if "vision_tower" not in name}
    assert set(ours.targeted_module_names) == expected
    assert all(weight.any() for name, weight in ours.named_parameters() if "lora_B" in name)
    steps = study.results.details("steps", study.results.stages.query("position == 2"))
    assert steps.orthogonality.max() > 0


def test_all_linear_is_refused_where_peft_refuses_it(train, tmp_path):
    folder = save("mamba", tmp_path / "mamba")
    with pytest.raises(ValueError, match="incompatible with Mamba"):
        get_peft_model(stock(folder), LoraConfig(target_modules="all-linear"))
    with pytest.raises(InputError, match="target_modules is all-linear, but mamba has Mamba"):
        train(folder, {"target_modules": "all-linear"}, dry_run=True)


@pytest.mark.parametrize("family", ["byt5", "llama"])
@pytest.mark.parametrize(
    "settings",
    [
        {"projection": "nullspace", "forecast": True},
        {"projection": "inflora"},
        {"projection": "random", "gradient_checkpointing": True},
        {"method": "ewc", "trainable": "lora"},
    ],
    ids=str,
)
def test_all_linear_works_with_projections_and_one_lora(lab, train, tmp_path, family, settings):
    folder = save(family, tmp_path / family)
    check_adapter(folder, train(folder, settings | {"target_modules": "all-linear"}), lab)


@pytest.mark.parametrize("family", ["t5", "llama"])
@pytest.mark.parametrize("method", ["olora", "molora"])
def test_all_linear_learns_in_bf16_what_it_does_in_fp32(train, tmp_path, family, method):
    folder = save(family, tmp_path / family)
    exact, rounded = (
        train(folder, {"target_modules": "all-linear", "precision": precision}, method=method)
        for precision in ("fp32", "bf16")
    )
    assert list(rounded.results.scores.loss) == pytest.approx(list(exact.results.scores.loss), 0.05)


@pytest.mark.parametrize("targets", ["all-linear", ["q", "wo"]])
def test_all_linear_goes_on_from_a_users_adapter(lab, train, tmp_path, targets):
    folder = save("t5", tmp_path / "t5")
    config = LoraConfig(r=2, target_modules=targets, init_lora_weights=False)
    get_peft_model(stock(folder), config).save_pretrained(tmp_path / "adapter")
    study = train(folder, {"target_modules": "all-linear"}, init_adapter=tmp_path / "adapter")
    check_adapter(folder, study, lab)
    merged = api.export("best", results=lab.results, to=tmp_path / "merged", merged=True)
    check_against(stock(merged.folder), folder, study, lab)


@pytest.mark.parametrize(
    ("family", "is_stock"),
    [("t5", False), ("bart", False), ("llama", False), ("marian", True), ("mamba", True)],
)
def test_the_stock_pass_is_taken_where_ours_would_differ(tmp_path, family, is_stock):
    base = ModelSpec(str(save(family, tmp_path)), "", is_folder=True)
    model = load(base, torch.device("cpu"))
    assert isinstance(model, StockDecoderOnly | StockEncoderDecoder) == is_stock


def test_a_fall_back_to_the_stock_pass_is_recorded_and_said_once(train, tmp_path, caplog):
    study = train(save("marian", tmp_path / "marian"))
    assert set(study.results.stages.forward) == {"stock"}
    assert caplog.text.count("slower forward pass") == 1


@pytest.mark.parametrize("family", ["t5", "gpt2"])
@pytest.mark.parametrize(
    "settings", [{"constraint": "kfac", "drift": True}, {"method": "progprompt"}], ids=str
)
def test_the_stock_pass_can_be_forced_and_learns_the_same(train, tmp_path, family, settings):
    folder = save(family, tmp_path / family)
    ours, theirs = (
        train(folder, settings | {"forward": way}, results=tmp_path / way).results
        for way in ("auto", "stock")
    )
    assert list(theirs.scores.loss) == pytest.approx(list(ours.scores.loss), rel=1e-2)
    drifts = [list(one.details("drift", one.scores).drift) for one in (ours, theirs)]
    assert drifts[1] == pytest.approx(drifts[0], rel=0.05)


@pytest.mark.parametrize("method", ["olora", "seqft"])
def test_a_merged_gpt2_has_its_own_layers_back(lab, train, tmp_path, method):
    study = train(folder := save("gpt2", tmp_path / "gpt2"), method=method)
    merged = api.export("best", results=lab.results, to=tmp_path / "merged", merged=True)
    check_against(stock(merged.folder), folder, study, lab)


@pytest.mark.parametrize(
    ("family", "kind", "changes", "reason"),
    [
        ("bert", "BertForMaskedLM", {}, "saved as a BertForMaskedLM, with no head that predicts"),
        ("bert", "BertLMHeadModel", {}, "each of its tokens sees those that follow"),
        ("llama", "LlamaForSequenceClassification", {}, "no head that predicts the next token"),
        ("whisper", "WhisperModel", FAMILIES["bart"], "no whisper model that turns text into text"),
        ("llama", None, {"vocab_size": 50}, "but the model has embeddings for 50"),
    ],
)
def test_a_model_that_cannot_train_is_refused_in_the_dry_run(
    train, tmp_path, family, kind, changes, reason
):
    with pytest.raises(InputError, match=reason):
        train(save(family, tmp_path / "model", kind, **changes), dry_run=True)


def test_a_decoder_can_get_its_own_chat_template(lab, train, tmp_path):
    folder = save("llama", tmp_path / "chat")
    with pytest.raises(InputError, match="cannot be used: it has none"):
        train(folder, {"chat_template": True}, dry_run=True)
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    study = train(folder, {"chat_template": True})
    check_adapter(folder, study, lab, chat=True)
    (folder / "chat_template.jinja").write_text("changed")
    again = api.predict("best", lab.data / "q/test.csv", task="q", results=lab.results).rows
    cell = study.results.scores.query("position == 2 and eval_task == 'q' and split == 'test'")
    stored = study.results.details("answers", cell).sort_values("example_id")
    assert list(again.prediction) == list(stored.prediction)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("family", "targets"),
    [("gpt2", "all-linear"), ("llama", ["embed_tokens", "lm_head", "v_proj"])],
)
def test_a_users_adapter_on_any_layers_is_part_of_the_export(lab, train, tmp_path, family, targets):
    folder = save(family, tmp_path / family)
    config = LoraConfig(r=2, target_modules=targets, init_lora_weights=False)
    (theirs := get_peft_model(stock(folder), config).eval()).save_pretrained(tmp_path / "adapter")
    study = train(folder, {"learning_rate": 1e-12}, init_adapter=tmp_path / "adapter")
    check_against(theirs, folder, study, lab)
    check_adapter(folder, study, lab)

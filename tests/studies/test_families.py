"""Whatever model passes a dry run trains, exports, and gives stock transformers' numbers."""

import pytest
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoConfig, AutoTokenizer

from olora_ray import api
from olora_ray.backbone.loading import auto_class, load
from olora_ray.backbone.stock import StockDecoderOnly, StockEncoderDecoder
from olora_ray.data.prompts import prompt
from olora_ray.data.sources import open_source
from olora_ray.domain.stage import ModelSpec
from olora_ray.utils.errors import InputError
from tests.data.folders import folder_of
from tests.studies.families import FAMILIES, save

pytestmark = pytest.mark.slow

LIMIT = 6
SETTINGS = {"scoring": "generate", "max_target_tokens": LIMIT, "batch_size": 4}
ROWS = "text,label\n" + "".join(f"{'a b ' * (n % 4)}{n},{'xy'[n % 2]}\n" for n in range(12))
TEST = "text,label\nb,x\nc a b b a a c,y\na c,y\n"
TEMPLATE = "{% for m in messages %}<{{ m.role }}>{{ m.content }}</s>{% endfor %}<assistant>\n"


@pytest.fixture
def train(lab):
    files = {
        f"{t}/{part}.csv": rows for t in "pq" for part, rows in (("train", ROWS), ("test", TEST))
    }
    folder_of(lab.data, files)

    def train(model, settings=None, **keywords):
        given = {"tasks": "p,q", "data": lab.data, "model": model} | keywords
        return lab("train", settings=SETTINGS | (settings or {}), **given)

    return train


def stock(folder):
    return auto_class(AutoConfig.from_pretrained(folder)).from_pretrained(folder).eval()


@torch.no_grad()
def stock_answers(network, tokenizer, lab, chat=False):
    """The loss and the greedy text of each test row, one at a time."""
    source, end = open_source(lab.data), tokenizer.eos_token_id
    for row in source.rows("q", "test"):
        text = prompt(source.task("q"), row.text)
        if chat:
            turn = [{"role": "user", "content": text.removesuffix("\nAnswer:")}]
            text = tokenizer.apply_chat_template(turn, tokenize=False, add_generation_prompt=True)
        if network.config.is_encoder_decoder:
            asked = whole = tokenizer(text).input_ids
            labels, start = tokenizer(text_target=row.label).input_ids, 1
        else:
            asked = tokenizer(text, add_special_tokens=False).input_ids
            whole = tokenizer(text + " " * (not chat) + row.label, add_special_tokens=False)
            whole, start = [*whole.input_ids, end], len(asked)
            labels = [-100] * start + whole[start:]
        loss = network(input_ids=torch.tensor([whole]), labels=torch.tensor([labels])).loss
        inputs = {"input_ids": torch.tensor([asked]), "attention_mask": torch.ones(1, len(asked))}
        said = network.generate(**inputs, max_new_tokens=LIMIT, do_sample=False)[0, start:]
        yield loss.item(), tokenizer.decode(said, skip_special_tokens=True).strip()


def check_against(network, folder, study, lab, **how):
    cell = study.results.scores.query("position == 2 and eval_task == 'q' and split == 'test'")
    ours = study.results.details("answers", cell).sort_values("example_id")
    tokenizer = AutoTokenizer.from_pretrained(folder)
    losses, texts = zip(*stock_answers(network, tokenizer, lab, **how), strict=True)
    assert list(ours.loss) == pytest.approx(losses, rel=1e-3)
    assert tuple(ours.prediction) == texts


def check_adapter(folder, study, lab, **how):
    adapted = PeftModel.from_pretrained(stock(folder), lab.export(study.run_ids[0])).eval()
    assert study.results.stages.update_norm.min() > 0
    check_against(adapted, folder, study, lab, **how)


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

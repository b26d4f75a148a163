import json

import pytest
import torch
from peft import IA3Config, LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file, save_file

from olora_ray.runs.adapter_import import CONFIG, WEIGHTS, read_adapter
from olora_ray.testing import tiny
from olora_ray.utils.errors import InputError

ROWS = {
    "input_ids": torch.tensor([[300, 310, 320, 1]]),
    "decoder_input_ids": torch.tensor([[0, 330, 340]]),
}
Q = "base_model.model.encoder.block.0.layer.0.SelfAttention.q"


def saved(folder, **options):
    torch.manual_seed(1)
    options = {"r": 3, "lora_alpha": 5, "target_modules": ["q", "v"], **options}
    config = LoraConfig(init_lora_weights=False, **options)
    get_peft_model(tiny.network(), config).save_pretrained(folder)
    return folder


KINDS = {
    "plain": {},
    "rslora": {"use_rslora": True},
    "patterns": {"rank_pattern": {"EncDecAttention.v": 5}, "alpha_pattern": {"^encoder.*q": 11}},
    "other modules": {"target_modules": ["k", "wo"], "rank_pattern": {"wo": 1}},
    "some of the stream's": {"target_modules": r"decoder.*\.(q|o)"},
}


@pytest.mark.parametrize("options", KINDS.values(), ids=KINDS)
def test_the_engine_computes_what_peft_does_and_can_train_on_top(tmp_path, options):
    expected = PeftModel.from_pretrained(tiny.network(), saved(tmp_path, **options))(**ROWS).logits
    state, engine = read_adapter(tmp_path, tiny.network().to("meta")), tiny.engine()

    torch.testing.assert_close(engine.after([state]).network(**ROWS).logits, expected)
    assert not torch.allclose(engine.after([]).network(**ROWS).logits, expected, atol=1e-2)
    stages = [tiny.stage(1, lambda1=0.5), tiny.stage(2, lambda1=0.5)]
    assert all(trained.learned for trained in tiny.stream(engine, stages, 4, [state]))


def test_the_factor_that_the_penalty_reads_is_the_users_own(tmp_path):
    state = read_adapter(saved(tmp_path, alpha_pattern={"v": 40}), tiny.network())
    theirs = load_file(tmp_path / WEIGHTS)[f"{Q}.lora_A.weight"]
    assert torch.equal(state[f"{Q.removeprefix('base_model.model.')}.lora_A"], theirs)


def test_the_streams_own_targets_are_filled_in(tmp_path):
    state = read_adapter(saved(tmp_path), tiny.network(), ("q", "wi"))
    stage = tiny.stage(lambda1=0.5, target_modules=("q", "wi"))
    assert tiny.stream(tiny.engine(), [stage], 4, [state])[0].learned


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"use_dora": True}, "use_dora is True"),
        ({"bias": "all"}, "bias is 'all'"),
        ({"modules_to_save": ["lm_head"]}, "modules_to_save"),
        ({"init_lora_weights": "pissa_niter_4"}, "init_lora_weights is 'pissa_niter_4'"),
        ({"r": 4}, r"has shape \(3, 16\), but .* rank 4"),
        ({"r": 0}, "r cannot be 0"),
        ({"lora_alpha": "high"}, "lora_alpha cannot be 'high'"),
        ({"rank_pattern": {"(": 2}}, "rank_pattern cannot be"),
    ],
)
def test_a_config_that_is_not_a_plain_lora_is_refused(tmp_path, changes, message):
    path = saved(tmp_path) / CONFIG
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    with pytest.raises(InputError, match=message):
        read_adapter(tmp_path, tiny.network())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda weights: weights.pop(f"{Q}.lora_B.weight"), "has no lora_B"),
        (lambda weights: weights[f"{Q}.lora_B.weight"].fill_(torch.nan), "finite"),
        (lambda weights: weights.update(extra=torch.ones(1)), "holds 'extra'"),
        (lambda weights: weights.clear(), "holds no weights"),
    ],
)
def test_unsound_weights_are_refused(tmp_path, change, message):
    weights = {key: value.clone() for key, value in load_file(saved(tmp_path) / WEIGHTS).items()}
    change(weights)
    save_file(weights, tmp_path / WEIGHTS)
    with pytest.raises(InputError, match=message):
        read_adapter(tmp_path, tiny.network())


def test_an_adapter_of_another_model_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"has shape \(3, 16\).*need \(3, 32\)"):
        read_adapter(saved(tmp_path), tiny.network(d_model=32))
    with pytest.raises(InputError, match="no such linear layer"):
        read_adapter(saved(tmp_path), tiny.network().encoder)


@pytest.mark.parametrize(
    "name", ["t5-large", "/data/T5-large", "hub/models--google-t5--t5-large/snapshots/150e"]
)
def test_another_model_of_the_same_shape_is_refused(tmp_path, name):
    path = saved(tmp_path) / CONFIG
    path.write_text(json.dumps(json.loads(path.read_text()) | {"base_model_name_or_path": name}))
    network = tiny.network()
    network.name_or_path = "google-t5/t5-large"
    assert read_adapter(tmp_path, network)
    network.name_or_path = "google/flan-t5-large"
    with pytest.raises(InputError, match="but the model is google/flan-t5-large"):
        read_adapter(tmp_path, network)


def test_other_files_are_refused_unread(tmp_path):
    with pytest.raises(InputError, match="is not a folder with"):
        read_adapter(tmp_path, tiny.network())
    get_peft_model(tiny.network(), IA3Config()).save_pretrained(tmp_path)
    with pytest.raises(InputError, match="peft_type is 'IA3'"):
        read_adapter(tmp_path, tiny.network())
    (saved(tmp_path) / WEIGHTS).write_bytes(b"cut short")
    with pytest.raises(InputError, match="cannot be read as safetensors"):
        read_adapter(tmp_path, tiny.network())
    (tmp_path / WEIGHTS).rename(tmp_path / "adapter_model.bin")
    with pytest.raises(InputError, match="pickle"):
        read_adapter(tmp_path, tiny.network())


@pytest.mark.parametrize("apart", [False, True])
def test_the_o_lora_authors_adapter_holds_all_tasks_at_the_scale_of_one(tmp_path, apart):
    expected = read_adapter(saved(tmp_path, r=4, lora_alpha=16), tiny.network())
    tensors, config = load_file(tmp_path / WEIGHTS), json.loads((tmp_path / CONFIG).read_text())
    for key in list(tensors) if apart else []:
        halves = tensors[key].chunk(2, dim=int("lora_B" in key))
        tensors[key], tensors[key.replace("lora_", "loranew_")] = (h.clone() for h in halves)
    save_file({key: tensor.contiguous() for key, tensor in tensors.items()}, tmp_path / WEIGHTS)
    config |= {"r": 2, "lora_alpha": 8, "r_sum": 2 if apart else 4, "save_loranew": apart}
    (tmp_path / CONFIG).write_text(json.dumps(config))
    torch.testing.assert_close(read_adapter(tmp_path, tiny.network()), expected)
    assert expected["scale"] == 4

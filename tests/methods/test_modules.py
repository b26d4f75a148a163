"""What sets apart each method that composes adapters or experts."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from peft import IA3Config, LoraConfig, get_peft_model
from torch.nn.functional import rms_norm
from torch.testing import assert_close

from olora_ray.backbone.batch import Batch
from olora_ray.backbone.team import Team
from olora_ray.domain.evaluation import Evaluation
from olora_ray.methods import method_class
from olora_ray.methods.parts.bottlenecks import Adapter, Fusion
from olora_ray.methods.parts.grafts import by_layer
from olora_ray.testing import pretrained, tiny
from tests.methods import cases

HOW = Evaluation("task", "test", "rows")
ROWS = tiny.examples(6)
BATCH = Batch.of(ROWS, np.arange(6), tiny.CPU)
END = "encoder.block.0.layer.1.DenseReluDense.wo"


def diagnostics(engine, history, rows, learned_at):
    return engine.inspect(history, rows, HOW, engine.score(history, rows, HOW), learned_at)


def test_fusion_is_attention_over_the_outputs_of_frozen_adapters():
    engine = tiny.engine(method="adapterfusion")
    history = tiny.states(
        cases.short_stream(lambda method: engine, "adapterfusion", fusion_rate=0.1)
    )
    layer = engine.after(history).network.get_submodule(END)
    token, weights = torch.randn(32), [by_layer(state)[END] for state in history]
    h = layer.base(token)
    outputs = [h + own["up"] @ (own["down"] @ h).relu() for own in weights]
    q, k, v = (weights[1][name] for name in ("query", "key", "value"))
    scores = torch.stack([(q @ rms_norm(h, [16])) @ (k @ rms_norm(z, [16])) for z in outputs])
    expected = (torch.eye(16) + v) @ (scores.softmax(0) @ torch.stack(outputs))
    assert_close(layer(token), expected, rtol=1e-4, atol=1e-4)
    assert not torch.allclose(expected, outputs[1], atol=0.01)

    shares = [f.value for f in diagnostics(engine, history, ROWS, 1) if f.layer == END]
    assert len(shares) == 2
    assert sum(shares) == pytest.approx(1)


def test_fusing_trains_no_adapter_and_holds_v_near_the_identity():
    fused, alone = (
        cases.short_stream(tiny.engine, "adapterfusion", fusion_epochs=epochs)[1]
        for epochs in (3, 0)
    )
    assert_close({k: fused.learned.state[k] for k in alone.learned.state}, alone.learned.state)
    assert len(fused.steps) == 4 * len(alone.steps)
    pulls = fused.steps[:, 1]
    assert (pulls[:3] == 0).all()
    assert (pulls[3:] > 0).all()


def test_i2i_starts_from_an_adapter_that_matches_the_fusion_and_keeps_no_fusion():
    load, rows = partial(pretrained.load, "t5"), pretrained.task(0, 32)
    engine = tiny.engine(load, method="i2i")
    history = tiny.states(tiny.stream(engine, [cases.stage("i2i", p) for p in (1, 2)], 16))
    stage = cases.stage("i2i", 3, fusion_epochs=12, batch_size=16, learning_rate=0.005)
    improvise, initialize, train = method_class("i2i").phases(stage, 2)
    fusion = engine._train_phase(history, improvise, rows).learned.state
    student = engine._train_phase([*history, fusion], initialize, rows).learned.state

    method = method_class("i2i")(load(), Team())
    batch = Batch.of(pretrained.task(0, 16, seed=5), np.arange(16), tiny.CPU)
    untaught = method.model.hidden_states(batch)["decoder", 1]
    method.layers.fused(history, fusion)
    teacher = method.model.hidden_states(batch)["decoder", 1]
    method.restore([student])
    taught = method.model.hidden_states(batch)["decoder", 1]
    assert (taught - teacher).square().sum() < 0.3 * (untaught - teacher).square().sum()

    whole = engine.train(history, stage, rows).learned.state
    assert_close(whole, engine._train_phase([*history, student], train, rows).learned.state)
    assert whole.keys() == history[0].keys()
    kinds = set(map(type, engine.after([*history, whole]).network.modules()))
    assert Adapter in kinds
    assert Fusion not in kinds


def test_i2i_gives_the_second_task_a_copy_of_the_first_adapter_and_its_control_a_new_one():
    engine = tiny.engine(method="i2i")
    [first] = tiny.states(tiny.stream(engine, [cases.stage("i2i")]))
    still = partial(cases.stage, "i2i", 2, learning_rate=0.0)
    assert_close(engine.train([first], still(), ROWS).learned.state, first)
    assert engine.train([first], still(fusion_epochs=0), ROWS).learned.update_norm == 0


@pytest.mark.parametrize("name", ["mov", "molora"])
def test_experts_come_apart_and_the_router_learns(name):
    engine = tiny.engine(method=name)

    def after(**settings):
        return by_layer(engine.train([], cases.stage(name, **settings), ROWS).learned.state)

    def distances(own):
        return torch.pdist(own["changes"] if name == "mov" else own["b"].T.reshape(3, -1))

    start, trained = after(learning_rate=0.0), after(epochs=8)
    layer = "encoder.block.0.layer.0.SelfAttention.v"
    own = trained[layer]
    assert distances(own).min() > max(5 * distances(start[layer]).max(), 0.1)
    assert (own["router"] - start[layer]["router"]).norm() > start[layer]["router"].norm()
    state = {f"{at}:{key}": value for at, own in trained.items() for key, value in own.items()}
    shares = engine.after([state]).network.get_submodule(layer).shares(torch.randn(20, 16))
    assert shares.std(dim=0).min() > 0.01, "each token has its own mixture"


@pytest.mark.parametrize("name", ["mov", "molora"])
def test_one_expert_is_stock_ia3_or_lora(name):
    engine = tiny.engine(method=name)
    [state] = tiny.states(tiny.stream(engine, [cases.stage(name, experts=1)]))
    config = {
        "mov": IA3Config(target_modules=["k", "v", "wo"], feedforward_modules=["wo"]),
        "molora": LoraConfig(r=2, lora_alpha=8, target_modules=["q", "v"]),
    }[name]
    stock = get_peft_model(tiny.network(), config).eval()
    for at, own in by_layer(state).items():
        layer = stock.base_model.model.get_submodule(at)
        if name == "mov":
            layer.ia3_l["default"].data += own["changes"].view_as(layer.ia3_l["default"])
        else:
            layer.lora_A["default"].weight.data = own["a"][0]
            layer.lora_B["default"].weight.data = own["b"]
    expected = stock(
        input_ids=BATCH.sources, attention_mask=BATCH.mask, labels=BATCH.targets
    ).logits
    assert_close(engine.after([state]).forward(BATCH), expected, rtol=1e-4, atol=1e-4)
    assert not torch.allclose(engine.after([]).forward(BATCH), expected, atol=0.01)


def in_words(first, count, seed, label):
    """Rows over eight words of their own. Nothing else in them tells their task."""
    rng = np.random.default_rng(seed)
    words = tiny.demo.WORDS[first : first + 8]
    return tiny.tokenised([" ".join(rng.choice(words, 12)) for _ in range(count)], [label] * count)


TASKS = [(0, "True"), (20, "False"), (40, "neutral"), (3, "Good")]
"""The last shares five words with the first."""


def remembered(engine, tasks, **settings):
    history = []
    for position, (first, label) in enumerate(tasks, start=1):
        stage = cases.stage("remembering", position, epochs=6, batch_size=8, rank=4, **settings)
        history.append(engine.train(history, stage, in_words(first, 24, 0, label)).learned.state)
    return history


def test_remembering_routes_each_row_to_its_adapter_by_its_words_alone():
    engine = tiny.engine(partial(pretrained.load, "t5"), method="remembering")
    history = remembered(engine, TASKS[:3], capacity=None)
    tests = [in_words(first, 10, 1, label) for first, label in TASKS[:3]]
    mixed = tiny.tokenised(
        [tiny.TOKENIZER.decode(rows.sources[n][:-1]) for n in range(10) for rows in tests],
        [label for _ in range(10) for _, label in TASKS[:3]],
    )
    assert engine.score(history, mixed, HOW).accuracy >= 90
    assert engine.score(history[:1], mixed, HOW).accuracy < 40
    assert not any(len(state["memory:sources"]) for state in history)

    found = {f.measure: f.value for f in diagnostics(engine, history, tests[0], 1) if not f.part}
    wrong = engine.score(history[1:2], tests[0], HOW).accuracy
    assert found == {"routing accuracy": 0, "accuracy under perfect routing": wrong}
    assert wrong < 50
    found = {f.measure: f.value for f in diagnostics(engine, history, tests[0], 0) if not f.part}
    assert found == {
        "routing accuracy": 100,
        "accuracy under perfect routing": engine.score(history[:1], tests[0], HOW).accuracy,
    }


def test_at_capacity_remembering_distils_the_nearest_adapter_into_the_new_one():
    engine = tiny.engine(partial(pretrained.load, "t5"), method="remembering")
    tasks = [(0, "True"), (20, "False"), (40, "True"), (4, "False")]
    history = remembered(engine, tasks, capacity=3, memory_rows=24)
    assert [len(state["owners"].unique()) for state in history] == [1, 2, 3, 3]
    assert history[-1]["owners"].tolist() == [3, 1, 2, 3]
    assert len(history[-1]["memory:sources"]) == 24
    old = in_words(0, 20, 1, "True")
    assert engine.score(history, old, HOW).accuracy >= 80
    barely = remembered(engine, tasks, capacity=3, memory_rows=1)
    assert engine.score(barely, old, HOW).accuracy <= 50


def described(description, label, count=16):
    rows = in_words(0, count, 0, label)
    head = np.array(tiny.TOKENIZER(description).input_ids[:-1], dtype=np.int32)
    sources = tuple(np.r_[head, source] for source in rows.sources)
    return replace(rows, sources=sources, spans=tuple((len(head), len(s) - 1) for s in sources))


def test_voyager_files_skills_by_description_and_composes_the_nearest():
    one, other, both = (" ".join(tiny.demo.WORDS[a:b]) for a, b in ((50, 56), (60, 66), (50, 55)))
    engine, history = tiny.engine(partial(pretrained.load, "t5"), method="voyager"), []
    for position, (description, label) in enumerate([(one, "True"), (other, "False")], start=1):
        stage = cases.stage("voyager", position, epochs=6, skills=1)
        history.append(engine.train(history, stage, described(description, label)).learned.state)
    then = engine.score(history[:1], described(one, "True"), HOW)
    np.testing.assert_array_equal(
        engine.score(history, described(one, "True"), HOW).loss, then.loss
    )
    assert then.accuracy == engine.score(history, described(other, "False"), HOW).accuracy == 100
    assert engine.score(history, described(both, "True"), HOW).accuracy == 100, "an unseen task"

    def start(skills):
        stage = cases.stage("voyager", 3, skills=skills)
        trained = engine.train(history, stage, described(both, "neutral"))
        return trained.learned.state["recipe"].tolist()

    assert start(0) == [0, 0, 1]
    assert start(1) == [1, 0, 1]
    first, second, own = start(2)  # The second skill holds the first adapter too.
    assert (first, own) == pytest.approx((1, 1))
    assert 0 < second < 0.5

"""What sets apart each method that trains soft prompts."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from olora_ray.backbone.batch import Batch
from olora_ray.backbone.team import Team
from olora_ray.data.benchmarks.demo_tasks import WORDS
from olora_ray.domain.evaluation import Evaluation
from olora_ray.domain.examples import Examples
from olora_ray.methods import METHODS, method_class
from olora_ray.methods.parts.samples import Frame
from olora_ray.testing import pretrained, tiny
from tests.methods import cases

HOW = Evaluation("task", "test", "rows")
SEPARATOR = tiny.TOKENIZER("Answer:", add_special_tokens=False).input_ids


def batch_of(rows):
    return Batch.of(rows, np.arange(len(rows)), tiny.CPU)


def test_progprompt_puts_each_prompt_before_the_frozen_ones_and_forgets_exactly_nothing():
    engine, rows = tiny.engine(method="progprompt"), tiny.examples(7, 1)
    history = tiny.states(tiny.stream(engine, [cases.stage("progprompt")], 7))
    then = engine.score(history, rows, HOW).loss
    history += tiny.states(tiny.stream(engine, [cases.stage("progprompt", 2)], 7, history))
    now = engine.score(METHODS["progprompt"].needed(history, learned_at=0), rows, HOW).loss
    np.testing.assert_array_equal(now, then)
    assert not np.allclose(engine.score(history, rows, HOW).loss, then)
    whole = engine.after(history).soft_prompt.whole()
    assert torch.equal(whole, torch.cat([history[1]["prompt"], history[0]["prompt"]]))


def test_progprompt_trains_in_front_of_the_earlier_prompts():
    first, second = tiny.states(cases.short_stream(tiny.engine, "progprompt"))
    [alone] = tiny.stream(tiny.engine(method="progprompt"), [cases.stage("progprompt", 2)], 7)
    assert not torch.allclose(alone.learned.state["prompt"], second["prompt"], atol=1e-3)
    assert first["prompt"].shape == second["prompt"].shape


def test_l2p_gives_each_row_the_prompts_whose_keys_are_nearest_to_it():
    [state] = tiny.states(tiny.stream(tiny.engine(method="l2p"), [cases.stage("l2p")]))
    rows, encoder = tiny.examples(12), tiny.network().encoder
    prompts = tiny.engine(method="l2p").after([state]).soft_prompt(batch_of(rows))
    picks = set()
    for source, given in zip(rows.sources, prompts, strict=True):
        query = encoder(torch.tensor(source)[None]).last_hidden_state.mean(dim=1)
        nearest = torch.cosine_similarity(query, state["keys"]).argsort(descending=True)[:2]
        assert torch.equal(given, state["prompts"][nearest].flatten(end_dim=1))
        picks.add(tuple(nearest.tolist()))
    assert len(picks) > 2


def test_l2p_trains_only_the_picked_prompts_and_draws_their_keys_near():
    engine, row = tiny.engine(method="l2p"), tiny.examples(1)
    start = engine.train([], cases.stage("l2p", learning_rate=0.0), row).learned.state
    trained = engine.train([], cases.stage("l2p", epochs=10), row)
    for name in ("prompts", "keys"):
        assert (trained.learned.state[name] != start[name]).flatten(1).any(dim=1).sum() == 2
    distance = trained.steps[:, 1]
    assert distance[-1] < distance[0] / 2


def framed(texts, labels):
    return tiny.tokenised([f"Task: {text} Answer:" for text in texts], labels, ("True", "False"))


FIRST = framed([f"{WORDS[n]} {WORDS[n + 1]}" for n in range(8)], ["True", "False"] * 4)
SECOND = framed([f"{WORDS[n]} {WORDS[n + 9]}" for n in range(10, 16)], ["True", "False"] * 3)


def test_a_frame_turns_any_row_into_a_sample_and_back():
    for seed in range(20):
        rows = tiny.examples(1 + seed % 5, seed)
        frame = Frame.read(Frame.of(rows).state())
        for source, target in zip(rows.sources, rows.targets, strict=True):
            back = frame.row(frame.sample(source, target, SEPARATOR).tolist(), SEPARATOR, 1)
            assert [part.tolist() for part in back] == [source.tolist(), target.tolist()]


@pytest.mark.parametrize(
    "sample", ["Answer: True", "{} True", "{} Answer:", "{} Answer: neutral", "{} Answer: True x"]
)
def test_a_sample_without_text_separator_or_known_label_is_malformed(sample):
    tokens = tiny.TOKENIZER(sample.format(WORDS[0])).input_ids
    assert Frame.of(FIRST).row(tokens, SEPARATOR, 1) is None


@pytest.fixture(scope="module")
def writer():
    """It writes two rows that no task has, one of them with a label that no task has."""
    said = [f"{WORDS[30]} {WORDS[31]} Answer: {label}" for label in ("False", "neutral")]
    targets = tiny.tokenised(said, said).targets * 8

    def rows_of(step):
        noise = np.random.default_rng(step).integers(3, len(tiny.TOKENIZER), (16, 30))
        return Examples.of(list(noise), targets)

    return pretrained.fit(tiny.model(d_model=32), rows_of, 150, rate=0.02)


def second_stage(model, **settings):
    first = cases.stage("lfpt5", learning_rate=1e-6)
    state = tiny.engine(lambda: deepcopy(model), method="lfpt5").train([], first, FIRST)
    method = method_class("lfpt5")(deepcopy(model), Team())
    method.begin([state.learned.state], cases.stage("lfpt5", 2, **settings))
    return method, method.rows(SECOND)


def test_lfpt5_replays_the_rows_that_it_wrote_and_counts_the_malformed_ones(writer):
    method, rows = second_stage(writer, replay_share=1.0)
    facts = method.end().facts
    assert 0 < facts["replayed_rows"] == len(rows) - len(SECOND) == 8 - facts["malformed_rows"] < 8
    written = framed([f"{WORDS[30]} {WORDS[31]}"], ["False"])
    for source, target in list(zip(rows.sources, rows.targets, strict=True))[len(SECOND) :]:
        assert source.tolist() == written.sources[0].tolist()
        assert target.tolist() == written.targets[0].tolist()


def test_lfpt5_holds_to_its_previous_prompt_on_the_written_rows_alone(writer):
    method, rows = second_stage(writer, replay_share=1.0)
    new, old = (Batch.of(rows, np.array([row]), tiny.CPU) for row in (0, len(SECOND)))
    before = method.model.forward(old).softmax(dim=-1)
    method.model.soft_prompt.table.weight.data.neg_().mul_(5)
    after = method.model.forward(old).softmax(dim=-1)
    assert method.losses(new)[1] == 0
    assert method.losses(old)[1] > 0
    assert_close(method.losses(old)[1], (before * (before / after).log()).sum(), rtol=0.01, atol=0)


def test_lfpt5_learns_to_write_its_task(writer):
    rows = framed([f"{WORDS[30]} {WORDS[n]}" for n in (30, 31)] * 2, ["True"] * 4)

    def last_writing_loss(weight):
        stage = cases.stage("lfpt5", epochs=80, generation_weight=weight, learning_rate=0.5)
        engine = tiny.engine(lambda: deepcopy(writer), method="lfpt5")
        return engine.train([], stage, rows).steps[-1, 2]

    assert last_writing_loss(5.0) < 0.9 * last_writing_loss(0.0)

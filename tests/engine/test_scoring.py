import numpy as np
import pytest
import torch

from olora_ray.backbone import demo_model as demo_model
from olora_ray.backbone.batch import Batch
from olora_ray.backbone.loading import wrap
from olora_ray.backbone.team import Team
from olora_ray.data.benchmarks.demo_tasks import OPTIONS, WORDS, generate
from olora_ray.data.metrics import matches
from olora_ray.domain.evaluation import Evaluation
from olora_ray.engine.batching import TokenBudget
from olora_ray.engine.scoring import score
from olora_ray.testing import tiny

# What the parrot says to each prompt. Apart from the labels, the tokenizer spells all in bytes.
SAYINGS = [
    "True", "False", "true", "TRUE!", "True.", "True x", "True False", "Tru", "tr ue", "", "...",
    "very positive", "very positive!", "very, positive", "very", "very negative", "É", "é", "è",
]  # fmt: skip
PROMPTS = [" ".join([word] * (1 + index % 3)) for index, word in enumerate(WORDS[: len(SAYINGS)])]
ANSWERS = ["True", "true", "very positive", "é", "-"]


@pytest.fixture(scope="module")
def parrot():
    network = tiny.network(d_model=64, d_kv=16, dropout_rate=0.0)
    batch = Batch.of(tiny.tokenised(PROMPTS, SAYINGS), np.arange(len(PROMPTS)), tiny.CPU)
    optimizer = torch.optim.Adam(network.parameters(), lr=0.003)
    for _ in range(1000):
        loss = network(batch.sources, attention_mask=batch.mask, labels=batch.targets).loss
        if loss * (batch.targets >= 0).sum() < 0.6:  # below log 2, so every token is the argmax
            break
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return wrap(network, tiny.TOKENIZER, "fp32", tiny.CPU)


def scored(model, examples, scoring="one_pass", limit=50, tokens=None):
    how = Evaluation("task", "test", "rows", scoring, limit)
    return score(model, examples, how, Team(), TokenBudget.for_device(tiny.CPU, tokens))


@pytest.mark.parametrize("scoring", ["one_pass", "generate"])
@pytest.mark.parametrize("answer", ANSWERS)
def test_every_spelling_of_the_answer_counts_and_nothing_else(parrot, answer, scoring):
    answers = scored(parrot, tiny.tokenised(PROMPTS, [answer] * len(PROMPTS)), scoring)
    assert answers.correct.tolist() == [matches(saying, answer) for saying in SAYINGS]


@pytest.mark.parametrize("limit", [1, 2, 3, 4, 5, 6])
def test_one_pass_stops_where_generation_does(parrot, limit):
    examples = tiny.tokenised(PROMPTS * len(ANSWERS), [a for a in ANSWERS for _ in PROMPTS])
    fast, plain = (scored(parrot, examples, how, limit) for how in ("one_pass", "generate"))
    assert fast.correct.tolist() == plain.correct.tolist()


def test_one_pass_decodes_nothing_when_the_first_pass_decides(parrot):
    passes = []
    with parrot.network.lm_head.register_forward_hook(lambda *_: passes.append(1)):
        answers = scored(parrot, tiny.tokenised(PROMPTS[:2], ["True", "True"]))
    assert (answers.correct.tolist(), len(passes)) == ([True, False], 1)


def test_only_generation_says_which_answers_are_options(parrot):
    examples = tiny.tokenised(PROMPTS[:6], ["True"] * 6, ("True", "False"))
    assert scored(parrot, examples, "generate").valid.tolist() == [True] * 5 + [False]
    assert scored(parrot, examples).valid is None


def test_the_checkpoints_own_decoding_settings_are_ignored(parrot):
    parrot.network.generation_config.min_new_tokens = 9
    assert scored(parrot, tiny.tokenised(PROMPTS[:1], ["True"]), "generate").correct.all()


@pytest.mark.parametrize("tokens", [1, 40, None])
def test_each_rows_loss_is_the_stock_one_under_any_budget(tokens):
    model, examples = tiny.model(), tiny.examples()
    batches = [Batch.of(examples, np.array([row]), tiny.CPU) for row in range(len(examples))]
    expected = [float(model.network(b.sources, labels=b.targets).loss) for b in batches]
    answers = scored(model, examples, tokens=tokens)
    assert answers.example_id.tolist() == list(examples.ids)
    np.testing.assert_allclose(answers.loss, expected, rtol=1e-5)


def test_one_pass_agrees_with_generation_on_all_tasks_after_training():
    """Only two logits that tie within rounding can part them, as they can two batch sizes."""

    def examples(task, part, count):
        options, *parts = generate(task)
        texts, labels = zip(*parts[part][:count], strict=True)
        prompts = [f"Option: {', '.join(options)} \n{text}\nAnswer:" for text in texts]
        return tiny.tokenised(prompts, labels, options)

    engine = tiny.engine(lambda: wrap(demo_model.network(128), tiny.TOKENIZER, "fp32", tiny.CPU))
    history, verdicts = [], []
    for position, task in enumerate(OPTIONS, 1):
        stage = tiny.stage(position, batch_size=16, learning_rate=0.006, lambda1=0.5)
        history.append(engine.train(history, stage, examples(task, 0, 96)).learned.state)
    model = engine.after(history)
    for task in OPTIONS:
        fast, plain = (
            scored(model, examples(task, 1, 50), how) for how in ("one_pass", "generate")
        )
        assert fast.correct.tolist() == plain.correct.tolist(), task
        verdicts += fast.correct.tolist()
    assert 0.2 < np.mean(verdicts) < 1

"""What sets apart each method that trains one set of weights, and IncLoRA."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from olora_ray.backbone.batch import Batch, unpadded
from olora_ray.backbone.team import Team
from olora_ray.domain.evaluation import Evaluation
from olora_ray.methods import method_class
from olora_ray.testing import pretrained, tiny
from olora_ray.testing.contract import assert_same
from tests.methods import cases

HOW = Evaluation("task", "test", "rows")


def stock(state):
    """A stock T5 with the weights of a state that has them all."""
    network = tiny.network()
    for name, weight in network.named_parameters():
        weight.data = state[name].clone()
    return network


def stock_output(network, examples, row):
    batch = Batch.of(examples, np.array([row]), tiny.CPU)
    return network(batch.sources, labels=batch.targets)


def test_seqft_changes_every_weight_and_goes_on_from_the_last_task():
    first, second = tiny.states(cases.short_stream(tiny.engine, "seqft-full"))
    for name, weight in tiny.network().named_parameters():
        assert not torch.equal(first[name], weight), name
    engine, rows = tiny.engine(method="seqft"), tiny.examples(1)
    still = engine.train([first], cases.stage("seqft-full", 2, learning_rate=0.0), rows).learned
    assert_close(still.state, first, rtol=0, atol=0)
    expected = stock_output(stock(second), rows, 0).loss.item()
    assert engine.score([second], rows, HOW).loss[0] == pytest.approx(expected, rel=1e-5)


def test_seqlora_keeps_one_adapter_and_measures_how_far_it_moved():
    first, second = (trained.learned for trained in cases.short_stream(tiny.engine, "seqlora"))
    engine = tiny.engine(method="seqlora")
    still = engine.train([first.state], tiny.stage(2, learning_rate=0.0), tiny.examples(1)).learned
    assert_close(still.state, first.state, rtol=0, atol=0)
    old, new = (
        torch.nn.utils.parameters_to_vector(engine.after(history).network.parameters())
        for history in ([first.state], [first.state, second.state])
    )
    assert second.update_norm == pytest.approx(float((new - old).norm()), rel=1e-3)


def test_inclora_equals_olora_without_its_penalties():
    free = cases.short_stream(tiny.engine, "olora", lambda1=0.0, lambda2=0.0)
    assert_same(cases.short_stream(tiny.engine, "inclora", lambda1=5.0, lambda2=1.0), free, 0)


def test_pertaskft_learns_a_task_the_same_whatever_came_before():
    after_another = cases.short_stream(tiny.engine, "pertaskft-full")[1:]
    alone = tiny.stream(tiny.engine(method="pertaskft"), [cases.stage("pertaskft-full", 2)], 7)
    assert_same(after_another, alone, tolerance=0)


def test_replay_keeps_its_share_of_each_task_and_trains_on_it():
    stages = [cases.stage("replay", position, batch_size=1) for position in (1, 2, 3)]
    results = tiny.stream(tiny.engine(method="replay"), stages, 10)
    assert [len(trained.steps) for trained in results] == [10, 13, 16]
    assert [trained.learned.facts["replayed_rows"] for trained in results] == [0, 3, 6]
    state = results[2].learned.state
    kept = zip(unpadded(state["buffer:sources"]), unpadded(state["buffer:targets"]), strict=True)
    for index, (source, target) in enumerate(kept):
        rows = tiny.examples(10, 1 + index // 3)
        own = [(s.tolist(), t.tolist()) for s, t in zip(rows.sources, rows.targets, strict=True)]
        assert (source.tolist(), target.tolist()) in own


def brute_force_fisher(state, examples):
    network = stock(state)
    fisher = {name: torch.zeros_like(weight) for name, weight in network.named_parameters()}
    for row, target in enumerate(examples.targets):
        network.zero_grad()
        (stock_output(network, examples, row).loss * len(target)).backward()
        for name, weight in network.named_parameters():
            fisher[name] += weight.grad**2 / len(examples)
    return fisher


@pytest.mark.parametrize("batch_size", [1, 7])
def test_ewcs_fisher_is_the_brute_force_one_at_any_batch_size(batch_size):
    stage = cases.stage("ewc-full", batch_size=batch_size, fisher_rows=99, dropout=0.3)
    [state] = tiny.states(tiny.stream(tiny.engine(method="ewc"), [stage], 7))
    for name, expected in brute_force_fisher(state, tiny.examples(7, 1)).items():
        assert_close(state[f"{name}:fisher"], expected, rtol=1e-3, atol=1e-7)


def test_ewc_pulls_as_a_term_for_each_earlier_task_would():
    history = tiny.states(cases.short_stream(tiny.engine, "ewc-full", fisher_rows=99))
    method = method_class("ewc")(tiny.model(), Team())
    method.begin(history, cases.stage("ewc-full", 3))
    method.penalties()[0].backward()
    fishers = [brute_force_fisher(s, tiny.examples(7, p)) for p, s in enumerate(history, 1)]
    for name, weight in method.weights.live().items():
        pulls = [f[name] * (weight - s[name]) for f, s in zip(fishers, history, strict=True)]
        assert_close(weight.grad, sum(pulls), rtol=1e-3, atol=1e-6)


def test_lwf_distils_the_previous_model_on_the_new_rows():
    first, second = tiny.states(cases.short_stream(tiny.engine, "lwf-full"))
    method, rows = method_class("lwf")(tiny.model(), Team()), tiny.examples(3)
    method.begin([first], cases.stage("lwf-full", 2, temperature=3.0))
    for name, weight in method.weights.live().items():
        weight.data.copy_(second[name])
    expected = 0
    for row in range(3):
        p, q = ((stock_output(stock(s), rows, row).logits / 3).softmax(-1) for s in (first, second))
        expected += 9 * (p * (p / q).log()).sum()
    _, term = method.losses(Batch.of(rows, np.arange(3), tiny.CPU))
    assert_close(term, expected, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize(
    ("case", "guard"),
    [
        ("ewc-full", {"lambda1": 1e6}),
        ("ewc", {"lambda1": 1e6}),
        ("lwf-full", {"lambda1": 10.0}),
        ("lwf", {"lambda1": 10.0}),
    ],
)
def test_its_guard_keeps_more_of_a_task_that_the_next_one_contradicts(case, guard):
    engine = tiny.engine(lambda: pretrained.load("t5"), method=cases.method_of(case))

    def old_loss(settings):
        history = []
        for way in (0, 1):
            stage = cases.stage(case, way + 1, batch_size=16, epochs=3, fisher_rows=32, **settings)
            history.append(engine.train(history, stage, pretrained.task(way, 48)).learned.state)
        return engine.score(history, pretrained.task(0, 40, 1), HOW).loss.mean()

    assert old_loss(guard) < 0.7 * old_loss(dict.fromkeys(guard, 0.0))

"""tests/engine/test_zero.py shows that two workers measure what one does."""

from collections import defaultdict
from functools import partial

import numpy as np
import pytest
import torch

from olora_ray.backbone import t5
from olora_ray.backbone.batch import IGNORED, Batch
from olora_ray.domain.ids import statistics_id
from olora_ray.engine import statistics
from olora_ray.engine.batching import lengths_of
from olora_ray.methods.olora import OLoRA
from olora_ray.methods.parts.adapters import adapted
from olora_ray.methods.parts.moments import from_state, moments_in
from olora_ray.settings.declarations import StatisticsSettings
from olora_ray.testing import tiny

KINDS = {"t5": (tiny.model, ("q", "v", "wi")), "llama": (tiny.llama, ("q_proj", "v_proj"))}
STAGE, ROWS = tiny.stage(), tiny.examples(9)


def whole(targets, rows=7, damping=0.0):
    return StatisticsSettings(targets, rows, rank=1000, damping=damping)


def row_by_row(model, targets, rows, damping):
    """On the stock network, one unpadded row at a time, by the definition."""
    network, inputs, gradients = model.network, defaultdict(list), defaultdict(list)

    def note(name, _, arguments, output):
        inputs[name].append(arguments[0][0].detach())
        output.requires_grad_().register_hook(lambda g: gradients[name].append(g[0]))

    for name, layer in network.named_modules():
        if name.rpartition(".")[2] in targets:
            layer.register_forward_hook(partial(note, name))
    for row in rows:
        source, target = (torch.tensor(t[row]).long()[None] for t in (ROWS.sources, ROWS.targets))
        if network.config.is_encoder_decoder:
            logits = network(input_ids=source, labels=target).logits
        else:
            tokens = torch.cat([source, target[:, :-1]], dim=1)
            logits = network(input_ids=tokens).logits[:, -target.shape[1] :]
        drawn = statistics.draw_answers(logits, target, np.array([row]), STAGE)
        likelihood = logits.log_softmax(dim=-1).take_along_dim(drawn[..., None], dim=-1).sum()
        margins = statistics.random_margins(logits, target, np.array([row]), STAGE).sum()
        (damping**0.5 * margins - likelihood).backward()
    expected = {}
    for name in inputs:
        x, g = torch.cat(inputs[name]), torch.cat(gradients[name])
        expected |= {(name, "inputs"): x.T @ x / len(x), (name, "gradients"): g.T @ g / len(rows)}
    return expected


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("budget", "entries", "damping"),
    [(None, 2**29, 0), (1, 2**29, 0), (30, 1, 0), (30, 2**29, 0.5)],
)
def test_statistics_equal_a_loop_over_rows_whatever_the_batches(
    kind, budget, entries, damping, monkeypatch
):
    monkeypatch.setattr(statistics, "MOST_ENTRIES", entries)
    load, targets = KINDS[kind]
    history = tiny.states(tiny.stream(tiny.engine(load), [tiny.stage(target_modules=targets)]))
    state = tiny.engine(load, token_budget=budget).statistics(
        history, STAGE, ROWS, whole(targets, damping=damping)
    )
    sample = statistics.sampled_rows(STAGE, ROWS, 7)
    assert len({len(ROWS.sources[row]) for row in sample}) > 2, "there must be padding"
    expected = row_by_row(tiny.engine(load).after(history), targets, sample, damping)
    assert {name for name, _ in expected} == set(adapted(history[0]))
    for key, matrix in expected.items():
        error = from_state(state, *key, tiny.CPU).dense() - matrix
        assert error.norm() <= 2e-3 * matrix.norm() + 1e-9, key


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 2e-3), ("bf16", 0.1)])
def test_statistics_leave_out_the_padding_of_each_group_of_rows(precision, tolerance, monkeypatch):
    monkeypatch.setattr(t5, "_GROUP_OVERHEAD", 2 * 64**2)
    load = partial(tiny.model, d_model=64)
    sample = statistics.sampled_rows(STAGE, ROWS, 7)
    batch = Batch.of(ROWS, sample[np.argsort(-lengths_of(ROWS)[sample], kind="stable")], tiny.CPU)
    real = t5.packed_mask(load().network.encoder, batch.mask, batch.lengths)
    assert real.sum() < len(real) < batch.mask.numel(), "there must be several padded groups"
    state = tiny.engine(partial(load, precision)).statistics([], STAGE, ROWS, whole(("q", "v")))
    for key, matrix in row_by_row(load(), ("q", "v"), sample, 0).items():
        if key[1] == "inputs" or precision == "fp32":  # bf16 may draw other answers.
            error = from_state(state, *key, tiny.CPU).dense() - matrix
            assert error.norm() <= tolerance * matrix.norm() + 1e-9, key


def test_answers_are_drawn_from_the_model_and_not_from_the_labels():
    logits = torch.tensor([0.2, 0.0, 0.8]).log().expand(1000, 2, 3)
    drawn = statistics.draw_answers(logits, torch.ones(1000, 2).long(), np.arange(1000), STAGE)
    assert (drawn.flatten().bincount() / 2000).tolist() == pytest.approx([0.2, 0, 0.8], abs=0.03)


def test_the_squared_margins_average_the_variance_of_the_logits_however_unlikely_a_token_is():
    logits = torch.tensor([0.0, -20.0, -20.0, -40.0])
    targets = torch.tensor([[1, IGNORED]]).expand(2000, 2)
    margins = statistics.random_margins(logits.expand(2000, 2, 4), targets, np.arange(2000), STAGE)
    assert margins.square().mean(dim=0).tolist() == pytest.approx([200, 0], rel=0.1)


def test_damped_statistics_have_their_own_id_and_matter_only_to_a_constraint_that_reads_them():
    assert statistics_id(whole(("q",), damping=0.1)) != statistics_id(whole(("q",)))
    uses = {"kfac": {"constraint": "kfac"}, "nullspace": {"projection": "nullspace"}, "olora": {}}
    stages = {n: tiny.stage(2, lambda1=1, statistics_damping=0.1, **own) for n, own in uses.items()}
    kept = {n: OLoRA.in_effect(own.settings, 2).statistics.damping for n, own in stages.items()}
    assert kept == {"kfac": 0.1, "nullspace": 0, "olora": 0}


def test_per_token_divides_the_gradients_alone_by_the_mean_length_of_an_answer():
    engine, how = tiny.engine(tiny.model), whole(("v",), rows=len(ROWS))
    by_row, by_token = (engine.statistics([], STAGE, ROWS, how, per_token=t) for t in (False, True))
    divisors = {"inputs": 1, "gradients": np.mean(list(map(len, ROWS.targets)))}
    assert divisors["gradients"] > 1
    for name, side in moments_in(by_row):
        whole_rows, one_token = (from_state(s, name, side, tiny.CPU) for s in (by_row, by_token))
        expected = float(whole_rows.dense().trace()) / divisors[side]
        assert float(one_token.dense().trace()) == pytest.approx(expected, rel=1e-2)


def test_projections_that_read_one_input_store_it_once():
    engine = tiny.engine(partial(tiny.model, num_layers=2))
    state = engine.statistics([], STAGE, ROWS, whole(("q", "v")))
    stored = {int(number) for key, number in state.items() if key.endswith(".inputs")}
    # Four self-attentions, the queries of two cross-attentions, and the encoder's output.
    assert len(stored) == 4 + 2 + 1


@pytest.mark.parametrize("method", ["olora", "seqlora"])
def test_the_forecast_is_the_kfac_term_of_what_the_stage_changed(method):
    engine = tiny.engine(method=method)
    states = tiny.states(tiny.stream(engine, [tiny.stage(1), tiny.stage(2)]))
    before, after = states[:1], states[1:] if method == "seqlora" else states
    (old,) = tiny.old_tasks(engine, before, whole(("q", "v")))
    weights = [
        {name: w.clone() for name, w in engine.after(h).network.state_dict().items()}
        for h in (before, after)
    ]
    expected = 0
    for name in adapted(states[0]):
        change = weights[1][f"{name}.weight"] - weights[0][f"{name}.weight"]
        c, g = (from_state(old, name, side, tiny.CPU).dense() for side in ("inputs", "gradients"))
        expected += float((change @ c @ change.T @ g).trace()) / 2
    assert engine.forecast(before, after, [old]) == pytest.approx(expected, rel=5e-3)


def test_kfac_keeps_the_old_task_s_predictions():
    engine, old_rows = tiny.engine(), tiny.examples(10, 1)
    history = tiny.states(tiny.stream(engine, [tiny.stage(1, epochs=5)]))
    batch = Batch.of(old_rows, np.arange(10), tiny.CPU)

    def moved(lambda1):
        stage = tiny.stage(2, epochs=5, constraint="kfac", lambda1=lambda1)
        state = tiny.train(engine, history, stage, tiny.examples(10, 2)).learned.state
        before, after = (engine.after(h).forward(batch) for h in (history, [*history, state]))
        divergence = before.softmax(-1) * (before.log_softmax(-1) - after.log_softmax(-1))
        return divergence[batch.targets >= 0].sum()

    assert moved(100.0) < moved(0.0) / 10

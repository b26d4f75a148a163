"""What it takes to win a search, on simulated streams with both kinds of noise."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.simulation import AlikeStream, FlatStream, Simulation, Stream, searched
from olora_ray.search.contest import settle
from olora_ray.search.noise import training_noise
from olora_ray.search.problem import is_complete, run_all
from olora_ray.search.strategies import joint

RANKS = {"rank": {"choice": [8, 16]}}
quick = settings(max_examples=10, derandomize=True, deadline=None)


class Special(Stream):
    """Rank 16 gains 30 points at the tasks in `likes`, and loses 30 at the others."""

    likes = (0, 3)

    def effect(self, task, lambda1, lambda2, rank):
        effect = np.zeros((len(self.order), len(self.order)))
        effect[task:, task] = 50 + (rank == 16) * (30 if task in self.likes else -30)
        return effect


def ranks(problem):
    return problem.winner[0].run.settings.rank


def test_real_gains_at_single_tasks_are_found_and_win_their_contest():
    [problem], trials = searched([Special(0, 6)], 8, RANKS)
    assert ranks(problem) == (16, 8, 8, 16, 8, 8)
    assert problem.contest.winner is problem.winner
    assert problem.contest.lead.mean == pytest.approx(10, abs=3)
    seeds = {(o.run.label, o.run.seed) for o in trials.recorded.values() if o.run.seed != 0}
    assert seeds == {("challenger", 501), ("defending constant", 501)}
    assert {o.run.splits for o in trials.recorded.values()} == {("validation",)}


class MoreLayers(FlatStream):
    """Adapters on any layers but q and v add `gain` to each task."""

    def __init__(self, seed, order, gain):
        super().__init__(seed, 6, order)
        self.gain = gain

    def stage_effect(self, task, settings):
        effect = super().stage_effect(task, settings)
        effect[task:, task] += self.gain * (settings.target_modules != ("q", "v")) - 20
        return effect


@pytest.mark.parametrize("wider", ["all-linear", ["q", "k", "v"]])
@pytest.mark.parametrize(("gain", "least", "most"), [(0, 0, 3), (12, 20, 20)])
def test_more_layers_go_on_to_the_other_orders_only_if_they_clearly_lead(wider, gain, least, most):
    space = {"target_modules": {"choice": [["q", "v"], wider]}}
    taken = 0
    for seed in range(20):
        (first, other), _ = searched([MoreLayers(seed, n, gain) for n in (4, 5)], 3, space)
        assert len({trial[0].run.settings.target_modules for trial in first.ended}) == 2
        taken += other.winner[0].run.settings.target_modules != ("q", "v")
    assert least <= taken <= most


def test_more_layers_are_tried_at_the_best_strength():
    layers = {"choice": [["q", "v"], "all-linear"]}
    space = {"lambda1": {"log": [0.05, 500]}, "target_modules": layers}
    best_rungs = []
    for seed in range(10):
        [problem], _ = searched([Stream(seed, 6)], 8, space)
        trials = sorted(problem.ended, key=lambda trial: trial[0].run.trial)
        *ladder, wider = [t for t in trials if t[0].run.label == "constant"][:4]
        best = max(ladder, key=problem.merit)
        best_rungs.append(ladder.index(best))
        assert wider[0].run.settings.target_modules == ("all-linear",)
        assert wider[0].run.settings.lambda1 == best[0].run.settings.lambda1
    assert any(best_rungs), "The first strength must not always be the best."


class OnlyOnOneSeed(Simulation):
    """On every seed but the search's, the tasks respond as in another stream."""

    def __init__(self, stream, truth):
        super().__init__(stream)
        self.by_seed = {True: dict(self.streams), False: {truth.order: truth}}

    def submit(self, runs, pruner=None):
        self.streams = self.by_seed[runs[0].seed == 0]
        return super().submit(runs, pruner)


@pytest.mark.parametrize(
    ("truly_liked", "found"),
    [((0, 3), (16, 8, 8, 16, 8, 8, 8, 8)), ((), (8,) * 8)],
    ids=["the lucky change is dropped", "the constant wins"],
)
def test_a_change_that_gains_only_on_the_seed_that_chose_it_is_not_kept(truly_liked, found):
    stream, truth = Special(0, 8), Special(0, 8)
    stream.likes, truth.likes = (0, 3, 5), truly_liked
    [problem], trials = searched([stream], 8, RANKS, OnlyOnOneSeed(stream, truth))
    [challenger] = (o for o in trials.recorded.values() if o.run.label == "challenger")
    assert challenger.run.settings.rank == (16, 8, 8, 16, 8, 16, 8, 8)
    assert ranks(problem) == found


class Trap(Special):
    """What rank 16 gains at a task, that task loses twice over two tasks later."""

    def effect(self, task, lambda1, lambda2, rank):
        effect = super().effect(task, lambda1, lambda2, rank)
        effect[task + 2 :, task] -= 60 * (task in self.likes and rank == 16)
        return effect


def test_a_change_that_pays_at_once_and_costs_more_later_loses_the_contest():
    [problem], _ = searched([Trap(0, 8)], 8, RANKS)
    assert ranks(problem) == (8,) * 8
    assert problem.contest.lead.mean < 0


class Diverging(Simulation):
    def failure(self, run, position):
        return "diverged" if run.label == "challenger" and position == 2 else None


def test_a_schedule_that_fails_on_a_fresh_seed_does_not_win():
    [problem], _ = searched([stream := Special(0, 6)], 8, RANKS, Diverging(stream))
    assert (ranks(problem), problem.contest.lead) == ((8,) * 6, None)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [AlikeStream, FlatStream])
def test_where_no_schedule_beats_a_constant_nine_searches_in_ten_return_one(kind):
    problems = [searched([kind(seed)], 8)[0][0] for seed in range(20)]
    assert sum(p.space.is_constant(p.winner[0].run.settings) for p in problems) >= 18


@quick
@given(seed=st.integers(0, 99), budget=st.integers(1, 10), orders=st.sampled_from([[5], [4, 5, 6]]))
def test_the_winner_lies_in_the_space_and_no_trial_leads_it_by_more_than_luck(seed, budget, orders):
    problems, trials = searched([Stream(seed, 5, order) for order in orders], budget)
    assert len(trials.stages) <= (budget + 1) * 5 * len(orders)
    for problem in problems:
        assert problem.space.contains(problem.winner[0].run.settings)
        best = max(filter(is_complete, problem.ended), key=problem.objective.value)
        assert not problem.objective.gain(best, problem.winner, training_noise([])).is_beyond_luck


def test_a_published_schedule_outside_the_space_is_only_a_rival():
    space = {"rank": {"choice": [1, 2], "shape": "constant"}}
    stream = Stream(0, 4)
    stream.needs_rank[:] = 40
    [problem], _ = searched([stream], 4, space)
    assert problem.objective.value(problem.baseline) > problem.objective.value(problem.winner) + 5
    assert ranks(problem) == (2, 2, 2, 2)


@pytest.mark.parametrize(("kind", "wins"), [(FlatStream, range(4)), (Special, [10])])
def test_another_strategy_s_winner_meets_the_best_constant_too(kind, wins):
    won = 0
    for seed in range(10):
        problem, trials = kind(seed, 4).problem(8, RANKS), Simulation(kind(seed, 4))
        joint.search(problem, trials)
        settle(problem, trials, may_train=True)
        won += len(set(ranks(problem))) > 1
    assert won in wins


@pytest.mark.parametrize("luck", [0, 3.3, 8])
def test_the_training_noise_is_measured_apart_from_that_of_the_rows(luck, monkeypatch):
    monkeypatch.setattr("benchmarks.simulation.LUCK", luck)
    monkeypatch.setattr("benchmarks.simulation.LUCK_OF_OLD_TASKS", 0)
    stream = FlatStream(0)
    stream.ceiling[:] = 60
    problem = stream.problem(1)
    runs = problem.runs(problem.space.base, "constant", seeds=range(30))
    assert training_noise(run_all(Simulation(stream), [runs])) == pytest.approx(luck, abs=1)

"""What a budget pays for, on one order and on several that share it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.simulation import RECIPE_SPACE, RecipeStream, Simulation, Stream, searched
from olora_ray.search.budget import Budget
from olora_ray.search.problem import StoppedError, run_all
from olora_ray.search.strategies import joint, stagewise

EPOCHS = {"lambda1": {"log": [0.05, 50]}, "epochs": {"choice": [1, 2, 4]}}
quick = settings(max_examples=10, derandomize=True, deadline=None)


def test_four_epochs_cost_four_times_one_and_a_shared_stage_is_paid_for_once():
    problem, trials = Stream(0, 4).problem(10, EPOCHS), Simulation(Stream(0, 4))
    budget = Budget(problem, trials)

    def runs(**values):
        own = problem.space.base.updated({"rank": 2} | values, "").fitted(problem.order, "")
        return problem.runs(own, "sample")

    assert budget.left(problem.baseline_runs()) == pytest.approx(10)
    assert budget.left(runs(epochs=1)) == pytest.approx(9)
    assert budget.left(runs(epochs=4)) == pytest.approx(6)
    budget.pay(run_all(trials, [runs(epochs=4)]))
    assert budget.left(runs(epochs=[4, 4, 4, 2])) == pytest.approx(5.5)
    assert budget.price(runs(epochs=4)) == pytest.approx(4)


@pytest.mark.parametrize("search", [stagewise.search, joint.search])
@quick
@given(seed=st.integers(0, 99), length=st.integers(1, 5), budget=st.integers(1, 12))
def test_a_search_trains_no_more_tokens_than_its_budget(search, seed, length, budget):
    problem, trials = Stream(seed, length).problem(budget, EPOCHS), Simulation(Stream(seed, length))
    search(problem, trials)
    tokens = {}
    for result in trials.recorded.values():
        tokens |= trials.stage_tokens(result.run)
    assert sum(tokens[stage] for stage in trials.stages) <= (budget + 1) * length
    assert problem.winner


@pytest.mark.parametrize("seed", [0, 1, 3])
def test_a_free_gain_is_taken_although_the_best_recipe_costs_too_much(seed):
    (problem,), _ = searched([RecipeStream(seed, 8)], 8, RECIPE_SPACE)
    rates = problem.winner[0].run.settings.learning_rate
    assert 0.002 < min(rates) <= max(rates) < 0.005  # The default is 0.001, and the best 0.003.


class EpochsHelp(Stream):
    def stage_effect(self, task, settings):
        effect = super().stage_effect(task, settings)
        effect[task:, task] += 3 * np.log2(settings.epochs[task])
        return effect


def test_free_changes_get_their_second_look_although_the_dear_ones_cannot():
    (problem,), trials = searched([EpochsHelp(8, 10)], 14, EPOCHS)
    (challenger,) = [r.run for r in trials.recorded.values() if r.run.label == "challenger"]
    constant = problem.best_constant[0].run.settings
    assert challenger.settings.lambda1 != constant.lambda1
    assert max(challenger.settings.epochs) <= max(constant.epochs)


def three_orders(seed, length=8):
    return [Stream(seed, length, order) for order in (4, 5, 6)]


def test_three_orders_race_their_kinds_once_and_share_the_best_constant():
    problems, trials = searched(three_orders(0), 4, "constraints")
    forms = {problem.order: set() for problem in problems}
    for result in trials.recorded.values():
        if result.run.label == "constant":
            forms[result.run.order].add(result.run.settings.form)
    assert [len(own) for own in forms.values()] == [3, 1, 1]
    constants = [problem.best_constant[0].run.settings for problem in problems]
    assert constants[0] == constants[1] == constants[2]


def test_an_override_follows_its_task_to_the_other_orders():
    space = {"rank": {"choice": [2, 4]}, "overrides": {"CB": {"rank": {"choice": [16, 32]}}}}
    for problem in searched(three_orders(0), 2, space)[0]:
        found = dict(zip(problem.order.tasks, problem.winner[0].run.settings.rank, strict=True))
        assert found.pop("CB") in (16, 32)
        assert set(found.values()) <= {2, 4}


@settings(quick, max_examples=4)
@given(seed=st.integers(0, 99), stop=st.integers(0, 80))
def test_an_interrupted_search_of_three_orders_ends_as_an_unbroken_one(seed, stop):
    streams = three_orders(seed, 6)
    unbroken, whole = searched(streams, 6)
    trials = Simulation(*streams, limit=min(stop, len(whole.stages) - 1))
    with pytest.raises(StoppedError):
        searched(streams, 6, simulation=trials)
    trials.limit = float("inf")
    resumed, _ = searched(streams, 6, simulation=trials)
    assert [p.winner[0].run for p in resumed] == [p.winner[0].run for p in unbroken]
    assert trials.stages.keys() == whole.stages.keys()


class LastFirst(Simulation):
    """Trials that run side by side end in the reverse of their sequence."""

    def finished(self, pending):
        return list(pending)[-1:]


def test_the_sequence_in_which_trials_end_changes_no_choice():
    streams = three_orders(1, 6)
    _, usual = searched(streams, 6)
    _, reversed_ = searched(streams, 6, simulation=LastFirst(*streams))
    assert usual.stages.keys() == reversed_.stages.keys()

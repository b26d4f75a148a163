"""The real strategies on simulated streams, which need no Ray."""

from itertools import islice

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from optuna.trial import TrialState

from benchmarks.simulation import Simulation, Stream
from olora_ray.execution.local import LocalBackend
from olora_ray.search import sampler
from olora_ray.search.contest import settle
from olora_ray.search.objective import Objective
from olora_ray.search.problem import StoppedError, is_complete
from olora_ray.search.strategies import joint, relax, stagewise
from olora_ray.studies.arguments import TuneArguments
from olora_ray.studies.inputs import Inputs
from olora_ray.studies.tune.best_constants import best_constants
from olora_ray.studies.tune.fresh_seeds import FreshSeeds

STRATEGIES = {"stagewise": stagewise.search, "joint": joint.search, "relax": relax.search}
quick = settings(max_examples=12, derandomize=True, deadline=None)


def search(strategy, stream, streams, trials=None, **options):
    problem, trials = stream.problem(streams, **options), trials or Simulation(stream)
    STRATEGIES[strategy](problem, trials)
    if strategy != "relax":
        settle(problem, trials, may_train=False)
    return problem, trials


def space_file(tmp_path, text):
    (path := tmp_path / "space.yaml").write_text(text)
    return str(path)


@pytest.mark.parametrize("strategy", STRATEGIES)
@quick
@given(seed=st.integers(0, 99), length=st.integers(1, 5), streams=st.integers(2, 16))
def test_the_budget_holds_and_the_winner_is_complete(strategy, seed, length, streams):
    problem, trials = search(strategy, Stream(seed, length), streams)
    assert len(trials.stages) <= (streams + 1) * length
    assert is_complete(problem.winner)
    first = problem.baseline[0].run
    assert problem.baseline[0].run_id in trials.recorded
    assert (first.role, first.label, first.trial) == ("baseline", "published", 1)


@pytest.mark.parametrize("strategy", STRATEGIES)
@quick
@given(seed=st.integers(0, 99), stops=st.lists(st.integers(0, 30), min_size=1, max_size=3))
def test_an_interrupted_search_ends_as_an_unbroken_one(strategy, seed, stops):
    stream = Stream(seed, 5)
    unbroken, whole = search(strategy, stream, 7)
    trials = Simulation(stream)
    for trials.limit in [*sorted(stops), float("inf")]:
        try:
            resumed, _ = search(strategy, stream, 7, trials)
        except StoppedError:
            continue
    assert resumed.winner[0].run.settings == unbroken.winner[0].run.settings
    assert trials.stages.keys() == whole.stages.keys()


def test_a_larger_budget_for_joint_keeps_the_trials_of_a_smaller_and_adds_others():
    def last_stages(problem):
        return [trials.stage_ids(tried[0].run)[-1] for tried in problem.ended]

    stream = Stream(3, 5)
    small, trials = search("joint", stream, 6)
    large, _ = search("joint", stream, 14, trials)
    assert last_stages(large)[: len(small.ended)] == last_stages(small)
    assert len(set(last_stages(large))) == len(large.ended) > len(small.ended)


@pytest.mark.parametrize("seed", range(3))
def test_a_larger_budget_for_stagewise_reuses_most_stages_of_a_smaller(seed):
    _, small = search("stagewise", Stream(seed, 5), 6)
    _, large = search("stagewise", Stream(seed, 5), 14)
    assert len(large.stages) > 1.5 * len(small.stages)
    assert len(small.stages.keys() & large.stages.keys()) > len(small.stages) / 2


def test_joint_with_several_groups_repeats_itself_on_any_number_of_groups():
    stream = Stream(5, 6)
    trials = Simulation(stream)
    trials.width = 3
    first, _ = search("joint", stream, 10, trials)
    trials.width, trials.limit = 1, 0
    again, _ = search("joint", stream, 10, trials)
    assert again.winner[0].run == first.winner[0].run


def test_stagewise_candidates_that_lose_end_pruned_at_their_position():
    _, trials = search("stagewise", Stream(1, 4), 10)
    losers = [o for o in trials.recorded.values() if o.run.label == "candidate"]
    assert {o.position for o in losers} == {1, 2, 3, 4}
    assert all(o.status == "pruned" and o.position == o.run.until for o in losers)


def test_stagewise_finds_a_truly_better_schedule_than_the_published_one():
    gains = []
    for seed in range(5):
        problem, _ = search("stagewise", stream := Stream(seed, 8), 10)
        found = problem.winner[0].run.settings
        gains.append(stream.accuracy(found) - stream.accuracy(problem.space.base))
    assert sum(gains) / len(gains) > 1


class Diverging(Simulation):
    def failure(self, run, position):
        return "diverged" if position == 3 and run.settings.rank[2] == 16 else None


@pytest.mark.parametrize("strategy", ["stagewise", "joint"])
def test_pruned_and_failed_runs_never_win_nor_pass_as_complete(strategy, monkeypatch):
    told = []

    def spy(dimensions, history, *rest):
        told[:] = history
        return sampler.proposals(dimensions, history, *rest)

    monkeypatch.setattr(joint, "proposals", spy)
    stream = Stream(2, 6)
    problem, trials = search(strategy, stream, 24, Diverging(stream))
    assert {o.status for o in trials.recorded.values()} == {"complete", "pruned", "failed"}
    assert problem.winner[0].status == "complete"
    for seen, tried in zip(told, problem.ended, strict=False):
        assert (seen.state == TrialState.COMPLETE) == is_complete(tried)
        assert (seen.values is not None) == is_complete(tried)


def test_joint_prunes_below_the_median_of_the_same_position():
    problem, _ = search("joint", Stream(4, 8), 10)
    value, pruned = problem.objective.value, 0
    for index, tried in enumerate(problem.ended):
        if not is_complete(tried):
            position = tried[0].position
            rivals = [t for t in problem.ended[:index] if t[0].position >= position]
            better = sum(value(rival, position) > value(tried) for rival in rivals)
            assert len(rivals) >= joint.MIN_RIVALS
            assert 2 * better >= len(rivals)
            pruned += 1
    assert pruned


@pytest.mark.parametrize("strategy", ["stagewise", "joint"])
def test_a_small_space_is_tried_once_and_the_search_ends(strategy, tmp_path):
    space = space_file(tmp_path, "lambda1: {choice: [0, 1], shape: constant}")
    problem, _ = search(strategy, Stream(0, 3), 50, space=space)
    assert sorted(tried[0].run.settings.lambda1[-1] for tried in problem.ended) == [0, 1]


def test_the_published_schedule_cannot_win_against_a_fixed_value(tmp_path):
    space = space_file(tmp_path, "lambda1: 500\nrank: {choice: [2, 8]}")
    stream = Stream(0, 3)
    problem = stream.problem(3, space=space)
    stagewise.search(problem, Simulation(stream))
    assert problem.objective.value(problem.baseline) > problem.objective.value(problem.winner)
    assert problem.winner[0].run.settings.lambda1 == (500,) * 3


def test_a_cost_on_rank_leads_to_small_adapters():
    free, _ = search("stagewise", Stream(0, 5), 12, space="rank")
    paid, _ = search("stagewise", Stream(0, 5), 12, space="rank", objective=Objective(rank_cost=1))
    assert sum(paid.winner[0].run.settings.rank) < sum(free.winner[0].run.settings.rank) / 2


def test_two_objectives_prune_nothing():
    problem, _ = search("joint", Stream(0, 4), 8, objective=Objective(pareto=True))
    assert len(problem.ended) == 9
    assert all(map(is_complete, problem.ended))


def test_relax_takes_the_strongest_lambda_that_still_learns():
    problem, trials = search("relax", Stream(1, 5), 6, keep_share=0.9)
    path = problem.winner[0]
    for position, task in islice(enumerate(path.run.order.tasks, start=1), 1, None):
        siblings = [o for o in trials.recorded.values() if o.run.until == position] + [path]
        reached = {
            o.run.settings.lambda1[position - 1]: o.answers("validation", position)[task].accuracy
            for o in siblings
        }
        enough = [value for value, accuracy in reached.items() if accuracy >= 0.9 * reached[0]]
        assert 50 in reached
        assert path.run.settings.lambda1[position - 1] == max(enough)


def test_relax_does_not_look_at_earlier_tasks():
    mild, harsh = Stream(1, 5), Stream(1, 5)
    harsh.harm = harsh.harm * 10
    chosen = [search("relax", stream, 6)[0].winner[0] for stream in (mild, harsh)]
    assert chosen[0].accuracy("validation") > chosen[1].accuracy("validation")
    assert chosen[0].run.settings == chosen[1].run.settings


@pytest.mark.parametrize(("strategy", "swept"), [("joint", 3), ("stagewise", 0)])
def test_the_best_constant_is_constant_and_swept_for_only_if_needed(strategy, swept):
    stream = Stream(0, 4)
    problem, trials = stream.problem(8), Simulation(stream)
    problem.published = {stream.order: problem.space.base.changed_at(3, {"lambda2": 0.1}, "")}
    STRATEGIES[strategy](problem, trials)
    (constant,) = best_constants(problem, problem.winner[0].run.settings, trials).values()
    assert len(set(constant.lambda1)) == 1
    assert sum(o.run.label == "constant sweep" for o in trials.recorded.values()) == swept


def test_fresh_seeds_are_none_of_the_search():
    arguments = TuneArguments(preset="demo", seed=[1, 1002], confirm="auto", max_seeds=4)
    fresh = FreshSeeds.of(arguments, Inputs.of(arguments, LocalBackend()), orders=[])
    assert fresh == FreshSeeds((1001, 1003, 1004), (1005,))

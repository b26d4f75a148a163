"""Spaces with several kinds of constraint, on simulated streams."""

from itertools import islice

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.simulation import AlikeStream, Simulation, Stream
from olora_ray.search import sampler
from olora_ray.search.problem import StoppedError, is_complete
from olora_ray.search.strategies import joint, stagewise
from olora_ray.studies.tune.best_constants import SWEEP, best_constants

# In the simulation only λ1, λ2 and rank act. λ2 = 2 costs every task 24 points.
SPACE = """
kinds:
  hopeless: {constraint: nlora, lambda1: {log: [0.1, 10]}, lambda2: 2}
  good: {constraint: kfac, lambda1: {log: [0.3, 3]}}
  stiff: {constraint: olora, lambda1: {log: [500, 5000]}}
rank: {choice: [4, 8]}
"""
quick = settings(max_examples=8, derandomize=True, deadline=None)


@pytest.fixture(scope="module")
def space(tmp_path_factory):
    (path := tmp_path_factory.mktemp("space") / "kinds.yaml").write_text(SPACE)
    return str(path)


def test_a_hopeless_kind_is_dropped_after_a_few_tasks_and_the_best_is_refined(space):
    stream = Stream(0, 10)
    problem, trials = stream.problem(6, space), Simulation(stream)
    problem.published = {stream.order: problem.space.branches["stiff"].settings({})}
    stagewise.search(problem, trials)
    runs = [
        (o.run.settings.form, o.run.label, o.status, o.position) for o in trials.recorded.values()
    ]
    assert [run for run in runs if run[0] == "nlora"] == [("nlora", "constant", "pruned", 4)]
    assert runs.count(("kfac", "constant", "complete", 10)) > 1
    assert {form for form, label, *_ in runs if label == "candidate"} == {"kfac"}
    assert problem.winner[0].run.settings.form == "kfac"


class SwingingStream(AlikeStream):
    """Under `kfac`, the first two tasks lose 60 points for the length of one stage."""

    def __init__(self, swings_after):
        super().__init__(0)
        self.swings_after = swings_after

    def stage_effect(self, task, settings):
        effect = super().stage_effect(task, settings)
        if settings.form == "kfac" and task + 1 == self.swings_after:
            effect[task, :2] -= 60
        return effect


@pytest.mark.parametrize("position", [3, 6, 9])
def test_a_swing_that_passes_does_not_drop_the_best_kind(position):
    stream = SwingingStream(position)
    kinds = {
        "good": {"constraint": "kfac", "lambda1": {"log": [0.3, 3]}, "lambda2": 0},
        "a little worse": {"constraint": "olora", "lambda1": {"log": [0.3, 3]}, "lambda2": 0.4},
    }  # Here λ2 = 0.4 does nothing but cost 4.8 points.
    problem = stream.problem(4, {"kinds": kinds})
    stagewise.search(problem, Simulation(stream))
    assert problem.winner[0].run.settings.form == "kfac"


@quick
@given(seed=st.integers(0, 99), length=st.integers(1, 6), streams=st.integers(1, 12))
@pytest.mark.parametrize("search", [stagewise.search, joint.search])
def test_the_budget_holds_and_a_broken_search_ends_the_same(search, seed, length, streams):
    stream = Stream(seed, length)
    unbroken, whole = stream.problem(streams, "constraints"), Simulation(stream)
    search(unbroken, whole)
    assert len(whole.stages) <= (streams + 1) * length
    assert is_complete(unbroken.winner)
    trials = Simulation(stream, limit=len(whole.stages) // 2)
    with pytest.raises(StoppedError):
        search(stream.problem(streams, "constraints"), trials)
    trials.limit = float("inf")
    search(resumed := stream.problem(streams, "constraints"), trials)
    assert resumed.winner[0].run.settings == unbroken.winner[0].run.settings


def test_the_sampler_draws_only_the_ranges_of_the_kind_that_it_chose(space):
    laid = Stream(0, 2).problem(1, space).space
    ends = {"nlora": (0.1, 10), "kfac": (0.3, 3), "olora": (500, 5000)}
    seen = set()
    for point in islice(sampler.proposals(laid.dimensions(), [], seed=0), 20):
        found = laid.settings(point)
        low, high = ends[found.form]
        assert len(point) == 1 + 2 * 2
        assert all(low <= value <= high for value in found.lambda1)
        assert laid.settings(laid.locate(found)) == found
        seen.add(found.form)
    assert seen == set(ends)


@pytest.mark.parametrize("search", [stagewise.search, joint.search])
def test_another_constraint_s_winner_meets_its_own_best_constant_and_o_lora_s(search, space):
    stream = Stream(0, 5)
    problem, trials = stream.problem(6, space), Simulation(stream)
    search(problem, trials)
    kfac = problem.space.branches["good"].settings({})
    rivals = best_constants(problem, kfac, trials)
    assert {label: found.form for label, found in rivals.items()} == {
        "best constant": "kfac",
        "best O-LoRA constant": "olora",
    }
    assert rivals["best O-LoRA constant"].lambda1[0] in SWEEP
    assert 0.3 <= rivals["best constant"].lambda1[0] <= 3

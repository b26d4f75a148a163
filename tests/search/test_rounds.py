"""Scoring siblings in rounds, on simulated streams."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.search_cells import searched
from benchmarks.simulation import Simulation, Stream
from olora_ray.data.benchmarks.olora import ORDERS
from olora_ray.domain.rounds import rounds_of
from olora_ray.search.objective import Objective
from olora_ray.search.strategies import stagewise


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.text(min_size=1), min_size=1, max_size=40, unique=True).map(tuple))
def test_rounds_grow_to_all_tasks_and_each_has_the_new_one(seen):
    rounds = rounds_of(seen)
    assert rounds[-1] == seen
    assert all(tasks[-1] == seen[-1] for tasks in rounds)
    assert all(set(a) < set(b) for a, b in pairwise(rounds))


def test_the_first_round_of_a_stored_study_stays_what_it_was():
    assert rounds_of(tuple(ORDERS[5]))[0] == ("WiC", "dbpedia", "agnews", "yelp", "yahoo")


def test_a_sample_of_the_old_tasks_forecasts_the_gain_within_its_leeway():
    misses = []
    for seed in range(60):
        stream = Stream(seed, 13)
        problem, trials = stream.problem(1, objective=Objective(rank_cost=0.5)), Simulation(stream)
        base = problem.space.base
        (run,) = problem.runs(base.changed_at(13, {"lambda1": 0.1, "rank": 4}, ""), "candidate")
        default = trials.submit(problem.runs(base, "candidate")).result()
        early, whole = (
            problem.objective.gain(trials.submit([replace(run, round=n)]).result(), default)
            for n in (0, 2)
        )
        assert whole.leeway == 0
        misses.append((whole.mean - early.mean) / early.leeway)
    assert abs(np.mean(misses)) < 0.4
    assert 0.7 < np.std(misses) < 1.5


@pytest.mark.parametrize("seed", range(3))
def test_only_a_sibling_that_was_scored_on_all_tasks_is_built_upon(seed):
    stream = Stream(seed, 8)
    stagewise.search(stream.problem(8), trials := Simulation(stream))
    runs = list(trials.recorded.values())
    stopped = [o for o in runs if len(o.answers("validation")) < o.position]
    assert {o.run.label for o in stopped} == {"candidate"}
    parents = {stage for o in runs for stage in trials.stage_ids(o.run)[:-1]}
    assert parents.isdisjoint(trials.stage_ids(o.run)[-1] for o in stopped)


def test_each_value_of_cells_scores_less_and_the_least_changes_no_choice():
    everything, rounds, least = (searched(Stream(0), 6, n) for n in ("all", "rounds", "least"))
    assert least[0] < rounds[0] < everything[0]
    assert least[1] == rounds[1]

"""Which training recipes a search tries first, and what it does with the best of them."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.simulation import RECIPE_SPACE, RecipeStream, Simulation, Stream, searched
from olora_ray.plugins.registry import STRATEGIES
from olora_ray.search.recipes import bolder_recipes

LAMBDA1 = {"lambda1": {"log": [0.05, 50]}}


def recipe_of(schedule):
    return schedule.learning_rate[-1], schedule.lr_schedule[-1], schedule.epochs[-1]


def recipes_in(space):
    first = space.ladder()[0]
    return [space.settings(first | recipe) for recipe in bolder_recipes(space)]


@pytest.mark.parametrize(
    ("ranges", "expected"),
    [
        ({}, []),
        ({"learning_rate": {"log": [1e-4, 1e-2]}}, [(0.003, "constant", 1)]),
        ({"learning_rate": {"log": [1e-4, 2e-3]}}, [(0.002, "constant", 1)]),
        ({"learning_rate": {"log": [1e-4, 1e-3]}}, []),
        ({"learning_rate": {"choice": [0.1, 0.001, 0.005]}}, [(0.005, "constant", 1)]),
        ({"lr_schedule": {"choice": ["constant", "cosine"]}}, [(0.001, "cosine", 1)]),
        ({"epochs": {"choice": [1, 4]}}, [(0.001, "constant", 4)]),
        ({"epochs": {"choice": [1, 2], "shape": "constant"}}, [(0.001, "constant", 2)]),
    ],
)
def test_the_recipes_go_as_far_as_the_space_allows(ranges, expected):
    space = Stream(0, 3).problem(1, LAMBDA1 | ranges).space
    assert [recipe_of(schedule) for schedule in recipes_in(space)] == expected


def test_every_kind_of_plasticity_gets_a_decaying_rate_and_then_two_epochs():
    for kind in Stream(0, 3).problem(1, "plasticity").space.branches.values():
        found = [recipe_of(schedule) for schedule in recipes_in(kind)]
        assert found == [(0.003, "linear", 1), (0.003, "linear", 2)]


def test_a_setting_that_the_ladder_spans_is_left_to_it():
    space = Stream(0, 3).problem(1, {"learning_rate": {"log": [1e-4, 1e-2]}}).space
    assert space.weight == "learning_rate"
    assert bolder_recipes(space) == []


@settings(max_examples=30, derandomize=True, deadline=None)
@given(
    low=st.floats(1e-5, 1e-2),
    width=st.floats(1.5, 100),
    epochs=st.sets(st.integers(1, 9), min_size=2),
    shape=st.sampled_from(["free", "constant", "ramp", "step"]),
)
def test_a_recipe_is_a_constant_of_the_space_that_trains_no_less(low, width, epochs, shape):
    ranges = {
        "learning_rate": {"log": [low, low * width], "shape": shape},
        "epochs": {"choice": sorted(epochs)},
    }
    space = Stream(0, 3).problem(1, LAMBDA1 | ranges).space
    usual = space.settings(space.ladder()[0])
    for schedule in recipes_in(space):
        assert space.contains(schedule)
        assert space.is_constant(schedule)
        assert schedule.learning_rate >= usual.learning_rate
        assert schedule.epochs >= usual.epochs


class GentleStream(RecipeStream):
    best_rate = 0.0005


class Diverging(Simulation):
    def failure(self, run, position):
        return "diverged" if run.settings.learning_rate[position - 1] > 0.002 else None


@pytest.mark.parametrize(
    ("stream", "executor", "rate", "epochs"),
    [
        (RecipeStream(0, 8), Simulation, 0.003, 2),
        (GentleStream(0, 8), Simulation, 0.001, 1),
        (RecipeStream(0, 8), Diverging, 0.001, 1),
    ],
)
def test_the_other_strengths_are_tried_with_the_best_recipe(stream, executor, rate, epochs):
    (problem,), _ = searched([stream], 8, RECIPE_SPACE, executor(stream))
    trials = {trial[0].run.trial: trial[0].run.settings for trial in problem.ended}
    tried = [(trials[n].lambda1[-1], *recipe_of(trials[n])[::2]) for n in range(1, 7)]
    assert tried[1:4] == [(5, 0.001, 1), (5, 0.003, 1), (5, 0.003, 2)]
    assert {(0.5, rate, epochs), (50, rate, epochs)} <= set(tried)  # Trial 1 has λ1 = 0.5.


@pytest.mark.parametrize("trials", range(1, 9))
def test_the_strengths_that_the_dry_run_counts_on_are_tried(trials):
    (problem,), _ = searched([RecipeStream(0, 4)], trials, RECIPE_SPACE)
    tried = {trial[0].run.settings.lambda1[-1] for trial in problem.ended}
    assert len(tried) >= STRATEGIES["stagewise"].tries_constants(problem) > 0
    if trials <= 3:
        assert {recipe_of(t[0].run.settings) for t in problem.ended} == {(0.001, "constant", 1)}

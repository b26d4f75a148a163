"""What a method tells the planner before anything trains, against what training gives."""

import pytest

from olora_ray.methods import METHODS, method_class
from olora_ray.methods.base import Method
from olora_ray.testing import tiny
from olora_ray.testing.contract import Case
from olora_ray.utils.errors import InputError
from tests.methods import cases

SETTINGS = cases.CASES | {
    "hipporag-demonstrations": cases.CASES["hipporag"] | {"memory_use": "demonstrations"}
}
WITH_OWN_LAYERS = ["adapterfusion", "i2i", "mov", "molora"]


def floating_point_entries(state):
    # Voyager files a skill under two short vectors. Its encoder and its position set their length.
    counted = (value for key, value in state.items() if key not in ("description", "recipe"))
    return sum(value.numel() for value in counted if value.is_floating_point())


@pytest.mark.parametrize("name", SETTINGS)
def test_a_method_foretells_the_size_of_its_states_and_the_length_of_its_prompts(name):
    case = Case(cases.method_of(name), SETTINGS[name])
    method, engine = method_class(case.method), case.engine()
    states = tiny.states(case.short_stream(engine))
    skeleton = tiny.network().to("meta")
    skeleton.tie_weights()
    for position, state in enumerate(states, start=1):
        settings = case.stage(position).settings
        assert method.size(skeleton, settings) == floating_point_entries(state)
        prompt_length = engine.after(states[:position]).prompt_length
        assert method.prompt_tokens(settings, position) == prompt_length


def test_a_size_of_none_stands_for_a_lora_on_the_target_modules():
    class Undecided(Method):
        @classmethod
        def size(cls, network, settings):
            return None

    # Three attention layers each have a q and a v of 16 → 12, and the adapter has one scale.
    assert Undecided.stored_entries(tiny.network(), tiny.stage(rank=2).settings) == 6 * 2 * 28 + 1


def test_a_size_of_0_is_not_taken_for_the_default():
    settings = tiny.stage(memory_use="demonstrations").settings
    assert method_class("hipporag").stored_entries(tiny.network(), settings) == 0


@pytest.mark.parametrize("name", WITH_OWN_LAYERS)
def test_a_method_with_layers_of_its_own_says_so(name):
    assert METHODS[name].own_layers


@pytest.mark.parametrize("name", ["adapterfusion", "i2i", "mov"])
def test_asking_for_the_size_refuses_a_model_without_the_layers_that_a_method_needs(name):
    only_attention = tiny.network().encoder.block[0].layer[0]
    with pytest.raises(InputError, match="needs linear layers called one of: wo"):
        method_class(name).stored_entries(only_attention, cases.stage(name).settings)

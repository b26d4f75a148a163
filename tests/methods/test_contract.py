"""What holds for every method. tests/engine/test_zero.py shows that two workers equal one."""

import numpy as np
import pytest

from olora_ray import testing
from olora_ray.methods import METHODS
from olora_ray.testing import tiny
from olora_ray.testing.contract import assert_same
from tests.methods import cases

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("case", cases.CASES)
@pytest.mark.parametrize("check", [name for name in testing.CHECKS if "deepspeed" not in name])
def test_a_built_in_method_keeps_the_contract(check, case):
    testing.check_method(cases.method_of(case), settings=cases.CASES[case], checks=[check])


@pytest.mark.parametrize("name", METHODS)
def test_only_a_method_that_claims_the_task_id_is_given_anything_that_depends_on_it(name):
    about, path = METHODS[name], ["first", "second", "third"]
    given = {tuple(about.needed(path, learned_at)) for learned_at in (0, 1, 2, None)}
    assert len(given) == (3 if name in ("progprompt", "pertaskft", "adapterfusion", "i2i") else 1)
    assert ("needs the task id" in about.caveat) == (len(given) > 1)


def test_one_engine_serves_all_methods_in_turn_as_fresh_ones_would():
    loads = []
    busy = tiny.engine(lambda: loads.append(1) or tiny.model())

    def switched(method):
        busy.use(method)
        return busy

    for case in np.random.default_rng(0).permutation(list(cases.CASES)):
        assert_same(cases.short_stream(switched, case), cases.short_stream(tiny.engine, case), 0)
    assert len(loads) == 1

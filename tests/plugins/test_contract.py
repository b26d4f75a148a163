"""`olora_ray.testing`, as an author uses it."""

import pytest

from olora_ray import testing
from tests.plugins.files import EXAMPLES, saved

ON_ONE_WORKER = [name for name in testing.CHECKS if "deepspeed" not in name]
FORGETFUL = """
from olora_ray import api
from olora_ray.methods.seqlora import SeqLoRA

@api.method("counting")
class Counting(SeqLoRA):
    seen = 0  # It is in no state, so a resumed run loses it.

    def end(self):
        self.seen += 1
        for weight in self.weights.live().values():
            weight.data /= self.seen
        return super().end()
"""


@pytest.mark.parametrize(
    ("file", "method", "settings"),
    [
        ("averaged.py", "averaged", {"keep": 0.3}),
        pytest.param("projected.py", "projected", {"lambda1": 0.5}, marks=pytest.mark.slow),
        ("output_change.py", "olora", {"constraint": "output_change", "lambda1": 0.1}),
    ],
)
def test_the_examples_keep_the_contract(file, method, settings):
    testing.check_method(method, plugins=[EXAMPLES / file], settings=settings, checks=ON_ONE_WORKER)


def test_a_method_that_keeps_something_outside_its_states_fails(tmp_path):
    with pytest.raises(AssertionError) as failure:
        testing.check_method(
            "counting", plugins=[saved(tmp_path / "a.py", FORGETFUL)], checks=testing.CHECKS[1:]
        )
    assert failure.value.__notes__ == ["counting fails the check resumes_from_its_stored_states"]

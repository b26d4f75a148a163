import subprocess
import sys

import pytest

from olora_ray.data.benchmarks.demo_tasks import OPTIONS, generate


@pytest.mark.parametrize("name", OPTIONS)
def test_rows_are_distinct_short_and_use_every_option(name):
    options, train, test = generate(name)
    assert (len(train), len(test)) == (500, 100)
    assert len({text for text, _ in train + test}) == 600
    assert {len(text.split()) for text, _ in train + test} == set(range(6, 15))
    assert {label for _, label in train} == {label for _, label in test} == set(options)


def test_another_process_generates_the_same_rows_without_torch():
    code = (
        "import sys; from olora_ray.data.benchmarks.demo_tasks import generate;"
        "print(generate('yelp'), 'torch' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.strip() == f"{generate('yelp')} False"

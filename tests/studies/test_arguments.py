"""The keywords of `olora_ray.api`."""

import inspect
import re
from importlib import import_module

import pytest

from olora_ray import api

COMMANDS = ("train", "tune", "ablate", "export", "predict", "evaluate")
OTHER_FLAGS = {"settings": "--set", "plugins": "--plugin"}


@pytest.mark.parametrize("command", COMMANDS)
def test_a_functions_keywords_are_its_commands_flags(command, capsys):
    with pytest.raises(SystemExit):
        import_module(f"olora_ray.{command}").main(["--help"])
    flags = set(re.findall(r"(?m)^  (--[\w-]+)", capsys.readouterr().out)) - {"--json"}
    parameters = inspect.signature(getattr(api, command)).parameters.values()
    assert {
        OTHER_FLAGS.get(p.name, f"--{p.name.replace('_', '-')}")
        for p in parameters
        if p.kind is p.KEYWORD_ONLY
    } == flags


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: api.train(oder=5), "no keyword oder.\nDid you mean order?"),
        (lambda: api.train(5), "5 needs a keyword"),
        (lambda: api.train(order=7), "--order: 7 must be a whole number from 1 to 6"),
        (lambda: api.train(order=True), "--order: True must be a whole number"),
        (lambda: api.train(tasks=5), "--tasks: it cannot be 5"),
        (lambda: api.train(order=1, tasks=["CB"]), "not allowed with --order"),
        (lambda: api.train(order=1, settings="rank=2"), "--set: it cannot be 'rank=2'"),
        (lambda: api.train(order=1, settings={"rank": 0}), "rank cannot be 0"),
        (lambda: api.train(order=1, track="tensorbord"), "Did you mean tensorboard?"),
        (lambda: api.tune(order=1, trials=2.5), "--trials: 2.5 must be a whole number"),
        (lambda: api.tune(order=1, space={"rank": {"lgo": [1, 2]}}), "Did you mean log?"),
        (lambda: api.ablate(order=1), "plan is required"),
        (lambda: api.ablate(5, order=1), "plan: it cannot be 5"),
        (lambda: api.evaluate("best", tasks="CB", json=True), "no keyword json"),
        (lambda: api.export("best"), "--to is required"),
    ],
)
def test_bad_input_raises_input_error(call, cause):
    with pytest.raises(api.InputError, match=re.escape(cause)):
        call()

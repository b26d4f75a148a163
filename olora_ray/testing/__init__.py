"""The contract that every method is held to, for authors to run on their own.

    from olora_ray import testing

    def test_my_method():
        testing.check_method("mine", plugins=["mine.py"], settings={"keep": 0.3})

It trains tiny random models on the CPU for under a minute, and needs no Ray, file or network.
"""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from olora_ray.backbone.global_state import restoring_generators
from olora_ray.plugins.loading import named_and_installed
from olora_ray.plugins.registry import METHODS
from olora_ray.testing import contract, tiny
from olora_ray.utils.errors import choose

__all__ = ["CHECKS", "check_method"]

CHECKS = tuple(contract.CHECKS)
"""The names of all checks, for `pytest.mark.parametrize`."""


def check_method(
    method: str,
    *,
    plugins: Iterable[str | os.PathLike[str]] = (),
    settings: Mapping[str, Any] | None = None,
    checks: Iterable[str] = CHECKS,
) -> None:
    """Run checks on a method, and raise `AssertionError` at the first that fails.

    Args:
        method: a registered name. For a constraint, give "olora" and name it in `settings`.
        plugins: the files or modules that register it.
        settings: one value for each setting. Choose values that put every part of the method to
            work on a model that is 16 wide.
        checks: names from `CHECKS`.
    """
    with named_and_installed(plugins), restoring_generators(tiny.CPU):
        case = contract.Case(choose(method, METHODS, "method", "check_method"), settings or {})
        for name in checks:
            try:
                contract.CHECKS[choose(name, CHECKS, "check", "checks")](case)
            except AssertionError as error:
                error.add_note(f"{method} fails the check {name}")
                raise

"""Continual-learning methods. A built-in method is a file here, and an entry in `catalogue.py`.

Importing this package registers the built-in methods and constraints. It does not import torch.
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from olora_ray.methods import catalogue, constraints
from olora_ray.plugins.registry import METHODS
from olora_ray.plugins.specs import MethodSpec

if TYPE_CHECKING:
    from olora_ray.methods.base import Method

__all__ = [
    "METHODS",
    "catalogue",
    "constraints",
    "method_class",
    "optional_settings",
    "own_optimizer",
]


def method_class(name: str) -> "type[Method]":
    """Return the class of a registered method. This imports torch."""
    implementation = METHODS[name].implementation
    found: type[Method] = (
        resolve_name(implementation) if isinstance(implementation, str) else implementation
    )
    return found


def own_optimizer(name: str) -> str:
    """Return what an unset `optimizer` means: the usual one for a plug-in that is not loaded."""
    return METHODS[name].own_optimizer if name in METHODS else MethodSpec.own_optimizer


def optional_settings() -> set[str]:
    """Return the built-in settings that only some methods have. All others belong to every one."""
    return {name for spec in METHODS.values() if not spec.plugin for name in spec.uses}

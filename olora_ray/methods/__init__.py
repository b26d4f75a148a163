"""Continual-learning methods. A built-in method is a file here, and an entry in `catalogue.py`.

Importing this package registers the built-in methods and constraints. It does not import torch.
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from olora_ray.methods import catalogue, constraints
from olora_ray.plugins.registry import METHODS

if TYPE_CHECKING:
    from olora_ray.methods.base import Method

__all__ = ["METHODS", "catalogue", "constraints", "method_class", "optional_settings"]


def method_class(name: str) -> "type[Method]":
    """Return the class of a registered method. This imports torch."""
    implementation = METHODS[name].implementation
    found: type[Method] = (
        resolve_name(implementation) if isinstance(implementation, str) else implementation
    )
    return found


def optional_settings() -> set[str]:
    """Return the built-in settings that only some methods have. All others belong to every one."""
    return {name for spec in METHODS.values() if not spec.plugin for name in spec.uses}

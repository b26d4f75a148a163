"""Keep rows in a state under a name, and read them back."""

import math

from olora_ray.backbone.batch import padded, unpadded
from olora_ray.domain.examples import Examples
from olora_ray.methods.base import State


def replayed_count(share: float, rows: int) -> int:
    """Round a share of some rows up, ignoring floating-point noise in the product."""
    return math.ceil(round(share * rows, 6))


def write_rows(name: str, rows: Examples) -> State:
    return {f"{name}:sources": padded(rows.sources), f"{name}:targets": padded(rows.targets)}


def read_rows(name: str, state: State) -> Examples:
    return Examples.of(unpadded(state[f"{name}:sources"]), unpadded(state[f"{name}:targets"]))

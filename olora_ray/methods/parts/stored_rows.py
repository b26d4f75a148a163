"""Keep rows in a state under a name, and read them back."""

from olora_ray.backbone.batch import padded, unpadded
from olora_ray.domain.examples import Examples
from olora_ray.methods.base import State


def write_rows(name: str, rows: Examples) -> State:
    return {f"{name}:sources": padded(rows.sources), f"{name}:targets": padded(rows.targets)}


def read_rows(name: str, state: State) -> Examples:
    return Examples.of(unpadded(state[f"{name}:sources"]), unpadded(state[f"{name}:targets"]))

"""From a forecast of forgetting, in nats a row, to points of accuracy."""

_FACTOR, _POWER = 75.0, 0.75
"""Fitted to what t5-small lost on real tasks. docs/results/later.md has the method."""


def points_lost(nats: float) -> float:
    """Return how many points a task is expected to lose."""
    return min(_FACTOR * float(max(nats, 0.0) ** _POWER), 100.0)

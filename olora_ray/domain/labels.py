"""The labels that a search gives its runs. They are stored, so a value must never change."""

from enum import StrEnum


class Label(StrEnum):
    """What a run is there for, within a search or an ablation."""

    PUBLISHED = "published"
    CONSTANT = "constant"
    SAMPLE = "sample"
    CANDIDATE = "candidate"
    PATH = "path"
    CHALLENGER = "challenger"
    DEFENDER = "defending constant"
    CURRICULUM = "curriculum"
    SWEEP = "constant sweep"
    WINNER = "winner"
    BEST_CONSTANT = "best constant"
    BEST_OLORA_CONSTANT = "best O-LoRA constant"
    UNCONSTRAINED = "unconstrained"
    BASE = "base"


CONTENDERS = (
    *(Label.WINNER, Label.BEST_CONSTANT, Label.BEST_OLORA_CONSTANT),
    *(Label.PUBLISHED, Label.UNCONSTRAINED),
)
"""The schedules that a search compares on fresh seeds."""
TRANSFERRED = "winner of order "
"""Starts the label of a winner that is run on another order. The order of its search follows."""
REPLACED = "replaced"
"""Goes before the label of a confirmation run whose schedule a longer search has replaced."""
EVALUATED = "evaluated"
"""The `split` of the scores that `evaluate` adds, which are no part of a run's metrics."""

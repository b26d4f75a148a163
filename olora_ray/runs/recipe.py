"""What the recipe comes to on a stage's rows: the settings that act, and the tokens trained."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from olora_ray.domain.examples import Examples
from olora_ray.domain.stage import Stage
from olora_ray.domain.steps import shuffled_rows, step_count, steps_per_epoch, warmup_steps
from olora_ray.settings.declarations import StageSettings

if TYPE_CHECKING:
    from olora_ray.methods.base import Method


def in_effect(method: "type[Method]", settings: StageSettings, rows: int) -> StageSettings:
    """Reset the settings that cannot change a stage's steps, so that more runs share the stage."""
    if settings.max_steps:  # Of `fusion_epochs`, all that is left is whether it is 0.
        settings = replace(settings.without("epochs"), fusion_epochs=min(settings.fusion_epochs, 1))
    elif not method.trains_rows_as_given():
        return settings  # Its steps are not known before it trains.
    steps = step_count(settings, rows)
    warmup = warmup_steps(settings, steps)
    if warmup == 0:
        settings = settings.without("warmup")
    if steps - warmup == 1:  # Every schedule starts at the full rate.
        settings = settings.without("lr_schedule")
    epochs, further_steps = divmod(steps, steps_per_epoch(settings, rows))
    if method.trains_rows_as_given() and not further_steps:
        settings = replace(settings, epochs=epochs, max_steps=None)
    return settings


def trained_tokens(
    method: "type[Method]", stage: Stage, own: Examples, earlier: Sequence[Examples]
) -> int:
    """Count the tokens of all steps of a stage, in all its phases.

    Which old rows a method replays is known only once it trains, so each counts as being of the
    mean length of the `earlier` stages' rows. A stage with no phase only reads its rows, which
    counts as one pass, so that no stage is free.
    """
    phases = method.phases(stage, len(earlier))
    if not phases:
        return own.tokens
    replayed = method.replayed_rows(stage.settings, list(map(len, earlier)))
    old_length = sum(old.tokens for old in earlier) / sum(map(len, earlier)) if replayed else 0
    rows, total = len(own) + replayed, 0.0
    for phase in phases:
        settings = phase.settings
        epochs, further_steps = divmod(step_count(settings, rows), steps_per_epoch(settings, rows))
        total += epochs * (own.tokens + replayed * old_length)
        if further_steps:
            taken = shuffled_rows(phase, epochs, rows)[: further_steps * settings.batch_size]
            new = taken[taken < len(own)]
            total += own.subset(new).tokens + (len(taken) - len(new)) * old_length
    return round(total)

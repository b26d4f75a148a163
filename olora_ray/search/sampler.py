"""Optuna's TPE as a function: what it proposes depends on the given history alone."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from optuna.trial import TrialState, create_trial

from olora_ray.search.space.ranges import KIND, SEPARATOR, Choice, Point, Range
from olora_ray.utils.environment import log_levels

QUIET_OPTUNA = {"optuna": logging.ERROR}
"""Levels for `log_levels`, without which Optuna announces each of the many studies that we make."""

RANDOM_STARTS = 4
"""The number of random trials before TPE starts. Optuna's default of 10 exceeds most budgets."""


@dataclass(frozen=True)
class Observation:
    """An earlier trial, as the sampler is told of it."""

    point: Point
    state: TrialState
    values: tuple[float, ...] | None = None
    """The objective's values. Only a complete trial has them."""
    curve: Sequence[float] = ()
    """A pruned trial's value at each position that it reached."""


def proposals(
    dimensions: Mapping[str, Range],
    history: Sequence[Observation],
    seed: int,
    objectives: int = 1,
    random_starts: int = RANDOM_STARTS,
) -> Iterator[Point]:
    """Yield points without end.

    Each point counts as a running trial when the next is drawn, so TPE places that one elsewhere.
    """
    distributions = {name: _distribution(span) for name, span in dimensions.items()}
    sampler = optuna.samplers.TPESampler(
        seed=seed % 2**32, n_startup_trials=random_starts, constant_liar=True
    )
    with log_levels(QUIET_OPTUNA):
        study = optuna.create_study(sampler=sampler, directions=["maximize"] * objectives)
    for seen in history:
        study.add_trial(
            create_trial(
                state=seen.state,
                values=seen.values,
                params={name: _as_parameter(dimensions[name], u) for name, u in seen.point.items()},
                distributions={name: distributions[name] for name in seen.point},
                intermediate_values=dict(enumerate(seen.curve, start=1)),
            )
        )
    while True:
        trial = study.ask({n: d for n, d in distributions.items() if SEPARATOR not in n})
        if KIND in dimensions:
            prefix = f"{dimensions[KIND].value(trial.params[KIND])}{SEPARATOR}"
            for name in dimensions:
                if name.startswith(prefix):
                    _suggest(trial, name, distributions[name])
        yield dict(trial.params)


def _suggest(trial: optuna.Trial, name: str, distribution: BaseDistribution) -> None:
    if isinstance(distribution, CategoricalDistribution):
        trial.suggest_categorical(name, distribution.choices)
    else:
        trial.suggest_float(name, 0, 1)


def _distribution(span: Range) -> BaseDistribution:
    if isinstance(span, Choice) and not span.ordered:
        return CategoricalDistribution([span.unit(value) for value in span.values])
    return FloatDistribution(0, 1)


def _as_parameter(span: Range, unit: float) -> float | None:
    """Move a number to the middle of its choice's interval, which is what Optuna's category is."""
    return span.unit(span.value(unit)) if isinstance(span, Choice) and not span.ordered else unit

"""Ablation plans: a base run, and the variants to compare with it."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Annotated, Any, Self

from pydantic import Field, StrictInt, StrictStr

from olora_ray.data.orders import Order
from olora_ray.runs.presets import PRESETS
from olora_ray.runs.settings import Settings
from olora_ray.runs.shipped import PLANS, named_file
from olora_ray.settings.declarations import MEASUREMENT, PER_TASK
from olora_ray.settings.rules import MAX_SEED, OneOrMore
from olora_ray.utils.errors import InputError, quote
from olora_ray.utils.yaml_files import Strict, check_keys, read_mapping, validate

MAX_VARIANTS = 1000
FROM_BASE = "base"
"""The value of a variant's `update_norm` that asks for the norms which the base run reached."""

_Factors = dict[StrictStr, OneOrMore[Any]]


class _File(Strict):
    orders: OneOrMore[StrictInt] | None = None
    tasks: OneOrMore[StrictStr] | None = None
    seeds: OneOrMore[Annotated[int, Field(ge=0, le=MAX_SEED, strict=True)]] = (1, 2, 3)
    base: dict[StrictStr, Any] = Field(default_factory=dict)
    vary: _Factors = Field(default_factory=dict)
    grid: OneOrMore[_Factors] = ({},)
    variants: dict[StrictStr, dict[StrictStr, Any]] = Field(default_factory=dict)
    position: Annotated[int, Field(ge=1, strict=True)] | None = None
    presets: dict[StrictStr, dict[StrictStr, Any]] = Field(default_factory=dict)


@dataclass(frozen=True)
class Variant:
    """Changes to the base run, and the label that they go by."""

    label: str
    changes: dict[str, Any]
    matches_norms: bool
    """Whether the variant's updates are scaled to the norms of the base run's."""

    @property
    def meaning(self) -> tuple[bool, frozenset[tuple[str, Any]]]:
        """What the variant changes, however its values were spelled."""
        checked = Settings().updated(self.changes, self.label)
        values = {key: getattr(checked, key) for key in self.changes}
        values |= {k: v[:1] for k, v in values.items() if k in PER_TASK and len(set(v)) == 1}
        return self.matches_norms, frozenset(values.items())


@dataclass(frozen=True)
class Plan:
    """A checked ablation plan."""

    where: str
    name: str
    orders: tuple[int, ...] | None
    tasks: tuple[str, ...] | None
    seeds: tuple[int, ...]
    base: dict[str, Any]
    variants: tuple[Variant, ...]
    position: int | None
    """The one position at which variants differ from the base. None means every position."""

    @classmethod
    def read(cls, plan: str | Mapping[str, Any], preset: str) -> Self:
        """Read a plan, given as the path of a file, a shipped name or a file's content."""
        if isinstance(plan, Mapping):
            where = name = "plan"
            content = dict(plan)
        else:
            path = named_file(plan, PLANS, "plan", "ablate")
            where, name = str(path), path.stem
            content = read_mapping(path)
        by_preset = validate(_File, content, where).presets
        check_keys(by_preset, PRESETS, f"{where}: presets", "preset")
        file = validate(_File, content | by_preset.get(preset, {}), where)
        if file.orders and file.tasks:
            raise InputError(f"{where} has both orders and tasks. Give one of them.")
        Settings().updated(file.base, f"{where}: base")
        size = sum(map(len, file.vary.values())) + len(file.variants)
        size += sum(math.prod(map(len, grid.values())) for grid in file.grid if grid)
        if not 1 <= size <= MAX_VARIANTS:
            raise InputError(
                f"{where} has {size:,} variants; a plan has 1 to {MAX_VARIANTS:,}.\n"
                "They come from its vary, grid and variants."
            )
        changes = dict(_changes(file))
        variants = tuple(_variant(label, changes[label], file, where) for label in changes)
        seeds = tuple(dict.fromkeys(file.seeds))
        return cls(
            where=where,
            name=name,
            orders=file.orders,
            tasks=file.tasks,
            seeds=seeds,
            base=file.base,
            variants=variants,
            position=file.position,
        )

    def check_fits(self, order: Order) -> None:
        """Refuse an order that is too short for the plan's `position`."""
        if self.position and self.position > len(order):
            raise InputError(
                f"{self.where}: position is {self.position}, but {order} has {len(order)} tasks."
            )


def _changes(file: _File) -> Iterator[tuple[str, dict[str, Any]]]:
    singles = [{key: value} for key, values in file.vary.items() for value in values]
    crossed = [
        dict(zip(grid, values, strict=True))
        for grid in file.grid
        if grid
        for values in product(*grid.values())
    ]
    for changes in singles + crossed:
        yield _label(changes), changes
    yield from file.variants.items()


def _label(changes: dict[str, Any]) -> str:
    def text(value: Any) -> str:
        if isinstance(value, list):
            return "+".join(
                str(item) if not isinstance(item, list | dict) else "…" for item in value
            )
        return quote(value) if isinstance(value, dict) else str(value)

    return ", ".join(f"{key}={text(value)}" for key, value in changes.items())


def _variant(label: str, changes: dict[str, Any], file: _File, where: str) -> Variant:
    if label == "base":
        raise InputError(f"{where}: no variant may be called base, which names their twin.")
    matches_norms = changes.get("update_norm") == FROM_BASE
    changes = changes | {"update_norm": None} if matches_norms else changes
    Settings().updated(changes, where)
    for key in changes:
        if key in MEASUREMENT:
            raise InputError(f"{where}: {key} cannot vary, since twins must be measured alike.")
        if file.position and (key not in PER_TASK or isinstance(changes[key], list)):
            raise InputError(
                f"{where}: {key} cannot be {quote(changes[key])} at position {file.position} alone."
                f"\nThere it takes one value of: {', '.join(PER_TASK)}."
            )
    return Variant(
        f"{label} at {file.position}" if file.position else label, changes, matches_norms
    )

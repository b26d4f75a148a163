"""What each kind of component tells the rest of the program about itself.

Shared code reads these fields. It never tests for the name of a component.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from olora_ray.plugins.source import PluginSource

T = TypeVar("T")

LORA = ("rank", "alpha", "lora_dropout", "target_modules")
"""The settings of a LoRA adapter."""


@dataclass(frozen=True, kw_only=True)
class Component:
    """A registered constraint, method, strategy or metric."""

    settings: tuple[str, ...] = ()
    """The names of the component's own settings."""
    plugin: PluginSource | None = None
    """The plug-in that registered the component. None for a built-in."""
    tag: str = ""
    """A plug-in's kind, name and version, such as "constraint mine@3f2a…". Empty for a built-in."""

    @property
    def plugin_path(self) -> str | None:
        return self.plugin.path if self.plugin else None


@dataclass(frozen=True)
class ConstraintSpec(Component):
    """A constraint. `registry.constraint` explains the fields."""

    build: Callable[..., Any]
    uses: tuple[str, ...] = ()
    looks_back: bool = False
    statistics: bool = False
    weight: float | None = None


@dataclass(frozen=True)
class MethodSpec(Component):
    """A continual-learning method."""

    implementation: type | str
    """The method's class, or "module:Class" for one that is imported only when it trains."""
    title: str
    uses: tuple[str, ...] = LORA
    """The built-in settings that the method has, besides those that all methods have."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """The method's own defaults, by setting."""
    own_optimizer: str = "adamw"
    """The value of the setting `optimizer` that stands for what `Method.optimizer` builds."""
    needs_task_id: bool = False
    """Whether each task is answered by the model as it stood after that task."""
    stores_rows: bool = False
    """Whether the method keeps rows of the old tasks."""
    last_state_only: bool = False
    """Whether a stage's state replaces its parent's, instead of adding to it."""
    all_at_once: bool = False
    """Whether a run is a single stage, on the rows of all its tasks."""
    stacks_adapters: bool = False
    """Whether each task adds a LoRA to frozen earlier ones, as `--init-adapter` requires."""
    published_schedules: bool = False
    """Whether O-LoRA's published λ values, and the search spaces around them, apply."""
    stages_of: str | None = None
    """The method that this one is a special case of, and shares stages with."""
    own_layers: bool = False
    """Whether the method adds layers that no stock model has."""
    routes: bool = False
    """Whether the method chooses weights for each row, so that no one model stands for a stage."""
    inspects: bool = False
    """Whether the method writes the `internals` table."""
    strategy: str = "stagewise"
    """The strategy that `tune` takes by default."""
    space: Mapping[str, Any] | None = None
    """What `tune` searches by default, unless a shipped space has the method's name."""

    @property
    def caveat(self) -> str:
        """The advantages that this method is given over the others, in words."""
        marks = {
            "needs the task id": self.needs_task_id,
            "stores old rows": self.stores_rows,
            "stores old rows if it has a capacity": "capacity" in self.uses,
            "sees all tasks at once": self.all_at_once,
        }
        return ", ".join(mark for mark, holds in marks.items() if holds)

    def needed(self, path: Sequence[T], learned_at: int | None = None) -> Sequence[T]:
        """Pick the stages of `path` whose states answer the task of `path[learned_at]`."""
        if self.needs_task_id and learned_at is not None:
            path = path[: learned_at + 1]
        return path[-1:] if self.last_state_only else path


@dataclass(frozen=True)
class StrategySpec(Component):
    """A way to search. The functions among its fields take the `Problem`."""

    search: Callable[..., None]
    parallel: Callable[[Any], int] = lambda problem: problem.streams
    """Returns how many trials the strategy can run at once."""
    check: Callable[[Any], None] = lambda problem: None
    """Raises `InputError` if the problem cannot be searched this way."""
    flags: tuple[str, ...] = ("objective", "shared", "match", "rank_cost")
    """Which of the strategy-specific keywords of `tune` the strategy reads."""
    tries_constants: Callable[[Any], int] = lambda problem: 0
    """Returns how many constant values of λ1 are sure to be tried. Confirmation tries the rest."""
    races_kinds: bool = False
    """Whether the strategy races kinds of constraint, for which `matrix=diagonal` is enough."""
    pools_orders: bool = False
    """Whether one call searches all orders of the same tasks, which are in `problem.pool`."""
    replaces_winner: bool = False
    """Whether a new winner replaces the study's previous one without being compared with it."""
    chooses_order: bool = False
    """Whether the strategy searches the order, so that its rivals are other orders."""


@dataclass(frozen=True)
class MetricSpec(Component):
    """A way to score a generated answer against the right one."""

    score: Callable[..., float]

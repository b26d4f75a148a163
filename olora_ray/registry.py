"""Names, and the constraints, methods, strategies, metrics and settings that they stand for.

Built-ins and plug-ins register through the same calls. Nothing here imports torch.
"""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from olora_ray.errors import InputError, choose, quote
from olora_ray.plugin_source import PluginSource, read_plugin
from olora_ray.rules import Group, Setting, SettingSpec

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])
OwnSettings = Mapping[str, Setting | bool | int | float | str]
"""By name: a `Setting`, or just its default."""

LORA = ("rank", "alpha", "lora_dropout", "target_modules")


@dataclass(frozen=True, kw_only=True)
class Component:
    """What all registered things have."""

    settings: tuple[str, ...] = ()
    """The names of the settings that it brings with it."""
    plugin: PluginSource | None = None
    """None for a built-in."""
    tag: str = ""
    """A plug-in's kind, name and version, such as "constraint mine@3f2a…"."""


@dataclass(frozen=True)
class ConstraintSpec(Component):
    """A constraint, and what the rest of the program has to know of it."""

    build: Callable[..., Any]
    uses: tuple[str, ...] = ()
    """The settings of `declarations.py` that act only through it."""
    looks_back: bool = False
    statistics: bool = False
    weight: float | None = None


@dataclass(frozen=True)
class MethodSpec(Component):
    """A continual-learning method, and what the rest of the program has to know of it."""

    title: str
    uses: tuple[str, ...]
    """The built-in settings that it has, besides those that all methods have."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    needs_task_id: bool = False
    """Each task is answered by the model as it stood after that task."""
    stores_rows: bool = False
    last_state_only: bool = False
    """A stage's state replaces its parent's, instead of adding to it."""
    all_at_once: bool = False
    """A run is one stage, on the rows of all its tasks."""
    stages_of: str | None = None
    """The method that it is a special case of, and shares stages with."""
    own_layers: bool = False
    """It has layers that no stock model has."""
    routes: bool = False
    """It chooses weights for each row, so no one model stands for a stage."""
    inspects: bool = False
    """It writes the `internals` table."""
    strategy: str = "stagewise"
    """The one that `tune` takes by default."""
    space: Mapping[str, Any] | None = None
    """What `tune` searches by default, unless a shipped space has the method's name."""
    implementation: type | None = None
    """Its class. By default that is `title`, less any hyphen, in `olora_ray.methods.NAME`."""

    @property
    def caveat(self) -> str:
        """What it is given that the others are not."""
        marks = {
            "needs the task id": self.needs_task_id,
            "stores old rows": self.stores_rows,
            "stores old rows if it has a capacity": "capacity" in self.uses,
            "sees all tasks at once": self.all_at_once,
        }
        return ", ".join(mark for mark, holds in marks.items() if holds)

    def needed(self, path: Sequence[T], learned_at: int | None = None) -> Sequence[T]:
        """The stages whose states make the model, to answer the task of `path[learned_at]`."""
        if self.needs_task_id and learned_at is not None:
            path = path[: learned_at + 1]
        return path[-1:] if self.last_state_only else path


@dataclass(frozen=True)
class StrategySpec(Component):
    """A way to search a space of schedules."""

    search: Callable[..., None]
    parallel: Callable[[Any], int]
    check: Callable[[Any], None] | None


@dataclass(frozen=True)
class MetricSpec(Component):
    """A way to score a generated answer against the right one."""

    score: Callable[..., float]


C = TypeVar("C", bound=Component)

SETTINGS: dict[str, SettingSpec] = {}
_importing: list[PluginSource] = []


class Registry(dict[str, C]):
    """The components of one kind, by name."""

    def __init__(self, kind: str, group: Group) -> None:
        """`group` is that of the settings which its components bring."""
        super().__init__()
        self.kind, self._group = kind, group

    def add(self, name: str, spec: C, settings: OwnSettings | None = None) -> None:
        plugin = _plugin_in_import()
        _check_name(name, self.kind)
        if name in self:
            _check_same_owner(f"{self.kind} {name}", self[name].plugin, plugin)
        for key, own in (settings or {}).items():
            _add_setting(
                key, own if isinstance(own, Setting) else Setting(own), self._group, plugin
            )
        self[name] = replace(
            spec,
            settings=(*spec.settings, *(settings or ())),
            plugin=plugin,
            tag=f"{self.kind} {name}@{plugin.version(self.kind, name)}" if plugin else "",
        )

    def find(self, name: str, where: str) -> C:
        """The component that `name` means, in any letter case."""
        return self[choose(name, self, self.kind, where)]


CONSTRAINTS = Registry[ConstraintSpec]("constraint", "stage")
METHODS = Registry[MethodSpec]("method", "stage")
STRATEGIES = Registry[StrategySpec]("strategy", "measurement")
METRICS = Registry[MetricSpec]("metric", "measurement")
REGISTRIES: tuple[Registry[Any], ...] = CONSTRAINTS, METHODS, STRATEGIES, METRICS


def constraint(
    name: str,
    *,
    settings: OwnSettings | None = None,
    looks_back: bool = False,
    statistics: bool = False,
    weight: float | None = None,
    uses: tuple[str, ...] = (),
) -> Callable[[F], F]:
    """Register `(old, stage) -> (new -> penalty)`, which `lambda1` then weighs.

    Args:
        settings: its own. It reads them from `stage.settings`.
        looks_back: it is 0 on the first task, so it is not called there and `old` is never None.
        statistics: it reads `old.inputs` and `old.gradients`.
        weight: its λ1, unless one is given. Without it, O-LoRA's published values apply.
        uses: for a built-in, which of `penalty`, `factor` and `subspace_rank` it reads.
    """

    def register(build: F) -> F:
        CONSTRAINTS.add(name, ConstraintSpec(build, uses, looks_back, statistics, weight), settings)
        return build

    return register


def method(
    name: str, *, settings: OwnSettings | None = None, **traits: Any
) -> Callable[[type[T]], type[T]]:
    """Register a subclass of `Method`.

    Args:
        settings: its own. It reads them from `stage.settings`.
        traits: fields of `MethodSpec`. A subclass of a registered method starts from that one's.
    """

    def register(implementation: type[T]) -> type[T]:
        fresh: dict[str, Any] = {"title": name, "stages_of": None, "implementation": implementation}
        spec = replace(_parent_of(implementation), **fresh | traits)
        for key in (*spec.uses, *spec.defaults):
            choose(key, [*SETTINGS, *(settings or ())], "setting", f"method {name}")
        METHODS.add(name, spec, settings)
        return implementation

    return register


def strategy(
    name: str,
    *,
    settings: OwnSettings | None = None,
    parallel: Callable[[Any], int] = lambda problem: problem.streams,
    check: Callable[[Any], None] | None = None,
) -> Callable[[F], F]:
    """Register `search(problem, executor)`.

    Args:
        settings: its own. It is called with them as keywords.
        parallel: given the problem, how many trials it offers at once.
        check: given the problem, raises `InputError` if it cannot be searched this way.
    """

    def register(search: F) -> F:
        STRATEGIES.add(name, StrategySpec(search, parallel, check), settings)
        return search

    return register


def metric(name: str, *, settings: OwnSettings | None = None) -> Callable[[F], F]:
    """Register `score(prediction, answer)`, from 0 to 1, for a task's `metric` key.

    Args:
        settings: its own. It is called with them as keywords.
    """

    def register(score: F) -> F:
        METRICS.add(name, MetricSpec(score), settings)
        return score

    return register


@contextmanager
def importing(plugin: PluginSource) -> Iterator[None]:
    """Whatever is registered meanwhile belongs to `plugin`."""
    if _importing:
        raise InputError("a plug-in may register names, but not start work as it is imported")
    _importing.append(plugin)
    try:
        yield
    finally:
        _importing.clear()


def _plugin_in_import() -> PluginSource | None:
    """The plug-in that is being loaded, or else the user's module that is being imported."""
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    module = frame.f_globals.get("__name__", "__main__") if frame else "__main__"
    if module.partition(".")[0] == "olora_ray" and not module.endswith("__main__"):
        return None
    if _importing:
        return _importing[0]
    if module.endswith("__main__"):
        raise InputError(
            "a plug-in must be a file of its own, so that its source can be hashed and sent to "
            "the workers.\nSave it as mine.py (in a notebook, with %%writefile), and pass "
            'plugins=["mine.py"].'
        )
    return read_plugin(module)


def _parent_of(implementation: type) -> MethodSpec:
    for base in implementation.__mro__[1:]:
        for name, spec in METHODS.items():
            if spec.implementation is base or base.__module__ == f"olora_ray.methods.{name}":
                return spec
    return MethodSpec("", LORA)


def _add_setting(name: str, setting: Setting, group: Group, plugin: PluginSource | None) -> None:
    _check_name(name, "setting")
    if (known := SETTINGS.get(name)) and (known.declared, known.group) != (setting, group):
        _check_same_owner(f"setting {name}", known.plugin, plugin)
    if setting.per_task and group != "stage":
        raise InputError(f"setting {name} cannot be per_task, since no stage trains with it")
    SETTINGS[name] = SettingSpec(
        setting.rule(name), setting.default, setting.per_task, group, setting, plugin
    )


def _check_name(name: object, kind: str) -> None:
    if not (isinstance(name, str) and re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name)):
        raise InputError(
            f"a {kind} cannot be named {quote(name)}: a name has up to 40 small letters, digits "
            "and underscores, and starts with a letter"
        )


def _check_same_owner(what: str, owner: PluginSource | None, plugin: PluginSource | None) -> None:
    """A file may register its own names again, as when it is edited and loaded anew."""
    if owner is None or plugin is None or owner.path not in {file.path for file in plugin.files}:
        whose = f"comes from {owner.path}" if owner else "is built in"
        raise InputError(f"{what} {whose} already. Choose another name")

"""The registries of constraints, methods, strategies and metrics.

Built-ins and plug-ins register through the same calls. Nothing here imports torch.
"""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar, get_args

from olora_ray.plugins.source import PluginSource, read_plugin
from olora_ray.plugins.specs import Component, ConstraintSpec, MethodSpec, MetricSpec, StrategySpec
from olora_ray.settings.declarations import SETTINGS, OptimizerName
from olora_ray.settings.rules import Scope, Setting, SettingSpec
from olora_ray.utils.errors import InputError, choose, quote

Implementation = TypeVar("Implementation", bound=type | str)
F = TypeVar("F", bound=Callable[..., Any])
OwnSettings = Mapping[str, Setting | bool | int | float | str]
"""The settings that a component brings: for each name, a `Setting` or just its default."""

C = TypeVar("C", bound=Component)

_importing: list[PluginSource] = []


class Registry(dict[str, C]):
    """The components of one kind, by name."""

    def __init__(self, kind: str, scope: Scope) -> None:
        """Make an empty registry. The settings that its components bring will have `scope`."""
        super().__init__()
        self.kind, self._scope = kind, scope

    def add(self, name: str, spec: C, settings: OwnSettings | None = None) -> None:
        """Register a component and its own settings. A name that is taken is refused."""
        plugin = _plugin_in_import()
        _check_name(name, self.kind)
        if name in self:
            _check_same_owner(f"{self.kind} {name}", self[name].plugin_path, plugin)
        for key, own in (settings or {}).items():
            setting = own if isinstance(own, Setting) else Setting(own)
            _add_setting(key, setting, self._scope, plugin, replaced=self.get(name))
        self[name] = replace(
            spec,
            settings=(*spec.settings, *(settings or ())),
            plugin=plugin,
            tag=f"{self.kind} {name}@{plugin.version(self.kind, name)}" if plugin else "",
        )

    def find(self, name: str, where: str) -> C:
        """Return the component that `name` means, in any letter case."""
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
        settings: the constraint's own settings, which it reads from `stage.settings`.
        looks_back: the penalty is 0 on the first task. So it is not called there, and `old` is
            never None.
        statistics: the constraint reads `old.inputs` and `old.gradients`.
        weight: the default λ1. Without one, O-LoRA's published values apply.
        uses: the built-in settings that act only through this constraint, such as `penalty`.
    """

    def register(build: F) -> F:
        spec = ConstraintSpec(
            build, uses=uses, looks_back=looks_back, statistics=statistics, weight=weight
        )
        CONSTRAINTS.add(name, spec, settings)
        return build

    return register


def method(
    name: str, *, settings: OwnSettings | None = None, **traits: Any
) -> Callable[[Implementation], Implementation]:
    """Register a subclass of `Method`, or the text "module:Class" that names one.

    Args:
        settings: the method's own settings, which it reads from `stage.settings`.
        traits: fields of `MethodSpec`. A subclass of a registered method inherits its parent's.
    """

    def register(implementation: Implementation) -> Implementation:
        own: dict[str, Any] = {"implementation": implementation, "title": name, "stages_of": None}
        spec = replace(_parent_of(implementation), **own | traits)
        has_own_weights = "lambda1" not in spec.uses or {"lambda1", "lambda2"} & set(spec.defaults)
        if has_own_weights and "published_schedules" not in traits:
            spec = replace(spec, published_schedules=False)
        for key in (*spec.uses, *spec.defaults):
            choose(key, [*SETTINGS, *(settings or ())], "setting", f"method {name}")
        known = get_args(OptimizerName)
        optimizer = choose(spec.own_optimizer, known, "optimizer", f"method {name}")
        METHODS.add(name, replace(spec, own_optimizer=optimizer), settings)
        return implementation

    return register


def strategy(name: str, *, settings: OwnSettings | None = None, **traits: Any) -> Callable[[F], F]:
    """Register `search(problem, executor)`.

    Args:
        settings: the strategy's own settings, which it gets as keywords.
        traits: fields of `StrategySpec`.
    """

    def register(search: F) -> F:
        STRATEGIES.add(name, StrategySpec(search, **traits), settings)
        return search

    return register


def metric(name: str, *, settings: OwnSettings | None = None) -> Callable[[F], F]:
    """Register `score(prediction, answer)`, from 0 to 1, for a task's `metric` key.

    Args:
        settings: the metric's own settings, which it gets as keywords.
    """

    def register(score: F) -> F:
        METRICS.add(name, MetricSpec(score), settings)
        return score

    return register


@contextmanager
def importing(plugin: PluginSource) -> Iterator[None]:
    """Credit `plugin` with whatever is registered inside this block."""
    if _importing:
        raise InputError("a plug-in may register names, but not start work as it is imported")
    _importing.append(plugin)
    try:
        yield
    finally:
        _importing.clear()


def _plugin_in_import() -> PluginSource | None:
    """Find who is registering: a plug-in, a module that the user imports, or None for ourselves."""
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


def _parent_of(implementation: type | str) -> MethodSpec:
    """Find the nearest registered method that a class derives from, or else the defaults."""
    for base in [] if isinstance(implementation, str) else implementation.__mro__[1:]:
        for spec in METHODS.values():
            if spec.implementation in (base, f"{base.__module__}:{base.__qualname__}"):
                return spec
    return MethodSpec(implementation, title="")


def _add_setting(
    name: str,
    setting: Setting,
    scope: Scope,
    plugin: PluginSource | None,
    replaced: Component | None,
) -> None:
    """Add a component's setting. `replaced` is an earlier version of that component, if any."""
    _check_name(name, "setting")
    known = SETTINGS.get(name)
    is_alike = known and (known.declared, known.scope) == (setting, scope)
    if known and not (is_alike and type(known.default) is type(setting.default)):
        _check_same_owner(f"setting {name}", known.plugin_path, plugin)
        _check_no_other_has_it(name, setting, plugin, replaced)
    if setting.per_task and scope != "stage":
        raise InputError(f"setting {name} cannot be per_task, since no stage trains with it")
    SETTINGS[name] = SettingSpec(
        rule=setting.rule(name),
        default=setting.default,
        per_task=setting.per_task,
        scope=scope,
        help=setting.help,
        declared=setting,
        plugin_path=plugin.path if plugin else None,
    )


def _check_no_other_has_it(
    name: str, setting: Setting, plugin: PluginSource | None, replaced: Component | None
) -> None:
    """Refuse to change a setting that another component of the same source has declared."""
    files = set(plugin.files if plugin else ())
    for registry in REGISTRIES:
        for key, other in registry.items():
            is_beside = other is not replaced and other.plugin and set(other.plugin.files) <= files
            if is_beside and name in other.settings:
                raise InputError(
                    f"setting {name} is declared with the default {quote(setting.default)}, but "
                    f"{registry.kind} {key} has declared it otherwise, with the default "
                    f"{quote(SETTINGS[name].default)}. Declare it alike in both, or rename one"
                )


def _check_name(name: object, kind: str) -> None:
    if not (isinstance(name, str) and re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name)):
        raise InputError(
            f"a {kind} cannot be named {quote(name)}: a name has up to 40 small letters, digits "
            "and underscores, and starts with a letter"
        )


def _check_same_owner(what: str, owner: str | None, plugin: PluginSource | None) -> None:
    """Refuse a name that is taken. A file that was edited may register its own names again."""
    if owner is None or plugin is None or owner not in {file.path for file in plugin.files}:
        whose = f"comes from {owner}" if owner else "is built in"
        raise InputError(f"{what} {whose} already. Choose another name")

"""Write the reference tables of flags, settings and presets from their declarations.

Run `python -m docs.generate` in the repository root. It replaces the text between the
`generated` marks of each page, and leaves the prose around them alone.
"""

import re
import sys
from collections.abc import Callable, Iterable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from olora_ray import api
from olora_ray.__main__ import COMMANDS
from olora_ray.cli.flags import help_of
from olora_ray.methods import optional_settings
from olora_ray.plugins.registry import CONSTRAINTS, METHODS, REGISTRIES
from olora_ray.runs.presets import BEYOND_T5, PRESETS
from olora_ray.settings.declarations import SETTINGS
from olora_ray.settings.rules import SettingSpec
from olora_ray.studies.arguments import InputArguments, StudyArguments
from olora_ray.studies.keywords import Flag, flags_of, is_required

import_module("olora_ray.search.strategies")  # Strategies can bring settings too.

REFERENCE = Path(__file__).parent / "reference"
_BLOCK = re.compile(r"(?s)(<!-- generated: ([a-z ]+) -->\n).*?(<!-- end -->)")
_ROW_COUNTS = ("train_rows", "validation_rows", "test_rows")


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |\n"

    return line(header) + "|---" * len(header) + "|\n" + "".join(map(line, rows))


def names(words: Iterable[object]) -> str:
    return ", ".join(f"`{word}`" for word in words)


def as_yaml(value: object) -> str:
    """Write a value as a user would type it after `--set KEY=`."""
    if isinstance(value, tuple):
        return f"[{', '.join(map(as_yaml, value))}]"
    if isinstance(value, float):
        return f"{value:.10f}".rstrip("0").rstrip(".")
    return str(value).lower() if isinstance(value, bool) else str(value)


def assignments(settings: dict[str, Any]) -> str:
    return names(f"{name}={as_yaml(value)}" for name, value in settings.items())


# Flags


def usage(flag: Flag) -> str:
    if flag.is_positional or flag.value is None:
        return flag.value or flag.name
    more = {"two": f" {flag.value}", "several": " …"}.get(flag.takes, "")
    return f"{flag.name} {flag.value}{more}"


def flag_table(arguments: type, flags: dict[str, Flag], *, has_keywords: bool) -> str:
    rows = []
    for keyword, flag in flags.items():
        required = " (required)" if is_required(arguments, keyword) else ""
        row = [f"`{usage(flag)}`", help_of(flag) + required]
        if has_keywords:
            row.append(f"`{keyword}`" if flag.is_keyword else "")
        rows.append(row)
    return table(["flag", "meaning", "in `api`"] if has_keywords else ["flag", "meaning"], rows)


def shared_flags() -> str:
    return flag_table(StudyArguments, flags_of(StudyArguments), has_keywords=True)


def flags_by_command() -> str:
    sections = []
    for command in COMMANDS:
        module = import_module(f"olora_ray.{command}")
        (arguments,) = (value for name, value in vars(module).items() if name.endswith("Arguments"))
        own = flags_of(arguments)
        parts = [f"## `{command}`\n", f"{module.__doc__.splitlines()[0]}\n"]
        if issubclass(arguments, InputArguments):
            shared = [own.pop(keyword).name for keyword in flags_of(StudyArguments).keys() & own]
            if issubclass(arguments, StudyArguments):
                parts.append("It takes all [shared flags](#shared-flags), and these:\n")
            else:
                listed = names(sorted(shared))
                parts.append(f"It takes these [shared flags](#shared-flags): {listed}.\n")
        if own:
            parts.append(flag_table(arguments, own, has_keywords=command in api.__all__))
        sections.append("\n".join(parts))
    return "\n".join(sections)


# Settings


def choices(rule: Any) -> list[str]:
    """List the words that a rule allows. A rule for numbers or free text has none."""
    if get_origin(rule) is Literal:
        return list(get_args(rule))
    return [word for part in get_args(rule) for word in choices(part)]


def owners(setting: str) -> str:
    """Say which methods or other components have a setting."""
    if setting not in optional_settings():
        bringers = [
            f"{registry.kind} `{name}`"
            for registry in REGISTRIES
            for name, component in registry.items()
            if setting in component.settings
        ]
        return ", ".join(bringers) or "all"
    having = [name for name, method in METHODS.items() if setting in method.uses]
    others = [name for name in METHODS if name not in having]
    return f"all but {names(others)}" if len(others) < len(having) else names(having)


def setting_table(belongs: Callable[[SettingSpec], bool]) -> str:
    settings = {name: spec for name, spec in SETTINGS.items() if belongs(spec)}
    has_owners = any(owners(name) != "all" for name in settings)
    rows = []
    for name, spec in settings.items():
        allowed = list(CONSTRAINTS) if name == "constraint" else choices(spec.rule)
        default = "unset" if spec.default in (None, ()) else f"`{as_yaml(spec.default)}`"
        row = [f"`{name}`", default, spec.help + (f" One of {names(allowed)}." if allowed else "")]
        rows.append([*row, owners(name)] if has_owners else row)
    header = ["setting", "default", "meaning"]
    return table([*header, "methods"] if has_owners else header, rows)


def method_defaults() -> str:
    rows = []
    for name, method in METHODS.items():
        used = {*method.uses, *(SETTINGS.keys() - optional_settings())}
        if defaults := {key: value for key, value in method.defaults.items() if key in used}:
            rows.append([f"`--method {name}`", assignments(defaults)])
    for name, constraint in CONSTRAINTS.items():
        if constraint.weight is not None:
            weights = {"lambda1": constraint.weight, "lambda2": 0}
            rows.append([f"`constraint={name}`", assignments(weights)])
    return table(["with", "the defaults are"], rows)


# Presets


def presets() -> str:
    rows = []
    for name, preset in PRESETS.items():
        values = {key: spec.default for key, spec in SETTINGS.items()} | preset.settings
        counts = " / ".join(str(values[key] or "all") for key in _ROW_COUNTS)
        budget = [str(preset.trials), str(preset.confirm)]
        rows.append([f"`{name}`", preset.summary, f"`{values['model']}`", counts, *budget])
    rows_a_task = "training / validation / test rows a task"
    return table(["preset", "what it is", "model", rows_a_task, "`--trials`", "`--confirm`"], rows)


def preset_settings() -> str:
    rows = []
    for name, preset in PRESETS.items():
        others = {
            key: value
            for key, value in preset.settings.items()
            if key not in ("model", *_ROW_COUNTS) and value != SETTINGS[key].default
        }
        text = assignments(others) or "none"
        if preset.first_learning_rate:
            text += f". The first task learns at {as_yaml(preset.first_learning_rate)}."
        rows.append([f"`{name}`", text])
        for constraint, settings in preset.by_constraint.items():
            rows.append([f"`{name}`, with `{constraint}`", f"also {assignments(settings)}"])
    return table(["preset", "settings that differ from the defaults"], rows)


def preset_methods() -> str:
    rows = [
        [f"`{method}`", assignments(settings), assignments(BEYOND_T5.get(method, {}))]
        for method, settings in PRESETS["small"].by_method.items()
    ]
    return table(["`--method`", "settings", "but on a model that is no T5"], rows)


BLOCKS: dict[str, Callable[[], str]] = {
    "preset methods": preset_methods,
    "shared flags": shared_flags,
    "flags by command": flags_by_command,
    "per task": lambda: setting_table(lambda spec: spec.per_task),
    "whole run": lambda: setting_table(lambda spec: spec.scope == "stage" and not spec.per_task),
    "start": lambda: setting_table(lambda spec: spec.scope == "run"),
    "measurement": lambda: setting_table(lambda spec: spec.scope == "measurement"),
    "hardware": lambda: setting_table(lambda spec: spec.scope == "hardware"),
    "method defaults": method_defaults,
    "presets": presets,
    "preset settings": preset_settings,
}


def main() -> None:
    """Bring the pages up to date: those of the manual, or those in the folder that is given."""
    folder = Path(sys.argv[1]) if sys.argv[1:] else REFERENCE
    for page in sorted(folder.glob("*.md")):
        old = page.read_text(encoding="utf-8")
        new = _BLOCK.sub(lambda marks: f"{marks[1]}\n{BLOCKS[marks[2]]()}\n{marks[3]}", old)
        if new != old:
            page.write_text(new, encoding="utf-8")
            print(f"Wrote {page}")


if __name__ == "__main__":
    main()

"""Derive a command's flags from its class of arguments, and parse a command line into one."""

import argparse
from collections.abc import Sequence
from typing import Any, NoReturn, TypeVar

from olora_ray.settings.declarations import HELPERS
from olora_ray.studies.keywords import Flag, checked, flags_of, is_required
from olora_ray.utils.errors import InputError, quote, suggest
from olora_ray.utils.yaml_files import parse

A = TypeVar("A")

_TAKES: dict[str, dict[str, Any]] = {
    "one": {},
    "commas": {},
    "two": {"nargs": 2},
    "several": {"nargs": "+", "action": "extend"},
    "repeated": {"action": "append"},
    "pairs": {"action": "append"},
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}\nSee `{self.prog} --help`.")


def parse_arguments(
    name: str, description: str | None, arguments: type[A], argv: Sequence[str] | None
) -> A:
    """Parse and check a command line. A flag that is left out keeps its keyword's default."""
    # Abbreviations would stop working whenever a flag is added.
    parser = _Parser(f"olora-ray {name}", description=description, allow_abbrev=False)
    flags = flags_of(arguments)
    for keyword, flag in flags.items():
        _add(parser, keyword, flag, is_required(arguments, keyword))
    parsed, unknown = parser.parse_known_args(argv)
    if unknown and unknown[0].startswith("--"):
        word = unknown[0].partition("=")[0]
        known = [flag.name for flag in flags.values() if not flag.is_positional]
        raise InputError(f"there is no flag {word}.\n{suggest(word, known)}")
    if unknown:
        parser.error(f"{unknown[0]} belongs to no flag.")
    given = {keyword: value for keyword, value in vars(parsed).items() if value is not None}
    for keyword in given:
        if flags[keyword].takes == "pairs":
            given[keyword] = dict(map(_assignment, given[keyword]))
    return checked(arguments, **given)


def help_of(flag: Flag) -> str:
    return flag.help + ("; repeatable" if flag.takes in ("repeated", "pairs") else "")


def _add(parser: argparse.ArgumentParser, keyword: str, flag: Flag, required: bool) -> None:
    options: dict[str, Any] = {"help": help_of(flag)}
    if flag.value is None:
        parser.add_argument(flag.name, dest=keyword, action="store_true", **options)
    elif flag.is_positional:
        parser.add_argument(keyword, nargs=None if required else "?", metavar=flag.value, **options)
    else:
        options |= _TAKES[flag.takes]
        parser.add_argument(
            flag.name, dest=keyword, metavar=flag.value, required=required, **options
        )


def _assignment(assignment: str) -> tuple[str, Any]:
    """Read KEY=VALUE. The value is YAML, except that a model's name stays as it was typed."""
    key, equals, text = (part.strip() for part in assignment.partition("="))
    if not equals or not text:
        raise InputError(f"--set: {quote(assignment)} must have the form KEY=VALUE.")
    return key, text if key.casefold() in ("model", *HELPERS) else parse(text, f"--set {key}")

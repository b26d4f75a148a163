"""The command line that does what a call of the Python API does."""

import json
import shlex
from collections.abc import Mapping
from dataclasses import MISSING, fields
from typing import Any

from olora_ray.studies.arguments import StudyArguments, flag_of, listed


def command_line(command: str, arguments: StudyArguments) -> str:
    """A space or a plan that was given as a mapping is shown as its file's content."""
    words = ["olora-ray", command]
    for keyword in sorted(fields(arguments), key=lambda keyword: keyword.name != "plan"):
        value, flag = getattr(arguments, keyword.name), flag_of(keyword.name)
        if keyword.default is not MISSING and value in (keyword.default, []):
            continue
        if keyword.name == "settings":
            words += [w for key, item in value.items() for w in (flag, f"{key}={_text(item)}")]
        elif keyword.name == "tasks":
            words += [flag, ",".join(listed(value))]
        elif keyword.name in ("plugins", "track"):
            words += [word for item in listed(value) for word in (flag, item)]
        else:
            values = [value] if isinstance(value, Mapping) else listed(value)
            words += [flag] * (keyword.name != "plan") + [_text(v) for v in values if v is not True]
    return shlex.join(words)


def _text(value: Any) -> str:
    return (
        value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), default=str)
    )
